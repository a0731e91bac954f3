"""Reading an experiment's data and facets, and giving each run a folder. Most mistakes show here, before training."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from datasets import Dataset

from ..core.errors import InputError, printable
from ..core.words import splitter_to_dict
from ..data.patterns import WordFinder
from ..data.splits import hold_out
from ..evaluation.baselines import TrivialBaseline, trivial_baseline
from ..evaluation.scoring import Measure, inputs_of, labels_in, measure_of
from ..facets.clusters import WORD_CLUSTERS
from ..facets.facet import Facet, tables_of
from ..facets.loading import load_spec
from ..facets.shapes import WORD_SHAPES, WORD_SPELLINGS
from ..files.folders import differences, read_json, resume, write_json
from ..files.messages import count, say
from ..files.tables import WordTable, chunks
from ..tasks import Task, task_for
from ..training.inputs import Data, load_data
from ..training.plan import Plan, choose_facets, make_plan
from .experiment import TFIDF, Experiment, TaskEntry, Variant, flags_of

REPORT_FILE, RESULTS_FILE, RUNS_FOLDER = "report.html", "results.json", "runs"
# In a run's folder. Files are moved into place in the order of their names, and the last marks the run as finished.
CHECKPOINTS_FOLDER, LOG_FILE, SETTINGS_FILE = "checkpoints", "log.txt", "settings.json"
METHOD_FILE, PREDICTIONS_FILE, RECORD_FILE = "method.safetensors", "predictions.json", "record.json"

_MARK_FILE = "comparison.json"
_FORMAT_VERSION = 2
_LONGEST_NAME_PART = 30
_NO_RIVALS = [(WORD_SHAPES,), (WORD_SPELLINGS,), (WORD_CLUSTERS,)]  # default facets that are not trained alone


@dataclass(frozen=True, eq=False)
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

    def first_words(self, split: str, enough: int) -> tuple[Dataset, list[str]]:
        """The first examples of a split, until they have `enough` words, and those words."""
        finder = WordFinder(self.splits.token_pattern)
        words: list[str] = []
        for number, text in enumerate(inputs_of(self.dataset(split)), 1):
            if isinstance(text, tuple):
                text = " ".join(text)
            words += finder.words(text) if isinstance(text, str) else text
            if len(words) >= enough:
                return self.dataset(split).take(number), words
        return self.dataset(split), words


class RunRecord(NamedTuple):
    """What a finished run measured.

    Attributes:
        metrics: as in the all_results.json of `prism train`.
        classes: the scores of each label on the test split.
        curve: the validation metrics of each evaluation, with its `epoch`.
        facet_weights: of a prism.
        cost: `width`, `bytes` and `words_per_second`.
    """

    metrics: dict[str, float]
    classes: dict[str, dict[str, float]]
    curve: list[dict[str, float]]
    facet_weights: dict[str, float] | None
    cost: dict[str, int]


@dataclass(frozen=True, eq=False)
class Trial:
    """One run to do. It can be sent to another process.

    Attributes:
        seed: None for TF-IDF, which has no luck in it.
        plan: None for TF-IDF. Its facets are in `specs`, by name.
        fingerprint: all that its result depends on, so that a finished run is reused only where it would be the same.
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

    def read_record(self) -> RunRecord | None:
        """None unless the run has finished, and all its files are there."""
        has_weights = self.plan is None or (self.folder / METHOD_FILE).is_file()
        if not has_weights or read_json(self.folder / PREDICTIONS_FILE) is None:
            return None
        try:
            return RunRecord(**read_json(self.folder / RECORD_FILE))
        except TypeError:
            return None


class Inputs:
    """An experiment's `tasks`, its `facets` by name, each loaded once for all tasks, and its `trials`."""

    def __init__(self, experiment: Experiment, folder: Path) -> None:
        self.facets: dict[str, Facet] = {}
        self._names: dict[str, str] = {}  # by the facet's spec
        self._digests: dict[str, str] = {}
        self.tasks: list[ComparedTask] = []
        for task in map(_load_task, experiment.tasks):
            if any(task.name == other.name for other in self.tasks):
                raise InputError(f"Two tasks are called {task.name}. Give each its own `name`.")
            self.tasks.append(task)

        # Beside other methods, TF-IDF passes over the tagging tasks of an experiment that has others too.
        methods = {variant.method for variant in experiment.methods}
        tagging = [task for task in self.tasks if task.kind.per_word]
        if TFIDF in methods and tagging and (len(methods) == 1 or tagging == self.tasks):
            raise InputError(f"{tagging[0].name} holds tagged tokens, and {TFIDF} is for texts. Leave that method out.")

        self.trials: list[Trial] = []
        for task in self.tasks:
            sets = {"": []} if methods == {TFIDF} else experiment.facet_sets or _default_facets(task)
            variants = experiment.variants({name: self._load_set(specs) for name, specs in sets.items()})
            if not experiment.facet_sets:
                variants = [variant for variant in variants if variant.facets not in _NO_RIVALS]
            self.trials += self._trials(task, variants, experiment.seeds, folder)

    def _load_set(self, specs: Sequence[str]) -> list[str]:
        """The facets' names. One that is taken gets a number."""
        for spec in specs:
            if specs.count(spec) > 1:
                raise InputError(f"The facet {spec} is listed twice in one set. Give it once.")
            if spec in self._names:
                continue
            facet = load_spec(spec)
            own_name, number = facet.name, 1
            while facet.name in self.facets:
                number += 1
                facet.name = f"{own_name}-{number}"
            self.facets[facet.name] = facet
            self._names[spec] = facet.name
            self._digests[facet.name] = _facet_digest(facet)
        return [self._names[spec] for spec in specs]

    def _trials(
        self, task: ComparedTask, variants: list[Variant], seeds: Sequence[int], folder: Path
    ) -> Iterator[Trial]:
        """All models with one seed and then with the next, so that a run that is cut short has compared them all."""
        data = {"data": _digest({split: dataset[:] for split, dataset in task.splits.present().items()})}
        for variant in variants:
            if not variant.is_neural and not task.kind.per_word:
                fingerprint = {"method": TFIDF, "metric_for_best_model": task.metric, **data}
                yield Trial(task, variant, None, None, {}, fingerprint, folder / _run_folder(task, variant, None))
        for seed in seeds:
            for variant in variants:
                if variant.is_neural:
                    plan = make_plan(task.splits, variant.flags(task.settings, seed))
                    specs = {name: spec for spec, name in self._names.items() if name in variant.facets}
                    fingerprint = plan.settings() | data | {f"facet {name}": self._digests[name] for name in specs}
                    run_folder = folder / _run_folder(task, variant, seed)
                    yield Trial(task, variant, seed, plan, specs, fingerprint, run_folder)


