"""Objects within objects. Each inner key is a column of its own, named by its path, such as "data.text"."""

from dataclasses import replace
from typing import Any

from ..core.errors import InputError
from .cells import are_shares
from .columns import INPUT_NAMES, named
from .examples import Records, listing

MOST_KEYS = 1000
_DEEPEST = 8  # no tool's export comes near this
_WRAPPERS = ("data", "examples", "records", "rows", "items", "annotations")
_NUMBER_NAMES = ("label", "class", "score", "id")  # {"label": 1} is a class, where {"spam": 1} is the label spam


def with_nested_columns(records: Records) -> Records:
    return replace(records, columns=nested_columns(records.columns))


def nested_columns(columns: dict[str, list[Any]], depth: int = 0) -> dict[str, list[Any]]:
    """The columns, with those of objects replaced by the objects' own. Objects that hold labels stay whole."""
    flat: dict[str, list[Any]] = {}
    for name, column in columns.items():
        keys = _inner_keys(column) if depth < _DEEPEST else []
        if not keys:
            flat[name] = column
            continue
        inner = {f"{name}.{key}": [(cell or {}).get(key) for cell in column] for key in keys}
        flat |= {path: cells for path, cells in nested_columns(inner, depth + 1).items() if path not in columns}
    return flat


def _inner_keys(column: list[Any]) -> list[str]:
    if not all(cell is None or isinstance(cell, dict) for cell in column):
        return []
    objects = [cell for cell in column if cell]
    keys = list(dict.fromkeys(key for cell in objects for key in cell))
    are_cats = all(map(are_shares, objects)) and not named(keys, _NUMBER_NAMES)
    if are_cats or "choices" in keys or all(key.isdecimal() for key in keys) or len(keys) > MOST_KEYS:
        return []
    return keys


def leaves(value: dict[str, Any], depth: int = 0) -> dict[str, Any]:
    """What an object holds at any depth, by its path. The shallow ones come first."""
    found = {key: item for key, item in value.items() if not isinstance(item, dict)}
    for key, item in value.items():
        if isinstance(item, dict) and depth < _DEEPEST:
            found |= {f"{key}.{path}": leaf for path, leaf in leaves(item, depth + 1).items()}
    return found


def find_examples(source: str, value: dict[str, Any]) -> list[Any] | None:
    """The list of examples that lies somewhere within a file's only object, if one does."""
    lists = {
        path: items
        for path, items in leaves(value).items()
        if isinstance(items, list) and items and isinstance(items[0], dict | list)
    }
    paths = list(lists)
    if len(paths) > 1:
        with_texts = [path for path in paths if _has_text(lists[path][0])]
        paths = [path for path in paths if path in _WRAPPERS][:1] or with_texts or paths
    if len(paths) > 1:
        raise InputError(f"{source} holds several lists ({listing(paths)}). Save each split in its own file.")
    return lists[paths[0]] if paths else None


def _has_text(example: Any) -> bool:
    return isinstance(example, dict) and bool(named(leaves(example), INPUT_NAMES))
