"""Phrases that must get an entity type, or none, whatever the model says. An ONNX export carries this file too."""

import os
import warnings
from collections.abc import Callable, Sequence
from itertools import compress, count, pairwise

from ..core.errors import InputError
from ..core.spans import UNTYPED, is_span_scheme, split_tag
from ..core.words import plain_spelling
from .rule_files import read_rules

Tags = tuple[str, str]  # for a phrase's first word, and for its others
Match = tuple[int, int, Tags]  # the first word, the last word + 1, and their tags

_NO_ENTITY: Tags = ("O", "O")
_MOST_NAMED = 5  # types in a warning


class Rules:
    """Phrases, as words, with their tags.

    Most words start no phrase. They cost two dictionary look-ups and no step of Python: one for the word as a whole
    phrase, and one for the word and the next as the opening of a longer one.
    """

    def __init__(self) -> None:
        self._single_words: dict[str, Tags] = {}
        self._phrases: dict[tuple[str, ...], Tags] = {}
        self._lengths: dict[tuple[str, ...], tuple[int, ...]] = {}  # of the phrases that open with these two words

    def add(self, words: Sequence[str], tags: Tags) -> bool:
        """Set a phrase's tags, and say whether it had others."""
        phrase = tuple(_folded(words))
        if len(phrase) == 1:
            earlier = self._single_words.get(phrase[0], tags)
            self._single_words[phrase[0]] = tags
        else:
            earlier = self._phrases.get(phrase, tags)
            self._phrases[phrase] = tags
            lengths = self._lengths.get(phrase[:2], ())
            if len(phrase) not in lengths:
                self._lengths[phrase[:2]] = (*lengths, len(phrase))
        return earlier != tags

    def apply(self, words: Sequence[str], tags: list[str], confidences: list[float]) -> None:
        """Change one text's tags and confidences in place."""
        for first, stop, (begin, inside) in self._matches(words):
            tags[first] = begin
            confidences[first] = 1.0
            for position in range(first + 1, stop):
                tags[position] = inside
                confidences[position] = 1.0
            if stop < len(tags) and tags[stop][0] == "I":  # the rest of an entity of the model's now stands alone
                tags[stop] = "B" + tags[stop][1:]

    def _matches(self, words: Sequence[str]) -> list[Match]:
        """Where the phrases stand. Of two that overlap the longer wins, and of equals the earlier."""
        words = _folded(words)
        matches = []
        for first in compress(count(), map(self._lengths.__contains__, pairwise(words))):
            for length in self._lengths[words[first], words[first + 1]]:
                stop = first + length
                tags = self._phrases.get(tuple(words[first:stop]))
                if tags is not None and stop <= len(words):
                    matches.append((first, stop, tags))
        may_overlap = bool(matches)
        for first in compress(count(), map(self._single_words.__contains__, words)):
            matches.append((first, first + 1, self._single_words[words[first]]))
        return _without_overlaps(matches) if may_overlap and len(matches) > 1 else matches


def _folded(words: Sequence[str]) -> Sequence[str]:
    return words if "".join(words).isascii() else [plain_spelling(word) for word in words]


def _without_overlaps(matches: list[Match]) -> list[Match]:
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
