"""`compare`: from tasks, facets and methods to a folder with results.json and report.html."""

import os
import warnings
from collections.abc import Sequence
from contextlib import closing
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..core.saving import staged_folder
from ..core.words import valid_unicode
from ..data.examples import count
from ..data.splits import DataSource
from ..training.fitting import say
from ..training.presets import DEFAULT_FACETS
from . import store
from .config_file import read_config
from .geometry import NO_SCIKIT_LEARN, Geometry, describe_geometry
from .inputs import Inputs, Trial, prepare
from .plan import MethodEntry, Plan, Spec, TaskEntry, recipe_of
from .pool import run_trials
from .report import report_html
from .results import Comparison, results_json
from .summary import summarise
from .wording import points


def compare(
    *, output_dir: str | os.PathLike[str], jobs: int | None = None, overwrite_output_dir: bool = False, **asked: Any
) -> Comparison:
    """Do the runs that `output_dir` lacks, and write the results there. `asked` are the keywords of `make_plan`.

    Args:
        jobs: how many runs at once.
        overwrite_output_dir: train again the runs that were made with other settings, data or facets.
    """
    if jobs is not None and jobs < 1:
        raise InputError(f"--jobs must be a whole number above 0, not {jobs}.")
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise InputError("A comparison starts its own processes. Run it without torchrun, and set --jobs.")
    plan = make_plan(**asked)
    if asked.get("words") and not any(entry.method == "prism" for entry in plan.methods):
        warnings.warn("--word shows neighbours beside a prism's, and the methods have no prism.", stacklevel=2)
    folder = store.check_folder(output_dir, overwrite=overwrite_output_dir)
    inputs = prepare(plan, folder / store.RUNS_FOLDER)
    with store.claimed(folder, inputs.trials, overwrite=overwrite_output_dir):
        records, failures = _run_missing(inputs, jobs)
        if others := store.other_finished_runs(folder, inputs.trials):
            say(f"{folder} also keeps {count(others, 'run')} that this command does not ask for.")
        summaries = [
            summarise(task, [trial for trial in inputs.trials if trial.task is task], records) for task in inputs.tasks
        ]
        comparison = Comparison(summaries, failures, inputs.facets)
        _write(folder, comparison, {})  # first without the slow figures, which a kill may cut short
        say("Drawing the figures.")
        figures = {each.task.name: describe_geometry(each, inputs.facets, plan.words) for each in summaries}
        if any(each.missing == NO_SCIKIT_LEARN for own in figures.values() for each in own):
            warnings.warn("The report lacks t-SNE and its k-means score. Run: pip install scikit-learn", stacklevel=2)
        _write(folder, comparison, figures)
    say(f"Wrote {folder / store.REPORT_FILE} and {folder / store.RESULTS_FILE}.")
    return comparison


def make_plan(
    *,
    config: str | os.PathLike[str] | None = None,
    facets: Sequence[str | os.PathLike[str]] | None = None,
    methods: Sequence[str] | None = None,
    projections: Sequence[str] | None = None,
    seeds: Sequence[int] | None = None,
    words: Sequence[str] | None = None,
    **settings: Any,
) -> Plan:
    """The plan of a configuration file, if there is one, with the flags over it.

    Args:
        settings: the data, `preset`, `token_pattern`, and fields of `PrismConfig` and `TrainingArguments`.
    """
    data = {each.name: value for each in fields(DataSource) if (value := settings.pop(each.name, None)) is not None}
    recipe_of(settings)
    base = None if config is None or "task" in data else data.pop("data_dir", None)
    plan = {} if config is None else read_config(config, base)
    if data and "tasks" in plan:
        flag = f"--{next(iter(data)).replace('_', '-')}"
        raise InputError(f"{config} lists its own tasks. Leave {flag} out, or put it in a task there.")
    if not data and "tasks" not in plan:
        raise InputError("No data was named. Give --train-file, --dataset-name, --task, or a --config with `tasks`.")
    for entry in plan.get("tasks", ()):
        if base is not None and entry.source.task is not None and entry.source.data_dir is None:
            warnings.warn(
                f"{entry.place}: {entry.source.task} is downloaded, since --data-dir only says where the file's paths "
                "start. To read it from there, give the task a `data_dir`.",
                stacklevel=2,
            )
    shared = plan.pop("settings", {})
    tasks = plan.get("tasks") or [TaskEntry(source=DataSource(**data))]
    plan["tasks"] = [replace(task, settings=shared | task.settings | settings) for task in tasks]
    if facets or "facet_sets" not in plan:
        plan["facet_sets"] = {"": [Spec(os.fspath(spec)) for spec in facets or DEFAULT_FACETS]}
    flags: dict[str, Any] = {
        "methods": [MethodEntry(method=method) for method in methods or ()],
        "projections": projections,
        "seeds": seeds,
        "words": list(map(valid_unicode, words or ())),
    }
    if methods and "prism" not in methods:
        plan.pop("projections", None)
    return Plan(**plan | {name: value for name, value in flags.items() if value})


def _run_missing(inputs: Inputs, jobs: int | None) -> tuple[dict[Trial, store.Record], dict[Trial, str]]:
    records = {trial: record for trial in inputs.trials if (record := store.read_record(trial))}
    due, failures = [trial for trial in inputs.trials if trial not in records], {}
    say(f"{count(len(inputs.trials), 'run')}: {len(records):,} finished earlier, {len(due):,} to do.")
    with closing(run_trials(due, inputs.facets, jobs)) as ended:
        for number, (trial, error) in enumerate(ended, 1):
            if record := store.read_record(trial):
                records[trial] = record
                outcome = f"validation {trial.task.metric} {points(record.metrics[f'eval_{trial.task.metric}'])}"
            else:
                failures[trial] = error or "Its files were removed."
                outcome = f"failed. {failures[trial]}"
            say(f"[{number}/{len(due)}] {trial}: {outcome}")
    return records, {trial: failures[trial] for trial in due if trial in failures}


def _write(folder: Path, comparison: Comparison, figures: dict[str, list[Geometry]]) -> None:
    with staged_folder(folder) as staging:
        store.write_json(staging / store.RESULTS_FILE, results_json(comparison), indent=2)
        (staging / store.REPORT_FILE).write_text(report_html(comparison, figures), encoding="utf-8", errors="replace")
