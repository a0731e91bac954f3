"""The forms in which entities are written: lists, objects under any tool's keys, groups by type, and inline tags."""

import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import zip_longest
from typing import Any

from ..core.decoding import UNTYPED
from ..core.errors import InputError
from ..files.messages import quote
from .base import MAJORITY, NEARLY_ALL, SAMPLE_ROWS, SINGLE_LABEL, Examples, ReadOptions, Records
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
from .spans import Span, leave_out, tag_spans, unopened_rows

_WHOLE_ANSWER = 0.9  # of its text's length. A language model's copy that is shorter than this was cut off

# What the key of each field of a span looks like, in lower case and letters alone. The earlier pattern wins.
_KEYS = {
    "start": (r"(?!.*(tok|word)).*(start|begin).*|from", "offset", r".*(start|begin).*"),
    "end": (r"(?!.*(tok|word))((end|stop).*|.*end(offset|pos|position|index|idx|char)?)|to", r"end.*|.*end"),
    "length": (r"len|length",),
    "label": (
        r"labels?",
        r"type|tag|entity(type|group|label|class)|category",
        r"(?!.*id$).*(label|type|tag|class|category|kind).*|displayname|ner",
        r"entity|name|entityname",
    ),
    "text": (
        r"text",
        r"(?!con|full|source|norm).*(text|mention|surface|string|phrase|quote|value|word|span|term)s?|token",
        r"entity|name|entityname|entities|content|surfaceform",
    ),
}
_NOT_TYPES = frozenset(
    {"text", "label", "labels", "choices", "entities", "spans", "ents", "ner", "annotations", "error"}
)
_EITHER = frozenset({"entity", "name", "entityname"})  # keys of a span's label in some files, and of its text in others
_NOTES = frozenset({"confidence", "score", "reasoning", "reason", "explanation", "notes"})
_NO_TYPE = frozenset({"O", "None", "none", "N/A"})
_DETAILS = frozenset({"attributes", "meta", "metadata"})  # of a span. A `type` in them is not its label
_DEEPEST = 3  # objects within a span's own

_TAG = re.compile(
    r"""<(/?)([^\W\d][\w.:-]*+(?: [\w-]++(?!=))*+)((?:\s++[\w-]++=(?:"[^"<>]*+"|'[^'<>]*+'|[\w-]++))*+)\s*+>"""
)
_TYPE_ATTRIBUTE = re.compile(r"""\b(?:type|label|category)=["']?([^"'=]+?)(?:["']|\s+[\w-]+=|$)""", re.IGNORECASE)
_HTML = frozenset(
    re.findall(r"\S+", "a b i u p br em strong span div li ul ol td tr table h1 h2 h3 code pre sup sub font")
)
_WRAPPERS = frozenset({"answer", "output", "response", "result", "text", "sentence", "s", "doc"})


# One example's entities.


def read_spans(written: Any) -> list[Span]:
    """An example's entities, from a list of them or an object that groups them. Raises ValueError for other values."""
    if isinstance(written, list | tuple):
        return [span for item in written for span in _read_item(item)]
    if not isinstance(written, dict):
        raise ValueError(f"{quote(written)} is not a list of entities.")
    if _is_table(written):
        return read_spans([dict(zip(written, row, strict=True)) for row in zip(*written.values(), strict=True)])

    spans = []
    for label, group in written.items():
        if label.lower() in _NOT_TYPES or not label.strip():
            raise ValueError(f"{quote(written)} is not a list of entities.")
        if label.lower() in _NOTES:
            continue
        if isinstance(group, dict):  # each mention with its offsets
            group = [{"text": text, "span": pair} for text, pairs in group.items() for pair in _as_list(pairs)]
        for item in _as_list(group):
            spans += _read_item(item, label.strip())
    return spans


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) and _as_extent(value) is None else [value]


def _is_table(written: dict[str, Any]) -> bool:
    """Whether this is {"start": [0, 18], "end": [9, 22], "label": [...]}, as `datasets` writes a list of objects."""
    if not all(isinstance(values, list) for values in written.values()):
        return False
    keys = _keys_by_field(tuple(written))
    has_place = bool(keys["start"] and keys["end"]) or "text" in written
    return len(set(map(len, written.values()))) == 1 and bool(keys["label"]) and has_place


