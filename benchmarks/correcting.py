"""What a few corrections do to a trained model.

Run: python benchmarks/correcting.py --data DATA

- The NCBI tagger is given twenty validation sentences that it got wrong.
- A Banking77 classifier is given 30 of its old rows and 10 of a new class. For the model of all 10,003 rows, that class
  is foreign: GoEmotions' comments of gratitude. For one of 10 rows a class, it is an intent that was left out.

Every score is on test data. The models to correct are trained once, and are shared with taggers.py and classifiers.py.
"""

import json
import os
import random
from pathlib import Path
from typing import Any

from common import ONE_THREAD, arguments, save

os.environ.update(ONE_THREAD)

from datasets import Dataset

from modeling_prism import Predictor, read_dataset, train
from modeling_prism.evaluation.scoring import score_dataset

SENTENCES, OLD_ROWS, NEW_ROWS = 20, 30, 10
LEFT_OUT_INTENT = "card_arrival"  # the first in the file; it has near neighbours, such as card_delivery_estimate


def as_file(path: Path, rows: list[dict[str, Any]]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def model_in(folder: Path, **files: Path) -> Path:
    if not (folder / "config.json").exists():
        train(output_dir=folder, seed=0, **files)
    return folder


def corrected(model: Path, rows: list[dict[str, Any]]) -> Predictor:
    folder = model.with_name(f"{model.name}-corrected")
    file = as_file(folder.with_name(f"{folder.name}.jsonl"), rows)
    train(model_name_or_path=model, train_file=file, output_dir=folder, overwrite_output_dir=True)
    return Predictor(folder, threads=1)


def tagger(data: Path, runs: Path) -> dict[str, Any]:
    files = {"train_file": data / "ncbi/train.tsv.gz", "validation_file": data / "ncbi/dev.tsv.gz"}
    model = model_in(runs / "ncbi-0", **files)
    before = Predictor(model, threads=1)
    validation, test = read_dataset(files["validation_file"]), read_dataset(data / "ncbi/test.tsv.gz")
    answers = score_dataset(before, validation)[1]
    wrong = [row for row, answer in zip(validation.to_list(), answers, strict=True) if answer["tags"] != row["tags"]]
    rows = random.Random(0).sample(wrong, SENTENCES)
    after = corrected(model, rows)

    return {
        "f1_before": score_dataset(before, test)[0].metrics["f1"],
        "f1_after": score_dataset(after, test)[0].metrics["f1"],
        "sentences_put_right": sum(after([row["tokens"]])[0]["tags"] == row["tags"] for row in rows),
    }


def with_new_class(model: Path, old: Dataset, old_test: Dataset, new: list[str], new_test: list[str]) -> dict[str, Any]:
    rows = random.Random(0).sample(old.to_list(), OLD_ROWS) + [
        {"text": text, "label": "new"} for text in new[:NEW_ROWS]
    ]
    before, after = Predictor(model, threads=1), corrected(model, rows)
    return {
        "labels": [len(before.labels), len(after.labels)],
        "old_accuracy_before": score_dataset(before, old_test)[0].metrics["accuracy"],
        "old_accuracy_after": score_dataset(after, old_test)[0].metrics["accuracy"],
        "new_recall": sum(answer["label"] == "new" for answer in after(new_test)) / len(new_test),
    }


def foreign_class(data: Path, runs: Path) -> dict[str, Any]:
    def thanks(part: str) -> list[str]:
        rows = read_dataset(data / f"goemotions/{part}.jsonl.gz").to_list()
        return [row["text"] for row in rows if row["label"] == ["gratitude"]]

    file = data / "banking77/train.csv.gz"
    model = model_in(runs / "classifiers/banking77.prism.0", train_file=file)
    test = read_dataset(data / "banking77/test.csv.gz")
    return with_new_class(model, read_dataset(file), test, thanks("train"), thanks("test"))


def near_class(data: Path, runs: Path) -> dict[str, Any]:
    def parted(name: str) -> tuple[Dataset, list[str]]:
        rows = read_dataset(data / f"banking77/{name}.csv.gz").to_list()
        old = Dataset.from_list([row for row in rows if row["label"] != LEFT_OUT_INTENT])
        return old, [row["text"] for row in rows if row["label"] == LEFT_OUT_INTENT]

    (old, new), (old_test, new_test) = parted("train-10-a-class"), parted("test")
    model = model_in(runs / "banking76", train_file=as_file(runs / "banking76.jsonl", old.to_list()))
    return with_new_class(model, old, old_test, new, new_test)


def main() -> None:
    args = arguments(__doc__).parse_args()
    trials = {"ncbi": tagger, "banking77_foreign_class": foreign_class, "banking77_near_class": near_class}
    save("correcting", {name: trial(args.data, args.runs) for name, trial in trials.items()})


if __name__ == "__main__":
    main()
