"""What corrections do to a trained model: what it keeps, and what it learns.

Run: python benchmarks/correcting.py --data DATA [--tagger FOLDER] [--classifier FOLDER] [--cases NAME...]

A CoNLL-2003 tagger is given 400 tweets (WNUT-17, with its types renamed), or 400 of NCBI's
sentences, in which only diseases are tagged. A classifier of the suite's banking intents gets 400 rows of 20 of them.
Every score is on test data. The two models are trained with no flags, unless their folders are given.
"""

import json
import os
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from common import ONE_THREAD, arguments, update_row

os.environ.update(ONE_THREAD)

from modeling_prism import Predictor, read_dataset, train
from modeling_prism.tasks import task_for

Rows = list[dict[str, Any]]

TAGGING_JOBS = {"tweets": "wnut", "diseases": "ncbi"}
AS_IN_CONLL = {
    "person": "PER",
    "location": "LOC",
    "corporation": "ORG",
    "group": "ORG",
    "product": "MISC",
    "creative-work": "MISC",
}
ROWS, INTENTS = 400, 20


class Case(NamedTuple):
    corrections: Rows
    new_test: Rows
    old_test: Rows


def rows_of(file: Path) -> Rows:
    """With CoNLL's names for the entity types that it has."""
    rows = read_dataset(file).to_list()
    for row in rows if "tags" in rows[0] else ():
        row["tags"] = [tag[:2] + AS_IN_CONLL.get(tag[2:], tag[2:]) for tag in row["tags"]]
    return rows


def tagging_case(data: Path, job: str) -> Case:
    corrections = rows_of(data / "suite" / job / "train.jsonl.gz")[:ROWS]
    return Case(corrections, rows_of(data / "suite" / job / "test.jsonl.gz"), rows_of(data / "conll2003/eng.testb.gz"))


def banking_case(data: Path) -> Case:
    test = rows_of(data / "suite/banking/test.jsonl.gz")
    intents = sorted({row["label"] for row in test})[:INTENTS]
    more = [row for row in rows_of(data / "banking77/train.csv.gz") if row["label"] in intents]
    new_test, old_test = ([row for row in test if (row["label"] in intents) == is_new] for is_new in (True, False))
    return Case(more[:: len(more) // ROWS][:ROWS], new_test, old_test)


def score(model: Path, rows: Rows) -> float:
    """Accuracy, or the F1 of the entity types that the rows have."""
    predictor = Predictor(model, threads=1)
    if "label" in rows[0]:
        answers = predictor([row["text"] for row in rows])
        return round(100 * sum(a["label"] == row["label"] for a, row in zip(answers, rows, strict=True)) / len(rows), 1)
    gold = [row["tags"] for row in rows]
    types = {tag[2:] for tags in gold for tag in tags}
    answers = predictor([row["tokens"] for row in rows])
    predicted = [[tag if tag[2:] in types else "O" for tag in answer["tags"]] for answer in answers]
    return round(100 * task_for("token_classification", predictor.labels).score(predicted, gold).metrics["f1"], 1)


def measure(model: Path, case: Case) -> dict[str, list[float]]:
    """The scores before and after the correction."""
    with tempfile.TemporaryDirectory() as folder:
        file, corrected = Path(folder, "rows.jsonl"), Path(folder, "model")
        file.write_text("".join(json.dumps(row) + "\n" for row in case.corrections))
        train(model_name_or_path=model, train_file=file, output_dir=corrected)
        tests = {"old": case.old_test, "new": case.new_test}
        return {name: [score(model, rows), score(corrected, rows)] for name, rows in tests.items()}


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--tagger", type=Path, help="a model trained on all of CoNLL-2003")
    parser.add_argument("--classifier", type=Path, help="a model trained on the suite's banking")
    parser.add_argument("--cases", nargs="+", default=[*TAGGING_JOBS, "banking"])
    args = parser.parse_args()
    for name in args.cases:
        if name in TAGGING_JOBS:
            model, file = args.tagger or args.runs / "conll2003", args.data / "conll2003/eng.train.gz"
        else:
            model, file = args.classifier or args.runs / "banking", args.data / "suite/banking/train.jsonl.gz"
        if not (model / "config.json").exists():
            train(train_file=file, output_dir=model)
        case = tagging_case(args.data, TAGGING_JOBS[name]) if name in TAGGING_JOBS else banking_case(args.data)
        update_row("correcting", name, measure(model, case))


if __name__ == "__main__":
    main()
