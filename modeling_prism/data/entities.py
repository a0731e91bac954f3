"""Finding a table's column of entities, and reading its rows as tagged sentences."""

import re
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from ..core.errors import InputError
from ..files.messages import quote
from .annotation_tools import unopened_rows
from .base import MAJORITY, NEARLY_ALL, SINGLE_LABEL, Column, Examples, Records
from .cells import as_list, as_probabilities, as_string, first_filled, is_absent, is_blank, is_nested
from .columns import (
    ENTITY_NAMES,
    INPUT_NAMES,
    LABEL_NAMES,
    TOKEN_NAMES,
    Choice,
    asked_label_columns,
    find_column,
    leaf_name,
    named,
    outside,
    plain_name,
    without,
)
from .span_forms import (
    as_offset,
    fit_to_texts,
    holds_mentions,
    holds_spans,
    inline_types,
    keys_by_field,
    read_inline,
    read_marked_copy,
    read_spans,
    readable_spans,
)
from .spans import Span, leave_out, tag_spans

_MENTION_NAMES = ("entity", "entitytext", "entityname", "mention", "span", "spantext")
_TYPE_LIST_NAMES = ("types", "entitytypes", "entitylabels", "labels", "tags", "categories")
_TOKEN_KEY = re.compile(r"'\w*tok\w*':", re.IGNORECASE)  # such as token_start


def entity_columns(records: Records) -> list[str]:
    """The columns that hold entities: with offsets, as strings that occur in the texts, or as inline tags."""
    with_offsets = [name for name, column in records.columns.items() if holds_spans(column)]
    found = [name for name in records.columns if name in with_offsets or _holds_mentions(records, name, with_offsets)]
    return outside(found, found)


def _holds_mentions(records: Records, name: str, with_offsets: list[str]) -> bool:
    """Whether a column holds entities without offsets."""
    column = records.sample(name)
    first = first_filled(filter(is_nested, column))
    if first is None:
        return leaf_name(name) not in INPUT_NAMES and bool(inline_types(column))
    inner = [other for other in records.columns if other.startswith(f"{name}.")]
    if as_probabilities(first) or not set(inner).isdisjoint(with_offsets):
        return False

    # Under any other name, the labels of whole texts may well occur in their texts.
    has_usual_name = leaf_name(name) in ENTITY_NAMES
    if isinstance(first, dict):
        if has_usual_name:
            return not named(inner, ENTITY_NAMES)
        labels = [records.first(other) for other in named(inner, LABEL_NAMES)]
        if 0 < len(labels) == len(inner) or str in map(type, labels):
            return False
    elif isinstance(first[0], str) and not has_usual_name:
        return False
    others = map(records.sample, without(records.columns, name, *inner))
    return holds_mentions(column, [" ".join(map(_plain_text, row)) for row in zip(*others, strict=True)])


def _plain_text(cell: Any) -> str:
    return " ".join(item for item in as_list(cell) if isinstance(item, str))


def _text_column(records: Records) -> str | None:
    if records.options.text_column is not None:
        return find_column(records.columns, records.options.text_column)
    return first_filled(named(records.columns, INPUT_NAMES))


def _are_parts_of(records: Records, name: str, text_name: str) -> bool:
    """Whether a column's strings are nearly all parts of their texts, and vary more than classes do."""
    found, total = [], 0
    for cell, text in zip(records.sample(name), map(_plain_text, records[text_name]), strict=False):
        items = [item for item in as_list(cell) if not is_absent(item)]
        found += [item for item in items if isinstance(item, str) and item in text != item and not item.isdecimal()]
        total += len(items)
    return len(found) >= NEARLY_ALL * total and 10 * len(set(found)) > len(found)


def with_types_grouped(records: Records) -> Records:
    """The records with one column of entities, if each type has a column of its own, such as `person`."""
    columns, options = records.columns, records.options
    text = _text_column(records)
    asked = asked_label_columns(columns, options)
    has_one_column = not asked and (options.label_column or named(columns, LABEL_NAMES))
    if text is None or has_one_column:
        return records
    candidates = asked or [name for name in columns if "." not in name and plain_name(name) not in INPUT_NAMES]
    found = [name for name in candidates if _are_parts_of(records, name, text)]
    if len(found) < 2 and list not in map(type, map(records.first, found)):
        return records

    types = asked or found
    groups = [{name: columns[name][row] for name in types} for row in range(len(records))]
    # Where a type without entities is an empty list, a row without any list has no answer.
    has_empty_lists = any([] in columns[name] for name in candidates)
    answers = [None if has_empty_lists and all(map(is_blank, group.values())) else group for group in groups]
    joined = ",".join(types)
    return replace(records, columns=columns | {joined: answers}, options=replace(options, label_column=joined))


def inline_column(records: Records) -> str | None:
    """The column whose texts carry their own entities as inline tags, if the labels are nowhere else."""
    marked = [name for name in records.columns if inline_types(records.sample(name))]
    if not marked:
        return None
    name = _text_column(records) or marked[0]
    if records.options.label_column is not None:
        asked = find_column(records.columns, records.options.label_column)
        return asked if asked in marked and _text_column(records) in (asked, None) else None
    others = without(records.columns, name)
    if name not in marked or named(others, LABEL_NAMES):
        return None

    # The same texts may stand in another column without their tags, and then they are the ones to read.
    copies = [re.sub("<[^<>]*>", "", _plain_text(cell)) for cell in records.sample(name)]
    for column in map(records.sample, others):
        if holds_spans(column) or any(map(_is_most_of, column, copies)):
            return None
    return name