def _read_item(item: Any, label: str | None = None) -> list[Span]:
    """The spans in one entry of a list. `label` is that of its group, if it is in one."""
    if is_blank(item):
        return []
    if isinstance(item, dict):
        return _read_object(item, label)
    if isinstance(item, str) or (label is not None and type(item) in (int, float)):
        return [Span(label or UNTYPED, text=str(item))]

    text: str | None = None
    name: Any = label
    match item:
        case [str(first), str(name)] | [str(first), str(name), float()] if first.strip():
            return [Span(_checked(name, item), text=first)]
        case [[start, end], str(name)] | [str(name), [start, end]]:
            extent = _as_extent([start, end])
        case (  # `fit_to_texts` finds which of the two strings is the label
            [str(first), start, end, str(name)]
            | [str(first), str(name), start, end]
            | [start, end, str(name), str(first)]
        ):
            extent, text = _as_extent([start, end]), first or None
        case [str(first), start, end] if not first.isdecimal():
            extent, text, name = _as_extent([start, end]), label and first, label or first
        case [start, end, name, *_]:
            extent = _as_extent([start, end])
        case _:
            extent = _as_extent(item)
    if extent is None:
        raise _not_a_span(item)
    return [Span(_checked(name, item), extent, text)]


def _read_object(written: dict[str, Any], label: str | None) -> list[Span]:
    """The spans in an object, which is mostly one. `label` is that of its group, if it is in one."""
    values = _flattened(written)
    keys = _keys_by_field(tuple(values))
    extent = _find_extent(values, keys)
    # Within a group, `name` and `entity` are the mention.
    label_keys = [key for key in keys["label"] if label is None or plain_name(key) not in _EITHER]
    label_key = next((key for key in label_keys if isinstance(values[key], str | int | list)), None)
    if label_key is not None:
        label = _checked(values[label_key], written)
    if label is None:
        if all(isinstance(each, str) for group in written.values() for each in _as_list(group)):
            return read_spans(written)  # such as {"person": "Ana"}
        raise _not_a_span(written)

    text_keys = [key for key in keys["text"] if key != label_key]
    if extent is not None and label_key == "entity":  # Rasa's `value` is a synonym, which the text need not hold
        text_keys = [key for key in text_keys if key != "value"]
    text = next((values[key] for key in text_keys if isinstance(values[key], str) and values[key].strip()), None)
    if extent is not None:
        return [Span(label, extent, text and text.removeprefix("##"))]  # a pipeline's mark for the rest of a word
    places = [
        value for value in values.values() if isinstance(value, list) and value and isinstance(value[0], dict | list)
    ]
    mentions = [values[key] for key in text_keys if isinstance(values[key], list | int | float)]
    found = next(iter(places or ([text] if text else mentions)), None)  # places such as Dataturks' points
    if found is None:
        raise _not_a_span(written)
    spans = [span for item in _as_list(found) for span in _read_item(item, label)]
    return [span._replace(label=label) for span in spans] if text else spans  # a mention's own type is PROPER, say


def _find_extent(values: dict[str, Any], keys: dict[str, list[str]]) -> tuple[int, int] | None:
    """A span's offsets: a start with an end or a length, or else any pair of numbers."""
    numbers = {}
    for field in ("start", "end", "length"):
        offsets = (_as_offset(values[key]) for key in keys[field])
        numbers[field] = next((offset for offset in offsets if offset is not None), None)
    match numbers:
        case {"start": int(start), "end": int(end)}:
            return start, end
        case {"start": int(start), "length": int(length)}:
            return start, start + length
    return next(filter(None, map(_as_extent, values.values())), None)


def _flattened(holder: dict[str, Any], depth: int = 0) -> dict[str, Any]:
    """An object's values and those of the objects in it, as in {"label": ..., "location": {"start": ...}}."""
    values = {str(key): value for key, value in holder.items() if not isinstance(value, dict | None)}
    for key, inner in holder.items():
        if isinstance(inner, dict) and depth < _DEEPEST and key not in _DETAILS:
            values = _flattened(inner, depth + 1) | values
    return values


