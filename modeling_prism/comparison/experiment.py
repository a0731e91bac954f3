"""What a comparison is asked to run: tasks, facet sets, methods and seeds."""

import difflib
import json
import os
import re
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from transformers import TrainingArguments

from ..core.embeddings import METHODS, PROJECTIONS
from ..core.errors import InputError, check_choice
from ..data.splits import DataSource
from ..files.streams import decode, local_path
from ..training.plan import Flags

SINGLE = "single"  # each facet alone
TFIDF = "tfidf"  # no facet and no network

_LARGEST_SEED = 2**32 - 1  # NumPy takes no larger
_RUN_SETTINGS = ("preset", "token_pattern")
_REFUSED = {
    "method": "List the methods with --methods, or under `methods`.",
    "projection": "List the projections with --projections, or under `projections`.",
    "seed": "List the seeds with --seeds, or under `seeds`.",
    "facets": "List the facets with --facets, or under `facet_sets`.",
    **dict.fromkeys(("saved", "train_on_held_out"), "See `prism compare --help`."),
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


def flags_of(settings: Mapping[str, Any], **fixed: Any) -> Flags:
    """The flags, without facets, for a user's settings and those that the comparison sets itself."""
    for name in settings:
        if name in _REFUSED:
            raise InputError(f"{name} is not a setting of a comparison. {_REFUSED[name]}")
    _check_types(settings)
    return Flags.from_keywords(**settings, **fixed)


def _check_types(settings: Mapping[str, Any]) -> None:
    """Flags are converted by their parser, but a configuration file may hold anything."""
    usual = {each.name: each.default for each in fields(TrainingArguments)} | dict.fromkeys(_RUN_SETTINGS, "")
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


class FacetEntry(NamedTuple):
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
    """A method, perhaps with settings of its own. A prism without a `projection` is run with all that are listed."""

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

    def flags(self, task_settings: Mapping[str, Any], seed: int) -> Flags:
        """A single facet is a concatenation of one, so that it keeps its own width."""
        fixed = {"method": "concat" if self.method == SINGLE else self.method, "seed": seed}
        if self.projection is not None:
            fixed["projection"] = self.projection
        return flags_of({**task_settings, **self.settings}, **fixed)


def check_seeds(seeds: Sequence[Any]) -> None:
    for seed in seeds:
        if type(seed) is not int or not 0 <= seed <= _LARGEST_SEED:
            raise InputError(f"A seed must be a whole number from 0 to {_LARGEST_SEED}, not {seed!r}.")
        if seeds.count(seed) > 1:
            raise InputError(f"The seed {seed} is given twice, which would count one run as two. Give each once.")


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """`words` are those whose neighbours the report shows; by default they are picked from each task's data.

    Without `facet_sets`, each task has the facets that `prism train` would choose for it.
    """

    tasks: Sequence[TaskEntry]
    facet_sets: Mapping[str, Sequence[FacetEntry]] = field(default_factory=dict)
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


# Reading the YAML file of `prism compare --config`. docs/comparing.md describes it.


_KEYS = ("tasks", "facet_sets", "methods", "projections", "seeds", "words", "settings")
_DATA_KEYS = tuple(each.name for each in fields(DataSource))
_OPTIONS = re.compile(r"(,\s*\w+\s*=.*)?$", re.DOTALL)  # the ",key=value" after a facet's source
_EXPONENT_FORM = re.compile(r"[-+]?\d+(\.\d*)?[eE][-+]?\d+$")


def _resolvers_without_yes_and_no() -> dict[Any, Any]:
    """PyYAML lists its rules by a value's first letter. Only true and false stay booleans."""
    resolvers = dict(yaml.SafeLoader.yaml_implicit_resolvers)
    for letter in "yYnNoO":
        resolvers[letter] = [(tag, pattern) for tag, pattern in resolvers[letter] if not tag.endswith(":bool")]
    return resolvers


class _Yaml12Loader(yaml.SafeLoader):
    """Reads 1e-3 as a number and `no` as text, as YAML 1.2 does."""

    yaml_implicit_resolvers = _resolvers_without_yes_and_no()


_Yaml12Loader.add_implicit_resolver("tag:yaml.org,2002:float", _EXPONENT_FORM, "-+0123456789")


def read_config(path: str | os.PathLike[str], data_dir: str | os.PathLike[str] | None = None) -> dict[str, Any]:
    """The fields of a `Plan` that the file sets, and its `settings`. Paths start at `data_dir`, or beside the file."""
    base = local_path(path).parent if data_dir is None else local_path(data_dir)
    try:
        text = decode(local_path(path).read_bytes(), os.fspath(path), option="a byte-order mark")
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error}). Give a YAML file as --config.") from error
    if not base.is_dir():
        raise InputError(f"{base} is not a folder. Set --data-dir to the folder where the paths in {path} start.")
    try:
        return _ConfigReader(os.fspath(path), _Yaml12Loader(text), base.absolute()).read()
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or error
        place = f"{path}, line {mark.line + 1}" if mark else path
        raise InputError(f"{place}: this is not valid YAML ({problem}). Check the indents and quotes.") from error


