"""The examples in JSON and JSON Lines, whatever their layout, and the objects within them as columns."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

from ..core.errors import InputError
from ..files.messages import listing, quote
from .base import MAJORITY, MAX_KEYS, Column, Columns, Object, Origin, ReadOptions, Records
from .cells import (
    DEEPEST_COLUMN,
    MAX_DEPTH,
    as_list,
    as_probabilities,
    first_filled,
    is_nested,
    is_too_deep,
    leaves,
    parse_column,
)
from .columns import (
    ENTITY_NAMES,
    INPUT_NAMES,
    LABEL_NAMES,
    TEXT_NAMES,
    TOKEN_NAMES,
    find_column,
    leaf_name,
    named,
    plain_name,
    without,
)
from .schemes import are_parts_of_speech, marks_spans
from .span_forms import holds_spans

_FILLED = re.compile(r"\S")
_ONE_A_LINE = re.compile(r"\{..")
_TOO_DEEP = f"a number is too long, or values are nested too deeply (over {MAX_DEPTH}). Fix it there."
_WRAPPERS = ("data", "examples", "records", "rows", "items", "annotations")
_HEADINGS = ("title", "description")  # texts that a group of examples may have of its own
_GROUPS = ("examples", "patterns", "utterances", "phrases", "samples")  # such as an intent's
_MOST_WORDS_IN_A_NAME = 3
_WORD_NAMES = (*TOKEN_NAMES, "text", "orth")
_NUMBER_NAMES = ("label", "class", "score", "id")  # {"label": 1} is a class, where {"spam": 1} is the label spam


def parse_line(line: str) -> Object:
    """The example on a line of JSON Lines. Raises ValueError if there is none."""
    try:
        value = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise ValueError(_problem(error)) from None
    if is_too_deep(value, line):
        raise ValueError(_TOO_DEEP)
    return as_object(value)


def read_values(source: str, text: str, options: ReadOptions) -> tuple[list[Any], Origin]:
    """A value for each example: those that follow one another in the text, or those within its only one."""
    decode = json.JSONDecoder().raw_decode
    values, numbers = [], []
    line, start, end = 1, 0, 0
    while following := _FILLED.search(text, end):
        line += text.count("\n", start, following.start())
        start = following.start()
        try:
            value, end = decode(text, start)
            if is_too_deep(value, text[start:end]):
                raise RecursionError
        except (ValueError, RecursionError) as error:
            place = str(line)  # in JSON Lines, an object that is left open fails only on the line after its own
            if isinstance(error, json.JSONDecodeError) and (error.lineno == line or not _ONE_A_LINE.match(text, start)):
                place = f"{error.lineno}, column {error.colno}"
            raise InputError(f"{source}, line {place}: {_problem(error)}") from error
        values.append(value)
        numbers.append(line)

    inner = _examples_within(source, values[0], options) if len(values) == 1 else None
    if inner is None:
        return values, Origin(source, numbers)
    return inner, Origin(source, range(1, len(inner) + 1), "record")


def _problem(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"not valid JSON ({error.msg.removesuffix(' at')}). Fix it there, or export the file again."
    return _TOO_DEEP


def as_object(value: Any) -> Object:
    """An example as an object, which a few tools write as a list. Raises ValueError for any other value."""
    match value:
        case dict():
            return value
        case None:
            return {}
        case [str(text), dict(notes)]:  # spaCy's training pairs
            return {"text": text, **notes}
        case [str(text), list(spans)]:
            return {"text": text, "label": spans}
        case [[str(), str(), *_], *_]:  # a tagged sentence of NLTK
            return {"sentence": value}
        case [_, _, *_] if not any(map(is_nested, value)):
            return {str(place): cell for place, cell in enumerate(value, 1)}
    raise ValueError(f'{quote(value)} is not an object such as {{"text": ..., "label": ...}}.')


def with_chat_as_text(row: Object) -> Object:
    """A chat's last exchange is a text and its label."""
    match row:
        case {"messages": [*_, {"role": "user", "content": text}, {"role": "assistant", "content": answer}]}:
            return {"text": text, "label": answer} | row
    return row


