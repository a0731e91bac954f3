"""The commands that make a model, and the flags that other commands share with them."""

import argparse
import json
import shlex
import tempfile
from collections.abc import Collection
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from .data_flags import add_data_arguments, data_keywords


def _number_or_none(word: str) -> float | None:
    return None if word.lower() == "none" else float(word)


def _true_or_false(word: str) -> bool:
    if word.lower() not in ("true", "false"):
        raise argparse.ArgumentTypeError(f"give true or false, not {word!r}")
    return word.lower() == "true"


_MODEL_FLAGS: dict[str, tuple[Any, str]] = {
    "method": (str, "prism (default), average, concat, dme or cdme"),
    "projection": (str, "orthogonal (default), unconstrained or none"),
    "beta": (float, "0.5 keeps projections orthogonal; below that, one step of the paper's Equation 2 is taken"),
    "embedding_dim": (int, "wider facets are reduced to this, and narrower ones padded"),
    "facet_norm": (_number_or_none, "centre each facet and scale it to this mean length, or none"),
    "encoder": (str, "lstm (default), or bag: a linear model of words and word bigrams"),
    "hidden_size": (int, "the width of the LSTM's output, half of it for each direction"),
    "num_hidden_layers": (int, "the encoder's depth"),
    "dropout": (float, "before and after the encoder"),
    "layer_dropout": (float, "between its layers"),
    "word_dropout": (float, "the share of rare words that word facets treat as unknown in training"),
    "facet_dropout": (float, "how often a word goes without a facet in training"),
    "crf": (_true_or_false, "true or false: whether a tagger scores whole tag sequences"),
    "documents": (_true_or_false, "true or false: whether a tagger reads whole documents, not sentences"),
    "classifier_hidden_size": (int, "the width of a text classifier's hidden layer"),
    "classifier_dropout": (float, "after that layer"),
}
_SHARED = ("facets", "preset", "token_pattern", *_MODEL_FLAGS)
_OWN = (
    "output_dir",
    "model_name_or_path",
    "teacher",
    "unlabeled_file",
    "classes",
    "no_collapse",
    "overwrite_output_dir",
    "threads",
)


def add_output_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output-dir", required=True, metavar="D", help="the folder for the result")
    parser.add_argument("--overwrite-output-dir", action="store_true", help="replace an earlier result in it")


def _add_facets_argument(parser: argparse.ArgumentParser, default: str) -> None:
    summary = f"a file, folder, Hub id or spacy:NAME, with optional ,key=value; `default` is {default}"
    parser.add_argument("--facets", nargs="+", action="extend", metavar="SPEC", help=summary)


def add_training_arguments(parser: argparse.ArgumentParser, hidden: Collection[str] = ()) -> None:
    """The flags that `prism compare` has too. Its help leaves out the `hidden` model flags."""
    _add_facets_argument(parser, default="those chosen for the data")
    parser.add_argument("--preset", help="fast (default), accurate or paper")
    parser.add_argument("--token-pattern", metavar="REGEX", help="matches one word (default: Treebank-style tokens)")
    add_data_arguments(parser)
    model = parser.add_argument_group("model (default: the preset's)")
    for name, (convert, summary) in _MODEL_FLAGS.items():
        flag = f"--{name.replace('_', '-')}"
        shown = argparse.SUPPRESS if name in hidden else summary
        bare: dict[str, Any] = {"nargs": "?", "const": True} if convert is _true_or_false else {}
        model.add_argument(flag, type=convert, default=argparse.SUPPRESS, metavar="X", help=shown, **bare)
    parser.set_defaults(other_flags=[])


