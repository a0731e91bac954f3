"""Phrases that must get an entity type, or none, whatever the model says. An ONNX export carries this file too."""

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, chain, takewhile
from typing import Any, NamedTuple

from ..core.decoding import UNTYPED, is_span_scheme, split_tag
from ..core.errors import InputError
from ..core.words import plain_spelling
from ..data.delimited import SEPARATORS, Cells, evenness, filled_width, is_filled, split_rows
from ..files.messages import listing, quote, warn
from ..files.streams import IN_EXPORT, decoded, lines, open_input

Tags = tuple[str, str]  # for a phrase's first word, and for its others

_NO_ENTITY: Tags = ("O", "O")
_PHRASE_COLUMNS = ("phrase", "pattern", "text", "term", "word", "mention", "name", "entity")
_TYPE_COLUMNS = ("type", "label", "tag", "entity_type", "entity type", "entity_group", "category", "kind", "entity")
_NO_TYPE = ("", "o", "none")
_SAMPLE_LINES = 100  # enough to find the separator and the header
_PHRASE_AND_TYPE = re.compile(r"(?P<phrase>.+)(?P<separator>[\t;,|]) *(?P<type>\S+)")
# What names such as "C++", "E*Trade" and "Acme (UK)" don't have.
_REGULAR_EXPRESSION = re.compile(
    r"""
      \\[dwsb.](?![a-z]) | \\[DWS](?!\w) | \\[pP]\{ | \\b\w.*\\b  # an escape, but not a path such as ACME\sales
    | \[[^\]]*\w-\w[^\]]*\] | \[[A-Z][a-z]\]\w | \w\[[a-z]{2,}\]  # a class of characters
    | \.[*+] | [\])][*+{] | [\w\])]\?[\w(\[] | \)\?$ | \w\{\d+(?:,\d*)?\}  # a repetition
    | ^\^\w | [a-z]{2}\$$ | \(\? | \w\|\w | ^/.+/[gim]*$
    """,
    re.VERBOSE,
)


class Rule(NamedTuple):
    place: str
    phrase: str
    entity_type: str  # empty for none


class Rules:
    """Phrases with their tags. A phrase is keyed by its words, with spaces between."""

    def __init__(self) -> None:
        self._phrases: dict[str, Tags] = {}
        self._openings: set[str] = set()  # the first word of each phrase, the first two, and so on to all

    def add(self, words: Sequence[str], tags: Tags) -> None:
        openings = list(accumulate(_folded(words), "{} {}".format))
        self._openings.update(openings)
        self._phrases[openings[-1]] = tags

    def tags(self, labels: Sequence[str]) -> list[str]:
        """The tags that `apply` may give to a text that has these `labels`."""
        own = chain.from_iterable(set(self._phrases.values()))
        return [*own, *("B" + label[1:] for label in labels if label != "O")]

    def apply(self, words: Sequence[str], tags: Any, confidences: Any) -> None:
        """Change one text's tags and confidences in place. Of two matches the longer wins, and then the earlier."""
        taken: set[int] = set()
        for places, (begin, inside) in sorted(self._matches(_folded(words)), key=lambda match: -len(match[0])):
            if not taken.isdisjoint(places):
                continue
            taken.update(places)
            for place in places:
                tags[place] = inside if place > places.start else begin
                confidences[place] = 1.0
            if places.stop < len(tags) and tags[places.stop][0] == "I":  # the rest of a model's entity stands alone
                tags[places.stop] = "B" + tags[places.stop][1:]

    def _matches(self, words: Sequence[str]) -> Iterator[tuple[range, Tags]]:
        """Every place of every phrase, in order."""
        for first, phrase in enumerate(words):
            stop = first + 1
            while phrase in self._openings:
                if phrase in self._phrases:
                    yield range(first, stop), self._phrases[phrase]
                if stop == len(words):
                    break
                phrase = f"{phrase} {words[stop]}"
                stop += 1


def _folded(words: Sequence[str]) -> Sequence[str]:
    """The words in their plain spelling, and abbreviations without their last full stop."""
    plain = words if "".join(words).isascii() else map(plain_spelling, words)
    return [word.rstrip(".") or word for word in plain]


