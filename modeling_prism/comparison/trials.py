"""Reading an experiment's data and facets, and turning it into trials. Most mistakes show here, before any training."""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from datasets import Dataset

from ..core.configuration_word_prism import SETTINGS, PrismConfig
from ..core.embeddings import METHODS
from ..core.errors import InputError, printable
from ..core.words import splitter_to_dict
from ..data.splits import hold_out
from ..evaluation.baselines import TrivialBaseline, trivial_baseline
from ..evaluation.scoring import Measure, labels_in, measure_of
from ..facets.clusters import WORD_CLUSTERS
from ..facets.facet import Facet, tables_of
from ..facets.loading import load_spec
from ..facets.shapes import WORD_SHAPES, WORD_SPELLINGS
from ..files.folders import differences, read_json, resume, write_json
from ..files.messages import count, say
from ..files.tables import WordTable, chunks
from ..tasks import Task, task_for
from ..training.plan import Data, Plan, choose_facets, default_arguments, load_data, make_plan
from .experiment import TFIDF, Experiment, FacetEntry, TaskEntry, Variant, flags_of, located

_LONGEST_NAME_PART = 30


@dataclass(frozen=True, kw_only=True, eq=False)
class ComparedTask:
    """
    Attributes:
        name: says so if the data is a stand-in.
        splits: always with all three splits.
        metrics: those of the task, with the one that is compared first.
    """

    name: str
    splits: Data
    kind: Task
    metrics: list[str]
    settings: dict[str, Any]
    digest: str

    @property
    def metric(self) -> str:
        return self.metrics[0]

    @property
    def measure(self) -> Measure:
        return measure_of(self.metric)

    @cached_property
    def trivial_baseline(self) -> TrivialBaseline:
        return trivial_baseline(self.splits, "test")

    def dataset(self, split: str) -> Dataset:
        return self.splits.present()[split]


@dataclass(frozen=True, kw_only=True, eq=False)
class Trial:
    """One run to do. It can be sent to another process.

    Attributes:
        seed: None for TF-IDF, which has no luck in it.
        plan: None for TF-IDF. Its facets are in `specs`, by name.
        fingerprint: all that its result depends on.
    """

    task: ComparedTask
    variant: Variant
    seed: int | None
    plan: Plan | None
    specs: dict[str, str]
    fingerprint: dict[str, Any]
    folder: Path

    def __str__(self) -> str:
        seed = "" if self.seed is None else f", seed {self.seed}"
        return printable(f"{self.task.name}: {self.variant.name}{seed}")


class Inputs(NamedTuple):
    tasks: list[ComparedTask]
    facets: dict[str, Facet]
    trials: list[Trial]


def prepare(experiment: Experiment, runs_folder: Path) -> Inputs:
    """Read the experiment's data and facets, and list its runs."""
    preparation = _Preparation(experiment, runs_folder)
    tasks: list[ComparedTask] = []
    for entry in experiment.tasks:
        with located(entry.place):
            task = preparation.load_task(entry)
            if any(task.name == other.name for other in tasks):
                raise InputError(f"Two tasks are called {task.name}. Give each its own `name`.")
        tasks.append(task)
    _check_tfidf(experiment, tasks)
    trials = [trial for task in tasks for trial in preparation.trials(task)]
    return Inputs(tasks, preparation.facets, trials)


def _check_tfidf(experiment: Experiment, tasks: Sequence[ComparedTask]) -> None:
    """Beside other methods, TF-IDF passes over the tagging tasks of an experiment that has others too."""
    methods = {entry.method for entry in experiment.methods}
    if TFIDF not in methods:
        return
    tagging = [task for task in tasks if task.kind.per_word]
    if tagging and (methods == {TFIDF} or len(tagging) == len(tasks)):
        raise InputError(f"{tagging[0].name} holds tagged tokens, and {TFIDF} is for texts. Leave that method out.")


