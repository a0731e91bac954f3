"""`prism demo`: a small tagger from the sample in the package, which is model-written and model-labelled."""

import argparse
import shlex
import tempfile
from contextlib import nullcontext
from pathlib import Path
from typing import Any

SAMPLE = Path(__file__).parents[1] / "data" / "sample"
FACETS = ("sentence-transformers/all-MiniLM-L6-v2",)
SENTENCE = "Ana Moreno flew from Lisbon to Oslo for a meeting with Siemens."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output-dir", metavar="D", help="keep the model in this folder")
    parser.add_argument("--overwrite-output-dir", action="store_true", help="replace an earlier result in it")


def run(args: argparse.Namespace) -> None:
    from ..inference.predictor import Predictor
    from ..training.run import train

    settings: dict[str, Any] = {f"{split}_file": SAMPLE / f"{split}.conll" for split in ("train", "validation", "test")}
    settings |= {"facets": FACETS, "num_train_epochs": 15, "overwrite_output_dir": args.overwrite_output_dir}
    with nullcontext(args.output_dir) if args.output_dir else tempfile.TemporaryDirectory(prefix="prism-") as folder:
        metrics = train(output_dir=folder, **settings)
        prediction = Predictor(folder)([SENTENCE])[0]
    print("Trained and collapsed a tagger on a small sample, which is model-written and model-labelled.")
    print(f"Its f1 on the sample's test sentences: {metrics['test_f1']:.3f}\n\n{SENTENCE}")
    for entity in prediction["entities"]:
        print(f"  {entity['entity_group']}  {entity['word']}  ({entity['score']:.2f})")
    if args.output_dir:
        print(f'\nTry your own: echo "Omar works in Cairo." | prism predict {shlex.quote(args.output_dir)}')
    else:
        print("\nTo keep the model, add --output-dir D. To train on your own data, see `prism train --help`.")
