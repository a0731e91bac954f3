"""`prism review`."""

import argparse
import json
from typing import Any

from ..core.errors import InputError
from ..files.messages import flag, say
from .data_flags import add_data_arguments, data_keywords

_READING_FLAGS = ("encoding", "text_column", "text_pair_column")  # the data flags that apply to unlabelled text too


def add_arguments(parser: argparse.ArgumentParser) -> None:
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


def run(args: argparse.Namespace) -> None:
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
