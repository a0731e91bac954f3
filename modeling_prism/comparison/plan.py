"""What a comparison is asked to run: tasks, facet sets, methods and seeds."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from transformers import TrainingArguments

from ..core.errors import InputError, check_choice
from ..core.methods import METHODS, PROJECTIONS
from ..data.splits import DataSource
from ..training.arguments import sort_keywords
from ..training.recipe import Recipe

SINGLE = "single"  # each facet alone
TFIDF = "tfidf"  # no facet and no network

_LARGEST_SEED = 2**32 - 1  # NumPy takes no larger
_RECIPE_SETTINGS = ("preset", "token_pattern")
_REFUSED = {
    "method": "List the methods with --methods, or under `methods`.",
    "projection": "List the projections with --projections, or under `projections`.",
    "seed": "List the seeds with --seeds, or under `seeds`.",
    "output_dir": "Give it as --output-dir.",
    "push_to_hub": "A comparison keeps no models. Train the best one with `prism train`, and push that.",
    "resume_from_checkpoint": "Killed runs resume by themselves.",
    **{each.name: "It names data, so it belongs to an entry of `tasks`." for each in fields(DataSource)},
}
_PROJECTION_NAMES = {"unconstrained": "unconstrained", "none": "no projection"}


@contextmanager
def located(place: str) -> Iterator[None]:
    """Put `place`, a file and a line, before the message of an InputError."""
    try:
        yield
    except InputError as error:
        file_and_line = place.rstrip("0123456789")
        if not place or str(error).startswith(file_and_line):  # an inner block has named its own line
            raise
        raise InputError(f"{place}: {error}") from error


def recipe_of(settings: Mapping[str, Any], **fixed: Any) -> Recipe:
    """The recipe, without facets, for a user's settings and those that the comparison sets itself."""
    for name in settings:
        if name in _REFUSED:
            raise InputError(f"{name} is not a setting of a comparison. {_REFUSED[name]}")
    _check_types(settings)
    rest = {name: value for name, value in settings.items() if name not in _RECIPE_SETTINGS}
    _, config, arguments = sort_keywords(rest | fixed, list(_RECIPE_SETTINGS))
    own = {name: settings[name] for name in _RECIPE_SETTINGS if name in settings}
    return Recipe(**own, config=config, arguments=arguments)


def _check_types(settings: Mapping[str, Any]) -> None:
    """Flags are converted by their parser, but a configuration file may hold anything."""
    usual = {each.name: each.default for each in fields(TrainingArguments)} | dict.fromkeys(_RECIPE_SETTINGS, "")
    kinds: dict[type, tuple[Any, str]] = {
        bool: (bool, "true or false"),
        int: (int | float, "a number"),
        float: (int | float, "a number"),
        str: (str | list, "text"),
    }
    for name, value in settings.items():
        allowed, wanted = kinds.get(type(usual.get(name)), (object, ""))
        if not isinstance(value, allowed):
            raise InputError(f"{name} must be {wanted}, not {value!r}.")


class PlannedFacet(NamedTuple):
    """A facet as `SOURCE[,key=value...]`, and where a configuration file names it."""

    text: str
    place: str = ""


@dataclass(frozen=True, kw_only=True)
class TaskEntry:
    source: DataSource
    name: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    place: str = ""


@dataclass(frozen=True, kw_only=True)
class MethodEntry:
    """A method, perhaps with settings of its own. A prism without a `projection` is run with each of the plan's."""

    method: str
    projection: str | None = None
    name: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_choice("method", self.method, [SINGLE, *METHODS, TFIDF])
        if self.projection is not None:
            check_choice("projection", self.projection, PROJECTIONS)
            if self.method != "prism":
                raise InputError(f"Only a prism has a choice of projection. Leave it out for {self.method}.")
        if self.method == TFIDF and self.settings:
            raise InputError(f"{TFIDF} chooses its own settings, on the validation data. Leave them out.")
        if "documents" in self.settings:
            raise InputError("`documents` changes how the data is read. Put it in the settings of a task.")


