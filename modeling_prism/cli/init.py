"""`prism init`."""

import argparse

from .train import add_output_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_output_arguments(parser)
    parser.add_argument(
        "--facets",
        nargs="+",
        action="extend",
        metavar="SPEC",
        help="a file, folder, Hub id or spacy:NAME, with optional ,key=value; `default` is the English default facets",
    )
    parser.epilog = "Load it with from_pretrained(D, num_labels=N), or give it to prism train --model-name-or-path."


def run(args: argparse.Namespace) -> None:
    from ..training.run import save_base

    save_base(args.output_dir, facets=args.facets, overwrite=args.overwrite_output_dir)
    print(args.output_dir)
