"""Variants of a tagger's training sentences, so that it also reads text that is written or cut in another way."""

from collections.abc import Callable, Sequence

import numpy as np
from datasets import Dataset

from ...core.spans import split_tag
from ...core.words import WordFinder
from .language import UNSPACED_LETTER

# Of the sentences, drawn anew in each epoch. A tagger that never sees them finds almost no name in lower-cased text.
LOWER_SHARE, UPPER_SHARE = 0.05, 0.03
# Raw Chinese is cut into characters, whatever the words of the training data.
RECUT_SHARE = 0.35


def varied(train: Dataset, *, pattern: str, seed: Sequence[int]) -> tuple[list[int], Dataset]:
    """Some row numbers, and the rows that stand in for them for one epoch."""
    draws = np.random.default_rng(seed).random(len(train))
    rows = np.flatnonzero(draws < LOWER_SHARE + UPPER_SHARE + RECUT_SHARE).tolist()
    sentences = train.select_columns(["tokens", "tags"])[rows]
    finder = WordFinder(pattern)

    changed: list[int] = []
    columns: dict[str, list[list[str]]] = {"tokens": [], "tags": []}
    for row, words, tags in zip(rows, sentences["tokens"], sentences["tags"], strict=True):
        if draws[row] < LOWER_SHARE + UPPER_SHARE:
            recase = str.lower if draws[row] < LOWER_SHARE else str.upper
            new_words, new_tags = [recase(word) for word in words], tags
        elif UNSPACED_LETTER.search("".join(words)):
            new_words, new_tags = recut(words, tags, finder.words)
        else:
            continue
        if new_words != words:
            changed.append(row)
            columns["tokens"].append(new_words)
            columns["tags"].append(new_tags)
    return changed, Dataset.from_dict(columns)


def recut(words: list[str], tags: list[str], cut: Callable[[str], list[str]]) -> tuple[list[str], list[str]]:
    """Chinese and Japanese words in the parts that `cut` gives. The later parts of a word continue its span."""
    new_words, new_tags = [], []
    for word, tag in zip(words, tags, strict=True):
        parts = cut(word) if UNSPACED_LETTER.search(word) else []
        if len(parts) < 2:
            parts = [word]
        later_tag = f"I{tag[1:]}" if split_tag(tag)[0] == "B" else tag
        new_words += parts
        new_tags += [tag] + [later_tag] * (len(parts) - 1)
    return new_words, new_tags
