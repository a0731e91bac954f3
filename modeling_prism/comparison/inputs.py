"""Reading a plan's data and facets, and turning it into trials. Most mistakes show here, before any training."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from datasets import Dataset

from ..core.errors import InputError, printable
from ..core.task_kind import TaskKind
from ..core.task_kinds import kind_for
from ..data.splits import Splits
from ..evaluation.measures import Measure, measure_of
from ..evaluation.scoring import labels_in
from ..evaluation.tfidf import require_scikit_learn
from ..evaluation.trivial_baseline import TrivialBaseline, trivial_baseline
from ..facets.clusters import WORD_CLUSTERS
from ..facets.facet import Facet
from ..facets.loading import load_spec
from ..facets.shapes import WORD_SHAPES
from ..training.fitting import resolved_settings, with_validation
from ..training.presets import PRESETS
from ..training.reading import data_and_pattern
from ..training.recipe import Recipe
from .fingerprints import digest_of, facet_digest
from .plan import TFIDF, Plan, PlannedFacet, TaskEntry, Variant, located, recipe_of

_FIRST_RELEASE = "-0.1"  # ends the names of the presets as that release had them
_LONGEST_NAME_PART = 30


@dataclass(frozen=True, kw_only=True, eq=False)
class ComparedTask:
    """
    Attributes:
        name: says so if the data is a stand-in.
        splits: always with a training and a validation split.
        metrics: those of the task, with the one that is compared first.
    """

    name: str
    splits: Splits
    kind: TaskKind
    metrics: list[str]
    settings: dict[str, Any]
    digest: str

    @property
    def metric(self) -> str:
        return self.metrics[0]

    @property
    def measure(self) -> Measure:
        return measure_of(self.metric)

    @property
    def split(self) -> str:
        """The split that models are compared on."""
        return "validation" if self.splits.test is None else "test"

    @cached_property
    def trivial_baseline(self) -> TrivialBaseline:
        return trivial_baseline(self.splits, self.split)

    def dataset(self, split: str) -> Dataset:
        return self.splits.present()[split]


@dataclass(frozen=True, kw_only=True, eq=False)
class Trial:
    """One run to do. It can be sent to another process.

    Attributes:
        seed: None for TF-IDF, which has no luck in it.
        recipe: without its facets, which are in `specs` by name.
        fingerprint: all that its result depends on.
    """

    task: ComparedTask
    variant: Variant
    seed: int | None
    recipe: Recipe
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


def prepare(plan: Plan, runs_folder: Path, *, as_first_release: bool = False) -> Inputs:
    """With `as_first_release`, the presets are those of release 0.1, so that new runs compare with that release's."""
    preparation = _Preparation(plan, runs_folder, as_first_release)
    tasks: list[ComparedTask] = []
    for entry in plan.tasks:
        with located(entry.place):
            task = preparation.load_task(entry)
            if any(task.name == other.name for other in tasks):
                raise InputError(f"Two tasks are called {task.name}. Give each its own `name`.")
        tasks.append(task)
    _check_tfidf(plan, tasks)
    trials = [trial for task in tasks for trial in preparation.trials(task)]
    return Inputs(tasks, preparation.facets, trials)


def _check_tfidf(plan: Plan, tasks: Sequence[ComparedTask]) -> None:
    """Beside other methods, TF-IDF passes over the tagging tasks of a plan that has others too."""
    methods = {entry.method for entry in plan.methods}
    if TFIDF not in methods:
        return
    tagging = [task for task in tasks if task.kind.per_word]
    if tagging and (methods == {TFIDF} or len(tagging) == len(tasks)):
        raise InputError(f"{tagging[0].name} holds tagged tokens, and {TFIDF} is for texts. Leave that method out.")
    require_scikit_learn()


class _Preparation:
    """Loads each facet once, for all tasks. `facets` has them by name."""

    def __init__(self, plan: Plan, runs_folder: Path, as_first_release: bool) -> None:
        self._plan, self._runs_folder, self._as_first_release = plan, runs_folder, as_first_release
        self.facets: dict[str, Facet] = {}
        self._specs: dict[str, str] = {}
        self._digests: dict[str, str] = {}

    def load_task(self, entry: TaskEntry) -> ComparedTask:
        recipe = self._for_release(recipe_of(entry.settings))
        splits, _ = data_and_pattern(entry.source, recipe)
        splits = with_validation(splits, recipe.data_seed)
        kind = kind_for(splits.problem_type, sorted(labels_in(splits.present()["train"])))
        asked = str(recipe.arguments.get("metric_for_best_model")).removeprefix("eval_")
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
        variants = self._plan.variants(self._facet_sets(task))
        if not self._plan.facet_sets:  # of the default facets, these two are no rivals to the others
            variants = [variant for variant in variants if variant.facets not in ((WORD_SHAPES,), (WORD_CLUSTERS,))]
        for variant in variants:
            if not variant.is_neural and not task.kind.per_word:
                fingerprint = {"method": TFIDF, "metric_for_best_model": task.metric}
                yield self._trial(task, variant, None, recipe_of({}), fingerprint)
        for seed in self._plan.seeds:
            for variant in variants:
                if variant.is_neural:
                    recipe = self._for_release(variant.recipe(task.settings, seed))
                    fingerprint = resolved_settings(task.splits, recipe)
                    if self._as_first_release:
                        fingerprint["preset"] = recipe.preset.removesuffix(_FIRST_RELEASE)
                    yield self._trial(task, variant, seed, recipe, fingerprint)

    def _trial(
        self, task: ComparedTask, variant: Variant, seed: int | None, recipe: Recipe, settings: dict[str, Any]
    ) -> Trial:
        facet_digests = {f"facet {name}": self._digests[name] for name in variant.facets}
        return Trial(
            task=task,
            variant=variant,
            seed=seed,
            recipe=recipe,
            specs={name: self._specs[name] for name in variant.facets},
            fingerprint={**settings, "data": task.digest, **facet_digests},
            folder=self._runs_folder / _folder_name(task, variant, seed),
        )

    def _for_release(self, recipe: Recipe) -> Recipe:
        earlier_preset = recipe.preset + _FIRST_RELEASE
        if self._as_first_release and earlier_preset in PRESETS:
            return replace(recipe, preset=earlier_preset)
        return recipe

    def _facet_sets(self, task: ComparedTask) -> dict[str, list[str]]:
        """The names of each set's facets."""
        if all(entry.method == TFIDF for entry in self._plan.methods):
            return {"": []}
        facet_sets = self._plan.facet_sets
        if not facet_sets:
            defaults = self._for_release(recipe_of(task.settings)).facets_for(task.splits)
            facet_sets = {"": [PlannedFacet(os.fspath(spec)) for spec in defaults]}  # type: ignore[arg-type]
        return {name: self._load_set(planned) for name, planned in facet_sets.items()}

    def _load_set(self, planned: Sequence[PlannedFacet]) -> list[str]:
        names = []
        for spec, place in planned:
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
    """Readable, and the same when other runs join the plan."""
    parts = [task.name.split(" (")[0], variant.method]
    if len(variant.facets) == 1:
        parts.append(variant.facets[0])
    if seed is not None:
        parts.append(f"seed{seed}")
    readable = [re.sub(r"[^a-z0-9]+", "_", part.lower())[:_LONGEST_NAME_PART] for part in parts]
    identity = [task.name, variant.facets, variant.method, variant.projection, variant.settings]
    return "-".join([*readable, digest_of(identity)[:10]])
