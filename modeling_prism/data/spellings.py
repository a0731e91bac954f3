"""Labels that are spelt in more than one way."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from .base import Examples


def with_one_spelling(splits: Sequence[Examples], column: str, known: Collection[str] = ()) -> Sequence[Examples]:
    """The splits with all accents composed, if some labels have them so and others not, which nobody could see.

    Labels that are all decomposed stay so, unless the `known` labels of a model are not.
    """
    labels = set(known)
    for split in splits:
        for value in split.columns[column]:
            labels.update(value if isinstance(value, list) else [value or ""])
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


def find_twins(counts: Counter[str]) -> dict[str, str]:
    """Each label that differs from a commoner one only in letter case, width or a full stop, and that one."""
    commonest: dict[str, str] = {}
    twins: dict[str, str] = {}
    for label, _ in counts.most_common():
        usual = commonest.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip("."), label)
        if usual != label:
            twins[label] = usual
    return twins
