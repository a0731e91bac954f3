"""Taggers with no flags on four data sets, and the other settings that the defaults were chosen over.

Run: python benchmarks/taggers.py --data DATA [NAME ...] [--seeds N] [--setting S]    (finished runs are skipped)

A setting other than the default gets one seed, and is scored on validation data alone.
"""

import json
from pathlib import Path
from typing import Any

from common import RESULTS, arguments, save
from seeds import Files, over_seeds, train_once

from modeling_prism import Predictor
from modeling_prism.data.splits import DataSource
from modeling_prism.evaluation.scoring import load_held_out, score_dataset

DATA_SETS = {
    "conll2003": Files("conll2003/eng.train.gz", "conll2003/eng.testa.gz", "conll2003/eng.testb.gz"),
    "ncbi": Files("ncbi/train.tsv.gz", "ncbi/dev.tsv.gz", "ncbi/test.tsv.gz"),
    "wnut17": Files("wnut17/train.conll.gz", "wnut17/dev.conll.gz", "wnut17/test.conll.gz"),
    "chinese": Files("uner-chinese/train.iob2.gz", "uner-chinese/dev.iob2.gz", "uner-chinese/test.iob2.gz"),
}
RAW_TESTS = {"ncbi": "ncbi/test-raw.jsonl.gz"}  # as written, with character offsets
CASED = ["google-bert/bert-base-cased", "FacebookAI/roberta-base"]
SETTINGS: dict[str, dict[str, Any]] = {
    "default": {},
    "no-crf": {"crf": False},
    "two-facets": {"facets": CASED},
    "uncased": {"facets": [*CASED, "google-bert/bert-base-uncased"]},
    "spacy": {"facets": [*CASED, "spacy:en_core_web_lg"]},
    "big": {"facets": [*CASED, "google-bert/bert-base-uncased"], "per_device_train_batch_size": 64, "learning_rate": 4e-3, "num_train_epochs": 5},
}


def test_scores(model: Path, name: str, data: Path) -> dict[str, float]:
    """F1 on the test data as it is, in lower and in upper case, and as raw text where there is such a file."""
    predictor = Predictor(model, threads=1)
    test = load_held_out(predictor, DataSource(test_file=data / DATA_SETS[name].test))[0].test
    forms = {"test_f1": test}
    if name == "conll2003":
        forms["lower_case_f1"] = test.map(lambda row: {"tokens": [word.lower() for word in row["tokens"]]})
        forms["upper_case_f1"] = test.map(lambda row: {"tokens": [word.upper() for word in row["tokens"]]})
    if name in RAW_TESTS:
        forms["raw_f1"] = load_held_out(predictor, DataSource(test_file=data / RAW_TESTS[name]))[0].test
    return {form: score_dataset(predictor, rows)[0].metrics["f1"] for form, rows in forms.items()}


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

    saved = RESULTS / "taggers.json"
    rows = json.loads(saved.read_text())["rows"] if saved.exists() else {}
    for name in args.names:
        rows.setdefault(name, {})[args.setting] = measure(name, args.setting, args.seeds, args.data, args.runs)
        save("taggers", {"rows": rows})


if __name__ == "__main__":
    main()
