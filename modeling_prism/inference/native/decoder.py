"""Viterbi in compiled code: a twin of `Chain.max_marginals`, which also gives the best path and the confidences."""

import math
from typing import Any

import numpy as np
from numba import float32, int64, uint64

from ...core.decoding import Chain
from ..engine import Tags, best_tags
from .kernels import check_counts, check_indices, require
from .simd import WIDTH, compiled, fma, inlined, load, reads, repeated, store, sum_of, writes

_ILLEGAL, _MARGIN = -1e4, 1e-5  # as in core/decoding.py
_MOST_FREE_TAGS = 256  # without a CRF, NumPy's decoding is linear in the number of tags, and this is quadratic
_FORWARDS, _BACKWARDS = range(2)

Array = np.ndarray


@inlined
def _exp(x: Any) -> Any:
    """For x up to 0, within 2e-6: the Taylor series at x / 32, squared five times."""
    x = max(x, -30) * (1 / 32)
    power = fma(fma(fma(fma(1 / 24, x, 1 / 6), x, 1 / 2), x, 1), x, 1)
    for _ in range(5):
        power = power * power
    return power


@inlined
def _extend(paths: Array, row: int, steps: Any, direction: int, extended: Array) -> None:
    """Set `extended[j]` to the maximum over i of `paths[row, i]` plus the score of the step from i to j."""
    firsts, sources, weights, free_tag = steps
    # Only differences matter, and a long text's sums would lose them to rounding.
    shift = -paths[row, uint64(free_tag)]
    for block in range(firsts.shape[1] - 1):
        best = repeated(-math.inf)
        for step in range(uint64(firsts[direction, block]), uint64(firsts[direction, block + 1])):
            best = max(best, paths[row, uint64(sources[step])] + load(weights, (int64(step), 0)))
        store(extended, (block * WIDTH,), best + shift)


@inlined
def _subtract_peak(marginals: Array, place: int, label: int) -> float:
    """Turn a word's row into how far each label falls short of the chosen `label`, and give the confidence in that."""
    peak = marginals[place, label]
    marginals[place, label] = -math.inf
    others = repeated(0)
    for column in range(0, marginals.shape[1], WIDTH):
        shortfall = load(marginals, (place, column)) + -peak
        shortfall = min(max(shortfall, _ILLEGAL), -_MARGIN)
        store(marginals, (place, column), shortfall)
        others = others + _exp(shortfall)
    marginals[place, label] = 0
    return 1 / (1 + sum_of(others))


@compiled(
    *(reads(int64), reads(float32, 2), reads(int64, 2), reads(int64), reads(float32, 2), int64),
    *(reads(float32, 2), reads(int64), writes(int64), writes(float32), writes(float32, 2)),
    allocates=True,
)
def _viterbi(
    label_of: Array,
    transitions: Array,
    firsts: Array,
    sources: Array,
    weights: Array,
    free_tag: int,
    scores: Array,
    lengths: Array,
    labels: Array,
    confidences: Array,
    marginals: Array,
) -> None:
    """The first six arguments are `Decoder`'s, and the last three are written as `Tags`."""
    count = len(label_of)
    width = scores.shape[1]
    require(len(scores) == len(labels) == len(confidences) == len(marginals) and marginals.shape[1] % WIDTH == 0)
    require(count <= width == (firsts.shape[1] - 1) * WIDTH and transitions.shape == (count + 1, count + 1))
    check_indices(label_of, marginals.shape[1])
    check_counts(lengths, len(scores))
    longest = 0
    for length in lengths:
        longest = max(longest, length)
    steps = (firsts, sources, weights, free_tag)
    before = np.empty((longest, width), dtype=np.float32)  # the best path up to and with each word
    onwards = np.empty((1, width), dtype=np.float32)  # the best path from a word on
    neighbour = np.zeros(width, dtype=np.float32)  # the best path that ends just before a word, or starts just after
    start = 0
    for length in lengths:
        for tag in range(count):
            neighbour[tag] = transitions[count, tag]
        for word in range(length):
            for tag in range(0, width, WIDTH):
                store(before, (word, tag), load(neighbour, (tag,)) + load(scores, (start + word, tag)))
            _extend(before, word, steps, _FORWARDS, neighbour)

        following = count  # the sequence's end
        for tag in range(count):
            neighbour[tag] = transitions[tag, count]
        for word in range(length - 1, -1, -1):
            place = start + word
            for label in range(0, marginals.shape[1], WIDTH):
                store(marginals, (place, label), repeated(-math.inf))
            chosen, best = 0, float32(-math.inf)
            for tag in range(count):
                arrival = before[word, tag] + transitions[tag, following]
                if arrival > best:
                    chosen, best = tag, arrival
                shown = uint64(label_of[tag])
                marginals[place, shown] = max(marginals[place, shown], before[word, tag] + neighbour[tag])
            labels[place] = label_of[chosen]
            following = chosen
            for tag in range(0, width, WIDTH):
                store(onwards, (0, tag), load(neighbour, (tag,)) + load(scores, (place, tag)))
            _extend(onwards, 0, steps, _BACKWARDS, neighbour)

        for place in range(start, start + length):
            confidences[place] = _subtract_peak(marginals, place, labels[place])
        start += length


class Decoder:
    """A chain's legal steps, laid out for vectors.

    The tags are sorted so that those which open a span lie together, and so do those which close one. For each block
    of `WIDTH` tags, `firsts` then points to the few `sources` that may lead into it, and their `weights`.

    Attributes:
        order: of the tags in the scores that it takes, which are padded to whole vectors.
    """

    def __init__(self, chain: Chain, transitions: Array | None) -> None:
        self._chain = chain
        self._arrays = None
        count = len(chain.tags)
        self.order = np.arange(count)
        if transitions is None and (chain.opening.all() or count > _MOST_FREE_TAGS):
            return
        kinds = np.where(chain.opening, chain.closing, 3 - chain.closing)  # B, then O and S, then E, then I
        self.order = np.argsort(kinds, kind="stable")
        with_edge = np.append(self.order, count)
        steps = np.where(chain.legal, 0 if transitions is None else transitions, -np.inf)
        steps = np.ascontiguousarray(steps[np.ix_(with_edge, with_edge)], dtype=np.float32)

        inner = steps[:-1, :-1]
        both = np.pad([inner, inner.T], [(0, 0), (0, 0), (0, -count % WIDTH)], constant_values=-np.inf)
        blocks = both.reshape(2, count, -1, WIDTH).swapaxes(1, 2)  # (direction, block, source, target)
        is_used = np.isfinite(blocks).any(axis=3)
        ends = is_used.sum(axis=2).cumsum().reshape(2, -1)
        firsts = np.column_stack([[0, ends[0, -1]], ends])
        sources = np.nonzero(is_used)[2].copy()
        free_tag = int((kinds == 0).sum())  # it may stand anywhere, so its path is never far from the best
        self._arrays = chain.label_of[self.order], steps, firsts, sources, blocks[is_used], free_tag

    def __call__(self, scores: Array, lengths: Array) -> Tags:
        chain = self._chain
        if self._arrays is None:
            return best_tags(chain.max_marginals(scores[:, : len(chain.tags)], lengths))
        labels = np.empty(len(scores), np.int64)
        confidences = np.empty(len(scores), np.float32)
        marginals = np.empty((len(scores), chain.labels + -chain.labels % WIDTH), np.float32)
        _viterbi(*self._arrays, scores, lengths, labels, confidences, marginals)
        return Tags(labels, confidences, marginals[:, : chain.labels])
