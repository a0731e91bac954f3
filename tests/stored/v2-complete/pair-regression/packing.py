"""Laying texts of any lengths out for work that goes word by word, with little padding. Needs no torch."""

from collections.abc import Iterator

import numpy as np

# The most in a group, which bounds its memory. The words include the padding.
_GROUP_TEXTS = 256
_GROUP_WORDS = 16384
# What a position and a group cost beside the work on their words, as a number of words.
_STEP_COST = 3
_GROUP_COST = 48
_LEAST_SAVING = 1 / 8  # of a group's padded words. The costs are estimates, so a smaller saving may be none


def length_groups(lengths: np.ndarray) -> Iterator[np.ndarray]:
    """The numbers of the texts that are not empty, longest first, in groups that are small once padded."""
    longest_first = np.argsort(-lengths, kind="stable")
    texts = longest_first[: np.count_nonzero(lengths)]
    while len(texts):
        longest = lengths[texts[0]]
        count = min(_GROUP_TEXTS, max(1, _GROUP_WORDS // longest))
        yield from _split_by_length(texts[:count], lengths[texts[:count]])
        texts = texts[count:]


def _split_by_length(texts: np.ndarray, lengths: np.ndarray) -> Iterator[np.ndarray]:
    """Separate the longest texts from the others, where the padding saved is worth another group."""
    # With a cut before text i, that text and all after it are padded to lengths[i] instead of lengths[0].
    texts_after_cut = np.arange(len(texts), 0, -1)
    padding_saved = (lengths[0] - lengths) * texts_after_cut
    savings = padding_saved - _STEP_COST * lengths - _GROUP_COST
    cut = int(savings.argmax())
    padded_words = lengths[0] * len(texts)
    if savings[cut] < _LEAST_SAVING * padded_words:
        yield texts
    else:
        yield from _split_by_length(texts[:cut], lengths[:cut])
        yield from _split_by_length(texts[cut:], lengths[cut:])


def time_major(lengths: np.ndarray) -> tuple[np.ndarray, list[tuple[int, int]]]:
    """Order the words by position, the longest text first, and give each position's (start, count) in that order.

    For the lengths [1, 3, 2], the order is [1, 4, 0, 2, 5, 3] and the positions are [(0, 3), (3, 2), (5, 1)].
    """
    longest_first = np.argsort(-lengths, kind="stable")
    text_starts = (np.cumsum(lengths) - lengths)[longest_first]
    ended = np.cumsum(np.bincount(lengths))[:-1]  # how many texts have no word at each position
    counts = len(lengths) - ended
    starts = np.cumsum(counts) - counts

    # For each word of the new order: its position in its text, and that text's rank by length.
    positions = np.repeat(np.arange(len(counts)), counts)
    ranks = np.arange(len(positions)) - starts[positions]
    order = text_starts[ranks] + positions
    return order, list(zip(starts.tolist(), counts.tolist(), strict=True))
