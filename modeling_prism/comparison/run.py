"""`compare`: from tasks, facets and methods to a folder with results.json and report.html."""

import os
import warnings
from collections.abc import Sequence
from contextlib import closing
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from ..core.errors import InputError, printable
from ..core.words import valid_unicode
from ..data.splits import DataSource
from ..evaluation.pages import write_page
from ..files.folders import locked, write_json
from ..files.messages import count, flag, say
from ..files.saving import staged_folder
from .experiment import Experiment, FacetEntry, MethodEntry, TaskEntry, flags_of, read_config
from .geometry import Geometry, describe_geometry
from .report import report_html
from .results import Comparison, results_json, summarise
from .trials import (
    REPORT_FILE,
    RESULTS_FILE,
    RUNS_FOLDER,
    Inputs,
    RunRecord,
    Trial,
    check_folder,
    claim,
    other_finished_runs,
    prepare,
    read_record,
)
from .workers import run_trials


def compare(
    *, output_dir: str | os.PathLike[str], jobs: int | None = None, overwrite_output_dir: bool = False, **asked: Any
) -> Comparison:
    """Do the runs that `output_dir` lacks, and write the results there. `asked` are the keywords of `make_experiment`.

    Args:
        jobs: how many runs at once.
        overwrite_output_dir: train again the runs that were made with other settings, data or facets.
    """
    if jobs is not None and jobs < 1:
        raise InputError(f"--jobs must be a whole number above 0, not {jobs}.")
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise InputError("A comparison starts its own processes. Run it without torchrun, and set --jobs.")
    experiment = make_experiment(**asked)
    if asked.get("words") and not any(entry.method == "prism" for entry in experiment.methods):
        warnings.warn("--word shows neighbours beside a prism's, and the methods have no prism.", stacklevel=2)
    with locked(output_dir) as folder:
        inputs = claim_runs(experiment, folder, overwrite=overwrite_output_dir)
        records, failures = run_missing(inputs, jobs)
        others = other_finished_runs(folder, inputs.trials)
        if others:
            say(f"{folder} also keeps {count(others, 'run')} that this command does not ask for.")
        summaries = []
        for task in inputs.tasks:
            summaries.append(summarise(task, [trial for trial in inputs.trials if trial.task is task], records))
        comparison = Comparison(summaries, failures, inputs.facets)
        _write(folder, comparison, {})  # first without the slow figures, which a kill may cut short
        _write(folder, comparison, _figures(comparison, experiment.words))
    say(f"Wrote {folder / REPORT_FILE} and {folder / RESULTS_FILE}.")
    return comparison


def claim_runs(experiment: Experiment, folder: Path, *, overwrite: bool) -> Inputs:
    """Read the experiment's inputs, and give each of its runs a place in `folder`, which the caller has locked."""
    check_folder(folder)
    inputs = prepare(experiment, folder / RUNS_FOLDER)
    claim(folder, inputs.trials, overwrite=overwrite)
    return inputs


def _figures(comparison: Comparison, words: Sequence[str]) -> dict[str, list[Geometry]]:
    say("Drawing the figures.")
    return {each.task.name: describe_geometry(each, comparison.facets, words) for each in comparison.summaries}


def make_experiment(
    *,
    config: str | os.PathLike[str] | None = None,
    facets: Sequence[str | os.PathLike[str]] | None = None,
    methods: Sequence[str] | None = None,
    projections: Sequence[str] | None = None,
    seeds: Sequence[int] | None = None,
    words: Sequence[str] | None = None,
    **settings: Any,
) -> Experiment:
    """The experiment of a configuration file, if there is one, with the flags over it.

    Args:
        settings: the data, `preset`, `token_pattern`, and fields of `PrismConfig` and `TrainingArguments`.
    """
    data = {each.name: settings.pop(each.name, None) for each in fields(DataSource)}
    data = {name: value for name, value in data.items() if value is not None}
    flags_of(settings)  # a mistake in the flags shows without a line of the file before it
    experiment = {} if config is None else _read_experiment(config, data)
    if not data and "tasks" not in experiment:
        raise InputError("No data was named. Give --train-file, --dataset-name, --task, or a --config with `tasks`.")

    shared_settings = experiment.pop("settings", {})
    tasks = experiment.get("tasks") or [TaskEntry(source=DataSource(**data))]
    experiment["tasks"] = [replace(task, settings=shared_settings | task.settings | settings) for task in tasks]
    if facets:
        experiment["facet_sets"] = {"": [FacetEntry(os.fspath(spec)) for spec in facets]}
    if methods:
        experiment["methods"] = [MethodEntry(method=method) for method in methods]
        if "prism" not in methods:
            experiment.pop("projections", None)
    if projections:
        experiment["projections"] = projections
    if seeds:
        experiment["seeds"] = seeds
    if words:
        experiment["words"] = [valid_unicode(word) for word in words]
    return Experiment(**experiment)


def _read_experiment(config: str | os.PathLike[str], data: dict[str, Any]) -> dict[str, Any]:
    """Unless it goes with --task, --data-dir says where the file's paths start, and is taken out of `data`."""
    base = None if "task" in data else data.pop("data_dir", None)
    experiment = read_config(config, base)
    if data and "tasks" in experiment:
        raise InputError(
            f"{config} lists its own tasks. Leave {flag(next(iter(data)))} out, or put it in a task there."
        )
    for entry in experiment.get("tasks", ()):
        if base is not None and entry.source.task is not None and entry.source.data_dir is None:
            warnings.warn(
                f"{entry.place}: {entry.source.task} is downloaded, since --data-dir only says where the file's paths "
                "start. To read it from there, give the task a `data_dir`.",
                stacklevel=3,
            )
    return experiment


def run_missing(inputs: Inputs, jobs: int | None) -> tuple[dict[Trial, RunRecord], dict[Trial, str]]:
    """The records of the runs that have finished, now or earlier, and the errors of the others."""
    saved = {trial: read_record(trial) for trial in inputs.trials}
    records = {trial: record for trial, record in saved.items() if record is not None}
    due = [trial for trial in inputs.trials if trial not in records]
    say(f"{count(len(inputs.trials), 'run')}: {len(records):,} finished earlier, {len(due):,} to do.")
    failures = {}
    with closing(run_trials(due, inputs.facets, jobs)) as ended:
        for number, (trial, error) in enumerate(ended, 1):
            record, task = read_record(trial), trial.task
            if record is None:
                failures[trial] = error or "Its files were removed."
                outcome = f"failed. {printable(failures[trial])}"
            else:
                records[trial] = record
                outcome = f"validation {task.metric} {task.measure.text(record.metrics[f'eval_{task.metric}'])}"
            say(f"[{number}/{len(due)}] {trial}: {outcome}")
    return records, {trial: failures[trial] for trial in due if trial in failures}


def _write(folder: Path, comparison: Comparison, figures: dict[str, list[Geometry]]) -> None:
    with staged_folder(folder) as staging:
        write_json(staging / RESULTS_FILE, results_json(comparison), indent=2)
        write_page(staging / REPORT_FILE, report_html(comparison, figures))
