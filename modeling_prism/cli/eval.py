"""The commands that look at a model or at data."""

import argparse
import json
from typing import Any

from ..core.errors import InputError
from ..files.messages import flag, say
from .data_flags import add_data_arguments, data_keywords


def add_eval_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a folder or a Hub id, of a model or an ONNX export")
    add("--json", action="store_true", help="print one JSON object instead of a table")
    add("--predictions", metavar="F", help="save the predictions as JSON Lines")
    add("--report", metavar="F", help="write an HTML report of the errors; with --train-file it shows what is unseen")
    add("--rules", metavar="F", help="phrases and the entity types that a tagger must give them, as in prism predict")
    add("--min-score", type=float, metavar="P", help="leave out labels and entities that score less")
    add("--threads", type=int, metavar="N", help="default: all cores")
    add_data_arguments(parser)


def run_eval(args: argparse.Namespace) -> None:
    from ..data.splits import DataSource
    from ..evaluation.run import evaluate_model

    result = evaluate_model(
        args.model,
        DataSource(**data_keywords(args)),
        rules=args.rules,
        min_score=args.min_score,
        threads=args.threads,
        predictions=args.predictions,
        report=args.report,
    )
    print(json.dumps(result.to_json(), indent=2) if args.json else result.to_text())


_READING_FLAGS = ("encoding", "text_column", "text_pair_column")  # the data flags that apply to unlabelled text too


def add_review_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "prism review --train-file F lists the examples whose labels are most in doubt. "
        "prism review MODEL --unlabeled-file F lists the texts most worth labelling, with the model's answers."
    )
    add = parser.add_argument
    add("model", nargs="?", metavar="MODEL", help="a folder or a Hub id, of the model that chooses texts")
    add("--unlabeled-file", metavar="F", help="the texts to choose from: one a line, or a table with --text-column")
    add("--count", type=int, default=100, metavar="N", help="how many to list (default: 100)")
    add("--label-studio", action="store_true", help="print the texts as Label Studio's tasks, and not as JSON Lines")
    add("--facets", nargs="+", metavar="SPEC", help="for the models that judge the labels (default: as in prism train)")
    add_data_arguments(parser)


def run_review(args: argparse.Namespace) -> None:
    if args.count < 1:
        raise InputError(f"--count must be a whole number above 0, not {args.count}.")
    if (args.model is None) != (args.unlabeled_file is None):
        raise InputError("To choose texts, give both MODEL and --unlabeled-file. To check labels, give neither.")
    rows = _doubtful_examples(args) if args.model is None else _chosen_texts(args)
    if len(rows) < args.count:
        say(f"There are only {len(rows):,} to list.")
    lines = [json.dumps(row, ensure_ascii=False) for row in rows]
    print("[" + ",\n".join(lines) + "]" if args.label_studio else "\n".join(lines))


def _doubtful_examples(args: argparse.Namespace) -> list[dict[str, Any]]:
    if args.label_studio:
        raise InputError("--label-studio goes with MODEL and --unlabeled-file. Leave it out.")
    from ..data.splits import DataSource
    from ..review.doubts import doubtful_examples

    return doubtful_examples(DataSource(**data_keywords(args)), args.count, facets=args.facets)


def _chosen_texts(args: argparse.Namespace) -> list[dict[str, Any]]:
    given = data_keywords(args) | {"facets": args.facets}
    for name, value in given.items():
        if value is not None and name not in _READING_FLAGS:
            raise InputError(f"{flag(name)} is for checking labels, and does not go with MODEL. Leave it out.")
    from ..inference.predictor import Predictor
    from ..review.choosing import choose_texts, label_studio_task, read_unlabelled

    predictor = Predictor(args.model)
    if args.label_studio and predictor.task.per_word and not predictor.task.has_spans:
        raise InputError("--label-studio needs a tagger of entities, and this one has plain tags. Leave it out.")
    reading = {name: given[name] for name in _READING_FLAGS}
    texts = read_unlabelled(args.unlabeled_file, pairs=predictor.spec.takes_pairs, **reading)
    rows = choose_texts(predictor, texts, args.count)
    return [label_studio_task(row, predictor.task) for row in rows] if args.label_studio else rows


def add_inspect_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources", nargs="*", metavar="SOURCE", help="a data file (or one for each split), a facet or a model"
    )
    parser.add_argument("--facets", nargs="+", default=[], metavar="SPEC", help="show how well these cover the data")
    parser.add_argument("--word", help="show this word's neighbours in the model and in each facet")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_data_arguments(parser)


def run_inspect(args: argparse.Namespace) -> None:
    from ..inspection.report import inspect
    from ..inspection.text import inspection_text

    report = inspect(args.sources, facets=args.facets, word=args.word, **data_keywords(args))
    print(json.dumps(report, indent=2) if args.json else inspection_text(report))