def _is_most_of(cell: Any, copy: str) -> bool:
    text = _plain_text(cell).strip()
    return text in copy and len(text) > MAJORITY * len(copy)


def holds_entities(records: Records, name: str) -> bool:
    """Whether the chosen labels are entities, rather than tags or the labels of whole texts."""
    column = records[name]
    match first_filled(filter(is_nested, column)):
        case None:
            are_empty_lists = leaf_name(name) in ENTITY_NAMES and any(map(is_nested, column))
            return are_empty_lists or bool(inline_types(column))
        case dict(first) if "choices" in first or all(map(str.isdecimal, first)):
            return False
        case dict() | [list() | tuple() | dict(), *_] as first:
            return as_probabilities(first) is None
    return _holds_mentions(records, name, [])


def check_whole_texts_labelled(records: Records, choice: Choice) -> None:
    """Refuse a table in which a text recurs with each of its entities, whose types would pass for its classes."""
    texts = list(map(_plain_text, records.sample(choice.text)))
    if len(set(texts)) == len(texts) or not any(" " in text for text in texts):
        return
    others = choice.others(records)
    places = [name for name in named(others, _MENTION_NAMES) if _are_parts_of(records, name, choice.text)]
    keys = keys_by_field(tuple(others))
    for name in keys["end"] if keys["start"] else ():
        ends = zip(map(as_offset, records[name]), texts, strict=False)
        within = sum(end in range(len(text) + 1) for end, text in ends)
        if within >= NEARLY_ALL * len(texts):
            places.append(name)
    if places:
        raise InputError(
            f"{records.source}: going by the column {quote(places[0])}, each row may label one entity, or its "
            f"whole text. Set --problem-type {SINGLE_LABEL} for texts, or give each text one row, with a list of its "
            "entities."
        )


def tag_entities(records: Records, choice: Choice) -> Examples:
    """The rows as tagged sentences. A row whose entities can't be known is left out, and never taken to have none."""
    cells = records[choice.labels[0]]
    first = first_filled(cells)
    found = _read_rows(records, choice)
    if holds_spans(cells) and not records.reviewed and all(isinstance(text, str) for text, _ in found.values()):
        has_triples = isinstance(first, list) and isinstance(first[0], list)
        is_doccano = "id" in records.columns and ("Comments" in records.columns or has_triples)
        is_empty = [not spans for _, spans in found.values()]
        unopened = unopened_rows(is_empty, records.origin.select(list(found)), anywhere=is_doccano)
        found = {row: found[row] for place, row in enumerate(found) if place not in unopened}

    records = records.select(list(found))
    texts = [text for text, _ in found.values()]
    all_spans = fit_to_texts([spans for _, spans in found.values()], list(map(_plain_text, texts)))
    tokens = next((records[name] for name in named(records.columns, TOKEN_NAMES)), None)
    if tokens is None and _TOKEN_KEY.search(str(first)):
        tokens = [str(text).split() for text in texts]
    is_gliner = leaf_name(choice.text) == "tokenizedtext"
    return tag_spans(
        texts, all_spans, records.origin, records.options.token_pattern, tokens=tokens, prefers_inclusive=is_gliner
    )


def _read_rows(records: Records, choice: Choice) -> dict[int, tuple[Any, list[Span]]]:
    """The text, or the tokens, and the spans of each row whose cell of entities can be read."""
    name = choice.labels[0]
    cells = _with_listed_types(records, name)
    types = set() if any(map(is_nested, cells)) else inline_types(cells)
    texts = records.origin.map(_as_text_or_tokens, records[choice.text])
    # Some tools write nothing for a text without entities. A language model's missing answer is a failure.
    has_only_offsets = holds_spans(cells) and not any(span.text for span in readable_spans(first_filled(cells)))
    blank_is_none = records.reviewed or (has_only_offsets and [] not in cells)
    holders = records.columns.get(name.rpartition(".")[0]) if "." in name else None

    def read(row: int, text: Any, cell: Any) -> tuple[Any, list[Span]]:
        if is_blank(cell):
            has_holder = holders is None or isinstance(holders[row], dict)
            if (blank_is_none and has_holder) or (holders and holders[row] == {}):
                return text, []
            raise ValueError("it has no answer that can be read.")
        if name == choice.text:
            return read_inline(_plain_text(text), types)
        if types:
            return text, read_marked_copy(_plain_text(text), str(cell), types)
        return text, read_spans(cell, _plain_text(text))

    found, left_out = {}, {}
    for row, (text, cell) in enumerate(zip(texts, cells, strict=True)):
        try:
            found[row] = read(row, text, cell)
        except ValueError as error:
            left_out[row] = str(error)
    leave_out(left_out, records.origin, are_all=not any(spans for _, spans in found.values()))
    return found


def _as_text_or_tokens(cell: Any) -> str | list[str]:
    return list(map(as_string, cell)) if isinstance(cell, list) else as_string(cell)


def _with_listed_types(records: Records, name: str) -> Column:
    """A column of entities. Its bare mentions become pairs if a second column lists their types in the same order."""
    cells = records[name]
    for other in named(records.columns, _TYPE_LIST_NAMES):
        match first_filled(cells), records.first(other):
            case [str(), *_], list() if other != name:
                rows = zip(cells, records[other], strict=True)
                return [cell and list(zip_longest(as_list(cell), as_list(types))) for cell, types in rows]
    return cells
