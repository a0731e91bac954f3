"""Finding a table's column of entities, and what each of its cells says."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ..files.messages import quote
from .base import NEARLY_ALL, SAMPLE_ROWS, Examples, ReadOptions, Records
from .cells import as_probabilities, as_string, first_filled, is_absent, is_blank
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
    plain_name,
)
from .span_forms import Span, fit_to_texts, holds_mentions, holds_spans, inline_types, read_inline, read_spans
from .spans import leave_out, tag_spans, unopened_rows

_WHOLE_ANSWER = 0.9  # of its text's length. A language model's copy that is shorter than this was cut off


def entity_columns(records: Records) -> list[str]:
    """The columns that hold entities: with offsets, as strings that occur in the texts, or as inline tags."""
    with_offsets = [name for name, column in records.columns.items() if holds_spans(column)]
    found = [name for name in records.columns if name in with_offsets or _holds_mentions(records, name, with_offsets)]
    return [name for name in found if not name.startswith(tuple(f"{other}." for other in found))]


def _holds_mentions(records: Records, name: str, with_offsets: list[str]) -> bool:
    """Whether a column holds entities without offsets."""
    column = records.columns[name][:SAMPLE_ROWS]
    first = first_filled([cell for cell in column if isinstance(cell, list | dict)])
    if first is None:
        return leaf_name(name) not in INPUT_NAMES and bool(inline_types(column))
    inner = [other for other in records.columns if other.startswith(f"{name}.")]
    if as_probabilities(first) or not set(inner).isdisjoint(with_offsets):
        return False
    has_usual_name = leaf_name(name) in ENTITY_NAMES
    if has_usual_name and isinstance(first, dict):
        return not named(inner, ENTITY_NAMES)
    labels = named(inner, LABEL_NAMES)
    are_labels = isinstance(first, list) and isinstance(first[0], str)
    are_labels |= 0 < len(labels) == len(inner) or any(
        isinstance(first_filled(records.columns[each]), str) for each in labels
    )
    if are_labels and not has_usual_name:  # which may well occur in their texts
        return False
    others = [cells[:SAMPLE_ROWS] for other, cells in records.columns.items() if other not in (name, *inner)]
    return holds_mentions(column, [" ".join(map(_as_plain_text, row)) for row in zip(*others, strict=True)])


def _as_plain_text(cell: Any) -> str:
    if isinstance(cell, list):
        return " ".join(item for item in cell if isinstance(item, str))
    return cell if isinstance(cell, str) else ""


def with_types_grouped(records: Records, options: ReadOptions) -> tuple[Records, ReadOptions]:
    """The records with one column of entities, if each type has a column of its own, such as `person`."""
    names = [name for name in records.columns if "." not in name]
    text = _text_column(names, options)
    types = asked_label_columns(names, options)
    if text is None or (not types and (options.label_column is not None or named(records.columns, LABEL_NAMES))):
        return records, options
    candidates = types or [name for name in names if name != text and plain_name(name) not in INPUT_NAMES]
    found = [name for name in candidates if _are_parts_of(records.columns[name], records.columns[text])]
    if len(found) < 2 and not any(isinstance(first_filled(records.columns[name]), list) for name in found):
        return records, options

    types = types or found
    rows = zip(*(records.columns[name] for name in types), strict=True)
    columns = {name: column for name, column in records.columns.items() if name not in types}
    columns[",".join(types)] = [dict(zip(types, row, strict=True)) for row in rows]
    return replace(records, columns=columns), replace(options, label_column=",".join(types))


def _text_column(names: list[str], options: ReadOptions) -> str | None:
    if options.text_column is not None:
        return find_column(names, options.text_column)
    return next(iter(named(names, INPUT_NAMES)), None)


def _are_parts_of(column: list[Any], texts: list[Any]) -> bool:
    """Whether a column's strings are nearly all parts of their texts, and vary more than classes do."""
    found, missing = [], 0
    for cell, text in zip(column[:SAMPLE_ROWS], map(_as_plain_text, texts), strict=False):
        for item in cell if isinstance(cell, list) else [cell]:
            if isinstance(item, str) and item and item in text and item != text and not item.isdecimal():
                found.append(item)
            elif not is_absent(item):
                missing += 1
    return len(found) >= NEARLY_ALL * (len(found) + missing) and 10 * len(set(found)) > len(found)


def inline_column(records: Records, options: ReadOptions) -> str | None:
    """The column whose texts carry their own entities as inline tags, if the labels are nowhere else."""
    columns = {name: column[:SAMPLE_ROWS] for name, column in records.columns.items()}
    marked = [name for name, column in columns.items() if inline_types(column)]
    if not marked:
        return None
    if options.label_column is not None:
        asked = find_column(list(columns), options.label_column)
        return asked if asked in marked and _text_column(list(columns), options) in (asked, None) else None

    name = (named(marked, INPUT_NAMES) or marked)[0]
    others = {other: column for other, column in columns.items() if other != name}
    if named(others, LABEL_NAMES) or any(map(holds_spans, others.values())):
        return None
    if _text_column(list(columns), options) not in (None, *marked) and not named(marked, INPUT_NAMES):
        return None
    # The same texts may stand in another column without their tags, and then they are the ones to read.
    copies = [re.sub("<[^<>]*>", "", _as_plain_text(cell)) for cell in columns[name]]
    for column in others.values():
        originals = (_as_plain_text(cell).strip() for cell in column)
        if any(2 * len(text) > len(copy) and text in copy for text, copy in zip(originals, copies, strict=True)):
            return None
    return name