def add_train_arguments(parser: argparse.ArgumentParser) -> None:
    add_output_arguments(parser)
    add_training_arguments(parser)
    parser.add_argument(
        "--model-name-or-path", metavar="MODEL", help="a prism to correct, or a base, instead of --facets"
    )
    parser.add_argument(
        "--teacher",
        metavar="MODEL",
        help="a model to learn from: auto, an encoder to fit to the labelled data, or a ready tagger or classifier",
    )
    parser.add_argument("--unlabeled-file", metavar="F", help="raw text for the teacher to label, one text a line")
    parser.add_argument(
        "--classes",
        metavar="FILE",
        help="class names, one a line, each with an optional description after a tab: in place of labelled data",
    )
    parser.add_argument("--no-collapse", action="store_true", help="keep the facets and their projections apart")
    parser.add_argument("--threads", type=int, metavar="N", help="the most CPU threads to use (default: all cores)")
    parser.epilog = (
        "Every flag of transformers' TrainingArguments works too, such as --num-train-epochs, --learning-rate, "
        "--per-device-train-batch-size, --seed, and --push-to-hub with --hub-model-id. "
        "After a kill, the same command goes on from the last checkpoint."
    )


def _trainer_keywords(words: list[str], command: str) -> dict[str, Any]:
    """Only the TrainingArguments that were given, so that the preset sets the others."""
    from transformers import HfArgumentParser, TrainingArguments

    class TrainingArgumentsParser(HfArgumentParser):
        def error(self, message: str) -> Any:
            raise InputError(f"{message}. See `prism {command} --help`.")

    parser = TrainingArgumentsParser(TrainingArguments, allow_abbrev=False, add_help=False)  # type: ignore[arg-type]
    for action in parser._actions:
        action.default = argparse.SUPPRESS
        if action.dest == "lr_scheduler_kwargs":
            action.type = json.loads
    return vars(parser.parse_args(words))


def training_keywords(args: argparse.Namespace, command: str) -> dict[str, Any]:
    """Those flags of `add_training_arguments` and of `TrainingArguments` that were given."""
    flags = {name: value for name, value in vars(args).items() if name in _SHARED} | data_keywords(args)
    given = {name: value for name, value in flags.items() if value is not None or name in _MODEL_FLAGS}
    return given | _trainer_keywords(args.other_flags, command)


def run_train(args: argparse.Namespace) -> None:
    keywords = {name: getattr(args, name) for name in _OWN} | training_keywords(args, "train")
    from ..files.folders import is_main_process
    from ..training.run import train

    metrics = train(**keywords)
    if is_main_process():
        print(json.dumps(metrics, indent=2))


def add_init_arguments(parser: argparse.ArgumentParser) -> None:
    add_output_arguments(parser)
    _add_facets_argument(parser, default="the English default facets")
    parser.epilog = "Load it with from_pretrained(D, num_labels=N), or give it to prism train --model-name-or-path."


def run_init(args: argparse.Namespace) -> None:
    from ..training.run import save_base

    save_base(args.output_dir, facets=args.facets, overwrite=args.overwrite_output_dir)
    print(args.output_dir)


SAMPLE = Path(__file__).parents[1] / "data" / "sample"
FACETS = ("sentence-transformers/all-MiniLM-L6-v2",)
SENTENCE = "Ana Moreno flew from Lisbon to Oslo for a meeting with Siemens."


def add_demo_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output-dir", metavar="D", help="keep the model in this folder")
    parser.add_argument("--overwrite-output-dir", action="store_true", help="replace an earlier result in it")


def run_demo(args: argparse.Namespace) -> None:
    from ..inference.predictor import Predictor
    from ..training.run import train

    settings: dict[str, Any] = {f"{split}_file": SAMPLE / f"{split}.conll" for split in ("train", "validation", "test")}
    settings |= {"facets": FACETS, "num_train_epochs": 15, "overwrite_output_dir": args.overwrite_output_dir}
    with nullcontext(args.output_dir) if args.output_dir else tempfile.TemporaryDirectory(prefix="prism-") as folder:
        metrics = train(output_dir=folder, **settings)
        prediction = Predictor(folder)([SENTENCE])[0]
    print("Trained and collapsed a tagger on a small sample, which is model-written and model-labelled.")
    print(f"Its f1 on the sample's test sentences: {metrics['test_f1']:.3f}\n\n{SENTENCE}")
    for entity in prediction["entities"]:
        print(f"  {entity['entity_group']}  {entity['word']}  ({entity['score']:.2f})")
    if args.output_dir:
        print(f'\nTry your own: echo "Omar works in Cairo." | prism predict {shlex.quote(args.output_dir)}')
    else:
        print("\nTo keep the model, add --output-dir D. To train on your own data, see `prism train --help`.")
