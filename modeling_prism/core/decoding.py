"""The best well-formed sequence of IOB2 tags, as scores whose argmax it is. Needs no torch."""

from collections.abc import Sequence

import numpy as np

from .packing import time_major
from .spans import is_span_scheme, split_tag
from .tables import chunks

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


_LAST_WORD = {"B": "S", "I": "E"}


class Chain:
    """Plain labels are their own tags. IOB2 labels get BIOES's S and E for a span's last word, after the labels.

    Attributes:
        labels: how many of the `tags` are labels.
        label_of: (tags,) the label that each tag is shown as.
        legal: (tags + 1, tags + 1) whether tag j may follow tag i. The last row and column are a text's edges.
    """

    def __init__(self, labels: Sequence[str]) -> None:
        parts = [split_tag(label) if is_span_scheme(labels) else ("O", "") for label in labels]
        spanning = [number for number, (prefix, _) in enumerate(parts) if prefix != "O"]
        self.label_of = np.array([*range(len(labels)), *spanning], dtype=np.int64)
        self.tags = [*labels, *(_LAST_WORD[labels[number][0]] + labels[number][1:] for number in spanning)]
        # A type without a B label, as in the IO scheme, opens with its I.
        parts += [(_LAST_WORD[parts[number][0]], parts[number][1]) for number in spanning] + [("O", "")]
        prefixes, self._kinds = (np.array(column) for column in zip(*parts, strict=True))
        is_open, continues = np.isin(prefixes, ("B", "I")), np.isin(prefixes, ("I", "E"))
        self._continues = continues & np.isin(self._kinds, self._kinds[prefixes == "B"])
        same_kind = self._kinds[:, None] == self._kinds
        self.legal = np.where(is_open[:, None], continues & same_kind, ~self._continues)
        self.labels = len(labels)

    def agreeing(self, labels: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """(words, tags): those that show as each word's label. An I that continues nothing may open a span."""
        known = labels >= 0
        own = np.where(known, labels, -1)
        previous = np.roll(own, 1)
        is_first = np.zeros(len(own), dtype=bool)
        is_first[(np.cumsum(lengths) - lengths)[lengths > 0]] = True
        stray = self._continues[own] & (is_first | (np.roll(known, 1) & (self._kinds[previous] != self._kinds[own])))
        agree = (own[:, None] == self.label_of) | ~known[:, None]
        agree[stray] = self._kinds[own[stray], None] == self._kinds[:-1]
        return agree

    def max_marginals(self, scores: np.ndarray, lengths: np.ndarray, transitions: np.ndarray) -> np.ndarray:
        """(words, labels) from (words, tags), with the meaning that `decoding.max_marginals` gives them."""
        if not len(scores):
            return np.zeros((0, self.labels), dtype=np.float32)
        between = np.where(self.legal, transitions, -np.inf).astype(np.float32)
        inner, closing, opening = between[:-1, :-1], self.legal[:-1, -1], self.legal[-1, :-1]
        forwards, backwards = _Step(inner, closing, opening), _Step(inner.T, opening, closing)
        order, steps = time_major(lengths)
        own = scores[order].astype(np.float32)

        before = own.copy()  # the best path up to and with each word; each row's maximum is kept at 0
        for step, (start, count) in enumerate(steps):
            now, last = before[start : start + count], steps[step - 1][0]
            now += forwards(before[last : last + count]) if step else between[-1, :-1]
            now -= now.max(axis=1, keepdims=True)

        after = np.tile(between[:-1, -1], (len(own), 1))  # the best path from the next word on
        path = (before + after).argmax(axis=1)
        for (start, count), (last, _) in zip(steps[:0:-1], steps[-2::-1], strict=True):
            now, previous = slice(start, start + count), slice(last, last + count)
            rest = backwards(own[now] + after[now])
            after[previous] = rest - rest.max(axis=1, keepdims=True)
            path[previous] = (before[previous] + inner.T[path[now]]).argmax(axis=1)

        marginals, last_words = np.split((before + after).T.copy(), [self.labels])
        twins = self.label_of[self.labels :]
        marginals[twins] = np.maximum(marginals[twins], last_words)
        return shortfalls(marginals, self.label_of[path], order)


class _Step:
    """For each text and tag j, the maximum over i of `paths[text, i] + transitions[i, j]`.

    Only the block of `rows` and `columns`, the steps between spans, is dense. Within a span, j has at most two i.
    """

    def __init__(self, transitions: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> None:
        self._rows, self._columns = np.flatnonzero(rows), np.flatnonzero(columns)
        self._block = transitions[np.ix_(self._rows, self._columns)].copy()
        within = np.where(rows[:, None] & columns, -np.inf, transitions)
        self._sources = within.argsort(axis=0)[-2:]
        self._weights = np.take_along_axis(within, self._sources, axis=0)

    def __call__(self, paths: np.ndarray) -> np.ndarray:
        best = (paths[:, self._sources] + self._weights).max(axis=1)
        closed = paths.take(self._rows, axis=1)[:, :, None]
        for part in chunks(len(paths), max(1, 2**16 // self._block.size)):  # sums that fit in the processor's cache
            best[part, self._columns] = np.maximum(best[part, self._columns], (closed[part] + self._block).max(axis=1))
        return best