def _examples_within(source: str, value: Any, options: ReadOptions) -> list[Any] | None:
    """The examples within a file's only value, or None if that is itself one example."""
    match value:
        case [str(), *_]:
            return None
        case list():
            return value
        case {"columns": list(names), "data": [list(), *_] as rows}:  # pandas' "split"
            if all(isinstance(row, list) and len(row) == len(names) for row in rows):
                return [dict(zip(map(str, names), row, strict=True)) for row in rows]
        case {"data": dict(), "annotations": _} | {"messages": [{"role": _}, *_]}:  # a task of Label Studio, or a chat
            return None
    if not isinstance(value, dict) or _has_own_text(value, options):
        return None

    parts = list(value.values())
    if _are_alike(parts):
        if not all(map(str.isdecimal, parts[0])):  # pandas' "index"
            return parts
        return [{name: column[key] for name, column in value.items()} for key in parts[0]]  # pandas' "columns"
    if _are_columns(value):
        return [dict(zip(value, row, strict=True)) for row in zip(*parts, strict=True)]

    as_one_row = _nested_columns({key: [item] for key, item in value.items()}, options)
    if named(value, TOKEN_NAMES) or any(map(holds_spans, as_one_row.values())):
        return None
    return _inner_list(source, value)


def _are_alike(parts: list[Any]) -> bool:
    """Whether these are several objects with the same keys."""
    keys = {frozenset(part) if isinstance(part, dict) else None for part in parts}
    return len(parts) > 1 and len(keys) == 1 and None not in keys


def _inner_list(source: str, value: Object) -> list[Any] | None:
    """The examples that an object lists at any depth, or keeps by their ids."""
    lists = {}
    for path, items in leaves(value).items():
        if isinstance(items, list) and any(map(is_nested, items)):
            lists[path] = items
    wrappers = [path for path in lists if path in _WRAPPERS]
    with_texts = [path for path in lists if _has_text(lists[path][0])]
    paths = wrappers[:1] or with_texts or list(lists)
    if len(paths) > 1:
        raise InputError(f"{source} holds several lists ({listing(paths)}). Save each split in its own file.")
    if paths:
        return lists[paths[0]]

    for part in value.values():
        if isinstance(part, dict) and len(part) > 1 and all(map(_has_text, part.values())):
            return list(part.values())
    return None


def _has_text(example: Any) -> bool:
    return isinstance(example, dict) and bool(named(leaves(example), INPUT_NAMES))


def _has_own_text(value: Object, options: ReadOptions) -> bool:
    """Whether an object has the text that is wanted, so that the objects within it are not the examples."""
    if options.text_column is None:
        return any(isinstance(value[key], str) for key in named(value, INPUT_NAMES) if leaf_name(key) not in _HEADINGS)
    paths = [path for path, item in leaves(value).items() if not isinstance(item, list)]
    asked = plain_name(str(options.text_column))
    return asked in map(plain_name, paths) or list(map(leaf_name, paths)).count(asked) == 1


def _are_columns(value: Object) -> bool:
    """Whether an object's lists are the columns of a table, rather than splits, or one sentence's tokens and tags."""
    lengths = {len(part) if isinstance(part, list) else 0 for part in value.values()}
    if len(value) < 2 or len(lengths) > 1 or 0 in lengths:
        return False
    kinds = {type(part[0]) for part in value.values()}
    return kinds != {dict} and (list in kinds or not named(value, TOKEN_NAMES))


def with_nested_columns(records: Records) -> Records:
    """Each example as a row, and each of its values in a column, which is named by its path, as "data.text" is."""
    records = _ungrouped(records)
    return replace(records, columns=_nested_columns(records.columns, records.options))


def _ungrouped(records: Records) -> Records:
    """A row for each example, if each row is a group of them, such as an intent with its phrases."""
    columns = {name: column for name, column in records.columns.items() if name not in _HEADINGS}
    groups = [name for name in columns if _holds_examples(name, columns[name])]
    others = without(columns, *groups)
    if len(groups) != 1 or named(others, INPUT_NAMES) or any(map(_is_text, map(records.first, others))):
        return records
    [name] = groups
    rows = [row for row, items in enumerate(columns[name]) for _ in items]
    spread = replace(records, columns=columns).select(rows)
    spread.columns[name] = list(chain.from_iterable(columns[name]))
    return spread