def load_rules(
    source: str | os.PathLike[str] | Rules, labels: Sequence[str], split: Callable[[str], list[str]]
) -> Rules:
    """The rules in a file, for a tagger with these `labels` that cuts a text into words with `split`."""
    if isinstance(source, Rules):
        return source
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"The rules must be the path of a file, not {quote(source)}.")
    if not is_span_scheme(labels):
        raise InputError("Rules set the types of entities, and this model finds no entities. Leave the rules out.")
    known = {split_tag(label)[1] for label in labels} - {""}
    tags_by_type = {"": _NO_ENTITY}
    if "B" in labels:
        tags_by_type[UNTYPED] = ("B", "I")

    phrases: dict[tuple[str, ...], Tags] = {}
    variants: dict[tuple[str, ...], Tags] = {}
    contradictions = []
    for rule in _read_rules(source, known):
        tags = tags_by_type.setdefault(rule.entity_type, (f"B-{rule.entity_type}", f"I-{rule.entity_type}"))
        words = tuple(split(rule.phrase))
        if not words:
            raise InputError(f"{rule.place}: the model finds no words in the phrase {quote(rule.phrase)}.")
        if phrases.get(words, tags) != tags:
            contradictions.append(rule)
        phrases[words] = tags
        variants |= dict.fromkeys(_other_splits(rule.phrase, words, split), tags)
    rules = Rules()
    for words, tags in (variants | phrases).items():
        rules.add(words, tags)

    if contradictions:
        first = contradictions[0]
        others = f" (and {len(contradictions) - 1:,} more)" if len(contradictions) > 1 else ""
        warn(f"{first.place}: {quote(first.phrase)} has another type above{others}. The last one counts.")
    new = [name for name in tags_by_type if name and name not in known]
    if new:  # allowed, but more often a misspelt type, or the sign of swapped columns
        warn(
            f"{source} has types that the model lacks, such as {listing(new, 5)}. They are used as they are. "
            f"The model's own are {listing(sorted(known), 20)}."
        )
    return rules


def _other_splits(phrase: str, words: tuple[str, ...], split: Callable[[str], list[str]]) -> Iterator[tuple[str, ...]]:
    """The other ways in which a text that holds the phrase may be cut."""
    yield tuple(phrase.split())  # a pretokenized text may hold "Miller's" whole
    with_stop = tuple(split(f"{phrase}."))
    if len(with_stop) <= len(words):  # the full stop joins the last word, as in "S.A."
        yield with_stop


def _read_rules(source: str | os.PathLike[str], known: set[str]) -> Iterator[Rule]:
    """The rules in a table, or in spaCy's phrase patterns. `known` are the model's types."""
    with open_input(source) as stream:
        if stream.is_binary_table():
            if IN_EXPORT:
                raise InputError(
                    f"{source} is xlsx or Parquet, which an export's predict.py can't read. Save it as CSV."
                )
            from ..data.tables import binary_rows

            return _table_rules(f"{source}, row", binary_rows(stream), known)
        numbered = list(enumerate(lines(decoded(stream, option=None)), 1))

    filled = [(number, line) for number, line in numbered if line.strip(" \t,;")]
    head = [line for _, line in filled[:_SAMPLE_LINES]]
    opening = "".join(map(str.strip, head[:2]))
    if not filled or opening.startswith("{"):
        places = ((f"{source}, line {number}", line) for number, line in filled)
        return (_pattern_rule(place, _parse_json(place, line)) for place, line in places)
    if opening.removeprefix("[").lstrip().startswith("{"):
        patterns = _parse_json(str(source), "\n".join(line for _, line in numbered))
        return (_pattern_rule(f"{source}, pattern {number}", each) for number, each in enumerate(patterns, 1))

    # A row without a type has no tab once an editor has trimmed it, and then a comma in its phrase proves nothing.
    typed = {
        mark: sum(line.rpartition(mark)[2].strip(' "') in known for line in head if mark in line) for mark in SEPARATORS
    }
    shares = evenness(head)
    separator = max(SEPARATORS, key=lambda mark: (typed[mark], shares[mark]))
    if not shares[separator]:
        raise InputError(
            f"{source}, line {filled[0][0]}: expected a phrase and its type (or `none`), separated by a tab or a comma."
        )
    rows = list(split_rows(numbered, separator, head))
    for row in rows:  # one that was typed with another separator than the rest
        parts = _PHRASE_AND_TYPE.fullmatch(row.cells[0].strip()) if filled_width(row.cells) == 1 else None
        if parts and (parts["separator"] == "\t" or parts["type"] in (*known, "none")):
            row.cells[:] = parts["phrase"], parts["type"]
    return _table_rules(f"{source}, line", rows, known)


