"""Objects within objects. Each inner key is a column of its own, named by its path, such as "data.text"."""

from dataclasses import replace
from typing import Any

from ..core.errors import InputError
from ..files.messages import listing
from .base import ReadOptions, Records
from .cells import are_shares
from .columns import INPUT_NAMES, LABEL_NAMES, TOKEN_NAMES, find_column, first_filled, leaf_name, named
from .span_fields import holds_spans, with_span_lists

MOST_KEYS = 1000
_DEEPEST = 8  # no tool's export comes near this
_WRAPPERS = ("data", "examples", "records", "rows", "items", "annotations")
_HEADINGS = ("title", "description")  # texts that a group of examples may have of its own
_MOST_WORDS_IN_A_NAME = 3
_PHRASE_LISTS = ("examples", "patterns", "utterances", "phrases", "samples")  # a list of other strings may be tokens
_WORD_NAMES = (*TOKEN_NAMES, "text", "orth")
_NUMBER_NAMES = ("label", "class", "score", "id")  # {"label": 1} is a class, where {"spam": 1} is the label spam


def with_nested_columns(records: Records, options: ReadOptions) -> Records:
    """Each example as a row, and each of its values in a column."""
    for _ in range(_DEEPEST):
        records = replace(records, columns=nested_columns(records.columns))
        name = _column_of_examples(records.columns, options)
        if name is None:
            break
        records = _one_row_each(records, name)
    return records


def _column_of_examples(columns: dict[str, list[Any]], options: ReadOptions) -> str | None:
    """Where the examples are, if each row is a group of them, such as an intent with its phrases."""
    firsts = {name: first_filled(column) for name, column in columns.items()}
    strings = {name: first for name, first in firsts.items() if isinstance(first, str)}
    if options.text_column is not None and find_column(list(columns), options.text_column) in strings:
        return None
    others = [name for name in strings if leaf_name(name) not in _HEADINGS]
    if named(others, INPUT_NAMES) or any(len(strings[name].split()) > _MOST_WORDS_IN_A_NAME for name in others):
        return None
    lists = {name: first[0] for name, first in firsts.items() if isinstance(first, list)}
    found = [name for name, item in lists.items() if _has_text(item) and not holds_spans(columns[name])]
    found = [name for name in found if not named([name], TOKEN_NAMES)]
    found += [name for name in named(lists, _PHRASE_LISTS) if isinstance(lists[name], str)]
    if len(found) == 1 and all(isinstance(cell, list | None) for cell in columns[found[0]]):
        return found[0]
    return None


def _one_row_each(records: Records, name: str) -> Records:
    """A row for each item of the column's lists, with the other columns of its group."""
    groups = [cell or [] for cell in records.columns[name]]
    spread = records.select([row for row, items in enumerate(groups) for _ in items])
    columns = {other: cells for other, cells in spread.columns.items() if leaf_name(other) not in _HEADINGS}
    return replace(spread, columns=columns | {name: [item for items in groups for item in items]})


def nested_columns(columns: dict[str, list[Any]], depth: int = 0) -> dict[str, list[Any]]:
    """The columns, with those of objects replaced by the objects' own. Objects that hold labels stay whole."""
    flat: dict[str, list[Any]] = {}
    for name, column in columns.items():
        column = with_span_lists(_without_lists_of_one(column))
        if named([name], TOKEN_NAMES) and _has_tagged_tokens(column):
            flat |= _token_columns(name, column)
            continue
        keys = _inner_keys(column) if depth < _DEEPEST else []
        if not keys:
            flat[name] = column
            continue
        inner = {f"{name}.{key}": [(cell or {}).get(key) for cell in column] for key in keys}
        flat |= {path: cells for path, cells in nested_columns(inner, depth + 1).items() if path not in columns}
    return flat


def _without_lists_of_one(column: list[Any]) -> list[Any]:
    """The object for each cell such as [{"annotator": ..., "spans": [...]}], and None for an empty list."""
    if not all(cell is None or (isinstance(cell, list) and len(cell) <= 1) for cell in column):
        return column
    objects = [cell[0] if cell else None for cell in column]
    if (
        not all(isinstance(each, dict | None) for each in objects)
        or holds_spans(column)
        or any(map(_has_text, objects))
    ):
        return column
    inner = ([value] for each in objects if each for value in leaves(each).values())
    return objects if any(map(holds_spans, inner)) else column


def _has_tagged_tokens(column: list[Any]) -> bool:
    """Whether each cell is a list of objects such as {"text": "Oslo", "tag": "B-LOC"}."""
    if not all(isinstance(cell, list) and all(isinstance(token, dict) for token in cell) for cell in column):
        return False
    first: dict[str, Any] = next((cell[0] for cell in column if cell), {})
    return bool(named(first, _WORD_NAMES) and named(first, LABEL_NAMES)) and not holds_spans(column)


def _token_columns(name: str, column: list[Any]) -> dict[str, list[Any]]:
    """The lists of words under the column's own name, and a column of lists for each kind of tag."""
    first = next(cell[0] for cell in column if cell)
    keys = {name: named(first, _WORD_NAMES)[0]} | {f"{name}.{key}": key for key in named(first, LABEL_NAMES)}
    return {path: [[token.get(key) for token in cell] for cell in column] for path, key in keys.items()}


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
    return lists[paths[0]] if paths else _examples_by_id(value)


def _examples_by_id(value: dict[str, Any], depth: int = 0) -> list[Any] | None:
    """The values of an object such as {"id1": {"text": ...}, "id2": {"text": ...}}, at any depth."""
    objects = [item for item in value.values() if isinstance(item, dict)]
    if len(objects) == len(value) > 1 and all(named(item, INPUT_NAMES) for item in objects):
        return objects
    inner = (_examples_by_id(item, depth + 1) for item in objects if depth < _DEEPEST)
    return next(filter(None, inner), None)


def _has_text(example: Any) -> bool:
    return isinstance(example, dict) and bool(named(leaves(example), INPUT_NAMES))
