"""What a comparison is asked to run: tasks, facet sets, methods and seeds, from flags and from a YAML file."""

import io
import json
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import yaml
from transformers import TrainingArguments

from ..core.embeddings import METHODS, PROJECTIONS
from ..core.errors import InputError, check_choice
from ..core.words import valid_unicode
from ..data.splits import DataSource
from ..files.messages import flag, quote, warn
from ..files.streams import local_path, read_lines
from ..training.inputs import Flags

SINGLE = "single"  # each facet alone
TFIDF = "tfidf"  # no facet and no network

_DATA_KEYS = [each.name for each in fields(DataSource)]
_REFUSED = {
    "method": "List the methods with --methods, or under `methods`.",
    "projection": "List the projections with --projections, or under `projections`.",
    "seed": "List the seeds with --seeds, or under `seeds`.",
    "facets": "List the facets with --facets, or under `facet_sets`.",
    "output_dir": "Give it as --output-dir.",
    "push_to_hub": "A comparison keeps no models. Train the best one with `prism train`, and push that.",
    "resume_from_checkpoint": "Killed runs resume by themselves.",
    **dict.fromkeys(_DATA_KEYS, "It names data, so it belongs to an entry of `tasks`."),
}
# What a setting may be in a file, by the type of its default. Flags are converted by their parser.
_TYPES: dict[type, tuple[Any, str]] = {
    bool: (bool, "true or false"),
    int: (int | float, "a number"),
    float: (int | float, "a number"),
    str: (str | list, "text"),
}
_PROJECTION_NOTES = {"unconstrained": "unconstrained", "none": "no projection"}
_OPTIONS = re.compile(r",\s*\w+\s*=.*", re.DOTALL)  # the ",key=value" after a facet's source


def flags_of(settings: Mapping[str, Any], **fixed: Any) -> Flags:
    """The flags for a user's settings, and for those that the comparison sets itself."""
    for name, value in settings.items():
        if name in _REFUSED:
            raise InputError(f"{name} is not a setting of a comparison. {_REFUSED[name]}")
        allowed, wanted = _TYPES.get(type(getattr(TrainingArguments, name, None)), (object, ""))
        if not isinstance(value, allowed):
            raise InputError(f"{name} must be {wanted}, not {value!r}.")
    return Flags.from_keywords(**settings, **fixed)


@dataclass(frozen=True)
class TaskEntry:
    source: DataSource
    name: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Variant:
    """A row of the results: one way to make a model, which is trained once for each seed.

    A method as the user lists it is a variant too, which has no `facets` yet, and may lack a `projection` and a `name`.
    """

    method: str
    projection: str | None = None
    name: str = field(default="", compare=False)
    settings: dict[str, Any] = field(default_factory=dict)
    facets: tuple[str, ...] = ()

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

    @property
    def is_neural(self) -> bool:
        return self.method != TFIDF

    def flags(self, task_settings: dict[str, Any], seed: int) -> Flags:
        """A single facet is a concatenation of one, so that it keeps its own width."""
        fixed = {"method": "concat" if self.method == SINGLE else self.method}
        if self.projection is not None:
            fixed["projection"] = self.projection
        return flags_of(task_settings | self.settings, seed=seed, facets=self.facets, **fixed)


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """
    Attributes:
        facet_sets: each facet as `SOURCE[,key=value...]`. By default a task has those that `prism train` would choose.
        projections: for each prism that has none of its own.
        words: those whose neighbours the report shows. By default they are picked from each task's data.
    """

    tasks: Sequence[TaskEntry]
    facet_sets: Mapping[str, Sequence[str]] = field(default_factory=dict)
    methods: Sequence[Variant] = tuple(map(Variant, [SINGLE, "average", "concat", "dme", "prism"]))
    projections: Sequence[str] = ("orthogonal",)
    seeds: Sequence[int] = (1, 2, 3)
    words: Sequence[str] = ()

    def __post_init__(self) -> None:
        for projection in self.projections:
            check_choice("projection", projection, PROJECTIONS)
        for seed in self.seeds:
            if type(seed) is not int or not 0 <= seed < 2**32:  # NumPy takes no larger
                raise InputError(f"A seed must be a whole number from 0 to 2**32 - 1, not {seed!r}.")
            if self.seeds.count(seed) > 1:
                raise InputError(f"The seed {seed} is given twice, which would count one run as two. Give each once.")

    def variants(self, facet_sets: Mapping[str, Sequence[str]]) -> list[Variant]:
        """Each once, in the order asked for. `facet_sets` has the names of each set's facets."""
        found: list[Variant] = []
        for method, (name, facets) in product(self.methods, facet_sets.items()):
            for variant in self._expand(method, tuple(facets), f" on {name}" if len(facet_sets) > 1 else ""):
                if variant in found:
                    first = found[found.index(variant)]
                    if first.name != variant.name:
                        warn(f"{variant.name!r} is left out: it is the same as {first.name!r}.")
                elif any(variant.name == other.name for other in found):
                    raise InputError(f"Two models would be called {variant.name!r}. Give each method its own name.")
                else:
                    found.append(variant)
        return found

    def _expand(self, listed: Variant, facets: tuple[str, ...], suffix: str) -> Iterator[Variant]:
        """A listed method's models on one facet set. Their names say what sets them apart, unless the user's does."""
        notes = [] if listed.name else [f"{key}={value}" for key, value in listed.settings.items()]
        name = listed.name or listed.method
        if listed.method == TFIDF:
            yield replace(listed, name=name)
        elif listed.method == SINGLE:
            for facet in facets:
                yield replace(listed, name=_noted(f"{facet} {listed.name or 'alone'}", *notes), facets=(facet,))
        elif listed.method != "prism" or (listed.name and listed.projection):
            yield replace(listed, name=_noted(name, *notes) + suffix, facets=facets)
        else:
            for projection in [listed.projection] if listed.projection else self.projections:
                noted = _noted(name, _PROJECTION_NOTES.get(projection), *notes)
                yield replace(listed, name=noted + suffix, facets=facets, projection=projection)


