"""`prism facets eval`."""

import argparse
import json
from dataclasses import asdict


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("facets", nargs="+", metavar="SPEC", help="a facet, as SOURCE[,key=value...]")
    parser.add_argument(
        "--pairs",
        nargs="+",
        required=True,
        metavar="FILE",
        help="files whose lines are pairs (`cat dog 7.5`), analogies (`Athens Greece Oslo Norway`) "
        "or choices with the right one first (`big | large | red | slow`)",
    )
    parser.add_argument("--json", action="store_true", help="print a JSON list, with an object for each facet and file")


def run(args: argparse.Namespace) -> None:
    from ..facet_tools.evaluation import evaluate_specs, score_table

    scores = evaluate_specs(args.facets, args.pairs)
    print(json.dumps([asdict(score) for score in scores], indent=2) if args.json else score_table(scores))
