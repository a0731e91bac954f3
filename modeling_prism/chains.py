"""The tags inside a CRF, which of them may follow which, and the best sequence of them. Needs no torch."""

from collections.abc import Sequence

import numpy as np

from .decoding import shortfalls
from .packing import time_major
from .spans import is_span_scheme, split_tag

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
        steps_between = np.where(self.legal, transitions, -np.inf).astype(np.float32)
        inner = steps_between[:-1, :-1]
        order, steps = time_major(lengths)
        own = np.ascontiguousarray(scores[order].T, dtype=np.float32)  # (tags, words)

        before = own.copy()  # the best path up to and with each word; each column's maximum is kept at 0
        for step, (start, count) in enumerate(steps):
            now, last = before[:, start : start + count], steps[step - 1][0]
            now += _best_step(before[:, last : last + count], inner) if step else steps_between[-1, :-1, None]
            now -= now.max(axis=0)

        after = np.repeat(steps_between[:-1, -1:], own.shape[1], axis=1)  # the best path from the next word on
        path = (before + after).argmax(axis=0)
        for (start, count), (last, _) in zip(steps[:0:-1], steps[-2::-1], strict=True):
            now, previous = slice(start, start + count), slice(last, last + count)
            rest = _best_step(own[:, now] + after[:, now], inner.T)
            after[:, previous] = rest - rest.max(axis=0)
            path[previous] = (before[:, previous] + inner[:, path[now]]).argmax(axis=0)

        marginals, last_words = np.split(before + after, [self.labels])
        twins = self.label_of[self.labels :]
        marginals[twins] = np.maximum(marginals[twins], last_words)
        return shortfalls(marginals, self.label_of[path], order)


def _best_step(paths: np.ndarray, transitions: np.ndarray) -> np.ndarray:
    """(tags, texts): for each j, the maximum over i of `paths[i] + transitions[i, j]`."""
    width = max(1, 2**17 // transitions.size)  # so that the sums stay in the processor's cache
    parts = (paths[:, None, start : start + width] for start in range(0, paths.shape[1], width))
    return np.concatenate([(part + transitions[:, :, None]).max(axis=0) for part in parts], axis=1)
