"""The forms in which an example's entities are written: lists, objects under any tool's keys, and inline tags."""

import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from ..core.decoding import UNTYPED
from ..files.messages import quote
from .base import MAJORITY, NEARLY_ALL, SAMPLE_ROWS
from .cells import is_absent, is_blank

# What the key of each field of a span looks like, in lower case and letters alone. The earlier pattern wins.
_KEYS = {
    "start": (r"(?!.*(tok|word)).*(start|begin).*|from", "offset", r".*(start|begin).*"),
    "end": (r"(?!.*(tok|word))((end|stop).*|.*end(offset|pos|position|index|idx|char)?)|to", r"end.*|.*end"),
    "length": (r"len|length",),
    "label": (
        r"labels?",
        r"type|tag|entity(type|group|label|class)|category",
        r"(?!.*id$).*(label|type|tag|class|category|kind).*|displayname|ner",
        r"entity|name",
    ),
    "text": (
        r"text",
        r"(?!con|full|source|norm).*(text|mention|surface|string|phrase|quote|value|word|span|term)s?|token",
        r"entity|name|entities",
    ),
}
_NOT_TYPES = frozenset(
    {"text", "label", "labels", "choices", "entities", "spans", "ents", "ner", "annotations", "error"}
)
_NOTES = frozenset({"confidence", "score", "reasoning", "reason", "explanation", "notes"})
_DEEPEST = 3  # objects within a span's own

_TAG = re.compile(
    r"""<(/?)([^\W\d][\w.:-]*+(?: [\w-]++(?!=))*+)((?:\s++[\w-]++=(?:"[^"<>]*+"|'[^'<>]*+'|[\w-]++))*+)\s*+>"""
)
_TYPE_ATTRIBUTE = re.compile(r"""\b(?:type|label|category)=["']?([^"'=]+?)(?:["']|\s+[\w-]+=|$)""", re.IGNORECASE)
_HTML = frozenset(
    re.findall(r"\S+", "a b i u p br em strong span div li ul ol td tr table h1 h2 h3 code pre sup sub font")
)
_WRAPPERS = frozenset({"answer", "output", "response", "result", "text", "sentence", "s", "doc"})


class Span(NamedTuple):
    """An entity as a file gives it: with its offsets, its own text, or both."""

    label: str
    extent: tuple[int, int] | None = None
    text: str | None = None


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
        case [str(first), str(name)] if first.strip():
            return [Span(_checked(name, item), text=first)]
        case [[start, end], str(name)] | [str(name), [start, end]]:
            extent = _as_extent([start, end])
        case [str(first), start, end, str(name)]:
            extent, text = _as_extent([start, end]), first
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
    label_keys = [key for key in keys["label"] if label is None or key.lower() not in ("entity", "name")]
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
    return [span for item in _as_list(found) for span in _read_item(item, label)]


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
    for inner in holder.values():
        if isinstance(inner, dict) and depth < _DEEPEST:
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
        """Whether this is a model's "None" or "N/A" for a type without entities."""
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
    return names and names | {name for name in opened if name.isupper()}  # one that is never closed is a slip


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