def _noted(name: str, *notes: str | None) -> str:
    return f"{name} ({', '.join(filter(None, notes))})" if any(notes) else name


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
    data = {name: value for name in _DATA_KEYS if (value := settings.pop(name, None)) is not None}
    asked = {}
    if config is not None:  # unless it goes with --task, --data-dir says where the file's paths start
        asked = read_config(config, None if "task" in data else data.pop("data_dir", None))
    if data and "tasks" in asked:
        raise InputError(f"{config} lists its own tasks. Leave {flag(min(data))} out, or put it in a task there.")
    if not data and "tasks" not in asked:
        raise InputError("No data was named. Give --train-file, --dataset-name, --task, or a --config with `tasks`.")

    shared = asked.pop("settings", {})
    tasks = asked.get("tasks") or [TaskEntry(DataSource(**data))]
    asked["tasks"] = [replace(task, settings=shared | task.settings | settings) for task in tasks]
    if facets:
        asked["facet_sets"] = {"": list(map(str, facets))}
    if methods:
        asked["methods"] = list(map(Variant, methods))
    if projections:
        asked["projections"] = projections
    if seeds:
        asked["seeds"] = seeds
    if words:
        asked["words"] = list(map(valid_unicode, words))
    experiment = Experiment(**asked)
    if all(variant.method != "prism" for variant in experiment.methods):
        if projections or ("projections" in asked and not methods):
            raise InputError("Projections are those of a prism. Add prism to the methods, or leave them out.")
        if words:
            warn("--word shows neighbours beside a prism's, and the methods have no prism.")
    return experiment