class _Preparation:
    """Loads each facet once, for all tasks. `facets` has them by name."""

    def __init__(self, experiment: Experiment, runs_folder: Path) -> None:
        self._experiment, self._runs_folder = experiment, runs_folder
        self.facets: dict[str, Facet] = {}
        self._specs: dict[str, str] = {}
        self._digests: dict[str, str] = {}

    def load_task(self, entry: TaskEntry) -> ComparedTask:
        flags = flags_of(entry.settings)
        splits = load_data(entry.source, flags)
        if splits.train is None:
            raise InputError(f"{splits.name} has no training split. Give --train-file.")
        if splits.test is None:  # the validation rows choose the models, and so cannot judge them
            splits.train, splits.test = hold_out(splits.train, seed=flags.data_seed)
            say(f"{count(len(splits.test), 'training example')} of {splits.name} are held out as test data.")
        kind = task_for(splits.problem_type, sorted(labels_in(splits.present()["train"])))
        asked = str(flags.arguments.get("metric_for_best_model")).removeprefix("eval_")
        metrics = sorted(kind.metric_names, key=lambda name: (name != asked, name != splits.metric))
        name = entry.name or splits.name
        if entry.name is not None and splits.stand_in:
            name += splits.name.removeprefix(str(entry.source.task))  # the note that says so
        digest = digest_of({split: dataset[:] for split, dataset in splits.present().items()})
        return ComparedTask(
            name=name, splits=splits, kind=kind, metrics=metrics, settings=entry.settings, digest=digest
        )

    def trials(self, task: ComparedTask) -> Iterator[Trial]:
        """All models with one seed and then with the next, so that a run that is cut short has compared them all."""
        variants = self._experiment.variants(self._facet_sets(task))
        if not self._experiment.facet_sets:  # of the default facets, these are no rivals to the others
            helpers = [(WORD_SHAPES,), (WORD_SPELLINGS,), (WORD_CLUSTERS,)]
            variants = [variant for variant in variants if variant.facets not in helpers]
        for variant in variants:
            if not variant.is_neural and not task.kind.per_word:
                fingerprint = {"method": TFIDF, "metric_for_best_model": task.metric}
                yield self._trial(task, variant, None, None, fingerprint)
        for seed in self._experiment.seeds:
            for variant in variants:
                if variant.is_neural:
                    flags = replace(variant.flags(task.settings, seed), facets=variant.facets)
                    plan = make_plan(task.splits, flags)
                    yield self._trial(task, variant, seed, plan, plan.settings())

    def _trial(
        self, task: ComparedTask, variant: Variant, seed: int | None, plan: Plan | None, settings: dict[str, Any]
    ) -> Trial:
        facet_digests = {f"facet {name}": self._digests[name] for name in variant.facets}
        return Trial(
            task=task,
            variant=variant,
            seed=seed,
            plan=plan,
            specs={name: self._specs[name] for name in variant.facets},
            fingerprint={**settings, "data": task.digest, **facet_digests},
            folder=self._runs_folder / _folder_name(task, variant, seed),
        )

    def _facet_sets(self, task: ComparedTask) -> dict[str, list[str]]:
        """The names of each set's facets."""
        if all(entry.method == TFIDF for entry in self._experiment.methods):
            return {"": []}
        facet_sets = self._experiment.facet_sets
        if not facet_sets:
            defaults = choose_facets(task.splits, flags_of(task.settings))[0]
            facet_sets = {"": [FacetEntry(os.fspath(spec)) for spec in defaults]}  # type: ignore[arg-type]
        return {name: self._load_set(entries) for name, entries in facet_sets.items()}

    def _load_set(self, entries: Sequence[FacetEntry]) -> list[str]:
        names = []
        for spec, place in entries:
            with located(place):
                name = self._load_facet(spec)
                if name in names:
                    raise InputError(f"The facet {spec} is listed twice in one set. Give it once.")
            names.append(name)
        return names

    def _load_facet(self, spec: str) -> str:
        """Its name. One that is taken gets a number."""
        for name, known in self._specs.items():
            if known == spec:
                return name
        facet = load_spec(spec)
        own_name, number = facet.name, 1
        while facet.name in self.facets:
            number += 1
            facet.name = f"{own_name}-{number}"
        self.facets[facet.name] = facet
        self._specs[facet.name] = spec
        self._digests[facet.name] = facet_digest(facet)
        return facet.name


def _folder_name(task: ComparedTask, variant: Variant, seed: int | None) -> str:
    """Readable, and the same when other runs join the experiment."""
    parts = [task.name.split(" (")[0], variant.method]
    if len(variant.facets) == 1:
        parts.append(variant.facets[0])
    if seed is not None:
        parts.append(f"seed{seed}")
    readable = [re.sub(r"[^a-z0-9]+", "_", part.lower())[:_LONGEST_NAME_PART] for part in parts]
    identity = [task.name, variant.facets, variant.method, variant.projection, variant.settings]
    return "-".join([*readable, digest_of(identity)[:10]])


# All that a run's result depends on, so that a finished run is reused only where it would come out the same.


_ALWAYS_IDLE = ("per_device_eval_batch_size", "save_total_limit")


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def facet_digest(facet: Facet) -> str:
    digest = hashlib.sha256()
    for source in tables_of(facet):
        arrays: list[np.ndarray | None] = [*source.table.arrays().values()]
        if isinstance(source, WordTable):
            digest.update(digest_of(source.words).encode())
            arrays += [source.rows, source.default]
        else:
            digest.update(digest_of(splitter_to_dict(source.splitter)).encode())
        for array in arrays:
            if array is not None:
                for part in chunks(len(array)):
                    digest.update(array[part].tobytes())
    if facet.lstm is not None:
        for _, weight in sorted(facet.lstm.weights.items()):
            digest.update(weight.tobytes())
    return digest.hexdigest()


