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
from .plan import MethodEntry, Spec, TaskEntry, check_seeds, located, recipe_of

_KEYS = ("tasks", "facet_sets", "methods", "projections", "seeds", "words", "settings")
_DATA_KEYS = tuple(each.name for each in fields(DataSource))
_OPTIONS = re.compile(r"(,\s*\w+\s*=.*)?$", re.DOTALL)


class _Loader(yaml.SafeLoader):
    """Reads 1e-3 as a number and `no` as text, as YAML 1.2 does."""

    yaml_implicit_resolvers = {  # noqa: RUF012 - PyYAML's own attribute
        first: [each for each in resolvers if not (each[0].endswith(":bool") and first not in "tTfF")]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[-+]?\d+(\.\d*)?[eE][-+]?\d+$"), "-+0123456789")


def read_config(path: str | os.PathLike[str], data_dir: str | os.PathLike[str] | None = None) -> dict[str, Any]:
    """The fields of a `Plan` that the file sets, and its `settings`. Paths start at `data_dir`, or beside the file."""
    base = local_path(path).parent if data_dir is None else local_path(data_dir)
    try:
        text = local_path(path).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise InputError(f"{path} cannot be read ({error}). Give a YAML file in UTF-8 as --config.") from error
    if not base.is_dir():
        raise InputError(f"{base} is not a folder. Set --data-dir to the folder where the paths in {path} start.")
    try:
        return _Reader(os.fspath(path), _Loader(text), base.absolute()).read()
    except (yaml.YAMLError, RecursionError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None) or error
        place = f"{path}, line {mark.line + 1}" if mark else path
        raise InputError(f"{place}: this is not valid YAML ({problem}). Check the indents and quotes.") from error


class _Reader:
    """Walks YAML's nodes rather than its values, because nodes know their lines."""

    def __init__(self, label: str, loader: _Loader, base: Path) -> None:
        self._label, self._loader, self._base = label, loader, base

    def read(self) -> dict[str, Any]:
        if (root := self._loader.get_single_node()) is None:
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
            if (key := self._text(key_node)) in found:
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
            name, value = key.replace("-", "_"), self._loader.construct_object(node, deep=True)
            settings[name] = None if (name, value) == ("facet_norm", "none") else value
            with located(self._place(node)):
                try:
                    recipe_of({name: settings[name]})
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

    def _method(self, node: yaml.Node) -> MethodEntry:
        keys = ("method", "projection", "name", "settings")
        given = self._mapping(node, keys) if isinstance(node, yaml.MappingNode) else {"method": node}
        if "method" not in given:
            raise self._error(node, "this entry names no method. Add one, as in `method: prism`.")
        settings = self._settings(self._mapping(given.pop("settings"))) if "settings" in given else {}
        with located(self._place(node)):
            return MethodEntry(**{key: self._text(value) for key, value in given.items()}, settings=settings)

    def _task(self, node: yaml.Node) -> TaskEntry:
        keys = (*_DATA_KEYS, "name", "settings")
        given = self._mapping(node, keys) if isinstance(node, yaml.MappingNode) else {"task": node}
        settings = self._settings(self._mapping(given.pop("settings"))) if "settings" in given else {}
        data = {key: self._text(value) for key, value in given.items()}
        for key, value in data.items():
            if key.endswith(("_file", "_dir")):
                data[key] = str(self._base / local_path(value))
            elif key == "dataset_name":
                data[key] = self._source(value)
        name = data.pop("name", None)
        return TaskEntry(source=DataSource(**data), name=name, settings=settings, place=self._place(node))

    def _facet_sets(self, node: yaml.Node) -> dict[str, list[Spec]]:
        return {name: list(map(self._spec, self._items(specs))) for name, specs in self._mapping(node).items()}

    def _spec(self, node: yaml.Node) -> Spec:
        text = self._text(node)
        source = _OPTIONS.sub("", text, count=1)
        return Spec(self._source(source) + text[len(source) :], self._place(node))

    def _source(self, source: str) -> str:
        """A path from the base folder if it is written as one or is there, and otherwise a Hub id or spacy:NAME."""
        path = self._base / local_path(source)
        is_path = source.startswith(("./", "../")) or os.path.exists(path)  # noqa: PTH110 - never raises
        return str(path) if is_path else source
