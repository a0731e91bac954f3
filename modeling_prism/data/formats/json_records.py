"""JSON and JSON Lines: objects in a list or one a line, or columns as pandas and `datasets` write them."""

import json
import re
from dataclasses import replace
from typing import Any

from ...core.errors import InputError
from ...files.messages import count, quote
from ..base import Examples, NoLabelsError, Origin, ReadOptions, Records
from ..content import Content
from ..nested import MOST_KEYS, find_examples, nested_columns
from ..records import examples_from
from ..span_fields import holds_spans
from . import label_studio, prodigy

# Annotation tools whose records need more than flattening. Each has `recognise(row)` and `flatten(rows, ...)`.
_TOOLS = (label_studio, prodigy)
# A comment or a Markdown fence on top is not JSON, but the message should say that rather than find ragged CSV.
_START = re.compile(r'\s*+(?:(?://|```).*\s*+)?(\{\s*["}\']|\[\s*[\[{\]"])')
_LIST_IN_A_CELL = re.compile(r"\[[^\t\n]*\]\t\S")
_TAGGED_TOKEN = re.compile(r".*[ \t](?:O|[BISU]-[\w-]+)[ \t]*\n")  # no line of JSON ends so
_FILLED = re.compile(r"\S")


def recognise(content: Content, options: ReadOptions) -> bool:
    return is_json(content.start)


def is_json(start: str) -> bool:
    opening = _START.match(start)
    if opening is None or _LIST_IN_A_CELL.match(start):
        return False
    return not _TAGGED_TOKEN.match(start, opening.start(1))


def read(content: Content, options: ReadOptions) -> Examples:
    values, origin = read_values(content.source, content.text)
    objects = [as_object(value, origin, number) for number, value in enumerate(values)]
    rows, origin = _without_gaps(objects, origin)
    tool = next((tool for tool in _TOOLS if any(map(tool.recognise, rows))), None)
    if tool is not None:
        flat, options = tool.flatten(rows, origin, options)
        rows, origin = _without_gaps(flat, origin)

    keys = dict.fromkeys(key for row in rows for key in row)
    if len(keys) > MOST_KEYS:
        raise InputError(f"{content.source} has {len(keys):,} different keys. Give each example the same few keys.")
    columns = {key: [row.get(key) for row in rows] for key in keys}
    records = Records(columns, origin, named=not all(key.isdecimal() for key in keys), reviewed=tool is not None)
    return replace(examples_from(records, options), format="JSON Lines" if origin.unit == "line" else "JSON")


def read_values(source: str, text: str) -> tuple[list[Any], Origin]:
    """A value for each example, whatever the file's layout."""
    values, numbers = _values(source, text)
    inner = _unwrap(source, values[0]) if len(values) == 1 else None
    if inner is None:
        return values, Origin(source, numbers)
    return inner, Origin(source, range(1, len(inner) + 1), "record")


def as_object(value: Any, origin: Origin, row: int) -> dict[str, Any] | None:
    match value:
        case dict() | None:
            return value
        case [str(text), dict(notes)]:  # spaCy's training pairs
            return {"text": text, **notes}
        case [str(text), list(spans)]:
            return {"text": text, "label": spans}
        case [_, _, *_] if not any(isinstance(cell, list | dict) for cell in value):
            return {str(place): cell for place, cell in enumerate(value, 1)}
    raise origin.error(row, f'{quote(value)} is not an object such as {{"text": ..., "label": ...}}.')


def _without_gaps(rows: list[dict[str, Any] | None], origin: Origin) -> tuple[list[dict[str, Any]], Origin]:
    """The rows that hold something. There is a warning for those that are None."""
    skipped = [number for number, row in enumerate(rows) if row is None]
    if skipped and len(skipped) == len(rows):
        raise NoLabelsError(f"{origin.source}: no example was annotated and accepted. Export the finished ones.")
    origin.warn(skipped, f"skipped {count(len(skipped), 'example')} without an accepted annotation.")
    kept = {number: row for number, row in enumerate(rows) if row}
    return list(kept.values()), origin.select(list(kept))


def _values(source: str, text: str) -> tuple[list[Any], list[int]]:
    """The JSON values that follow one another in the file, and the line where each starts."""
    decode = json.JSONDecoder().raw_decode
    values, numbers = [], []
    line, start = 1, 0
    following = _FILLED.search(text)
    while following:
        line += text.count("\n", start, following.start())
        start = following.start()
        try:
            value, end = decode(text, start)
        except json.JSONDecodeError as error:
            # In JSON Lines, an object that is left open fails only on the line after its own.
            one_a_line = text[start] == "{" and "\n" not in text[start : start + 3] and error.lineno > line
            where = f"line {line}" if one_a_line else f"line {error.lineno}, column {error.colno}"
            raise invalid_json(f"{source}, {where}", error) from error
        except (ValueError, RecursionError) as error:
            raise invalid_json(f"{source}, line {line}", error) from error
        values.append(value)
        numbers.append(line)
        following = _FILLED.search(text, end)
    return values, numbers


def invalid_json(where: str, error: Exception) -> InputError:
    if isinstance(error, json.JSONDecodeError):
        cause = error.msg.removesuffix(" at")
        return InputError(f"{where}: not valid JSON ({cause}). Fix it there, or export the file again.")
    return InputError(f"{where}: a number is too long, or values are nested too deeply. Fix it there.")


def _unwrap(source: str, value: Any) -> list[Any] | None:
    """The examples within a file's only value, or None if that is itself one example."""
    if isinstance(value, list):
        return None if value and isinstance(value[0], str) else value
    if not isinstance(value, dict):
        return None
    if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):  # pandas' "split"
        names, rows = list(map(str, value["columns"])), value["data"]
        fitting = all(isinstance(row, list) and len(row) == len(names) for row in rows)
        return [dict(zip(names, row, strict=True)) for row in rows] if fitting else rows

    parts = list(value.values())
    if len(parts) > 1 and all(isinstance(part, dict) and part.keys() == parts[0].keys() for part in parts):
        if all(key.isdecimal() for key in parts[0]):  # pandas' "columns"
            return [{name: column[key] for name, column in value.items()} for key in parts[0]]
        return parts  # pandas' "index"
    if len(parts) > 1 and _are_columns(value):
        return [dict(zip(value, row, strict=True)) for row in zip(*parts, strict=True)]

    if "tokens" in value or isinstance(value.get("text"), str) or isinstance(value.get("data"), str):
        return None
    if label_studio.recognise(value):
        return None
    as_one_row = nested_columns({key: [item] for key, item in value.items()})
    if any(map(holds_spans, as_one_row.values())):
        return None
    return find_examples(source, value)


def _are_columns(value: dict[str, Any]) -> bool:
    """Whether equally long lists are the columns of a table, rather than one sentence's tokens and tags."""
    parts = list(value.values())
    if not all(isinstance(part, list) and part and len(part) == len(parts[0]) for part in parts):
        return False
    if all(isinstance(part[0], dict) for part in parts):
        return False
    return any(isinstance(part[0], list) for part in parts) or not {"tokens", "words"} & set(value)
