"""Tag schemes: which one some files use, and their tags as IOB2. Also labels that are spelt in two ways."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

from ..files.messages import quote, warn
from .base import Examples, collector_paused
from .cells import as_list

SPAN_TAG = re.compile(r"[OB]|[BIESU]-\S+")  # a tag that is plainly one, even alone
# From this share on, O means "outside any span". Sets of parts of speech have an O too, but a far rarer one.
MANY_OUTSIDE = 0.2
_OUTSIDE = frozenset({"O", "o", "0"})
_BARE = frozenset("BIMELSU")
_PREFIXED = re.compile(r"(?P<position>[BIMELSUbimelsu])[-_](?P<type>.+)", re.DOTALL)
_SUFFIXED = re.compile(r"(?P<type>.+)[-_](?P<position>[BIMELSU])", re.DOTALL)
# Parts of speech that no set of classes is likely to have two of.
_PARTS_OF_SPEECH = frozenset(
    (
        *("NN", "NNS", "NNP", "DT", "JJ", "VBD", "VBP", "VBZ", "PRP", "APPR", "VVFIN"),
        *("NOUN", "VERB", "PROPN", "PUNCT", "DET", "ADP", "PRON"),
    )
)
_CHUNK = re.compile(r"[BIES]-(?:[NVP][PC]|AD[JV]P|SBAR)")
_SEVERAL = re.compile(r"[,;|][BIESU]-")
_OPENING, _CLOSING = frozenset("BSU"), frozenset("ELSU")


class _Tag(NamedTuple):
    """A tag's place in its span (B, I, E, ...), and the IOB2 tags of that span's first and later tokens."""

    position: str
    first: str
    later: str


def _tag(position: str, span_type: str) -> _Tag:
    return _Tag(position.upper(), f"B-{span_type}", f"I-{span_type}")


def _outside(counts: Counter[str]) -> frozenset[str]:
    """The tags outside any span. Beside O, "_" and "-" would be tags that are missing."""
    return _OUTSIDE if "O" in counts else _OUTSIDE | {"_", "-"}


def _marked_tags(counts: Counter[str]) -> dict[str, _Tag]:
    """The tags that give a position in a span, if these tags are mostly such and O."""
    outside = _outside(counts)
    inside = [tag for tag in counts if tag not in outside]
    for pattern in (_PREFIXED, _SUFFIXED):
        matches = filter(None, map(pattern.fullmatch, inside))
        tags = {match[0]: _tag(match["position"], match["type"]) for match in matches}
        positions = {tag.position for tag in tags.values()}
        misfits = sum(counts[tag] for tag in inside if tag not in tags)
        if not misfits and tags and ("O" in counts or positions & set("BISU")):
            return tags
        if positions & set("BI") and 2 * misfits < counts.total():  # the misfits are reported later
            return tags
    if _BARE.issuperset(inside) and ("B" in counts or "O" in counts):
        return {tag: _Tag(tag, "B", "I") for tag in inside}
    return {}


def _unmarked_tags(counts: Counter[str]) -> dict[str, _Tag]:
    """Tags such as NAME among many O, where a run of one tag is a span. A rarer O is a tag like any other."""
    if counts.get("O", 0) < MANY_OUTSIDE * counts.total():
        return {}
    return {tag: _tag("I", tag) for tag in counts if tag != "O"}


def marks_spans(tags: Iterable[str]) -> bool:
    """Whether these tags give positions in spans, as B-PER or a bare B does."""
    return bool(_marked_tags(Counter(tags)))


def are_chunks(tags: Iterable[str]) -> bool:
    """Whether these span tags mark phrases, as the third column of CoNLL-2003 does."""
    return any(map(_CHUNK.fullmatch, tags))


def are_parts_of_speech(tags: Iterable[str]) -> bool:
    return len(_PARTS_OF_SPEECH.intersection(tags)) > 1


@collector_paused()
def to_iob2(splits: Sequence[Examples]) -> tuple[list[Examples], str]:
    """The splits with span tags as IOB2, and the name of the scheme that they have together."""
    counts = _count_tags(splits)
    if not all(map(str.isascii, counts)):
        splits = with_one_spelling(splits, "tags")
        counts = _count_tags(splits)
    marked = _marked_tags(counts)
    table = marked or _unmarked_tags(counts)
    if not table:
        if len(counts) > 1 and all(tag.isdigit() for tag in counts):
            warn(
                f"{splits[0].origin.source}: the tags are numbers, so they are scored one token at a time. "
                "If they stand for spans, write their names (O, B-PER, I-PER, ...)."
            )
        return list(splits), "IOB2" if set(counts) == {"O"} else "plain"
    _check_tags(splits, counts, table, is_marked=bool(marked))

    converted = [_convert(split, table) for split in splits]
    positions = {tag.position for tag in table.values()}
    opens_with_i = any(each.late for each in converted) and not any(each.has_needless_b for each in converted)
    name = _name(positions, opens_with_i) if marked else "IO"
    if name not in ("IO", "IOB1", "IOE"):
        for split, late, _ in converted:
            split.origin.warn(late, "a span starts without a B tag, in {}. It was read as a new span.", "sentence")
    return [each.examples for each in converted], name


def _count_tags(splits: Sequence[Examples]) -> Counter[str]:
    sentences = chain.from_iterable(split.columns["tags"] for split in splits)
    return Counter(chain.from_iterable(sentences))


def _check_tags(splits: Sequence[Examples], counts: Counter[str], table: dict[str, _Tag], *, is_marked: bool) -> None:
    source = splits[0].origin.source
    _refuse_tags(
        splits,
        counts.keys() - table.keys() - _outside(counts),
        f"doesn't fit the others, which mark spans as {quote(next(iter(table)))} does. Write it in that form, or as O.",
    )
    if is_marked:
        _refuse_tags(splits, set(filter(_SEVERAL.search, table)), "is several tags, but a token can have only one.")
        for odd in sorted(counts.keys() & set("0o_-")):
            warn(f"{source}: the tag {quote(odd)} was read as O, outside any span.")
    types: Counter[str] = Counter()
    for written, tag in table.items():
        types[tag.first.removeprefix("B-")] += counts[written]
    if twins := find_twins(types):
        both = " and ".join(map(quote, sorted(twins)))
        warn(f"{source}: {both} were read as separate types. If they are one, spell them alike.")


class _Converted(NamedTuple):
    examples: Examples
    late: list[int]  # the sentences in which a span starts with an inner tag
    has_needless_b: bool  # whether a B stands where IOB1 has I


def _convert(examples: Examples, table: dict[str, _Tag]) -> _Converted:
    converted = []
    late = set()
    needless_b = False
    for row, sentence in enumerate(examples.columns["tags"]):
        tags = []
        going_on = None
        for written in sentence:
            tag = table.get(written)
            if tag is None:
                tags.append("O")
                going_on = None
                continue
            if tag.position in _OPENING:
                tags.append(tag.first)
                needless_b |= going_on != tag.later
            elif going_on == tag.later:
                tags.append(tag.later)
            else:
                tags.append(tag.first)
                late.add(row)
            going_on = None if tag.position in _CLOSING else tag.later
        converted.append(sentence if tags == sentence else tags)  # most files need no copy
    examples = replace(examples, columns=examples.columns | {"tags": converted})
    return _Converted(examples, sorted(late), needless_b)


def _name(positions: set[str], opens_with_i: bool) -> str:
    if "M" in positions:
        return "BMES"
    if positions & set("LU"):
        return "BILOU"
    if positions & set("ES"):
        return "BIOES" if positions & set("BS") else "IOE"
    return "IOB1" if opens_with_i else "IOB2"


def _refuse_tags(splits: Sequence[Examples], wrong: set[str], problem: str) -> None:
    """Raise an error at the first of these tags, if there are any."""
    for split in splits if wrong else ():
        for number, tags in zip(split.origin.numbers, split.columns["tags"], strict=True):
            for place, tag in enumerate(tags):
                if tag in wrong:
                    origin = replace(split.origin, numbers=[number + place if split.token_lines else number])
                    raise origin.error(0, f"the tag {quote(tag)} {problem}")


def with_one_spelling(splits: Sequence[Examples], column: str, known: Collection[str] = ()) -> Sequence[Examples]:
    """The splits with all accents composed, if some labels have them so and others not, which nobody could see.

    Labels that are all decomposed stay so, unless the `known` labels of a model are not.
    """
    labels = set(known)
    for split in splits:
        for value in split.columns[column]:
            labels.update(as_list(value or ""))
    text = "\n".join(labels)
    if unicodedata.is_normalized("NFC", text) or unicodedata.is_normalized("NFD", text):
        return splits
    composed = {label: unicodedata.normalize("NFC", label) for label in labels}
    as_known = {composed[label]: label for label in known}
    spelling = {label: as_known.get(composed[label], composed[label]) for label in labels}

    def respelt(value: Any) -> Any:
        return [spelling[label] for label in value] if isinstance(value, list) else spelling.get(value, value)

    return [
        replace(split, columns=split.columns | {column: list(map(respelt, split.columns[column]))}) for split in splits
    ]


def find_twins(counts: Counter[str]) -> tuple[str, str] | None:
    """A label and a rarer one that differs from it only in letter case, width or a full stop, if there are such."""
    commonest: dict[str, str] = {}
    for label, _ in counts.most_common():
        usual = commonest.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip("."), label)
        if usual != label:
            return usual, label
    return None
