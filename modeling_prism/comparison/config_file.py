"""Reading the YAML file of `prism compare --config`. docs/comparing.md describes it."""

import difflib
import json
import os
import re
from collections.abc import Collection, Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any

import yaml

from ..core.errors import InputError, check_choice
from ..core.methods import PROJECTIONS
from ..data.splits import DataSource
from ..files.hub import local_path
from ..files.text import decode
from .plan import MethodEntry, PlannedFacet, TaskEntry, check_seeds, located, recipe_of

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
        return _PlanReader(os.fspath(path), _Yaml12Loader(text), base.absolute()).read()
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or error
        place = f"{path}, line {mark.line + 1}" if mark else path
        raise InputError(f"{place}: this is not valid YAML ({problem}). Check the indents and quotes.") from error


class _PlanReader:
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
                    recipe_of({name: value})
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

    def _facet_sets(self, node: yaml.Node) -> dict[str, list[PlannedFacet]]:
        return {name: list(map(self._spec, self._items(specs))) for name, specs in self._mapping(node).items()}

    def _spec(self, node: yaml.Node) -> PlannedFacet:
        text = self._text(node)
        source = _OPTIONS.sub("", text, count=1)
        return PlannedFacet(self._source(source) + text[len(source) :], self._place(node))

    def _source(self, source: str) -> str:
        """A path from the base folder if it is written as one or is there, and otherwise a Hub id or spacy:NAME."""
        path = self._base / local_path(source)
        is_path = source.startswith(("./", "../")) or os.path.exists(path)  # noqa: PTH110 - never raises
        return str(path) if is_path else source
