"""`prism demo`."""

import argparse
import shlex
import tempfile
from contextlib import nullcontext


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output-dir", metavar="D", help="keep the model in this folder")
    parser.add_argument("--overwrite-output-dir", action="store_true", help="replace an earlier result in it")


def run(args: argparse.Namespace) -> None:
    from ..training.demo import SENTENCE, run_demo

    with nullcontext(args.output_dir) if args.output_dir else tempfile.TemporaryDirectory(prefix="prism-") as folder:
        metrics, prediction = run_demo(folder, overwrite=args.overwrite_output_dir)
    print("Trained and collapsed a tagger on a small sample, which is model-written and model-labelled.")
    print(f"Its f1 on the sample's test sentences: {metrics['test_f1']:.3f}\n\n{SENTENCE}")
    for entity in prediction["entities"]:
        print(f"  {entity['entity_group']}  {entity['word']}  ({entity['score']:.2f})")
    if args.output_dir:
        print(f'\nTry your own: echo "Omar works in Cairo." | prism predict {shlex.quote(args.output_dir)}')
    else:
        print("\nTo keep the model, add --output-dir D. To train on your own data, see `prism train --help`.")