@dataclass(frozen=True, kw_only=True)
class Variant:
    """A row of the results: one way to make a model, which is trained once for each seed."""

    name: str = field(compare=False)
    facets: tuple[str, ...]
    method: str
    projection: str | None
    settings: dict[str, Any]

    @property
    def is_neural(self) -> bool:
        return self.method != TFIDF

    def recipe(self, task_settings: Mapping[str, Any], seed: int) -> Recipe:
        """A single facet is a concatenation of one, so that it keeps its own width."""
        fixed = {"method": "concat" if self.method == SINGLE else self.method, "seed": seed}
        if self.projection is not None:
            fixed["projection"] = self.projection
        return recipe_of({**task_settings, **self.settings}, **fixed)


def check_seeds(seeds: Sequence[Any]) -> None:
    for seed in seeds:
        if type(seed) is not int or not 0 <= seed <= _LARGEST_SEED:
            raise InputError(f"A seed must be a whole number from 0 to {_LARGEST_SEED}, not {seed!r}.")
        if seeds.count(seed) > 1:
            raise InputError(f"The seed {seed} is given twice, which would count one run as two. Give each once.")


@dataclass(frozen=True, kw_only=True)
class Plan:
    """`words` are those whose neighbours the report shows; by default they are picked from each task's data.

    Without `facet_sets`, each task has the facets that `prism train` would choose for it.
    """

    tasks: Sequence[TaskEntry]
    facet_sets: Mapping[str, Sequence[PlannedFacet]] = field(default_factory=dict)
    methods: Sequence[MethodEntry] = tuple(
        MethodEntry(method=method) for method in (SINGLE, "average", "concat", "dme", "prism")
    )
    projections: Sequence[str] = ()
    seeds: Sequence[int] = (1, 2, 3)
    words: Sequence[str] = ()

    def __post_init__(self) -> None:
        check_seeds(self.seeds)
        for projection in self.projections:
            check_choice("projection", projection, PROJECTIONS)
        if self.projections and not any(entry.method == "prism" for entry in self.methods):
            raise InputError("Projections are those of a prism. Add prism to the methods, or leave them out.")

    def variants(self, facet_sets: Mapping[str, Sequence[str]]) -> list[Variant]:
        """Each once, in the order asked for. `facet_sets` has the names of each set's facets."""
        found: list[Variant] = []
        for entry in self.methods:
            for set_name, facets in facet_sets.items():
                suffix = f" on {set_name}" if len(facet_sets) > 1 else ""
                for variant in self._expand(entry, tuple(facets), suffix):
                    _add_once(variant, found)
        return found

    def _expand(self, entry: MethodEntry, facets: tuple[str, ...], suffix: str) -> Iterator[Variant]:
        projections: Sequence[str | None] = [entry.projection]
        if entry.method == "prism" and entry.projection is None:
            projections = self.projections or ["orthogonal"]
        for projection in projections:
            note = _note(entry, projection)
            models: dict[str, tuple[str, ...]]
            if entry.method == TFIDF:
                models = {entry.name or TFIDF: ()}
            elif entry.method == SINGLE:
                models = {f"{facet} {entry.name or 'alone'}{note}": (facet,) for facet in facets}
            else:
                models = {f"{entry.name or entry.method}{note}{suffix}": facets}
            for name, own in models.items():
                yield Variant(
                    name=name, facets=own, method=entry.method, projection=projection, settings=entry.settings
                )


def _note(entry: MethodEntry, projection: str | None) -> str:
    """What sets a model apart from its method's usual one, unless the name that the user gave it says so."""
    notes = []
    is_named_for_projection = entry.name is not None and entry.projection is not None
    if projection in _PROJECTION_NAMES and not is_named_for_projection:
        notes.append(_PROJECTION_NAMES[projection])
    if entry.name is None:
        notes += [f"{key}={value}" for key, value in entry.settings.items()]
    return f" ({', '.join(notes)})" if notes else ""


def _add_once(variant: Variant, found: list[Variant]) -> None:
    if variant in found:
        first = found[found.index(variant)]
        if first.name != variant.name:
            warnings.warn(f"{variant.name!r} is left out: it is the same as {first.name!r}.", stacklevel=2)
    elif any(variant.name == other.name for other in found):
        raise InputError(f"Two models would be called {variant.name!r}. Give each method its own name.")
    else:
        found.append(variant)
