"""`prism eval`."""

import argparse
import json

from .data_flags import add_data_arguments, data_keywords


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a folder or a Hub id, of a model or an ONNX export")
    add("--json", action="store_true", help="print one JSON object instead of a table")
    add("--predictions", metavar="F", help="save the predictions as JSON Lines")
    add("--report", metavar="F", help="write an HTML report of the errors; with --train-file it shows what is unseen")
    add("--rules", metavar="F", help="phrases and the entity types that a tagger must give them, as in prism predict")
    add("--min-score", type=float, metavar="P", help="leave out labels and entities that score less")
    add("--threads", type=int, metavar="N", help="default: all cores")
    add_data_arguments(parser)


def run(args: argparse.Namespace) -> None:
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
