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
def _extend(paths: Array, steps: Any, direction: int, last: int, word: int, scores: Array) -> None:
    """For each tag, score the best path that ends with it at `word`, from the paths to the `last` word before it."""
    firsts, sources, weights, free_tag = steps
    # Only differences matter, and a long text's sums would lose them to rounding.
    shift = -paths[direction, last, free_tag]
    for block in range(firsts.shape[1] - 1):
        best = repeated(-math.inf)
        for step in range(uint64(firsts[direction, block]), uint64(firsts[direction, block + 1])):
            best = max(best, paths[direction, last, uint64(sources[step])] + load(weights, (int64(step), 0)))
        store(paths, (direction, word, block * WIDTH), best + (load(scores, (word, block * WIDTH)) + shift))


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
    paths = np.empty((2, longest, width), dtype=np.float32)  # the best up to each word, and the best from it on
    start = 0
    for length in lengths:
        if not length:
            continue
        own = scores[start : start + length]
        for tag in range(count):
            paths[_FORWARDS, 0, tag] = transitions[count, tag] + own[0, tag]
            paths[_BACKWARDS, length - 1, tag] = transitions[tag, count] + own[length - 1, tag]
        for word in range(1, length):  # the processor overlaps the two directions
            _extend(paths, steps, _FORWARDS, word - 1, word, own)
            _extend(paths, steps, _BACKWARDS, length - word, length - word - 1, own)

        following = count  # the sequence's end
        for word in range(length - 1, -1, -1):
            place = start + word
            for label in range(0, marginals.shape[1], WIDTH):
                store(marginals, (place, label), repeated(-math.inf))
            chosen, best = 0, float32(-math.inf)
            for tag in range(count):
                before = paths[_FORWARDS, word, tag]
                if before + transitions[tag, following] > best:
                    chosen, best = tag, before + transitions[tag, following]
                through = before + (paths[_BACKWARDS, word, tag] - own[word, tag])
                shown = uint64(label_of[tag])
                marginals[place, shown] = max(marginals[place, shown], through)
            labels[place] = label_of[chosen]
            following = chosen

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
