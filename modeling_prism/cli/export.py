"""`prism export`."""

import argparse
from typing import Any

from .data_flags import add_data_arguments, data_keywords
from .train import add_output_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a folder or a Hub id")
    formats = "transformers (default), onnx, facet, word2vec or sentence-transformers"
    parser.add_argument("--format", default="transformers", metavar="F", help=formats)
    add_output_arguments(parser)
    parser.add_argument(
        "--max-vocab",
        type=int,
        metavar="N",
        help="keep the training words and, up to N words, the most frequent others",
    )
    parser.add_argument("--dtype", help="store the tables as float16, int8 or pq (four numbers in a byte)")
    add_data_arguments(parser)
    parser.epilog = "Given data, it prints the scores before and after too."


def run(args: argparse.Namespace) -> None:
    from ..export.formats import export_model
    from ..files.messages import format_table

    scorer: Any = None
    if any(value is not None for value in data_keywords(args).values()):
        from ..data.splits import DataSource
        from ..evaluation.scoring import scorer_for

        scorer = scorer_for(DataSource(**data_keywords(args)))
    before, after = export_model(
        args.model,
        args.output_dir,
        form=args.format,
        max_vocab=args.max_vocab,
        dtype=args.dtype,
        overwrite=args.overwrite_output_dir,
        scorer=scorer,
    )
    rows = [["", "before", "after"], ["size (MB)", f"{before.size / 1e6:.1f}", f"{after.size / 1e6:.1f}"]]
    rows += [[name, f"{before.metrics[name]:.4f}", f"{value:.4f}"] for name, value in after.metrics.items()]
    print(format_table(rows))
