"""Phrases that must get an entity type, or none, whatever the model says. An ONNX export carries this file too."""

import os
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from itertools import accumulate

from ..core.errors import InputError
from ..core.spans import UNTYPED, is_span_scheme, split_tag
from ..core.words import plain_spelling
from .rule_files import read_rules

Tags = tuple[str, str]  # for a phrase's first word, and for its others
Match = tuple[int, int, Tags]  # the first word, the last word + 1, and their tags
Entry = tuple[Tags | None, bool]  # the tags if these words are a phrase, and whether they open a longer one

_UNLISTED: Entry = (None, False)
_NO_ENTITY: Tags = ("O", "O")
_MOST_NAMED = 5  # types in a warning


class Rules:
    """Phrases, as words, with their tags.

    They form a trie in one dictionary, keyed by each phrase's first words with spaces between. A word that starts no
    phrase costs one look-up, and there are no nodes for the garbage collector to visit.
    """

    def __init__(self) -> None:
        self._entries: dict[str, Entry] = {}

    def add(self, words: Sequence[str], tags: Tags) -> bool:
        """Set a phrase's tags, and say whether it had others."""
        *openings, phrase = accumulate(_folded(words), "{} {}".format)
        for opening in openings:
            own_tags, _ = self._entries.get(opening, _UNLISTED)
            self._entries[opening] = _entry(own_tags, True)
        earlier, goes_on = self._entries.get(phrase, _UNLISTED)
        self._entries[phrase] = _entry(tags, goes_on)
        return earlier not in (None, tags)

    def apply(self, words: Sequence[str], tags: list[str], confidences: list[float]) -> None:
        """Change one text's tags and confidences in place."""
        matches = self._matches(_folded(words))
        if len(matches) > 1:
            matches = _outermost(matches)
        for first, stop, (begin, inside) in matches:
            tags[first] = begin
            confidences[first] = 1.0
            position = first + 1
            while position < stop:  # faster than a range, which is mostly empty
                tags[position] = inside
                confidences[position] = 1.0
                position += 1
            if stop < len(tags) and tags[stop][0] == "I":  # the rest of an entity of the model's now stands alone
                tags[stop] = "B" + tags[stop][1:]

    def _matches(self, words: Sequence[str]) -> list[Match]:
        """Every place of every phrase, ordered by its first word and then by its last."""
        entries = self._entries
        matches = []
        for first, phrase in enumerate(words):
            if phrase not in entries:
                continue
            stop = first + 1
            while True:
                tags, goes_on = entries[phrase]
                if tags is not None:
                    matches.append((first, stop, tags))
                if not goes_on or stop == len(words):
                    break
                phrase = f"{phrase} {words[stop]}"
                stop += 1
                if phrase not in entries:
                    break
        return matches


@cache
def _entry(tags: Tags | None, goes_on: bool) -> Entry:
    """Equal entries share one object, which stays in the processor's cache."""
    return tags, goes_on


def _folded(words: Sequence[str]) -> Sequence[str]:
    return words if "".join(words).isascii() else [plain_spelling(word) for word in words]


def _outermost(matches: list[Match]) -> list[Match]:
    """What `_without_overlaps` gives, in one pass as long as matches only lie within one another."""
    kept = []
    last_first, last_stop = -1, 0
    for match in matches:
        first, stop, _ = match
        if first >= last_stop:
            kept.append(match)
        elif first == last_first:
            kept[-1] = match
        elif stop <= last_stop:
            continue
        else:
            return _without_overlaps(matches)
        last_first, last_stop = first, stop
    return kept


def _without_overlaps(matches: list[Match]) -> list[Match]:
    """Of two that overlap the longer wins, and of equals the earlier."""
    kept = []
    taken: set[int] = set()
    for match in sorted(matches, key=_longest_then_earliest):
        positions = range(match[0], match[1])
        if taken.isdisjoint(positions):
            taken.update(positions)
            kept.append(match)
    return kept


def _longest_then_earliest(match: Match) -> tuple[int, int]:
    first, stop, _ = match
    return first - stop, first


def load_rules(
    source: str | os.PathLike[str] | Rules, labels: Sequence[str], split: Callable[[str], list[str]]
) -> Rules:
    """The rules in a file, for a tagger with these `labels` that cuts a text into words with `split`."""
    if isinstance(source, Rules):
        return source
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"The rules must be the path of a file, not {source!r:.60}.")
    if not is_span_scheme(labels):
        raise InputError("Rules set the types of entities, and this model finds no entities. Leave the rules out.")
    tags_by_type = {"": _NO_ENTITY}
    if "B" in labels:
        tags_by_type[UNTYPED] = ("B", "I")
    rules = Rules()
    contradictions = []
    for rule in read_rules(source):
        tags = tags_by_type.setdefault(rule.entity_type, (f"B-{rule.entity_type}", f"I-{rule.entity_type}"))
        words = split(rule.phrase)
        if not words:
            raise InputError(f"{rule.place}: the model finds no words in the phrase {rule.phrase!r:.60}.")
        if rules.add(words, tags):
            contradictions.append(rule)
        between_spaces = rule.phrase.split()
        if between_spaces != words:  # a pretokenized text may hold "Miller's" whole
            rules.add(between_spaces, tags)
    if contradictions:
        first = contradictions[0]
        others = f" (and {len(contradictions) - 1:,} more)" if len(contradictions) > 1 else ""
        message = f"{first.place}: {first.phrase!r:.60} has another type above{others}. The last one counts."
        warnings.warn(message, stacklevel=3)
    _warn_of_new_types(source, [name for name in tags_by_type if name], labels)
    return rules


def _warn_of_new_types(source: str | os.PathLike[str], types: list[str], labels: Sequence[str]) -> None:
    """A new type is allowed, but is more often a misspelt one, or the sign of swapped columns."""
    known = sorted({split_tag(label)[1] for label in labels} - {""})
    new = [name for name in types if name not in known]
    if new:
        warnings.warn(
            f"{source} has types that the model lacks, such as {new[:_MOST_NAMED]}. They are used as they are. "
            f"The model's own include {known[: 4 * _MOST_NAMED]}.",
            stacklevel=4,
        )
