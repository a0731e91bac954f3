"""Several labels in one string, such as "food|price": telling them from one class's name, such as "New York"."""

import re
from collections import Counter
from collections.abc import Collection
from itertools import chain

# Marks that seldom stand in a class's name, and those that often do.
_SEPARATORS = ("|", ";", ",", "\n", "#")
_WEAK_SEPARATORS = (" ", "+", "/")
# Of the words of "very good" and "very bad", beside "good" and "bad", half are labels alone. Joined labels have more.
_MOSTLY_ALONE = 2 / 3
# Names such as "alarm set" and "music query" are about as many as their words. Combinations far outnumber theirs.
_MANY_COMBINATIONS = 1.5
_DOUBTFUL_COMBINATIONS = 3  # "very good" and "very bad" are two
_DECIMAL_COMMA = re.compile(r"(-?\d+)(?:,(\d+))?")


def split_labels(label: str | list[str], separator: str | None, known: Collection[str] = ()) -> list[str]:
    """A row's labels, each once. A `known` label stays whole."""
    if isinstance(label, list):
        return label
    if separator is None or label in known:
        return [label] if label else []
    parts = (part.strip() for part in label.split(separator))
    return list(dict.fromkeys(part for part in parts if part))


def find_separator(labels: Collection[str], known: Collection[str] = (), *, expected: bool = False) -> str | None:
    """What joins labels in these strings, if anything does.

    Args:
        known: labels that are known to be single.
        expected: whether the task is known to be multi-label, so that less evidence will do.
    """
    if not expected and _have_decimal_commas(labels):
        return None
    alone = {*labels, *known}
    unknown = set(labels) - set(known)
    for separator in _SEPARATORS:
        cut = _cut(unknown, separator)
        if any(_has_known_parts(label, parts, alone) for label, parts in cut.items()):
            return separator
        if 2 * len(cut) >= len(unknown) and _parts_move(cut.values()):
            return separator
    if expected:
        for separator in _SEPARATORS:
            if _cut(unknown, separator):
                return separator
    for separator in _WEAK_SEPARATORS:
        combinations = list(_cut(unknown, separator).values())
        if _are_combinations(combinations, alone) or (expected and _share_parts(combinations, alone, known)):
            return separator
    return None


def may_be_joined(labels: Collection[str]) -> list[str]:
    """Of classes that were not taken apart, those that hold another class's name as a word, if there are several."""
    found = [label for label, parts in _cut(labels, " ").items() if any(part in labels for part in parts)]
    return sorted(found) if len(found) >= _DOUBTFUL_COMBINATIONS else []


def _cut(labels: Collection[str], separator: str) -> dict[str, list[str]]:
    """The parts of those labels that the separator cuts into several."""
    cut = {label: split_labels(label, separator) for label in labels if separator in label}
    return {label: parts for label, parts in cut.items() if len(parts) > 1}


def _has_known_parts(label: str, parts: list[str], alone: set[str]) -> bool:
    if " " in label:  # "Arts, Culture" may be one class beside "Arts"
        return alone.issuperset(parts)
    return not alone.isdisjoint(parts)


def _parts_move(combinations: Collection[list[str]]) -> bool:
    """Whether a part comes first in one label and later in another, as the levels of "Food|Tea" never do."""
    firsts = {parts[0] for parts in combinations}
    return any(not firsts.isdisjoint(parts[1:]) for parts in combinations)


def _are_combinations(combinations: list[list[str]], alone: set[str]) -> bool:
    if len(combinations) < 2:  # "science fiction" may be one class beside "science" and "fiction"
        return False
    parts = list(chain.from_iterable(combinations))
    if sum(part in alone for part in parts) > _MOSTLY_ALONE * len(parts):
        return True
    return len(combinations) > _MANY_COMBINATIONS * len(set(parts)) and _parts_move(combinations)


def _share_parts(combinations: list[list[str]], alone: set[str], known: Collection[str]) -> bool:
    """Whether some label is made only of parts that occur elsewhere too."""
    if known:
        return any(set(known).issuperset(parts) for parts in combinations)
    counts = Counter(chain(alone, *combinations))
    return any(all(counts[part] > 1 for part in parts) for parts in combinations)


def _have_decimal_commas(labels: Collection[str]) -> bool:
    """Whether "3,5" is three and a half among these labels, rather than the classes 3 and 5."""
    numbers = [number for number in map(_DECIMAL_COMMA.fullmatch, labels) if number]
    if any(label.count(",") > 1 for label in labels):
        return False
    pairs = [(number[1], number[2]) for number in numbers if number[2]]
    if not pairs:
        return False
    fractions = {fraction for _, fraction in pairs}
    if fractions <= {"0", "5", "25", "75"} or any(whole == fraction for whole, fraction in pairs):
        return True
    wholes = {number[1] for number in numbers}
    return 2 * len(fractions & wholes) <= len(fractions)  # a class that comes second also comes first, or alone
