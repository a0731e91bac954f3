"""Taggers with no flags on four data sets, and the other settings that the defaults were chosen over.

Run: python benchmarks/taggers.py --data DATA [NAME ...] [--seeds N] [--setting S]    (finished runs are skipped)

A setting other than the default gets one seed, and is scored on validation data alone.
"""

import json
from itertools import accumulate
from pathlib import Path
from typing import Any

from common import arguments, update_row
from datasets import Dataset
from modeling_prism.evaluation.metrics import calibration_error
from seeds import Files, over_seeds, train_once

from modeling_prism import Predictor
from modeling_prism.data.splits import DataSource
from modeling_prism.evaluation.scoring import gold_labels, load_held_out, score_dataset
from modeling_prism.inference.predictor import runner_of
from modeling_prism.tasks import tags_to_spans
from modeling_prism.training.defaults import ENGLISH_FACETS

DATA_SETS = {
    "conll2003": Files("conll2003/eng.train.gz", "conll2003/eng.testa.gz", "conll2003/eng.testb.gz"),
    "conll2003-without-validation": Files("conll2003/eng.train.gz", None, "conll2003/eng.testb.gz"),  # as in the README
    "ncbi": Files("ncbi/train.tsv.gz", "ncbi/dev.tsv.gz", "ncbi/test.tsv.gz"),
    "wnut17": Files("wnut17/train.conll.gz", "wnut17/dev.conll.gz", "wnut17/test.conll.gz"),
    "chinese": Files("uner-chinese/train.iob2.gz", "uner-chinese/dev.iob2.gz", "uner-chinese/test.iob2.gz"),
}
RAW_TESTS = {"ncbi": "ncbi/test-raw.jsonl.gz"}  # as written, with character offsets
SETTINGS: dict[str, dict[str, Any]] = {
    "default": {},
    "no-crf": {"crf": False},
    "two-facets": {"facets": [*ENGLISH_FACETS[:2], "word-shapes", "word-clusters"]},
    "no-clusters": {"facets": [*ENGLISH_FACETS, "word-shapes"]},
}


def as_strings(sentences: Dataset, path: Path) -> Path:
    """Write each sentence as one string with character offsets, so that the model's own pattern cuts it."""
    with path.open("w") as file:
        for row in sentences:
            starts = list(accumulate((len(word) + 1 for word in row["tokens"]), initial=0))
            spans = [[starts[first], starts[stop] - 1, label] for label, first, stop in tags_to_spans(row["tags"])]
            file.write(json.dumps({"text": " ".join(row["tokens"]), "label": spans}) + "\n")
    return path


def test_scores(model: Path, name: str, data: Path) -> dict[str, float]:
    """F1 on the test data as it is, in lower and in upper case, and as text that the model must cut."""
    predictor = Predictor(model, threads=1)
    test = load_held_out(predictor, DataSource(test_file=data / DATA_SETS[name].test))[0].test
    forms = {"test_f1": test}
    if name == "conll2003":
        forms["lower_case_f1"] = test.map(lambda row: {"tokens": [word.lower() for word in row["tokens"]]})
        forms["upper_case_f1"] = test.map(lambda row: {"tokens": [word.upper() for word in row["tokens"]]})
        strings = as_strings(test, model.with_name("conll2003-strings.jsonl"))
        forms["strings_f1"] = load_held_out(predictor, DataSource(test_file=strings))[0].test
    if name in RAW_TESTS:
        forms["raw_f1"] = load_held_out(predictor, DataSource(test_file=data / RAW_TESTS[name]))[0].test
    scores = {form: score_dataset(predictor, rows)[0].metrics["f1"] for form, rows in forms.items()}
    answers = score_dataset(predictor, test)[1]
    return scores | {"calibration_error": calibration_error(runner_of(predictor).kind, answers, gold_labels(test))}


def measure(name: str, setting: str, seeds: int, data: Path, runs: Path) -> dict[str, Any]:
    files = DATA_SETS[name].keywords(data)
    del files["test_file"]
    if setting != "default":
        run = train_once(runs / f"{name}-{setting}", seed=0, **files, **SETTINGS[setting])
        return over_seeds([run], ["eval_f1"])
    results = []
    for seed in range(seeds):
        folder = runs / f"{name}-{seed}"
        run = train_once(folder, seed=seed, **files)
        scores = test_scores(folder, name, data)
        results.append(run | scores)
    return over_seeds(results, ["eval_f1", *scores])


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("names", nargs="*", default=list(DATA_SETS), help=f"any of: {', '.join(DATA_SETS)}")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--setting", choices=SETTINGS, default="default")
    args = parser.parse_args()

    for name in args.names:
        update_row("taggers", name, {args.setting: measure(name, args.setting, args.seeds, args.data, args.runs)})


if __name__ == "__main__":
    main()