def changed_settings(earlier: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """The settings in which two fingerprints differ, but for those that can't change the run's result."""
    defaults = default_arguments() | {name: getattr(PrismConfig, name) for name in SETTINGS}
    named_defaults = {name: defaults.get(name) for name in {**earlier, **now}}
    changed = differences(named_defaults | dict(earlier), named_defaults | dict(now))
    return [name for name in changed if not _is_idle(name, now["method"], now.get("projection"))]


def _is_idle(setting: str, method: str, projection: str | None) -> bool:
    if setting == "beta":  # it only keeps a projection orthogonal
        return (method, projection) != ("prism", "orthogonal")
    if setting == "embedding_dim":
        return method in METHODS and not METHODS[method].equal_widths
    return setting in _ALWAYS_IDLE


# The output folder: a folder for each run, and which of them belong to this comparison.


REPORT_FILE, RESULTS_FILE, RUNS_FOLDER = "report.html", "results.json", "runs"
# In a run's folder. Files are moved into place in the order of their names, and the last marks the run as finished.
CHECKPOINTS_FOLDER, LOG_FILE, SETTINGS_FILE = "checkpoints", "log.txt", "settings.json"
METHOD_FILE, PREDICTIONS_FILE, RECORD_FILE = "method.safetensors", "predictions.json", "record.json"

_MARK_FILE = "comparison.json"
_FORMAT_VERSION = 2


class RunRecord(NamedTuple):
    """What a finished run measured.

    Attributes:
        metrics: as in the all_results.json of `prism train`.
        classes: the scores of each label on the split that is compared.
        curve: the validation metrics of each evaluation, with its `epoch`.
        facet_weights: of a prism.
        cost: `width`, `bytes` and `words_per_second`.
    """

    metrics: dict[str, float]
    classes: dict[str, dict[str, float]]
    curve: list[dict[str, float]]
    facet_weights: dict[str, float] | None
    cost: dict[str, int]


def read_record(trial: Trial) -> RunRecord | None:
    """None unless the run has finished, and all its files are there."""
    saved = read_json(trial.folder / RECORD_FILE)
    if not isinstance(saved, dict) or set(saved) != set(RunRecord._fields):
        return None
    if trial.variant.is_neural and not (trial.folder / METHOD_FILE).is_file():
        return None
    if read_json(trial.folder / PREDICTIONS_FILE) is None:
        return None
    return RunRecord(**saved)


def check_folder(folder: Path) -> None:
    """Refuse to replace a report that no comparison wrote. A model's files have other names, so one may lie there."""
    taken = [name for name in (REPORT_FILE, RESULTS_FILE) if (folder / name).exists()]
    if taken and not (folder / RUNS_FOLDER / _MARK_FILE).is_file():
        raise InputError(
            f"{folder} holds a {taken[0]} without the runs of a comparison. "
            "Choose another --output-dir, or move that file."
        )


def claim(folder: Path, trials: Sequence[Trial], *, overwrite: bool) -> None:
    """Make each trial's folder hold nothing but that trial's work. The caller has locked `folder`."""
    changes = {trial: _changes(trial) for trial in trials}
    outdated = [trial for trial in trials if changes[trial]]
    if not overwrite:
        _refuse_changes(folder, [changes[trial] for trial in outdated if _has_work(trial)])
    mark = folder / RUNS_FOLDER / _MARK_FILE
    if overwrite or not mark.is_file():
        mark.parent.mkdir(exist_ok=True)
        write_json(mark, {"format_version": _FORMAT_VERSION})
    for trial in outdated:
        resume(trial.folder, trial.fingerprint, if_changed="restart", record=SETTINGS_FILE)


def other_finished_runs(folder: Path, trials: Sequence[Trial]) -> int:
    finished = {record.parent for record in (folder / RUNS_FOLDER).glob(f"*/{RECORD_FILE}")}
    return len(finished - {trial.folder for trial in trials})


def _changes(trial: Trial) -> list[str]:
    earlier = read_json(trial.folder / SETTINGS_FILE)
    if not isinstance(earlier, dict):
        return [SETTINGS_FILE]
    return changed_settings(earlier, trial.fingerprint)


def _has_work(trial: Trial) -> bool:
    return (trial.folder / RECORD_FILE).exists() or any(trial.folder.glob(f"{CHECKPOINTS_FOLDER}/checkpoint-*"))


def _refuse_changes(folder: Path, changes: list[list[str]]) -> None:
    if not changes:
        return
    names = sorted({name for each in changes for name in each})
    message = (
        f"{folder} holds {len(changes):,} of these runs as made by another command "
        f"(it differs in: {', '.join(names)}). Repeat that command, choose another --output-dir, "
        "or pass --overwrite-output-dir to train them again."
    )
    if any(name.startswith("facet ") for name in names):
        message += " If a new facet has an old one's name, give it another with SOURCE,name=NAME."
    raise InputError(message)
