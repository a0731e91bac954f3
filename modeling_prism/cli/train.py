"""`prism train`."""

import argparse
import json
import os
from typing import Any

from ..errors import InputError
from .data_flags import add_data_arguments, data_keywords


def _number_or_none(word: str) -> float | None:
    return None if word.lower() == "none" else float(word)


_MODEL_FLAGS: dict[str, tuple[Any, str]] = {
    "method": (str, "prism (default), average, concat, dme or cdme"),
    "projection": (str, "orthogonal (default), unconstrained or none"),
    "beta": (float, "0.5 keeps projections orthogonal; below that, one step of the paper's Equation 2 is taken"),
    "embedding_dim": (int, "wider facets are reduced to this, and narrower ones padded"),
    "facet_norm": (_number_or_none, "centre each facet and scale it to this mean length, or none"),
    "encoder": (str, "lstm"),
    "hidden_size": (int, "the encoder's units in each direction"),
    "num_hidden_layers": (int, "the encoder's depth"),
    "dropout": (float, "before and after the encoder"),
    "layer_dropout": (float, "between its layers"),
    "word_dropout": (float, "the share of rare words that word facets treat as unknown in training"),
    "classifier_hidden_size": (int, "the width of a text classifier's hidden layer"),
    "classifier_dropout": (float, "after that layer"),
}
_OWN = ("output_dir", "facets", "preset", "model_name_or_path", "token_pattern", "no_collapse", "overwrite_output_dir")


def add_output_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output-dir", required=True, metavar="D", help="the folder for the result")
    parser.add_argument("--overwrite-output-dir", action="store_true", help="replace an earlier result in it")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_output_arguments(parser)
    parser.add_argument(
        "--facets",
        nargs="+",
        action="extend",
        metavar="SPEC",
        help="a file, folder, Hub id or spacy:NAME, with optional ,key=value (default: bert-base-cased roberta-base)",
    )
    parser.add_argument("--preset", default="fast", help="fast (default) or paper")
    parser.add_argument("--model-name-or-path", metavar="MODEL", help="fine-tune this saved prism, instead of --facets")
    parser.add_argument("--token-pattern", metavar="REGEX", help="matches one word (default: Treebank-style tokens)")
    parser.add_argument("--no-collapse", action="store_true", help="keep the facets and their projections apart")
    add_data_arguments(parser)
    model = parser.add_argument_group("model (default: the preset's)")
    for name, (convert, summary) in _MODEL_FLAGS.items():
        flag = f"--{name.replace('_', '-')}"
        model.add_argument(flag, type=convert, default=argparse.SUPPRESS, metavar="X", help=summary)
    parser.epilog = (
        "Every flag of transformers' TrainingArguments works too, such as --num-train-epochs, --learning-rate, "
        "--per-device-train-batch-size, --seed, and --push-to-hub with --hub-model-id. "
        "After a kill, the same command goes on from the last checkpoint."
    )
    parser.set_defaults(other_flags=[])


def _trainer_keywords(words: list[str]) -> dict[str, Any]:
    """Only the TrainingArguments that were given, so that the preset sets the others."""
    from transformers import HfArgumentParser, TrainingArguments

    class Parser(HfArgumentParser):
        def error(self, message: str) -> Any:
            raise InputError(f"{message}. See `prism train --help`.")

    parser = Parser(TrainingArguments, allow_abbrev=False, add_help=False)  # type: ignore[arg-type]
    for action in parser._actions:
        action.default = argparse.SUPPRESS
        if action.dest == "lr_scheduler_kwargs":
            action.type = json.loads
    return vars(parser.parse_args(words))


def run(args: argparse.Namespace) -> None:
    keywords = {name: value for name, value in vars(args).items() if name in _OWN or name in _MODEL_FLAGS}
    keywords |= {name: value for name, value in data_keywords(args).items() if value is not None}
    keywords |= _trainer_keywords(args.other_flags)
    from ..training.run import train

    metrics = train(**keywords)
    if os.environ.get("RANK", "0") == "0":  # under torchrun, the first process speaks for all
        print(json.dumps(metrics, indent=2))
