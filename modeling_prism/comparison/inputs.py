"""Reading a plan's data and facets, and turning it into trials. Most mistakes show here, before any training."""

import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from datasets import Dataset

from ..core.configuration_prism import SETTINGS, PrismConfig
from ..core.errors import InputError
from ..core.splitters import splitter_to_dict
from ..core.tables import WordTable, chunks
from ..data.splits import Splits, load_splits
from ..evaluation.metrics import metric_names
from ..evaluation.scoring import labels_in
from ..facets.facet import Facet
from ..facets.loading import load_spec
from ..inspection.text import _printable
from ..training.arguments import INCIDENTAL, training_arguments
from ..training.building import label_list
from ..training.fitting import Recipe, with_validation
from .plan import Plan, TaskEntry, Variant, located, recipe_of


@dataclass(frozen=True, kw_only=True, eq=False)
class Task:
    """
    Attributes:
        name: says so if the data is a stand-in.
        splits: always with a training and a validation split.
        metrics: those of the task, with the one that is compared first.
    """

    name: str
    splits: Splits
    metrics: list[str]
    settings: dict[str, Any]
    digest: str

    @property
    def metric(self) -> str:
        return self.metrics[0]

    @property
    def split(self) -> str:
        """The split that models are compared on."""
        return "validation" if self.splits.test is None else "test"

    def dataset(self, split: str) -> Dataset:
        return self.splits.present()[split]


@dataclass(frozen=True, kw_only=True, eq=False)
class Trial:
    """One run to do. It can be sent to another process.

    Attributes:
        recipe: without its facets, which are in `specs` by name.
        fingerprint: all that its result depends on.
    """

    task: Task
    variant: Variant
    seed: int
    recipe: Recipe
    specs: dict[str, str]
    fingerprint: dict[str, Any]
    folder: Path

    def __str__(self) -> str:
        return _printable(f"{self.task.name}: {self.variant.name}, seed {self.seed}")


class Inputs(NamedTuple):
    tasks: list[Task]
    facets: dict[str, Facet]
    trials: list[Trial]


def prepare(plan: Plan, runs_folder: Path) -> Inputs:
    tasks: list[Task] = []
    for entry in plan.tasks:
        with located(entry.place):
            task = _load_task(entry)
            if any(task.name == other.name for other in tasks):
                raise InputError(f"Two tasks are called {task.name}. Give each its own `name`.")
        tasks.append(task)
    by_spec = _load_facets(plan)
    specs = {facet.name: spec for spec, facet in by_spec.items()}
    digests = {facet.name: _facet_digest(facet) for facet in by_spec.values()}
    variants = plan.variants({spec: name for name, spec in specs.items()})

    trials = []
    for task in tasks:
        for seed in plan.seeds:
            for variant in variants:
                recipe = variant.recipe(task.settings, seed)
                fingerprint = _settings_in_force(task, recipe, runs_folder) | {"data": task.digest}
                fingerprint |= {f"facet {name}": digests[name] for name in variant.facets}
                trial = Trial(
                    task=task,
                    variant=variant,
                    seed=seed,
                    recipe=recipe,
                    specs={name: specs[name] for name in variant.facets},
                    fingerprint=fingerprint,
                    folder=runs_folder / _folder_name(task, variant, seed),
                )
                trials.append(trial)
    return Inputs(tasks, {facet.name: facet for facet in by_spec.values()}, trials)


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def _load_task(entry: TaskEntry) -> Task:
    recipe = recipe_of(entry.settings)
    splits = load_splits(entry.source, token_pattern=recipe.pattern, documents=recipe.documents)
    splits = with_validation(splits, recipe.data_seed)
    metrics = metric_names(splits.kind, label_list(labels_in(splits.present()["train"]), splits.kind))
    asked = str(recipe.arguments.get("metric_for_best_model")).removeprefix("eval_")
    metrics.sort(key=lambda name: (name != asked, name != splits.metric))
    name = splits.name
    if entry.name is not None:
        name = entry.name + (name.removeprefix(str(entry.source.task)) if splits.stand_in else "")
    digest = digest_of({split: dataset[:] for split, dataset in splits.present().items()})
    return Task(name=name, splits=splits, metrics=metrics, settings=entry.settings, digest=digest)


def _load_facets(plan: Plan) -> dict[str, Facet]:
    """By their specs. A name that is taken gets a number."""
    facets: dict[str, Facet] = {}
    for specs in plan.facet_sets.values():
        for number, spec in enumerate(specs):
            with located(spec.place):
                if spec.text in (other.text for other in specs[:number]):
                    raise InputError(f"The facet {spec.text} is listed twice in one set. Give it once.")
                if spec.text not in facets:
                    facet = load_spec(spec.text)
                    facet.name = _free_name(facet.name, [other.name for other in facets.values()])
                    facets[spec.text] = facet
    return facets


def _free_name(name: str, taken: Sequence[str]) -> str:
    choices = (name, *(f"{name}-{number}" for number in range(2, len(taken) + 2)))
    return next(choice for choice in choices if choice not in taken)


def _facet_digest(facet: Facet) -> str:
    digest = hashlib.sha256()
    for source in facet._tables:
        arrays: Iterable[np.ndarray | None] = (source.table.values, source.table.scales)
        if isinstance(source, WordTable):
            arrays = (*arrays, source.rows, source.default)
        spelling = source.words if isinstance(source, WordTable) else splitter_to_dict(source.splitter)
        digest.update(digest_of(spelling).encode())
        for array in arrays:
            if array is not None:
                for part in chunks(len(array)):
                    digest.update(array[part].tobytes())
    return digest.hexdigest()


def _settings_in_force(task: Task, recipe: Recipe, folder: Path) -> dict[str, Any]:
    """With the preset's values filled in, so that naming a default is no change, and a changed default is one."""
    preset = recipe.preset_for(task.splits)
    config = PrismConfig(**preset.config | recipe.config)
    arguments = training_arguments(
        recipe.arguments, preset, output_dir=str(folder), examples=len(task.dataset("train")), metrics=task.metrics
    )
    given = preset.arguments | recipe.arguments | {"num_train_epochs": arguments.num_train_epochs}
    given["metric_for_best_model"] = str(arguments.metric_for_best_model).removeprefix("eval_")
    settings: dict[str, Any] = {"preset": recipe.preset, "token_pattern": recipe.pattern}
    settings |= {name: getattr(config, name) for name in SETTINGS}
    settings |= {name: value for name, value in given.items() if not name.startswith(INCIDENTAL)}
    return dict(json.loads(json.dumps(settings, default=str)))


def _folder_name(task: Task, variant: Variant, seed: int) -> str:
    """Readable, and the same when other runs join the plan."""
    words = [task.name.split(" (")[0], variant.method, *variant.facets[: len(variant.facets) == 1], f"seed{seed}"]
    identity = [task.name, variant.facets, variant.method, variant.projection, variant.settings]
    return "-".join([*(re.sub(r"[^a-z0-9]+", "_", word.lower())[:30] for word in words), digest_of(identity)[:10]])
