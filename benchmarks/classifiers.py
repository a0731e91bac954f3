"""Prism classifiers beside TF-IDF, frozen MiniLM and model2vec: test scores, training time and speed.

Run: python benchmarks/classifiers.py --data DATA            scores; finished runs are skipped when it is started again
     python benchmarks/classifiers.py --data DATA --speed    speeds, on an idle machine

Everything runs on one thread. A training time is the process's CPU time from the files to a usable model, without
Python's imports. A prism gets no flags but its data and its seed, except as `prism-three`, which gets three facets.
"""

import json
import os
import statistics
import time
from pathlib import Path
from typing import Any, NamedTuple

from common import ONE_THREAD, THREE, arguments, save

os.environ.update(ONE_THREAD)

from classifier_peers import PEERS, static_model
from modeling_prism.evaluation.metrics import calibration_error

from modeling_prism import Predictor, train
from modeling_prism.data.splits import DataSource, Splits, load_splits
from modeling_prism.evaluation.scoring import gold_labels, inputs_of, labels_in
from modeling_prism.inference.predictor import runner_of
from modeling_prism.tasks import task_for


class Job(NamedTuple):
    """`files` has a place for each of `parts`: train, validation and test. `one_class` is scored by its own F1."""

    files: str
    parts: tuple[str, str | None, str]
    metric: str
    label_column: str | None = None
    one_class: str | None = None

    def source(self, data: Path) -> dict[str, Any]:
        names = ("train_file", "validation_file", "test_file")
        files = {name: data / self.files.format(part) for name, part in zip(names, self.parts, strict=True) if part}
        return files | {"label_column": self.label_column}


USUAL = ("train", "dev", "test")
JOBS = {
    "banking77-10": Job("banking77/{}.csv.gz", ("train-10-a-class", None, "test"), "accuracy"),
    "stsb": Job("stsb/{}.csv.gz", USUAL, "spearman", label_column="score"),
    "annoyance": Job("goemotions/annoyance-{}.jsonl.gz", USUAL, "macro_f1", one_class="annoyance"),
    "goemotions": Job("goemotions/{}.jsonl.gz", USUAL, "macro_f1"),
    "banking77": Job("banking77/{}.csv.gz", ("train", None, "test"), "accuracy"),
    "sst2": Job("sst2/sentiment-{}.gz", USUAL, "accuracy"),
    "snli-subset": Job("snli/snli_1.0_{}.jsonl.gz", ("train.subset", "dev", "test"), "accuracy"),
}
PRISMS = {"prism": None, "prism-three": THREE}
SPEED_JOB, SPEED_REPEATS = "banking77-10", 3


def headline(job: Job, splits: Splits, predictions: list[Any]) -> float:
    scores = task_for(splits.problem_type, sorted(labels_in(splits.train))).score(predictions, gold_labels(splits.test))
    return scores.metrics[job.metric] if job.one_class is None else scores.classes[job.one_class]["f1"]


def run_prism(job: Job, data: Path, folder: Path, facets: list[str] | None, seed: int) -> dict[str, Any]:
    started = time.process_time()
    metrics = train(**job.source(data), facets=facets, seed=seed, output_dir=folder, overwrite_output_dir=True)
    seconds = time.process_time() - started
    splits, predictor = load_splits(DataSource(**job.source(data))), Predictor(folder, threads=1)
    kind, answers = runner_of(predictor).kind, predictor(inputs_of(splits.test))
    return {
        "score": headline(job, splits, list(map(kind.prediction, answers))),
        "validation": metrics[f"eval_{job.metric}"],
        "calibration_error": calibration_error(kind, answers, gold_labels(splits.test)),
        "cpu_seconds": seconds,
    }


def run_peer(job: Job, data: Path, runs: Path, name: str) -> dict[str, Any]:
    if name == "model2vec":
        static_model(runs)
    started = time.process_time()
    splits = load_splits(DataSource(**job.source(data)))
    classifier = PEERS[name](splits, job.metric, runs)
    seconds = time.process_time() - started
    return (
        {} if classifier is None else {"score": headline(job, splits, classifier(splits.test)), "cpu_seconds": seconds}
    )


def summary(runs: Path) -> dict[str, Any]:
    """For each job and model that has finished runs, their means, and each one's score."""
    table: dict[str, Any] = {}
    for name, job in JOBS.items():
        for model in (*PRISMS, *PEERS):
            records = [json.loads(file.read_text()) for file in sorted(runs.glob(f"{name}.{model}.*.json"))]
            if not any(records):
                continue
            measured = [key for key, value in records[0].items() if value is not None]
            means = {key: round(statistics.fmean(record[key] for record in records), 4) for key in measured}
            row = table.setdefault(name, {"metric": f"F1 of {job.one_class}" if job.one_class else job.metric})
            row[model] = means | {"scores": [round(record["score"], 4) for record in records]}
    return table


def speeds(data: Path, runs: Path) -> dict[str, int]:
    """Texts a second on texts that a model has not met: the test set in parts, of which the fastest counts."""
    job = JOBS[SPEED_JOB]
    splits = load_splits(DataSource(**job.source(data)))
    predictor = Predictor(runs / f"{SPEED_JOB}.prism.0", threads=1)
    classifiers = {"prism": lambda dataset: predictor(dataset["text"][:])}
    classifiers |= {name: fit(splits, job.metric, runs) for name, fit in PEERS.items()}
    rates = dict.fromkeys(classifiers, 0)
    for number in range(SPEED_REPEATS):
        part = splits.test.shard(SPEED_REPEATS, number, contiguous=False).flatten_indices()
        for name, classifier in classifiers.items():
            started = time.perf_counter()
            classifier(part)
            rates[name] = max(rates[name], round(len(part) / (time.perf_counter() - started)))
    return rates


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--jobs", nargs="*", choices=JOBS, default=list(JOBS))
    parser.add_argument("--models", nargs="+", choices=[*PRISMS, *PEERS], default=["prism", *PEERS])
    parser.add_argument("--seeds", type=int, default=3, help="for a prism; the peers run once")
    parser.add_argument("--speed", action="store_true")
    args = parser.parse_args()
    runs = args.runs / "classifiers"
    runs.mkdir(parents=True, exist_ok=True)
    if args.speed:
        save("classifier_speed", {"job": SPEED_JOB, "texts_a_second": speeds(args.data, runs)})
        return

    for seed in range(args.seeds):
        for name in args.jobs:
            for model in args.models:
                folder = runs / f"{name}.{model}.{seed}"
                record = folder.with_name(f"{folder.name}.json")
                if record.exists() or (seed and model in PEERS):
                    continue
                if model in PRISMS:
                    result = run_prism(JOBS[name], args.data, folder, PRISMS[model], seed)
                else:
                    result = run_peer(JOBS[name], args.data, runs, model)
                record.write_text(json.dumps(result))
    save("classifiers", {"jobs": summary(runs)})


if __name__ == "__main__":
    main()