class _Loader(yaml.SafeLoader):
    """Reads 1e-3 as a number, and `no` and 007 as text, and refuses a repeated key."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        keys = [key.value for key, _ in node.value]
        for key, _ in node.value:
            if keys.count(key.value) > 1:
                raise InputError(f"{key.value} is given twice, first on line {key.start_mark.line + 1}. Keep one.")
        return super().construct_mapping(node, deep)

    def construct_boolean(self, node: yaml.Node) -> Any:
        return {"true": True, "false": False}.get(node.value.lower(), node.value)

    def construct_integer(self, node: yaml.Node) -> Any:
        return int(node.value) if re.fullmatch(r"0|-?[1-9](_?\d)*", node.value) else node.value


_Loader.add_constructor("tag:yaml.org,2002:bool", _Loader.construct_boolean)
_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_integer)
_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[-+]?\d+(\.\d*)?[eE][-+]?\d+$"), "-+0123456789")


def read_config(path: str | os.PathLike[str], data_dir: str | os.PathLike[str] | None = None) -> dict[str, Any]:
    """The fields of `Experiment` that the file sets, and its `settings`. Paths start at `data_dir`, or beside it."""
    base = local_path(data_dir or Path(path).parent).absolute()
    if data_dir is not None and not base.is_dir():
        raise InputError(f"{base} is not a folder. Set --data-dir to the folder where the paths in {path} start.")
    stream = io.StringIO("\n".join(read_lines(path, option=None)))
    stream.name = Path(path).name  # for YAML's messages
    readers: dict[str, Callable[[Any], Any]] = {
        "tasks": lambda value: [_task(item, base, data_dir is not None) for item in _items(value)],
        "facet_sets": partial(_facet_sets, base=base),
        "methods": lambda value: list(map(_method, _items(value))),
        "projections": _texts,
        "seeds": _items,
        "words": _texts,
        "settings": _settings,
    }
    config, place = {}, str(path)
    try:
        for key, value in _mapping(yaml.load(stream, _Loader), readers).items():
            place = f"{path}, under `{key}`"
            config[key] = readers[key](value)
    except InputError as error:
        raise InputError(f"{place}: {error}") from error
    except Exception as error:  # YAML's constructors and transformers' checks raise several kinds
        raise InputError(f"{place}: this is not valid ({' '.join(str(error).split())}).") from error
    return config


def _text(value: Any) -> str:
    if type(value) is int:  # such as a column's number, or a year
        return str(value)
    if not isinstance(value, str) or not value:
        raise InputError(f"text is needed, not {quote(value)}. Put it in quotes.")
    return value


def _items(value: Any) -> list[Any]:
    """A list's items. Lists within it are spliced in, so that an alias can stand for several."""
    if value in (None, []):
        raise InputError("a list is empty. Add an item, or leave its key out.")
    return [item for part in value for item in _items(part)] if isinstance(value, list) else [value]


def _texts(value: Any) -> list[str]:
    return list(map(_text, _items(value)))


def _mapping(value: Any, keys: Collection[str] = ()) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"lines of the form `key: value` are needed, not {quote(value)}.")
    if keys:
        for key in value:
            check_choice("key", key, keys)
    return value


def _settings(value: Any) -> dict[str, Any]:
    settings = {_text(key).replace("-", "_"): each for key, each in _mapping(value).items()}
    if settings.get("facet_norm") == "none":  # as its flag spells it
        settings["facet_norm"] = None
    flags_of(settings)
    json.dumps(settings, sort_keys=True, default=str)  # as a run's settings are stored
    return settings


def _entry(item: Any, main_key: str, keys: list[str]) -> dict[str, Any]:
    """A method or a task. A bare value stands for `main_key: value`."""
    entry = _mapping(item if isinstance(item, dict) else {main_key: item}, [*keys, "name", "settings"])
    return {key: _settings(value) if key == "settings" else _text(value) for key, value in entry.items()}


def _method(item: Any) -> Variant:
    entry = _entry(item, "method", ["method", "projection"])
    if "method" not in entry:
        raise InputError("an entry names no method. Add one, as in `method: prism`.")
    return Variant(**entry)


def _task(item: Any, base: Path, is_data_dir: bool) -> TaskEntry:
    data = _entry(item, "task", _DATA_KEYS)
    if is_data_dir and "task" in data and "data_dir" not in data:
        warn(
            f"{data['task']} is downloaded, since --data-dir only says where the file's paths start. "
            "To read it from there, give the task a `data_dir`."
        )
    for key, value in data.items():
        if key.endswith(("_file", "_dir")):
            data[key] = str(base / local_path(value))
        elif key == "dataset_name":
            data[key] = _from_base(value, base)
    name, settings = data.pop("name", None), data.pop("settings", {})
    return TaskEntry(DataSource(**data), name, settings)


def _facet_sets(value: Any, base: Path) -> dict[str, list[str]]:
    return {name: [_from_base(spec, base) for spec in _texts(specs)] for name, specs in _mapping(value).items()}


def _from_base(spec: str, base: Path) -> str:
    """A path from the base folder if it is written as one or is there, and otherwise a Hub id or spacy:NAME."""
    source = _OPTIONS.sub("", spec)
    path = base / local_path(source)
    is_path = source.startswith(("./", "../")) or os.path.exists(path)  # noqa: PTH110 - never raises
    return f"{path}{spec.removeprefix(source)}" if is_path else spec