class _ConfigReader:
    """Walks YAML's nodes rather than its values, because nodes know their lines."""

    def __init__(self, label: str, loader: _Yaml12Loader, base: Path) -> None:
        self._label, self._loader, self._base = label, loader, base

    def read(self) -> dict[str, Any]:
        root = self._loader.get_single_node()
        if root is None:
            raise InputError(f"{self._label} is empty. It needs `tasks` and `facet_sets`.")
        readers = {
            "tasks": lambda node: [self._task(each) for each in self._items(node)],
            "facet_sets": self._facet_sets,
            "methods": lambda node: [self._method(each) for each in self._items(node)],
            "projections": lambda node: [self._projection(each) for each in self._items(node)],
            "seeds": self._seeds,
            "words": lambda node: [self._text(each) for each in self._items(node)],
            "settings": lambda node: self._settings(self._mapping(node)),
        }
        return {key: readers[key](node) for key, node in self._mapping(root, _KEYS).items()}

    def _place(self, node: yaml.Node) -> str:
        return f"{self._label}, line {node.start_mark.line + 1}"

    def _error(self, node: yaml.Node, message: str) -> InputError:
        return InputError(f"{self._place(node)}: {message}")

    def _text(self, node: yaml.Node) -> str:
        if not isinstance(node, yaml.ScalarNode) or not node.value:
            raise self._error(node, "one value is needed here. Put text that holds a colon or a comma in quotes.")
        return str(node.value)

    def _items(self, node: yaml.Node) -> Iterator[yaml.Node]:
        """A list's items. Lists within it are spliced in, so that an alias can stand for several."""
        if not node.value:
            raise self._error(node, "this list is empty. Add an item, or leave its key out.")
        if not isinstance(node, yaml.SequenceNode):
            yield node
            return
        for item in node.value:
            yield from self._items(item)

    def _mapping(self, node: yaml.Node, allowed: Collection[str] | None = None) -> dict[str, yaml.Node]:
        if not isinstance(node, yaml.MappingNode) or not node.value:
            raise self._error(node, "lines of the form `key: value` are needed here.")
        found: dict[str, yaml.Node] = {}
        for key_node, value in node.value:
            key = self._text(key_node)
            if key in found:
                raise self._error(key_node, f"{key} is given twice. Keep one.")
            if allowed is not None and key not in allowed:
                close = difflib.get_close_matches(key, allowed, n=1)
                remedy = f"Did you mean {close[0]}?" if close else f"The keys are: {', '.join(allowed)}."
                raise self._error(key_node, f"there is no key {key}. {remedy}")
            found[key] = value
        return found

    def _settings(self, nodes: dict[str, yaml.Node]) -> dict[str, Any]:
        settings = {}
        for key, node in nodes.items():
            name = key.replace("-", "_")
            value = self._loader.construct_object(node, deep=True)
            if name == "facet_norm" and value == "none":  # as its flag spells it
                value = None
            settings[name] = value
            with located(self._place(node)):
                try:
                    flags_of({name: value})
                    json.dumps(value, sort_keys=True, default=str)  # as a run's settings are stored
                except InputError:
                    raise
                except Exception as error:  # transformers' own checks raise several kinds
                    raise InputError(f"{name} cannot be {value!r} ({error}). See `prism train --help`.") from error
        return settings

    def _seeds(self, node: yaml.Node) -> list[int]:
        seeds = [self._loader.construct_object(each, deep=True) for each in self._items(node)]
        with located(self._place(node)):
            check_seeds(seeds)
        return seeds

    def _projection(self, node: yaml.Node) -> str:
        with located(self._place(node)):
            check_choice("projection", self._text(node), PROJECTIONS)
        return self._text(node)

    def _entry(self, node: yaml.Node, main_key: str, keys: Collection[str]) -> tuple[dict[str, str], dict[str, Any]]:
        """The values and the settings of a method or a task. A bare value stands for `main_key: value`."""
        if not isinstance(node, yaml.MappingNode):
            return {main_key: self._text(node)}, {}
        given = self._mapping(node, (*keys, "name", "settings"))
        settings = {}
        if "settings" in given:
            settings = self._settings(self._mapping(given.pop("settings")))
        return {key: self._text(value) for key, value in given.items()}, settings

    def _method(self, node: yaml.Node) -> MethodEntry:
        given, settings = self._entry(node, "method", ("method", "projection"))
        if "method" not in given:
            raise self._error(node, "this entry names no method. Add one, as in `method: prism`.")
        with located(self._place(node)):
            return MethodEntry(**given, settings=settings)

    def _task(self, node: yaml.Node) -> TaskEntry:
        data, settings = self._entry(node, "task", _DATA_KEYS)
        for key, value in data.items():
            if key.endswith(("_file", "_dir")):
                data[key] = str(self._base / local_path(value))
            elif key == "dataset_name":
                data[key] = self._source(value)
        name = data.pop("name", None)
        return TaskEntry(source=DataSource(**data), name=name, settings=settings, place=self._place(node))

    def _facet_sets(self, node: yaml.Node) -> dict[str, list[FacetEntry]]:
        return {name: list(map(self._spec, self._items(specs))) for name, specs in self._mapping(node).items()}

    def _spec(self, node: yaml.Node) -> FacetEntry:
        text = self._text(node)
        source = _OPTIONS.sub("", text, count=1)
        return FacetEntry(self._source(source) + text[len(source) :], self._place(node))

    def _source(self, source: str) -> str:
        """A path from the base folder if it is written as one or is there, and otherwise a Hub id or spacy:NAME."""
        path = self._base / local_path(source)
        is_path = source.startswith(("./", "../")) or os.path.exists(path)  # noqa: PTH110 - never raises
        return str(path) if is_path else source
