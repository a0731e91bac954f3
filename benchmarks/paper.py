"""The paper's experiments, from the files in paper/, with a result file for each table and task.

These are the runs of `prism compare --config`, with two savings: the tables share their runs, and of the single facets
only those that do best on the validation data get a second and a third seed. Finished runs are not repeated.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from common import RESULTS, ROOT, WINDOWS, arguments, machine

from modeling_prism.comparison.experiment import SINGLE, Experiment, make_experiment
from modeling_prism.comparison.geometry import describe_geometry
from modeling_prism.comparison.results import ModelRow, TaskSummary, task_json
from modeling_prism.comparison.trials import Inputs, Trial, claim_runs
from modeling_prism.comparison.workers import run_missing
from modeling_prism.files.folders import locked

EXPERIMENTS = ("table1", "table1_rate", "table2", "table3", "figure3", "preset")
EPOCHS = {"semcor": 6, "brown": 6, "conll2003": 6, "wsj": 13, "sst2": 3, "snli": 4}  # the WSJ sample needs more


def table_settings(task: str) -> dict[str, Any]:
    """The model and the schedule of the published tables. They change the `paper` preset, which ignores the data."""
    return {
        "preset": "paper",
        "beta": 0.5,
        "facet_norm": 10.0,
        "hidden_size": 256,
        "num_hidden_layers": 1,
        "dropout": 0.3,
        "word_dropout": 0.5,
        "facet_dropout": 0.0 if task in ("sst2", "snli") else 0.1,
        "classifier_hidden_size": 256,
        "classifier_dropout": 0.1,
        "learning_rate": 2e-3,
        "lr_scheduler_type": "warmup_stable_decay",
        "num_train_epochs": EPOCHS[task],
        "per_device_train_batch_size": 64 if task == "sst2" else 32,
        "train_sampling_strategy": "group_by_length",
    }


def finish(inputs: Inputs, trials: Sequence[Trial], jobs: int | None) -> TaskSummary:
    records, failures = run_missing(trials, inputs.facets, jobs)
    if failures:
        raise SystemExit(f"{len(failures)} runs failed.")
    return TaskSummary(inputs.tasks[0], trials, records)


def screen_singles(inputs: Inputs, seed: int, jobs: int | None) -> tuple[dict[str, float], set[str]]:
    """Each facet's validation score alone with one seed, and the best facet of the corpus and the best of all."""
    singles = [trial for trial in inputs.trials if trial.variant.method == SINGLE and trial.seed == seed]
    if not singles:
        return {}, set()
    scores = {row.variant.facets[0]: row.validation for row in finish(inputs, singles, jobs).rows}
    return scores, {max(names, key=scores.__getitem__) for names in (sorted(scores.keys() & WINDOWS), scores)}


def describe(row: ModelRow) -> dict[str, Any]:
    runs = []
    for trial, record in row.runs.items():
        run = {"seed": trial.seed, "epochs": round(record.curve[-1]["epoch"]), **record.metrics}
        if record.facet_weights:
            run["facet_weights"] = record.facet_weights
        runs.append(run)
    scores = {"mean": row.mean, "deviation": row.deviation, "validation": row.validation}
    return scores | {"width": row.cost["width"], "bytes": row.cost["bytes"], "runs": runs}


def run_experiment(name: str, experiment: Experiment, folder: Path, jobs: int | None) -> dict[str, Any]:
    """`experiment` has one task."""
    with locked(folder):
        inputs = claim_runs(experiment, folder)
        if name != "preset":  # unlike the paper's model, the tables' look unknown words up in other spellings
            inputs.trials = [replace(each, plan=replace(each.plan, tokenizer={})) for each in inputs.trials]
        singles, best = screen_singles(inputs, experiment.seeds[0], jobs)
        wanted = [each for each in inputs.trials if each.variant.method != SINGLE or each.variant.facets[0] in best]
        summary = finish(inputs, wanted, jobs)
    task = task_json(summary)
    results = {
        "task": task["task"],
        "metric": task["metric"],
        "models": {row.name: describe(row) for row in summary.rows},
        "pairs": task["pairs"],
    }
    if singles:
        results["validation_of_single_facets"] = singles
    if name == "figure3":
        (geometry,) = describe_geometry(summary, inputs.facets, experiment.words)
        results["k_means"] = {panel["title"]: panel["score"] for panel in geometry.panels}
        results["k_means"]["After: untrained prism"] = geometry.untrained
    return results


def rounded(value: Any) -> Any:
    return json.loads(json.dumps(value), parse_float=lambda text: round(float(text), 5))


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--experiments", nargs="+", choices=EXPERIMENTS, default=EXPERIMENTS)
    parser.add_argument("--tasks", nargs="+", help="only these; by default all of each experiment")
    parser.add_argument("--bf16", action="store_true", help="faster where the processor has bfloat16 instructions")
    parser.add_argument("--jobs", type=int, help="as in prism compare")
    flags = parser.parse_args()
    (RESULTS / "paper").mkdir(exist_ok=True)
    for name in flags.experiments:
        config = ROOT / "benchmarks" / "paper" / f"{name}.yaml"
        experiment = make_experiment(config=config, data_dir=flags.data, bf16=flags.bf16)
        for entry in experiment.tasks:
            if flags.tasks is not None and entry.source.task not in flags.tasks:
                continue
            if name != "preset":
                entry = replace(entry, settings=table_settings(str(entry.source.task)) | entry.settings)
            folder = flags.runs / "paper" / (entry.source.task if name.startswith("table") else name)
            results = run_experiment(name, replace(experiment, tasks=[entry]), folder, flags.jobs)
            text = json.dumps({"machine": machine(), "bf16": flags.bf16, **rounded(results)}, indent=1)
            (RESULTS / "paper" / f"{name}-{entry.source.task}.json").write_text(text + "\n")


if __name__ == "__main__":
    main()
