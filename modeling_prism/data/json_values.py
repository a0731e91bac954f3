"""The examples in JSON and JSON Lines, whatever their layout, and the objects within them as columns."""

import json
import re
from dataclasses import replace
from typing import Any

from ..core.errors import InputError
from ..files.messages import listing, quote
from .base import Origin, ReadOptions, Records
from .cells import MAX_DEPTH, as_probabilities, first_filled, is_too_deep, parse_column
from .columns import INPUT_NAMES, LABEL_NAMES, TEXT_NAMES, TOKEN_NAMES, find_column, leaf_name, named, plain_name
from .entities import holds_spans
from .schemes import are_parts_of_speech, marks_spans

MAX_KEYS = 1000
_DEEPEST = 8  # objects within objects that become columns. No tool's export comes near this
_FILLED = re.compile(r"\S")
_WRAPPERS = ("data", "examples", "records", "rows", "items", "annotations")
_HEADINGS = ("title", "description")  # texts that a group of examples may have of its own
_MOST_WORDS_IN_A_NAME = 3
_PHRASE_LISTS = ("examples", "patterns", "utterances", "phrases", "samples")  # a list of other strings may be tokens
_WORD_NAMES = (*TOKEN_NAMES, "text", "orth")
_NUMBER_NAMES = ("label", "class", "score", "id")  # {"label": 1} is a class, where {"spam": 1} is the label spam


def parse_json(text: str, where: str) -> Any:
    """One value, such as a line of JSON Lines holds. `where` starts the message of an InputError."""
    try:
        value = json.loads(text)
        if is_too_deep(value, text):
            raise RecursionError
    except (ValueError, RecursionError) as error:
        raise _invalid_json(where, error) from None
    return value


def read_values(source: str, text: str, options: ReadOptions) -> tuple[list[Any], Origin]:
    """A value for each example, whatever the file's layout."""
    values, numbers = _values(source, text)
    inner = _unwrap(source, values[0], options) if len(values) == 1 else None
    if inner is None:
        return values, Origin(source, numbers)
    return inner, Origin(source, range(1, len(inner) + 1), "record")


def as_object(value: Any, origin: Origin, row: int) -> dict[str, Any] | None:
    """An example as an object, which a few tools write as a list. A chat's last exchange is a text and its label."""
    match value:
        case {"messages": [*_, {"role": "user", "content": str(text)}, {"role": "assistant", "content": answer}]}:
            return {"text": text, "label": answer} | value
        case dict() | None:
            return value
        case [str(text), dict(notes)]:  # spaCy's training pairs
            return {"text": text, **notes}
        case [str(text), list(spans)]:
            return {"text": text, "label": spans}
        case [_, _, *_] if not any(isinstance(cell, list | dict) for cell in value):
            return {str(place): cell for place, cell in enumerate(value, 1)}
    raise origin.error(row, f'{quote(value)} is not an object such as {{"text": ..., "label": ...}}.')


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
            if is_too_deep(value, text[start:end]):
                raise RecursionError
        except json.JSONDecodeError as error:
            # In JSON Lines, an object that is left open fails only on the line after its own.
            one_a_line = text[start] == "{" and "\n" not in text[start : start + 3] and error.lineno > line
            where = f"line {line}" if one_a_line else f"line {error.lineno}, column {error.colno}"
            raise _invalid_json(f"{source}, {where}", error) from error
        except (ValueError, RecursionError) as error:
            raise _invalid_json(f"{source}, line {line}", error) from error
        values.append(value)
        numbers.append(line)
        following = _FILLED.search(text, end)
    return values, numbers


def _invalid_json(where: str, error: Exception) -> InputError:
    if isinstance(error, json.JSONDecodeError):
        cause = error.msg.removesuffix(" at")
        return InputError(f"{where}: not valid JSON ({cause}). Fix it there, or export the file again.")
    return InputError(
        f"{where}: a number is too long, or values are nested too deeply (over {MAX_DEPTH}). Fix it there."
    )


def _unwrap(source: str, value: Any, options: ReadOptions) -> list[Any] | None:
    """The examples within a file's only value, or None if that is itself one example."""
    if isinstance(value, list):
        return None if value and isinstance(value[0], str) else value
    if not isinstance(value, dict) or _has_own_text(value, options):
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

    as_one_row = _nested_columns({key: [item] for key, item in value.items()}, options)
    is_annotated = "annotations" in value and isinstance(value.get("data"), dict)  # a task of Label Studio
    is_chat = isinstance(value.get("messages"), list) and "role" in str(value["messages"][:1])
    if is_annotated or named(value, TOKEN_NAMES) or is_chat or any(map(holds_spans, as_one_row.values())):
        return None
    lists = {path: items for path, items in leaves(value).items() if isinstance(items, list) and items}
    paths = [path for path, items in lists.items() if isinstance(items[0], dict | list)]
    if len(paths) > 1:
        with_texts = [path for path in paths if _has_text(lists[path][0])]
        paths = [path for path in paths if path in _WRAPPERS][:1] or with_texts or paths
    if len(paths) > 1:
        raise InputError(f"{source} holds several lists ({listing(paths)}). Save each split in its own file.")
    return lists[paths[0]] if paths else _examples_by_id(value)


