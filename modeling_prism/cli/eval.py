"""`prism eval`."""

import argparse
import json
from pathlib import Path

from .data_flags import add_data_arguments, data_keywords


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a folder or a Hub id, of a model or an ONNX export")
    parser.add_argument("--json", action="store_true", help="print one JSON object instead of a table")
    parser.add_argument("--predictions", type=Path, metavar="F", help="save the predictions as JSON Lines")
    add_data_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from ..data.splits import DataSource
    from ..evaluation.scoring import evaluate_model

    data, split, (metrics, classes) = evaluate_model(args.model, DataSource(**data_keywords(args)), args.predictions)
    if args.json:
        print(json.dumps({**metrics, "classes": classes, "data": data, "split": split}, indent=2))
        return
    width = max(map(len, [*classes, *metrics]))
    print(f"{data}, {split} split\n\n{'':{width}}  precision  recall      f1  support")
    for label, row in classes.items():
        print(f"{label:{width}}  {row['precision']:9.4f}  {row['recall']:6.4f}  {row['f1']:6.4f}  {row['support']:7,}")
    print("", *(f"{name:{width}}  {value:.4f}" for name, value in metrics.items()), sep="\n")
