"""Finding a table's column of entities, and what each of its cells says."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from ..files.messages import quote
from .base import NEARLY_ALL, SAMPLE_ROWS, Examples, ReadOptions, Records
from .cells import as_probabilities, as_string, first_filled, is_absent, is_blank, parse_column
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
from .span_forms import Span, holds_mentions, holds_spans, inline_types, read_inline, read_spans, with_labels_second
from .spans import leave_out, tag_spans, unopened_rows

_WHOLE_ANSWER = 0.9  # of its text's length. A language model's copy that is shorter than this was cut off


def entity_columns(records: Records) -> list[str]:
    """The columns that hold entities: with offsets, as strings that occur in the texts, or as inline tags."""
    with_offsets = [name for name, column in records.columns.items() if holds_spans(column)]
    found = [name for name in records.columns if name in with_offsets or _holds_mentions(records, name, with_offsets)]
    return [name for name in found if not name.startswith(tuple(f"{other}." for other in found))]


def _holds_mentions(records: Records, name: str, with_offsets: list[str]) -> bool:
    column = records.columns[name][:SAMPLE_ROWS]
    cells = [cell for cell in column if isinstance(cell, list | dict) and cell]
    if not cells:
        return leaf_name(name) not in INPUT_NAMES and bool(inline_types(column))
    inner = [other for other in records.columns if other.startswith(f"{name}.")]
    if as_probabilities(cells[0]) or not set(inner).isdisjoint(with_offsets):
        return False
    if leaf_name(name) in ENTITY_NAMES:
        if isinstance(cells[0], dict) and not named(inner, ENTITY_NAMES):
            return True
    else:
        are_strings = all(isinstance(item, str) for cell in cells if isinstance(cell, list) for item in cell)
        if (isinstance(cells[0], list) and are_strings) or named(inner, LABEL_NAMES):  # labels may occur in their texts
            return False
    others = [column[:SAMPLE_ROWS] for other, column in records.columns.items() if other not in (name, *inner)]
    return holds_mentions(column, [" ".join(map(_as_plain_text, row)) for row in zip(*others, strict=True)])


def _as_plain_text(cell: Any) -> str:
    if isinstance(cell, list):
        return " ".join(item for item in cell if isinstance(item, str))
    return cell if isinstance(cell, str) else ""


def with_types_grouped(records: Records, options: ReadOptions) -> tuple[Records, ReadOptions]:
    """The records with a column of entities, if each type of entity has a column of its own, such as `person`."""
    names = [name for name in records.columns if "." not in name]
    asked = asked_label_columns(names, options)
    texts = [find_column(names, options.text_column)] if options.text_column else named(names, INPUT_NAMES)
    if not any(texts) or (not asked and (options.label_column is not None or named(records.columns, LABEL_NAMES))):
        return records, options
    sample = list(map(_as_plain_text, records.columns[str(texts[0])][:SAMPLE_ROWS]))
    types = []
    for name in asked or [name for name in names if plain_name(name) not in INPUT_NAMES and name not in texts]:
        cells = (cell if isinstance(cell, list) else [cell] for cell in records.columns[name])
        items = [
            (item, text) for cell, text in zip(cells, sample, strict=False) for item in cell if not is_absent(item)
        ]
        found = [
            item for item, text in items if isinstance(item, str) and not item.isdecimal() and item in text != item
        ]
        if len(found) >= NEARLY_ALL * len(items) > 0 and 10 * len(set(found)) > len(found):  # classes would repeat
            types.append(name)
    if len(types) < 2 and not any(isinstance(first_filled(records.columns[name]), list) for name in types):
        return records, options
    types = asked or types
    groups = [
        dict(zip(types, row, strict=True)) for row in zip(*(records.columns[name] for name in types), strict=True)
    ]
    columns = {name: column for name, column in records.columns.items() if name not in types}
    name = ",".join(types)
    return replace(records, columns=columns | {name: groups}), replace(options, label_column=name)


def inline_column(records: Records, options: ReadOptions) -> str | None:
    """The column whose texts carry their own entities as inline tags, if the labels are nowhere else."""
    names = list(records.columns)
    texts = named(names, INPUT_NAMES)
    if options.label_column is not None:
        name = find_column(names, options.label_column)
        text = find_column(names, options.text_column) if options.text_column else next(iter(texts), name)
        is_alone = name == text
    else:
        marked = [name for name in names if inline_types(records.columns[name][:SAMPLE_ROWS])]
        name = next(iter(named(marked, INPUT_NAMES) or marked), None)
        others = [other for other in names if other != name]
        has_other_text = any(_is_copy(records, str(name), other) for other in others if name)
        is_alone = (
            not has_other_text
            and not named(others, LABEL_NAMES)
            and not any(holds_spans(records.columns[other]) for other in others)
        )
    return name if name is not None and is_alone and inline_types(records.columns[name]) else None


def _is_copy(records: Records, marked: str, other: str) -> bool:
    """Whether a column has the same texts as one with inline tags, but without them."""
    types = inline_types(records.columns[marked][:SAMPLE_ROWS])
    for text, plain in zip(records.columns[marked][:SAMPLE_ROWS], records.columns[other], strict=False):
        with suppress(ValueError):
            if (
                isinstance(text, str)
                and isinstance(plain, str)
                and plain.strip()
                and plain.strip() in read_inline(text, types)[0]
            ):
                return True
    return False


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
    origin, cells = records.origin, records.columns[choice.labels[0]]
    types = inline_types(cells) if not any(isinstance(cell, list | dict) for cell in cells) else set()
    texts = records.columns[choice.text]
    if not types and leaf_name(choice.text) in TOKEN_NAMES:
        texts = parse_column(texts)
    has_offsets = holds_spans(cells)
    # Some tools write nothing for a text without entities. A language model's missing answer is a failure.
    blank_is_none = records.reviewed or (has_offsets and [] not in cells)
    holders = records.columns.get(choice.labels[0].rpartition(".")[0], cells)

    found: dict[int, tuple[str | list[str], list[Span]]] = {}
    left_out: dict[int, str] = {}
    for row, (written, cell) in enumerate(zip(texts, cells, strict=True)):
        text = (
            [as_string(word, origin, row) for word in written]
            if isinstance(written, list)
            else as_string(written, origin, row)
        )
        try:
            if is_blank(cell) and not (blank_is_none or holders[row] == {}):
                raise ValueError("it has no answer.")
            if types:
                found[row] = _read_inline(
                    _as_plain_text(text), str(cell or ""), types, is_alone=choice.text in choice.labels
                )
            else:
                found[row] = text, [] if is_blank(cell) else read_spans(cell)
        except ValueError as error:
            left_out[row] = str(error)
    leave_out(left_out, origin, are_all=not found)

    rows = list(found)
    if has_offsets and not records.reviewed and all(isinstance(text, str) for text, _ in found.values()):
        first = first_filled(cells)
        is_doccano = "id" in records.columns and (
            "Comments" in records.columns or (isinstance(first, list) and isinstance(first[0], list))
        )
        unopened = unopened_rows([not found[row][1] for row in rows], origin.select(rows), anywhere=is_doccano)
        rows = [row for place, row in enumerate(rows) if place not in unopened]
    texts, spans = [found[row][0] for row in rows], [found[row][1] for row in rows]
    own_tokens = [records.columns[name] for name in named(records.columns, TOKEN_NAMES)]
    return tag_spans(
        texts,
        spans if types else with_labels_second(spans, list(map(_as_plain_text, texts))),
        origin.select(rows),
        options.token_pattern,
        tokens=[own_tokens[0][row] for row in rows] if own_tokens else None,
        prefers_inclusive=leaf_name(choice.text) == "tokenizedtext",  # GLiNER's
    )


def _read_inline(text: str, marked: str, types: set[str], *, is_alone: bool) -> tuple[str, list[Span]]:
    """A text and its spans, from a copy with inline tags. A language model may have changed it, or cut it off."""
    copy, spans = read_inline(marked, types)
    if is_alone:
        return copy, spans
    shift = copy.find(text.strip())
    if shift >= 0:
        shift = len(text) - len(text.lstrip()) - shift
        return text, [
            span._replace(extent=(span.extent[0] + shift, span.extent[1] + shift)) for span in spans if span.extent
        ]
    if len(copy) < _WHOLE_ANSWER * len(text) or not (spans or "".join(copy.split()) == "".join(text.split())):
        raise ValueError(f"{quote(marked)} is not a copy of its text.")
    return text, spans


def _without_unannotated(records: Records, name: str) -> Records:
    """Less the rows that lack the whole object in which others have their spans, as Ground Truth leaves them."""
    holder = name.partition(".")[0]
    if holder == name or holder not in records.columns:
        return records
    cells = records.columns[holder]
    records.origin.skip([row for row, cell in enumerate(cells) if cell is None], f"no {quote(holder)}")
    return records.select([row for row, cell in enumerate(cells) if cell is not None])
