"""The forms in which one example's entities are written: lists, objects, groups by type, and inline tags.

One rule covers them all: a span has a label, and offsets or its own text or both. Anything else raises ValueError.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from ..core.decoding import UNTYPED
from ..files.messages import quote
from .base import MAJORITY, NEARLY_ALL, SAMPLE_ROWS, Object
from .cells import as_list, first_filled, is_absent, is_blank, is_nested, leaves
from .spans import Extent, Span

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
_DETAILS = ("attributes.", "meta.", "metadata.")  # of a span. A `type` in them is not its label
_OFFSET = re.compile(r"(-?[0-9]{1,9})(\.0)?")
_MENTION_LISTS = ("mentions", "values", "texts", "entities")  # two numbers in them are no offsets

_TAG = re.compile(
    r"""<(/?)([^\W\d][\w.:-]*+(?: [\w-]++(?!=))*+)((?:\s++[\w-]++=(?:"[^"<>]*+"|'[^'<>]*+'|[\w-]++))*+)\s*+>"""
)
_TYPE_ATTRIBUTE = re.compile(r"""\b(?:type|label|category)=["']?([^"'=]+?)(?:["']|\s+[\w-]+=|$)""", re.IGNORECASE)
_HTML = frozenset(
    re.findall(r"\S+", "a b i u p br em strong span div li ul ol td tr table h1 h2 h3 code pre sup sub font")
)
_WRAPPERS = frozenset({"answer", "output", "response", "result", "text", "sentence", "s", "doc"})


def read_spans(written: Any, text: str = "") -> list[Span]:
    """An example's entities, from a list of them or an object that groups them by type."""
    if isinstance(written, list):
        return _read_items(written)
    if isinstance(written, dict) and _is_table(written):
        return _read_items([dict(zip(written, row, strict=True)) for row in zip(*written.values(), strict=True)])
    if not isinstance(written, dict) or not _NOT_TYPES.isdisjoint(map(str.lower, written)):
        raise ValueError(f"{quote(written)} is not a list of entities.")

    spans = []
    for label, group in written.items():
        if isinstance(group, dict):  # each mention with its offsets, or with a list of them
            places = {own: [pairs] if _as_extent(pairs) else as_list(pairs) for own, pairs in group.items()}
            group = [{"text": own, "span": pair} for own, pairs in places.items() for pair in pairs]
        elif _can_only_be_offsets(group, text):
            group = [group]
        if label.lower() not in _NOTES:
            spans += _read_items(as_list(group), _as_label(label, written))
    return spans


def _can_only_be_offsets(group: Any, text: str) -> bool:
    """Whether the text of {"N": [3, 9]} mentions neither number, and has words that start and end there."""
    extent = _as_extent(group)
    if extent is None or re.search(r"\b({}|{})\b".format(*extent), text):
        return False
    return {border.start() for border in re.finditer(r"\b", text)}.issuperset(extent)


def _is_table(written: Object) -> bool:
    """Whether this is {"start": [0, 18], "end": [9, 22], "label": [...]}, as `datasets` writes a list of objects."""
    if not all(isinstance(values, list) for values in written.values()):
        return False
    keys = keys_by_field(tuple(written))
    has_place = bool(keys["start"]) or "text" in written
    return has_place and bool(keys["label"]) and len(set(map(len, written.values()))) == 1


def _read_items(items: list[Any], label: str | None = None) -> list[Span]:
    """The spans in a list. `label` is that of their group, if they are in one."""
    spans = []
    for item in items:
        if isinstance(item, dict):
            spans += _read_object(item, label)
        elif isinstance(item, list | tuple):
            spans.append(_read_tuple(item, label))
        elif isinstance(item, str) or label is not None:
            spans += [] if is_blank(item) else [Span(label or UNTYPED, text=str(item))]
        elif item is not None:
            raise _not_a_span(item)
    return spans


def _read_tuple(item: Sequence[Any], label: str | None) -> Span:
    """Two whole numbers are the offsets. Of two strings, `fit_to_texts` finds which is the label and which the text."""
    strings: list[Any] = [each for each in item if isinstance(each, str) and each.strip()]
    numbers = [each for each in item if isinstance(each, int | float)]
    extent = _as_extent(numbers[:2]) or first_filled(map(_as_extent, item))
    if label is not None and len(strings) < 2:
        strings.insert(0, label)
    elif strings and strings[0] == item[0]:
        strings = strings[:2][::-1]
    name = first_filled(strings + numbers[2:])
    text = first_filled(strings[1:])
    if extent is None and (text is None or int in map(type, numbers)):
        raise _not_a_span(item)
    return Span(_as_label(name, item), extent, text)


def _read_object(written: Object, label: str | None) -> list[Span]:
    """The spans in an object, which is mostly one."""
    values = leaves(written)
    keys = keys_by_field(tuple(values))
    extent = _find_extent(values, keys)
    # Within a group, `name` and `entity` are the mention.
    label_keys = (key for key in keys["label"] if label is None or _in_letters(key) not in _EITHER)
    label_key = next((key for key in label_keys if isinstance(values[key], str | int | list)), None)
    if label_key is not None:
        label = _as_label(values[label_key], written)
    if label is None:
        if all(isinstance(each, str) for group in written.values() for each in as_list(group)):
            return read_spans(written)  # such as {"person": "Ana"}
        raise _not_a_span(written)

    if extent is not None and label_key == "entity":
        values["value"] = None  # Rasa's is a synonym, which the text need not hold
    mentions = [values[key] for key in keys["text"] if key != label_key and not is_blank(values[key])]
    text = next((mention for mention in mentions if isinstance(mention, str)), None)
    if extent is not None:
        return [Span(label, extent, text and text.removeprefix("##"))]  # a pipeline's mark for the rest of a word
    # Places such as Dataturks' points. One may have a type of its own, such as PROPER.
    places = [value for value in values.values() if isinstance(value, list) and any(map(is_nested, value))]
    found = [*places, *filter(None, [text]), *mentions]
    if not found:
        raise _not_a_span(written)
    spans = _read_items(as_list(found[0]), label)
    return [span._replace(label=label) for span in spans] if text else spans


def _find_extent(values: Object, keys: dict[str, list[str]]) -> Extent | None:
    """A span's offsets: a start with an end or a length, or else any pair of numbers."""
    start, end, length = (
        first_filled(as_offset(values[key]) for key in keys[field]) for field in ("start", "end", "length")
    )
    if start is not None and end is not None:
        return start, end
    if start is not None and length is not None:
        return start, start + length
    return first_filled(_as_extent(value) for key, value in values.items() if key not in _MENTION_LISTS)


@lru_cache(maxsize=256)
def keys_by_field(keys: tuple[str, ...]) -> dict[str, list[str]]:
    """The keys that may hold each field of a span, the likeliest first."""
    plain = {key: _in_letters(key) for key in keys if not key.startswith(_DETAILS)}
    return {
        field: [key for pattern in patterns for key in plain if re.fullmatch(pattern, plain[key])]
        for field, patterns in _KEYS.items()
    }


def _in_letters(path: str) -> str:
    return re.sub(r".*\.|[^a-z]", "", path.lower())


def as_offset(value: Any) -> int | None:
    """Also 9 for "9", which is how Google's tools write it, and for pandas' 9.0."""
    if type(value) is int:
        return value
    digits = _OFFSET.fullmatch(str(value))
    return digits and int(digits[1])


def _as_extent(value: Any) -> Extent | None:
    match value:
        case [int() | float() as start, int() | float() as end] if start % 1 == end % 1 == 0:
            return int(start), int(end)
    return None


def _as_label(label: Any, span: Any) -> str:
    """A span's label, which some tools put in a list."""
    match label:
        case [str(name) | int(name)] | str(name) | int(name) if str(name).strip():
            return str(name).strip()
        case [_, _, *_]:
            raise ValueError(f"the span {quote(span)} has several labels. Keep one.")
    raise _not_a_span(span)


def _not_a_span(written: Any) -> ValueError:
    return ValueError(f"{quote(written)} is not a span. Give each a label, and a start and an end or its text.")


def readable_spans(written: Any) -> list[Span]:
    """As `read_spans`, but none for a value that is no list of entities."""
    with suppress(ValueError):
        return read_spans(written)
    return []


def holds_spans(column: Sequence[Any]) -> bool:
    """Whether a column holds entities with offsets."""
    first = first_filled(filter(is_nested, column))
    if isinstance(first, list):
        first = first[:1]
    elif first is None or not _is_table(first):  # any object with pairs of numbers would pass for groups
        return False
    return any(span.extent for span in readable_spans(first))


def holds_mentions(column: Sequence[Any], texts: Sequence[str]) -> bool:
    """Whether a column holds entities as strings that mostly occur in their texts."""
    all_spans = list(map(readable_spans, column))
    return max(_share_found(all_spans, texts), _share_found(_swapped(all_spans), texts)) > MAJORITY


def fit_to_texts(all_spans: list[list[Span]], texts: Sequence[str]) -> list[list[Span]]:
    """A file's spans as its texts show them to be meant."""
    found = _share_found(all_spans, texts)
    if _share_found(_swapped(all_spans[:SAMPLE_ROWS]), texts) > max(MAJORITY, found):  # either string may be the label
        all_spans = _swapped(all_spans)
    elif found < 1 - NEARLY_ALL and sum(map(len, all_spans)) > 3:  # a value beside offsets that is not the span's text
        all_spans = [[span._replace(text=None) if span.extent else span for span in spans] for spans in all_spans]
    rows = zip(all_spans, texts, strict=True)
    return [[span for span in spans if not _is_placeholder(span, text)] for spans, text in rows]


def _is_placeholder(span: Span, text: str) -> bool:
    """Whether this is a model's "None" or "N/A" for a type without entities, or for a word without a type."""
    if span.label in _NO_TYPE:
        return True
    return span.extent is None and is_absent(span.text) and span.text not in re.findall(r"\w+", text)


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
    opened, closed, html = set(), set(), set()
    for is_closing, name, attributes in _TAG.findall("<".join(text for text in texts if isinstance(text, str))):
        if is_closing:
            closed.add(name)
        elif name.lower() in _HTML and not _TYPE_ATTRIBUTE.search(attributes):
            html.add(name)
        else:
            opened.add(name)
    names = (opened & closed) - _WRAPPERS
    # Beside these, a name in capitals is a type even if HTML has it, as <CODE>, or if by a slip it is never closed.
    longer = {name for name in closed | html if len(name) > 2}
    return names and names.union(filter(str.isupper, opened | longer))


def read_inline(marked: str, types: Collection[str]) -> tuple[str, list[Span]]:
    """A text without its inline tags, and their spans. Raises ValueError if the tags don't pair up."""
    text, end = "", 0
    spans = []
    unclosed: list[tuple[str, str, int]] = []
    for tag in _TAG.finditer(marked):
        is_closing, name, attributes = tag.groups()
        if name in types or name in _WRAPPERS:
            text += marked[end : tag.start()]
            end = tag.end()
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


def read_marked_copy(text: str, marked: str, types: Collection[str]) -> list[Span]:
    """A text's spans, from a copy with inline tags. A language model may have added to it, changed it or cut it off."""
    copy, spans = read_inline(marked if "&amp;" in text else marked.replace("&amp;", "&"), types)
    if text.strip() in copy:
        shift = text.index(text.strip()) - copy.index(text.strip())
        return [Span(label, (extent[0] + shift, extent[1] + shift), own) for label, extent, own in spans if extent]
    is_same = "".join(copy.split()) == "".join(text.split())
    if not is_same and (not spans or len(copy) < _WHOLE_ANSWER * len(text)):
        raise ValueError(f"{quote(marked)} is not a copy of its text.")
    return spans