def _holds_examples(name: str, column: Column) -> bool:
    """Whether each cell lists phrases, or objects with a text that are neither tokens nor entities."""
    if set(map(type, column)) != {list} or named([name], TOKEN_NAMES + ENTITY_NAMES):
        return False
    item = first_filled(chain.from_iterable(column))
    return name in _GROUPS or (_has_text(item) and bool(named(item, LABEL_NAMES)) and not holds_spans(column))


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and len(value.split()) > _MOST_WORDS_IN_A_NAME


def _nested_columns(columns: Columns, options: ReadOptions, depth: int = 0) -> Columns:
    asked = [find_column(list(columns), name) for name in (options.text_column, options.text_pair_column) if name]
    flat: Columns = {}
    for name, column in columns.items():
        if name not in asked and leaf_name(name) not in TEXT_NAMES:  # a text may look like a list
            column = parse_column(column)
        match first_filled(column):
            case [dict(token), *_] if leaf_name(name) in TOKEN_NAMES and not holds_spans(column):
                flat |= _token_columns(name, column, token)
                continue
            case [[str(), str(), *_], *_] if tagged := _tagged_word_columns(name, column):
                flat |= tagged
                continue
            case [dict(annotation)] if named(annotation, ENTITY_NAMES) and not holds_spans(column):
                column = list(map(_only_item, column))
        flat[name] = column

        objects = [cell if isinstance(cell, dict) else {} for cell in column]
        keys = _inner_keys(objects) if depth < DEEPEST_COLUMN else []
        paths = {f"{name}.{key}": key for key in keys}
        inner = {path: [cell.get(key) for cell in objects] for path, key in paths.items() if path not in columns}
        flat |= _nested_columns(inner, options, depth + 1)
    return flat


def _only_item(cell: Any) -> Any:
    """The annotation in a list of one, such as [{"annotator": ..., "spans": [...]}]."""
    return cell[0] if isinstance(cell, list) and len(cell) == 1 else None


def _inner_keys(objects: list[Object]) -> list[str]:
    """The keys of a column's objects, unless each object is one value: a row's labels, or its spans."""
    filled = list(filter(None, objects))
    keys = list(dict.fromkeys(key for cell in filled for key in cell))
    if len(keys) > MAX_KEYS or "choices" in keys or all(map(str.isdecimal, keys)) or holds_spans(filled):
        return []
    are_probabilities = None not in map(as_probabilities, filled) and not named(keys, _NUMBER_NAMES)
    return [] if are_probabilities else keys


def _token_columns(name: str, column: Column, token: Object) -> Columns:
    """Columns of words and of tags, from lists of tokens such as {"text": "Oslo", "tag": "B-LOC"}."""
    words, tags = named(token, _WORD_NAMES), named(token, LABEL_NAMES)
    with suppress(AttributeError, TypeError):  # a row has something else than a list of objects
        if words and tags:
            keys = {name: words[0]} | {f"{name}.{key}": key for key in tags}
            return {path: [[each.get(key) for each in cell] for cell in column] for path, key in keys.items()}
    return {name: column}


def _tagged_word_columns(name: str, column: Column) -> Columns:
    """Columns of words and of tags, if the cells list every word as NLTK does: [word, tag] or [word, POS, tag]."""
    sentences = [as_list(cell or []) for cell in column]
    tokens = list(chain.from_iterable(sentences))
    widths = {len(as_list(token)) for token in tokens}
    if widths not in ({2}, {3}):
        return {}
    tags = [str(token[-1]) for token in tokens]
    has_outside = tags.count("O") > (0 if marks_spans(tags) else MAJORITY * len(tags))
    if not (has_outside or are_parts_of_speech(tags)):  # only the entities are listed
        return {}
    return {
        f"{name}.tokens": [[token[0] for token in sentence] for sentence in sentences],
        f"{name}.tags": [[token[-1] for token in sentence] for sentence in sentences],
    }
