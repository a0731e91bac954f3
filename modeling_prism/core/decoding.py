"""The best well-formed sequence of IOB2 tags, as scores whose argmax it is. Needs no torch."""

from collections.abc import Sequence

import numpy as np

from .packing import time_major
from .spans import is_span_scheme, split_tag

_ILLEGAL = -1e4
_MARGIN = 1e-5  # keeps ties, and a softmax's rounding, from moving an argmax off the best path


def max_marginals(scores: np.ndarray, lengths: np.ndarray, labels: Sequence[str]) -> np.ndarray:
    """For each word and tag, how far the best legal path through that tag falls short of the best one.

    The best path has the value 0 and all else is below it, so an argmax, which is all that `pipeline()` takes,
    is Viterbi's path, and a softmax is a confidence. Plain tags have no illegal path and keep their scores.

    Args:
        scores: (words, labels), the texts one after another.
        lengths: the number of words in each text.
    """
    if not is_span_scheme(labels) or not len(scores):
        return scores
    parts = [split_tag(label) for label in labels]
    ids = {part: number for number, part in enumerate(parts)}
    pairs = [(ids["B", kind], ids[prefix, kind]) for prefix, kind in parts if prefix == "I" and ("B", kind) in ids]
    begin, inside = np.array(pairs, dtype=np.int64).reshape(-1, 2).T  # inside[k] may follow only begin[k] or itself
    free = np.setdiff1d(np.arange(len(labels)), inside)

    order, steps = time_major(lengths)
    own = np.ascontiguousarray(scores[order].T, dtype=np.float32)  # (labels, words)

    before = own.copy()  # the best path up to and with each word; each column's maximum is kept at 0
    for step, (start, count) in enumerate(steps):
        now = before[:, start : start + count]
        if step:
            last = before[:, steps[step - 1][0] : steps[step - 1][0] + count]
            now[inside] += np.maximum(last[begin], last[inside])
        else:
            now[inside] = -np.inf
        now -= now.max(axis=0)

    after = np.zeros_like(own)  # the best path from the next word on, less the best one that any tag may lead to
    path = before.argmax(axis=0)
    opener = np.full(len(labels), -1)
    opener[inside] = begin
    for (start, count), (previous, _) in zip(steps[:0:-1], steps[-2::-1], strict=True):
        rest = own[:, start : start + count] + after[:, start : start + count]
        gain = np.maximum(rest[inside] - rest[free].max(axis=0), 0)
        after[begin, previous : previous + count] = after[inside, previous : previous + count] = gain
        if (texts := np.flatnonzero(opener[path[start : start + count]] >= 0)).size:
            tags, columns = path[start + texts], previous + texts
            path[columns] = np.where(before[opener[tags], columns] >= before[tags, columns], opener[tags], tags)

    return shortfalls(before + after, path, order)


def shortfalls(marginals: np.ndarray, path: np.ndarray, order: np.ndarray) -> np.ndarray:
    """(words, labels), 0 on `path` and below it elsewhere, from (labels, words) in the `order` of `time_major`."""
    marginals = np.clip(marginals - marginals.max(axis=0), _ILLEGAL, -_MARGIN)
    marginals[path, np.arange(len(path))] = 0
    result = np.empty(marginals.shape[::-1], dtype=np.float32)
    result[order] = marginals.T
    return result
