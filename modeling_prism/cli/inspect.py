"""`prism inspect`: what a data file, a facet or a model holds."""

import argparse
import json
from dataclasses import asdict

from .data_flags import add_data_arguments, data_keywords


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources", nargs="*", metavar="SOURCE", help="a data file (or one for each split), a facet or a model"
    )
    parser.add_argument("--facets", nargs="+", default=[], metavar="SPEC", help="show how well these cover the data")
    parser.add_argument("--word", help="show this word's neighbours in the model and in each facet")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_data_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from ..inspection.report import inspect
    from ..inspection.text import inspection_text

    report = inspect(args.sources, facets=args.facets, word=args.word, **data_keywords(args))
    print(json.dumps(asdict(report), indent=2) if args.json else inspection_text(report))
