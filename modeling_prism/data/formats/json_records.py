"""JSON and JSON Lines: objects in a list or one a line, or columns as pandas and `datasets` write them."""

import json
import re
from dataclasses import replace
from typing import Any

from ...core.errors import InputError
from ..content import Content
from ..examples import Examples, Origin, ReadOptions, Records, listing
from ..records import examples_from
from .annotation_tools import flatten_exports

# A comment or a Markdown fence on top is not JSON, but the message should say that rather than find ragged CSV.
_START = re.compile(r'\s*+(?:(?://|```).*\s*+)?(\{\s*["}\']|\[\s*[\[{\]"])')
_LIST_IN_A_CELL = re.compile(r"\[[^\t\n]*\]\t\S")
_SPACE = re.compile(r"\s*")
_WRAPPERS = ("data", "examples", "records", "rows", "items", "annotations")
_MOST_KEYS = 1000


def recognise(content: Content, options: ReadOptions) -> bool:
    if not _START.match(content.text):
        return False
    return not _LIST_IN_A_CELL.match(content.text)


def read(content: Content, options: ReadOptions) -> Examples:
    values, numbers = _values(content)
    origin, name = Origin(content.source, numbers), "JSON Lines"
    if len(values) == 1 and (inner := _unwrap(content.source, values[0])) is not None:
        values, origin, name = inner, Origin(content.source, range(1, len(inner) + 1), "record"), "JSON"
    rows, origin = flatten_exports(values, origin)
    keys = dict.fromkeys(key for row in rows for key in row)
    if len(keys) > _MOST_KEYS:
        raise InputError(f"{content.source} has {len(keys):,} different keys. Give each example the same few keys.")
    columns = {key: [row.get(key) for row in rows] for key in keys}
    records = Records(columns, origin, named=not all(key.isdecimal() for key in keys))
    return replace(examples_from(records, options), format=name)


def _values(content: Content) -> tuple[list[Any], list[int]]:
    """The JSON values that follow one another in the file, and the line where each starts."""
    text, decode = content.text, json.JSONDecoder().raw_decode
    values, numbers = [], []
    line, counted, end = 1, 0, 0
    while (start := _SPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", counted, start)
        counted = start
        try:
            value, end = decode(text, start)
        except json.JSONDecodeError as error:
            one_a_line = text[start] == "{" and "\n" not in text[start : start + 3] and error.lineno > line
            where = f"line {line}" if one_a_line else f"line {error.lineno}, column {error.colno}"
            raise InputError(
                f"{content.source}, {where}: not valid JSON ({error.msg.removesuffix(' at')}). "
                "Mend it there, or export the file again."
            ) from error
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{content.source}, line {line}: a number is too long, or values are nested too deeply. Mend it there."
            ) from error
        values.append(value)
        numbers.append(line)
    return values, numbers


def _unwrap(source: str, value: Any) -> list[Any] | None:
    """The examples within a file's only value, or None if that is itself one example."""
    if isinstance(value, list):
        return None if value and isinstance(value[0], str) else value
    if isinstance(value.get("columns"), list) and isinstance(rows := value.get("data"), list):
        names = list(map(str, value["columns"]))
        fitting = all(isinstance(row, list) and len(row) == len(names) for row in rows)
        return [dict(zip(names, row, strict=True)) for row in rows] if fitting else rows
    parts = list(value.values())
    if len(parts) > 1 and all(isinstance(part, dict) and part.keys() == parts[0].keys() for part in parts):
        if all(key.isdecimal() for key in parts[0]):
            return [{name: column[key] for name, column in value.items()} for key in parts[0]]
        return parts
    if len(parts) > 1 and _are_columns(value):
        return [dict(zip(value, row, strict=True)) for row in zip(*parts, strict=True)]
    lists = [key for key, part in value.items() if isinstance(part, list) and part and isinstance(part[0], dict | list)]
    if "tokens" in value or isinstance(value.get("text"), str) or isinstance(value.get("data"), str | dict):
        return None
    if len(lists) > 1 and not (lists := [key for key in lists if key in _WRAPPERS][:1]):
        raise InputError(f"{source} holds several lists ({listing(list(value))}). Save each split in its own file.")
    return value[lists[0]] if lists else None


def _are_columns(value: dict[str, Any]) -> bool:
    """Whether equally long lists are the columns of a table, rather than one sentence's tokens and tags."""
    parts = list(value.values())
    if not all(isinstance(part, list) and part and len(part) == len(parts[0]) for part in parts):
        return False
    if all(isinstance(part[0], dict) for part in parts):
        return False
    return any(isinstance(part[0], list) for part in parts) or not {"tokens", "words"} & set(value)
