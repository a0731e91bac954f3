"""Laying texts of any lengths out for work that goes word by word, with little padding. Needs no torch."""

from collections.abc import Iterator

import numpy as np

_GROUP_TEXTS, _GROUP_WORDS = 256, 16384
_STEP_COST, _GROUP_COST = 3, 48  # beside the work on their words, as a number of words


def length_groups(lengths: np.ndarray) -> Iterator[np.ndarray]:
    """The numbers of the texts that are not empty, longest first, in groups that are small once padded."""
    texts = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    while len(texts):
        count = min(_GROUP_TEXTS, max(1, _GROUP_WORDS // lengths[texts[0]]))
        yield from _parted(texts[:count], lengths[texts[:count]])
        texts = texts[count:]


def _parted(texts: np.ndarray, lengths: np.ndarray) -> Iterator[np.ndarray]:
    """Part the longest texts from the others, where the padding saved is worth another group."""
    saved = (lengths[0] - lengths) * np.arange(len(texts), 0, -1) - _STEP_COST * lengths - _GROUP_COST
    cut = int(saved.argmax())
    if saved[cut] < lengths[0] * len(texts) / 8:
        yield texts
    else:
        yield from _parted(texts[:cut], lengths[:cut])
        yield from _parted(texts[cut:], lengths[cut:])


def time_major(lengths: np.ndarray) -> tuple[np.ndarray, list[tuple[int, int]]]:
    """Order the words by position, the longest text first, and give each position's (start, count) in that order."""
    longest_first = np.argsort(-lengths, kind="stable")
    text_starts = (np.cumsum(lengths) - lengths)[longest_first]
    counts = len(lengths) - np.cumsum(np.bincount(lengths))[:-1]
    starts = np.cumsum(counts) - counts
    positions = np.repeat(np.arange(len(counts)), counts)
    order = text_starts[np.arange(len(positions)) - starts[positions]] + positions
    return order, list(zip(starts.tolist(), counts.tolist(), strict=True))
