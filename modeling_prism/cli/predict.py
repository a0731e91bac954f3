"""`prism predict`. An ONNX export carries this file too."""

import argparse
import os
from typing import Any

from .running import Parser, hyphenated, run_command


def add_arguments(parser: argparse.ArgumentParser, model_count: Any = None) -> None:
    parser.add_argument(
        "model", metavar="MODEL", nargs=model_count, help="a folder or a Hub id, of a model or an ONNX export"
    )
    parser.add_argument(
        "file", metavar="FILE", nargs="?", default="-", help="one text a line (default: standard input)"
    )
    parser.add_argument("--pretokenized", action="store_true", help="split texts on spaces only")
    parser.add_argument("--jsonl", action="store_true", help='read objects with a "text", and pass their keys through')
    parser.add_argument("--batch-size", type=int, metavar="N", help="the most texts to run at once (default: 4096)")
    parser.add_argument("--threads", type=int, metavar="N", help="default: all cores")


def run(args: argparse.Namespace) -> None:
    if args.threads and args.threads > 0:
        os.environ.setdefault("RAYON_NUM_THREADS", str(args.threads))  # the piece tokenizers' threads
    from ..inference.streaming import predict_file

    predict_file(args)


def main(folder: os.PathLike[str]) -> int:
    """The command line of the predict.py in an export's `folder`, which is the model unless another is named."""
    parser = Parser(description="Tag or classify texts, one a line. MODEL may be left out: it is this folder.")
    add_arguments(parser, model_count="?")
    args = parser.parse_intermixed_args(hyphenated(None))
    if args.file == "-" and not (args.model and os.path.isdir(args.model)):  # noqa: PTH112 - never raises
        args.model, args.file = folder, args.model or "-"
    return run_command(run, args)