def _has_own_text(value: dict[str, Any], options: ReadOptions) -> bool:
    """Whether an object has the text that is wanted, so that the objects within it are not the examples."""
    paths = [path for path, item in leaves(value).items() if not isinstance(item, list)]
    if options.text_column is None:
        return any(
            isinstance(value[key], str) and plain_name(key) not in _HEADINGS for key in named(value, INPUT_NAMES)
        )
    asked = plain_name(str(options.text_column))
    return asked in map(plain_name, paths) or [leaf_name(path) for path in paths].count(asked) == 1


def _are_columns(value: dict[str, Any]) -> bool:
    """Whether equally long lists are the columns of a table, rather than one sentence's tokens and tags."""
    parts = list(value.values())
    if not all(isinstance(part, list) and part and len(part) == len(parts[0]) for part in parts):
        return False
    if all(isinstance(part[0], dict) for part in parts):
        return False
    return any(isinstance(part[0], list) for part in parts) or not named(value, TOKEN_NAMES)


def _examples_by_id(value: dict[str, Any], depth: int = 0) -> list[Any] | None:
    """The values of an object such as {"id1": {"text": ...}, "id2": {"text": ...}}, at any depth."""
    objects = [item for item in value.values() if isinstance(item, dict)]
    if len(objects) == len(value) > 1 and all(named(item, INPUT_NAMES) for item in objects):
        return objects
    inner = (_examples_by_id(item, depth + 1) for item in objects if depth < _DEEPEST)
    return next(filter(None, inner), None)


def _has_text(example: Any) -> bool:
    return isinstance(example, dict) and bool(named(leaves(example), INPUT_NAMES))


def leaves(value: dict[str, Any], depth: int = 0) -> dict[str, Any]:
    """What an object holds at any depth, by its path. The shallow ones come first."""
    found = {key: item for key, item in value.items() if not isinstance(item, dict)}
    for key, item in value.items():
        if isinstance(item, dict) and depth < _DEEPEST:
            found |= {f"{key}.{path}": leaf for path, leaf in leaves(item, depth + 1).items()}
    return found


def with_nested_columns(records: Records, options: ReadOptions) -> Records:
    """Each example as a row, and each of its values in a column."""
    for _ in range(_DEEPEST):
        records = replace(records, columns=_nested_columns(records.columns, options))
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
    found = [name for name, item in lists.items() if _has_text(item) and not _is_entity(item, columns[name])]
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


def _is_entity(item: dict[str, Any], column: list[Any]) -> bool:
    return holds_spans(column) or ("type" in item and not named(item, LABEL_NAMES))


def _nested_columns(columns: dict[str, list[Any]], options: ReadOptions, depth: int = 0) -> dict[str, list[Any]]:
    """The columns, and one for each key of the objects in them, which is named by its path, as "data.text" is."""
    asked = [find_column(list(columns), name) for name in (options.text_column, options.text_pair_column) if name]
    flat: dict[str, list[Any]] = {}
    for name, column in columns.items():
        if name not in asked and leaf_name(name) not in TEXT_NAMES:  # a text may look like a list
            column = _without_lists_of_one(parse_column(column))
        if tagged := _tagged_token_columns(name, column):
            flat |= tagged
            continue
        flat[name] = column
        objects = [cell if isinstance(cell, dict) else {} for cell in column] if depth < _DEEPEST else []
        inner = {f"{name}.{key}": [cell.get(key) for cell in objects] for key in _inner_keys(objects)}
        inner = {path: cells for path, cells in inner.items() if path not in columns}
        flat |= _nested_columns(inner, options, depth + 1) if inner else {}
    return flat


def _inner_keys(objects: list[dict[str, Any]]) -> list[str]:
    """The keys of a column's objects, unless each object is one value: a row's labels, or its spans."""
    filled = list(filter(None, objects))
    keys = list(dict.fromkeys(key for cell in filled for key in cell))
    are_labels = all(as_probabilities(cell) is not None for cell in filled) and not named(keys, _NUMBER_NAMES)
    are_labels |= "choices" in keys or all(key.isdecimal() for key in keys)
    return [] if are_labels or len(keys) > MAX_KEYS or holds_spans(filled) else keys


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


def _tagged_token_columns(name: str, column: list[Any]) -> dict[str, list[Any]]:
    """Columns of words and of tags, from lists of tokens such as {"text": "Oslo", "tag": "B-LOC"}, or of such pairs."""
    first = first_filled(column)
    if not isinstance(first, list) or not all(isinstance(cell, list) for cell in column):
        return {}
    tokens = [token for cell in column for token in cell]
    keys: dict[str, Any] = {}
    if all(isinstance(token, dict) for token in tokens) and named([name], TOKEN_NAMES) and not holds_spans(column):
        words, tags = named(first[0], _WORD_NAMES), named(first[0], LABEL_NAMES)
        keys = {name: words[0]} | {f"{name}.{key}": key for key in tags} if words and tags else {}
    elif all(isinstance(token, list | tuple) and list(map(type, token)) == [str, str] for token in tokens):
        tags = [tag for _, tag in tokens]
        if marks_spans(tags) or are_parts_of_speech(tags) or "O" in tags:
            column = [[dict(enumerate(token)) for token in cell] for cell in column]
            keys = {"tokens": 0, "tags": 1}
    return {path: [[token.get(key) for token in cell] for cell in column] for path, key in keys.items()}