@lru_cache(maxsize=256)
def _keys_by_field(keys: tuple[str, ...]) -> dict[str, list[str]]:
    """The keys that may hold each field, the likeliest first."""
    plain = {key: re.sub("[^a-z]", "", key.lower()) for key in keys}
    return {
        field: list(dict.fromkeys(key for pattern in patterns for key in keys if re.fullmatch(pattern, plain[key])))
        for field, patterns in _KEYS.items()
    }


def _as_offset(value: Any) -> int | None:
    """Also 9 for "9", which is how Google's tools write it, and for pandas' 9.0."""
    if isinstance(value, str) and value.isdecimal() and len(value) < 10:
        return int(value)
    return int(value) if type(value) is int or (isinstance(value, float) and value.is_integer()) else None


def _as_extent(value: Any) -> tuple[int, int] | None:
    if not isinstance(value, list | tuple) or len(value) != 2 or any(isinstance(each, str) for each in value):
        return None
    start, end = map(_as_offset, value)
    return None if start is None or end is None else (start, end)


def _checked(label: Any, span: Any) -> str:
    """A span's label, which some tools put in a list."""
    match label:
        case [str(name) | int(name)] | str(name) | int(name) if str(name).strip():
            return str(name).strip()
        case [_, _, *_]:
            raise ValueError(f"the span {quote(span)} has several labels. Keep one.")
    raise _not_a_span(span)


def _not_a_span(written: Any) -> ValueError:
    return ValueError(f"{quote(written)} is not a span. Give each a label, and a start and an end or its text.")


def holds_spans(column: Sequence[Any]) -> bool:
    """Whether a column holds entities with offsets."""
    first = next((cell for cell in column if isinstance(cell, list | dict) and cell), None)
    if isinstance(first, dict) and not _is_table(first):  # any object with a pair of numbers would pass for groups
        return False
    with suppress(ValueError):
        return any(span.extent for span in read_spans(first[:1] if isinstance(first, list) else first))
    return False


def holds_mentions(column: Sequence[Any], texts: Sequence[str]) -> bool:
    """Whether a column holds entities as strings that mostly occur in their texts."""
    all_spans: list[list[Span]] = [[] for _ in column]
    for row, cell in enumerate(column):
        with suppress(ValueError):
            all_spans[row] = read_spans(cell)
    return max(_share_found(all_spans, texts), _share_found(_swapped(all_spans), texts)) > MAJORITY


def fit_to_texts(all_spans: list[list[Span]], texts: Sequence[str]) -> list[list[Span]]:
    """A file's spans as its texts show them to be meant."""
    found = _share_found(all_spans, texts)
    swapped = _swapped(all_spans)
    if _share_found(swapped, texts) > max(MAJORITY, found):  # of two strings, either may be the label
        all_spans = swapped
    elif found < 1 - NEARLY_ALL and sum(map(len, all_spans)) > 3:  # a value beside offsets that is not the span's text
        all_spans = [[span._replace(text=None) if span.extent else span for span in spans] for spans in all_spans]

    def is_placeholder(span: Span, text: str) -> bool:
        """Whether this is a model's "None" or "N/A" for a type without entities, or for a word without a type."""
        if span.label in _NO_TYPE:
            return True
        return span.extent is None and is_absent(span.text) and span.text not in re.findall(r"\w+", text)

    rows = zip(all_spans, texts, strict=True)
    return [[span for span in spans if not is_placeholder(span, text)] for spans, text in rows]


def _swapped(all_spans: list[list[Span]]) -> list[list[Span]]:
    return [[Span(span.text, span.extent, span.label) if span.text else span for span in spans] for spans in all_spans]


def _share_found(all_spans: list[list[Span]], texts: Sequence[str]) -> float:
    """The share of the spans' own texts that occur as words in their rows. Other scripts may have no spaces."""
    found = []
    for spans, text in zip(all_spans[:SAMPLE_ROWS], texts, strict=False):
        mentions = [_spaced_words(span.text) for span in spans if span.text and not is_absent(span.text)]
        words = _spaced_words(text) if mentions else ""
        found += [(each if words.isascii() else each.strip()) in words for each in mentions if each.strip()]
    return sum(found) / max(1, len(found))


def _spaced_words(text: str) -> str:
    words = " ".join(re.findall(r"\w+", text.casefold()))
    return f" {words} "