def _table_rules(where: str, all_rows: list[Cells], known: set[str]) -> Iterator[Rule]:
    rows = [row for row in all_rows if row.problem or is_filled(row.cells)]
    phrase_column, type_column, width = 0, 1, 2
    for place, row in enumerate(takewhile(lambda row: known.isdisjoint(row.cells), rows[:_SAMPLE_LINES])):
        if named := _find_columns(row.cells):  # what stands above the header is a title
            (phrase_column, type_column), width = named, len(row.cells)
            rows = rows[place + 1 :]
            break
    else:
        rows = _without_title(where, rows, known)

    for number, cells, problem in rows:
        at = f"{where} {number}"
        if problem is not None:
            raise InputError(f"{at}: {problem}")
        if filled_width(cells) > width:
            raise InputError(
                f'{at}: {len(cells)} fields where {width} are expected. Put "double quotes" around a phrase that '
                "holds the separator. A table with more columns needs a header that names `phrase` and `type`."
            )
        padded = cells + [""] * (width - len(cells))  # editors drop the tab before an empty type
        # A header may call the phrases anything, and files that were joined end to end repeat it.
        is_header = _find_columns(padded) or (
            number == rows[0].number and _find_columns(["phrase", padded[type_column]])
        )
        if not is_header or padded[type_column].strip() in known:
            yield _rule(at, padded[phrase_column], padded[type_column])


def _without_title(where: str, rows: list[Cells], known: set[str]) -> list[Cells]:
    """The rows of a table without a header, less a first one that has no type of the others' and stands apart."""
    if len(rows) < 2:
        return rows
    first, second = rows[:2]
    types = Counter(row.cells[1].strip() for row in rows if len(row.cells) > 1)
    written = first.cells[1].strip() if len(first.cells) > 1 else ""
    has_type = written in known or written.lower() in ("o", "none") or (bool(written) and types[written] > 1)
    is_no_type = " " in written or written.isdecimal()  # the rest of a title that has a comma, such as its date
    stands_apart = second.number > first.number + 1 or len(first.cells) == 1 or is_no_type
    if has_type or not stands_apart:
        return rows
    title = quote(" ".join(first.cells).strip())
    warn(f"{where} {first.number}: skipped as a title: {title}. If it is a rule, give it a type, or `none`.")
    return rows[1:]


def _find_columns(header: Sequence[str]) -> tuple[int, int] | None:
    """Where the phrase and the type are, if this row names both."""
    names = [name.strip().lower().removesuffix("s") for name in header]
    phrases = [names.index(name) for name in _PHRASE_COLUMNS if name in names]
    types = [names.index(name) for name in _TYPE_COLUMNS if name in names] if phrases else []
    return next(((phrase, kind) for phrase in phrases for kind in types if phrase != kind), None)


def _parse_json(place: str, text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{place}: not valid JSON ({error}).") from None


def _pattern_rule(place: str, record: Any) -> Rule:
    columns = _find_columns(list(record)) if isinstance(record, dict) else None
    if columns is None:
        raise InputError(f'{place}: expected an object such as {{"label": "ORG", "pattern": "Acme Bank"}}.')
    phrase, entity_type = (list(record.values())[column] for column in columns)
    if isinstance(phrase, list):
        raise InputError(f'{place}: this is a token pattern, and only phrases are read, as in "pattern": "Acme Bank".')
    if not isinstance(phrase, str) or not isinstance(entity_type, str | None):
        raise InputError(f"{place}: the phrase and its type must be strings.")
    return _rule(place, phrase, entity_type or "")


def _rule(place: str, phrase: str, entity_type: str) -> Rule:
    phrase, entity_type = " ".join(phrase.split()), entity_type.strip()
    if not phrase:
        raise InputError(f"{place}: the phrase is empty. Fill it in, or delete the row.")
    if _REGULAR_EXPRESSION.search(phrase):
        raise InputError(
            f"{place}: {quote(phrase)} is a regular expression, and rules take only phrases. "
            "List each phrase, or match the expression in your own code."
        )
    return Rule(place, phrase, "" if entity_type.lower() in _NO_TYPE else entity_type)