def holds_entities(records: Records, choice: Choice) -> bool:
    """Whether the chosen labels are entities, rather than tags or the labels of whole texts."""
    name = choice.labels[0]
    column = records.columns[name]
    first = first_filled([cell for cell in column if isinstance(cell, list | dict)])
    if first is None:
        is_empty = leaf_name(name) in ENTITY_NAMES and any(isinstance(cell, list | dict) for cell in column)
        return is_empty or bool(inline_types(column))
    if isinstance(first, dict):
        return as_probabilities(first) is None and "choices" not in first and not all(map(str.isdecimal, first))
    if isinstance(first[0], list | tuple | dict):
        return as_probabilities(first) is None
    return _holds_mentions(records, name, [])


def tag_entities(records: Records, choice: Choice, options: ReadOptions) -> Examples:
    """The rows as tagged sentences. A row whose entities can't be known is left out, and never taken to have none."""
    records = _without_unannotated(records, choice.labels[0])
    found = _read_rows(records, choice)
    rows = list(found)
    cells = records.columns[choice.labels[0]]
    if holds_spans(cells) and not records.reviewed and all(isinstance(text, str) for text, _ in found.values()):
        first = first_filled(cells)
        has_triples = isinstance(first, list) and isinstance(first[0], list)
        is_doccano = "id" in records.columns and ("Comments" in records.columns or has_triples)
        unopened = unopened_rows(
            [not spans for _, spans in found.values()], records.origin.select(rows), anywhere=is_doccano
        )
        rows = [row for place, row in enumerate(rows) if place not in unopened]

    texts = [found[row][0] for row in rows]
    spans = fit_to_texts([found[row][1] for row in rows], list(map(_as_plain_text, texts)))
    own_tokens = [records.columns[name] for name in named(records.columns, TOKEN_NAMES)]
    if re.search(r"'\w*tok\w*':", str(first_filled(cells)), re.IGNORECASE):  # a key such as token_start
        own_tokens.append([str(text).split() for text in records.columns[choice.text]])
    return tag_spans(
        texts,
        spans,
        records.origin.select(rows),
        options.token_pattern,
        tokens=[own_tokens[0][row] for row in rows] if own_tokens else None,
        prefers_inclusive=leaf_name(choice.text) == "tokenizedtext",  # GLiNER's
    )


def _read_rows(records: Records, choice: Choice) -> dict[int, tuple[str | list[str], list[Span]]]:
    """The text, or the tokens, and the spans of each row whose cell of entities can be read."""
    origin, name = records.origin, choice.labels[0]
    cells, holders = records.columns[name], records.columns.get(name.rpartition(".")[0])
    types = set() if any(isinstance(cell, list | dict) for cell in cells) else inline_types(cells)
    # Some tools write nothing for a text without entities. A language model's missing answer is a failure.
    blank_is_none = records.reviewed or (holds_spans(cells) and [] not in cells and not _has_strings(cells))

    found: dict[int, tuple[str | list[str], list[Span]]] = {}
    left_out: dict[int, str] = {}
    for row, (written, cell) in enumerate(zip(records.columns[choice.text], cells, strict=True)):
        text: str | list[str]
        if isinstance(written, list):
            text = [as_string(token, origin, row) for token in written]
        else:
            text = as_string(written, origin, row)
        holder = None if holders is None else holders[row]
        try:
            if is_blank(cell):
                if isinstance(holder, str) or not (blank_is_none or holder == {}):
                    raise ValueError("it has no answer that can be read.")
                found[row] = text, []
            elif name == choice.text:
                found[row] = read_inline(_as_plain_text(text), types)
            elif types:
                found[row] = text, _spans_from_copy(_as_plain_text(text), str(cell), types)
            else:
                found[row] = text, read_spans(cell)
        except ValueError as error:
            left_out[row] = str(error)
    leave_out(left_out, origin, are_all=not found)
    return found


def _has_strings(cells: list[Any]) -> bool:
    """Whether the spans have their own text, as a language model's do."""
    with suppress(ValueError):
        return any(span.text for span in read_spans(first_filled(cells)))
    return True


def _spans_from_copy(text: str, marked: str, types: set[str]) -> list[Span]:
    """A text's spans, from a copy with inline tags. A language model may have added to it, changed it or cut it off."""
    copy, spans = read_inline(marked if "&amp;" in text else marked.replace("&amp;", "&"), types)
    if text.strip() in copy:
        shift = text.index(text.strip()) - copy.index(text.strip())
        return [Span(label, (extent[0] + shift, extent[1] + shift), own) for label, extent, own in spans if extent]
    is_same = "".join(copy.split()) == "".join(text.split())
    if not is_same and (not spans or len(copy) < _WHOLE_ANSWER * len(text)):
        raise ValueError(f"{quote(marked)} is not a copy of its text.")
    return spans


def _without_unannotated(records: Records, name: str) -> Records:
    """Less the rows that lack the whole object in which others have their spans, as Ground Truth leaves them."""
    holder = name.partition(".")[0]
    if holder == name or holder not in records.columns:
        return records
    cells = records.columns[holder]
    records.origin.skip([row for row, cell in enumerate(cells) if cell is None], f"no {quote(holder)}")
    return records.select([row for row, cell in enumerate(cells) if cell is not None])
