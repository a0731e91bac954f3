"""`--encoder bag` on SST-2 beside fastText, whose `fasttext` program must be installed. One thread each, in one run.

Run: python benchmarks/bag.py --data DATA

fastText gets word bigrams and the best of a few settings on the validation split. Times are CPU seconds of whole
commands. Prediction is timed on the training texts, less the time that the command takes on no text.
"""

import json
import os
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path
from typing import Any

from common import ONE_THREAD, arguments, save

from modeling_prism import read_dataset

PRISM = (sys.executable, "-m", "modeling_prism")
FILES = {"train": "train", "validation": "dev", "test": "test"}


def run(*command: Any) -> tuple[str, float]:
    """A command's output and its CPU seconds."""
    before = sum(os.times()[2:4])
    done = subprocess.run(
        list(map(str, command)), check=True, capture_output=True, text=True, env=os.environ | ONE_THREAD
    )
    return done.stdout, sum(os.times()[2:4]) - before


def words_per_second(command: tuple[Any, ...], texts: Path) -> int:
    return round(len(texts.read_text().split()) / (run(*command, texts)[1] - run(*command, os.devnull)[1]))


def fasttext(folder: Path) -> dict[str, Any]:
    def accuracy(model: Path, split: str) -> float:
        predicted = run("fasttext", "predict", model, folder / split)[0].split()
        gold = [line.split()[0] for line in (folder / split).read_text().splitlines()]
        return sum(map(str.__eq__, predicted, gold)) / len(gold)

    tried = []
    for epochs, rate in product((2, 5), (0.05, 0.1, 0.5)):
        model, options = folder / f"{len(tried)}.bin", f"-wordNgrams 2 -dim 10 -thread 1 -epoch {epochs} -lr {rate}"
        seconds = run(
            "fasttext", "supervised", "-input", folder / "train", "-output", model.with_suffix(""), *options.split()
        )[1]
        tried.append((accuracy(model, "validation"), options, seconds, model))
    validation, options, seconds, model = max(tried)
    scores = {"eval_accuracy": validation, "test_accuracy": accuracy(model, "test")}
    speed = words_per_second(("fasttext", "predict", model), folder / "texts")
    return {"options": options, **scores, "training_seconds": round(seconds, 1), "words_per_second": speed}


def bag(folder: Path) -> dict[str, Any]:
    data = [word for split in FILES for word in (f"--{split}-file", folder / split)]
    printed, seconds = run(
        *PRISM, "train", *data, "--preset", "fast-0.1", "--encoder", "bag", "--output-dir", folder / "bag"
    )
    run(*PRISM, "export", folder / "bag", "--format", "onnx", "--output-dir", folder / "onnx")
    speed = words_per_second((*PRISM, "predict", folder / "onnx", "--threads", 1), folder / "texts")
    scores = {key: value for key, value in json.loads(printed).items() if key.endswith("accuracy")}
    return {**scores, "training_seconds": round(seconds, 1), "words_per_second": speed}


def main() -> None:
    args = arguments(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for split, part in FILES.items():
            rows = read_dataset(args.data / f"sst2/sentiment-{part}.gz").to_list()
            (folder / split).write_text("".join(f"__label__{row['label']} {row['text']}\n" for row in rows))
            if split == "train":
                (folder / "texts").write_text("".join(f"{row['text']}\n" for row in rows))
        save("bag", {"fastText": fasttext(folder), "bag": bag(folder)})


if __name__ == "__main__":
    main()