def inline_types(texts: Iterable[Any]) -> set[str]:
    """The names of the tags that mark entities in these texts, as PER does in <PER>Ana</PER>."""
    tags = [tag for text in texts if isinstance(text, str) and "<" in text for tag in _TAG.finditer(text)]
    opened = {tag[2] for tag in tags if not tag[1] and (tag[2].lower() not in _HTML or _TYPE_ATTRIBUTE.search(tag[3]))}
    names = (opened & {tag[2] for tag in tags if tag[1]}) - _WRAPPERS
    # Beside these, a name in capitals is a type even if HTML has it, as <CODE>, or if by a slip it is never closed.
    capitals = {tag[2] for tag in tags if tag[2].isupper() and (tag[2] in opened or len(tag[2]) > 2)}
    return names and names | capitals


def read_inline(marked: str, types: Collection[str]) -> tuple[str, list[Span]]:
    """A text without its inline tags, and their spans. Raises ValueError if the tags don't pair up."""
    text, end = "", 0
    spans = []
    unclosed: list[tuple[str, str, int]] = []
    for tag in _TAG.finditer(marked):
        is_closing, name, attributes = tag.groups()
        if name not in types and name not in _WRAPPERS:
            continue
        text, end = text + marked[end : tag.start()], tag.end()
        if name not in types:
            continue
        if not is_closing:
            attribute = _TYPE_ATTRIBUTE.search(attributes)
            unclosed.append((name, attribute[1] if attribute else name, len(text)))
        elif unclosed and unclosed[-1][0] == name:
            _, label, start = unclosed.pop()
            if text[start:].strip():
                spans.append(Span(label, (start, len(text)), text[start:]))
        else:
            raise ValueError(f"{quote(tag[0])} closes no tag.")
    if unclosed:
        raise ValueError(f"<{unclosed[0][0]}> is never closed.")
    return text + marked[end:], spans


# Finding a table's column of entities, and reading it.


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
    # Where a type without entities is an empty list, a row without any list has no answer.
    has_empty_lists = any([] in records.columns[name] for name in candidates)
    columns[",".join(types)] = [
        None if has_empty_lists and all(map(is_blank, row)) else dict(zip(types, row, strict=True)) for row in rows
    ]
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


def check_whole_texts_labelled(records: Records, choice: Choice) -> None:
    """Refuse a table in which a text recurs with each of its entities, whose types would pass for its classes."""
    columns = records.columns
    texts = list(map(_as_plain_text, columns[choice.text][:SAMPLE_ROWS]))
    others = [name for name in columns if name not in (choice.text, *choice.labels)]
    mentions = named(others, ("entity", "entitytext", "entityname", "mention", "span", "spantext"))
    places = [name for name in mentions if _are_parts_of(columns[name], texts)]
    keys = _keys_by_field(tuple(others))
    if keys["start"] and keys["end"]:
        ends = zip(map(_as_offset, columns[keys["end"][0]]), texts, strict=False)
        if sum(end is not None and end <= len(text) for end, text in ends) >= NEARLY_ALL * len(texts):
            places.append(keys["end"][0])
    if places and len(set(texts)) < len(texts) and any(" " in text for text in texts):
        raise InputError(
            f"{records.origin.source}: going by the column {quote(places[0])}, each row may label one entity, or its "
            f"whole text. Set --problem-type {SINGLE_LABEL} for texts, or give each text one row, with a list of its "
            "entities."
        )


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
    cells = _with_listed_types(cells, records)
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
    leave_out(left_out, origin, are_all=not any(spans for _, spans in found.values()))
    return found


def _with_listed_types(cells: list[Any], records: Records) -> list[Any]:
    """Lists of bare mentions as pairs, if a second column lists their types in the same order."""
    first = first_filled(cells)
    if not isinstance(first, list) or not isinstance(first[0], str):
        return cells
    for name in named(records.columns, ("types", "entitytypes", "entitylabels", "labels", "tags", "categories")):
        if (types := records.columns[name]) is not cells and isinstance(first_filled(types), list):
            rows = zip(cells, types, strict=True)
            return [cell and list(zip_longest(_as_list(cell), _as_list(each or []))) for cell, each in rows]
    return cells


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
