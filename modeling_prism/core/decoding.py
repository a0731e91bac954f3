"""Which tag may follow which, and the best well-formed sequence of tags. Needs no torch.

inference/native/c/viterbi.c does the same for the native engine, one text at a time.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .packing import time_major
from .spans import is_span_scheme, split_tag
from .tables import chunks

_ILLEGAL = -1e4
_MARGIN = 1e-5  # keeps ties, and a softmax's rounding, from moving an argmax off the best path
_LAST_WORD = {"B": "S", "I": "E"}  # BIOES's prefix for a word that ends its span
_CACHED_SUMS = 2**16  # as many floats as fit in the processor's cache


class Links(NamedTuple):
    """The steps within a span: tag `targets[k]` may follow tag `sources[k]`. No tag has over two in either role."""

    sources: np.ndarray
    targets: np.ndarray


class Chain:
    """The tags that a tagger scores, and the legal steps between them.

    The tags are the labels. A CRF over IOB2 labels adds BIOES's S and E for a span's last word, after the labels.
    A step is either one of the few `links`, or leads from any `closing` tag to any `opening` one. Without a CRF
    all of those score the same, so decoding is linear in the number of labels.

    Attributes:
        labels: how many of the `tags` are labels.
        label_of: (tags,) the label that each tag is shown as.
        opening: (tags,) whether a text, or what follows a span, may start with the tag.
        closing: (tags,) whether a text or a span may end with the tag.
    """

    def __init__(self, labels: Sequence[str], *, crf: bool = True) -> None:
        has_spans = is_span_scheme(labels)
        parts = [split_tag(label) if has_spans else ("O", "") for label in labels]
        twins = [number for number, (prefix, _) in enumerate(parts) if crf and prefix != "O"]
        parts += [(_LAST_WORD[parts[number][0]], parts[number][1]) for number in twins]
        self.labels = len(labels)
        self.label_of = np.array([*range(len(labels)), *twins], dtype=np.int64)
        self.tags = [*labels, *(_LAST_WORD[labels[number][0]] + labels[number][1:] for number in twins)]

        # A type without a B label, as in the IO scheme, opens with its I.
        numbers = {part: number for number, part in enumerate(parts)}
        self.opening = np.array([prefix not in "IE" or ("B", kind) not in numbers for prefix, kind in parts])
        self.closing = np.array([not crf or prefix not in "BI" for prefix, _ in parts])
        pairs = [
            (numbers[earlier, kind], target)
            for target, (prefix, kind) in enumerate(parts)
            for earlier in "BI"
            if prefix in "IE" and (earlier, kind) in numbers
        ]
        self.links = Links(*np.array(pairs, dtype=np.int64).reshape(-1, 2).T)
        self._types = np.unique([kind for _, kind in parts], return_inverse=True)[1]

    @cached_property
    def legal(self) -> np.ndarray:
        """(tags + 1, tags + 1): whether tag j may follow tag i. The last row and column are a text's edges."""
        legal = np.outer(np.append(self.closing, True), np.append(self.opening, True))
        legal[self.links] = True
        return legal

    def agreeing(self, labels: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """(words, tags): the tags that show as each word's label, and all tags where the label is negative."""
        known = labels >= 0
        own = np.where(known, labels, 0)
        agree = (own[:, None] == self.label_of) | ~known[:, None]

        # An I that continues nothing opens a span, so it may be any tag of its type.
        is_first = np.zeros(len(labels), dtype=bool)
        text_starts = np.cumsum(lengths) - lengths
        is_first[text_starts[lengths > 0]] = True
        types = self._types[own]
        follows_other_type = np.roll(known, 1) & (np.roll(types, 1) != types)
        stray = known & ~self.opening[own] & (is_first | follows_other_type)
        agree[stray] = types[stray, None] == self._types
        return agree

    def steps(self, transitions: np.ndarray | None) -> tuple["Step", "Step"]:
        """The step to the next word, and the step to the word before."""
        reversed_links = Links(self.links.targets, self.links.sources)
        reversed_transitions = None if transitions is None else transitions.T
        forwards = Step(self.closing, self.opening, self.links, transitions)
        return forwards, Step(self.opening, self.closing, reversed_links, reversed_transitions)

    def max_marginals(
        self, scores: np.ndarray, lengths: np.ndarray, transitions: np.ndarray | None = None
    ) -> np.ndarray:
        """(words, labels): how far the best legal path through each label falls short of the best path of all.

        The best path has the value 0 and all else is below it, so an argmax, which is all that `pipeline()` takes,
        is Viterbi's path, and a softmax is a confidence. Tags that don't depend on each other keep their scores.

        Args:
            scores: (words, tags), the texts one after another.
            lengths: the number of words in each text.
            transitions: (tags + 1, tags + 1), laid out as `legal`, if there is a CRF.
        """
        if not len(scores) or (transitions is None and self.opening.all()):
            return scores[:, : self.labels]
        forwards, backwards = self.steps(transitions)

        # All texts take each step together. A position's texts are the first ones of the position before.
        order, positions = time_major(lengths)
        neighbours = [
            (slice(previous, previous + count), slice(start, start + count))
            for (previous, _), (start, count) in pairwise(positions)
        ]
        own = scores[order].astype(np.float32)

        before = own.copy()  # the best path up to and with each word
        before[: positions[0][1]] += forwards.from_edge
        for previous, current in neighbours:
            before[current] = _peak_at_zero(own[current] + forwards(before[previous]))

        after = np.tile(backwards.from_edge, (len(own), 1))  # the best path from the next word on
        path = (before + after).argmax(axis=1)  # so far right only at each text's last word
        for previous, current in reversed(neighbours):
            after[previous] = _peak_at_zero(backwards(own[current] + after[current]))
            path[previous] = forwards.best_sources(before[previous], path[current])

        by_tag = _peak_at_zero(before + after)
        by_label = by_tag[:, : self.labels]
        twins = self.label_of[self.labels :]
        by_label[:, twins] = np.maximum(by_label[:, twins], by_tag[:, self.labels :])
        shortfalls = np.clip(by_label, _ILLEGAL, -_MARGIN)
        shortfalls[np.arange(len(path)), self.label_of[path]] = 0
        result = np.empty_like(shortfalls)
        result[order] = shortfalls
        return result


class Step:
    """Extends paths by one word, in one direction. Any of the tags in `leaving` may lead to any in `entering`.

    Attributes:
        from_edge: (tags,) the score of each tag as the first one in this direction.
        block: (leaving, entering) the scores of those steps, or None where all are 0.
        sources, weights: (2, tags) each tag's links and their scores, with -inf where it has fewer.
    """

    def __init__(self, leaving: np.ndarray, entering: np.ndarray, links: Links, transitions: np.ndarray | None) -> None:
        self.leaving, self.entering = np.flatnonzero(leaving), np.flatnonzero(entering)
        self._is_entering = entering
        self.from_edge = np.where(entering, 0, -np.inf).astype(np.float32)
        self.block = None
        if transitions is not None:
            self.from_edge += transitions[-1, :-1]
            self.block = transitions[np.ix_(self.leaving, self.entering)].astype(np.float32)

        is_second = np.ones(len(links.targets), dtype=np.int64)
        is_second[np.unique(links.targets, return_index=True)[1]] = 0
        self.sources = np.zeros((2, len(entering)), dtype=np.int64)
        self.weights = np.full((2, len(entering)), -np.inf, dtype=np.float32)
        self.sources[is_second, links.targets] = links.sources
        self.weights[is_second, links.targets] = 0 if transitions is None else transitions[links]

    def __call__(self, paths: np.ndarray) -> np.ndarray:
        """(texts, tags): for each tag j, the maximum over i of `paths[text, i]` plus the score of j after i."""
        best = (paths[:, self.sources] + self.weights).max(axis=1)
        left = paths[:, self.leaving]
        if self.block is None:
            entered = left.max(axis=1, keepdims=True)
        else:
            parts = chunks(len(paths), max(1, _CACHED_SUMS // self.block.size))
            entered = np.concatenate([(left[part, :, None] + self.block).max(axis=1) for part in parts])
        best[:, self.entering] = np.maximum(best[:, self.entering], entered)
        return best

    def best_sources(self, paths: np.ndarray, tags: np.ndarray) -> np.ndarray:
        """(texts,): the i behind that maximum, for one tag j of each text."""
        step_scores = np.full_like(paths, -np.inf)
        enters = np.flatnonzero(self._is_entering[tags])
        columns = np.searchsorted(self.entering, tags[enters])
        step_scores[enters[:, None], self.leaving] = 0 if self.block is None else self.block.T[columns]
        texts = np.arange(len(paths))
        for sources, weights in zip(self.sources[:, tags], self.weights[:, tags], strict=True):
            step_scores[texts, sources] = np.maximum(step_scores[texts, sources], weights)
        return (paths + step_scores).argmax(axis=1)


def _peak_at_zero(paths: np.ndarray) -> np.ndarray:
    """Only differences matter, and a long text's sums would lose them to rounding."""
    return paths - paths.max(axis=1, keepdims=True)