def _load_task(entry: TaskEntry) -> ComparedTask:
    flags = flags_of(entry.settings)
    splits = load_data(entry.source, flags)
    if splits.train is None:
        raise InputError(f"{splits.name} has no training split. Give --train-file.")
    if splits.test is None:  # the validation rows choose the models, and so cannot judge them
        splits.train, splits.test = hold_out(splits.train, seed=flags.data_seed)
        say(f"{count(len(splits.test), 'training example')} of {splits.name} are held out as test data.")
    kind = task_for(splits.problem_type, sorted(labels_in(splits.train)))
    asked = str(flags.arguments.get("metric_for_best_model")).removeprefix("eval_")
    metrics = sorted(kind.metric_names, key=lambda name: (name != asked, name != splits.metric))
    name = entry.name or splits.name
    if entry.name and splits.stand_in:
        name += splits.name.removeprefix(str(entry.source.task))  # the note that says so
    return ComparedTask(name, splits, kind, metrics, entry.settings)


def _default_facets(task: ComparedTask) -> dict[str, list[str]]:
    specs, _ = choose_facets(task.splits, flags_of(task.settings))
    return {"": list(map(str, specs))}


def _run_folder(task: ComparedTask, variant: Variant, seed: int | None) -> str:
    """Readable, and the same when other runs join the experiment."""
    parts = [task.name.split(" (")[0], variant.method]
    if len(variant.facets) == 1:
        parts += variant.facets
    if seed is not None:
        parts.append(f"seed{seed}")
    readable = "-".join(re.sub(r"[^a-z0-9]+", "_", part.lower())[:_LONGEST_NAME_PART] for part in parts)
    identity = _digest([task.name, variant.facets, variant.method, variant.projection, variant.settings])
    return f"{RUNS_FOLDER}/{readable}-{identity:.10}"


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def _facet_digest(facet: Facet) -> str:
    digest = hashlib.sha256()
    for source in tables_of(facet):
        arrays = list(source.table.arrays().values())
        if isinstance(source, WordTable):
            digest.update(_digest(source.words).encode())
            arrays += [array for array in (source.rows, source.default) if array is not None]
        else:
            digest.update(_digest(splitter_to_dict(source.splitter)).encode())
        for array in arrays:
            for part in chunks(len(array)):
                digest.update(array[part].tobytes())
    if facet.lstm is not None:
        for _, weight in sorted(facet.lstm.weights.items()):
            digest.update(weight.tobytes())
    return digest.hexdigest()


def claim_runs(experiment: Experiment, folder: Path, *, overwrite: bool = False) -> Inputs:
    """Read the experiment's inputs, and make each run's folder hold only that run's work. The caller locks `folder`."""
    mark = folder / RUNS_FOLDER / _MARK_FILE
    for name in (REPORT_FILE, RESULTS_FILE):
        if (folder / name).exists() and not mark.is_file():
            raise InputError(
                f"{folder} holds a {name} without the runs of a comparison. "
                "Choose another --output-dir, or move that file."
            )

    inputs = Inputs(experiment, folder)
    changed = set()
    for trial in inputs.trials:
        if (trial.folder / RECORD_FILE).exists() or any(trial.folder.glob(f"{CHECKPOINTS_FOLDER}/checkpoint-*")):
            earlier = read_json(trial.folder / SETTINGS_FILE)
            changed.update(differences(earlier, trial.fingerprint) if isinstance(earlier, dict) else [SETTINGS_FILE])
    if changed and not overwrite:
        raise InputError(
            f"{folder} holds some of these runs as made by another command (it differs in: "
            f"{', '.join(sorted(changed))}). Repeat that command, choose another --output-dir, or pass "
            "--overwrite-output-dir to train them again. A new facet with an old one's name needs SOURCE,name=NAME."
        )

    for trial in inputs.trials:
        resume(trial.folder, trial.fingerprint, if_changed="restart", record=SETTINGS_FILE)
    write_json(mark, {"format_version": _FORMAT_VERSION})
    return inputs
