# word-prisms 0.1.0. SPDX-License-Identifier: Apache-2.0 (Apache License 2.0)
"""Which tag may follow which, the best well-formed sequence of tags, and how texts are batched. Needs no torch."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .errors import InputError

UNTYPED = "ENTITY"  # the type of a span whose tags are a bare B and I
MOST_LABELS = 100_000  # the scores of a thousand words then take 400 MB
MOST_CRF_LABELS = 2_000  # a CRF has a weight for each pair of tags, and works through them all at every word
MOST_LABELS_FOR_DEFAULT_CRF = 100  # from here on, its work outweighs the LSTM's
_ILLEGAL = -1e4  # stands for minus infinity, so that the logits stay finite
_MARGIN = 1e-5  # keeps ties, and a softmax's rounding, from moving an argmax off the best path
_LAST_WORD = {"B": "S", "I": "E"}  # BIOES's prefix for a word that ends its span
_CACHED_SUMS = 2**16  # as many floats as fit in the processor's cache
_GROUP_TEXTS, _GROUP_WORDS = 256, 16384  # the most in a group, which bounds its memory. The words include padding
_STEP_COST, _GROUP_COST = 3, 48  # what a position and a group cost beside the work on their words, in words
_LEAST_SAVING = 1 / 8  # of a group's padded words. The costs are estimates, so a smaller saving may be none


def check_label_count(count: int, *, crf: bool = False) -> None:
    most, model = (MOST_CRF_LABELS, "a tagger with a CRF") if crf else (MOST_LABELS, "a model")
    if count > most:
        advice = "Check that they are read from the right column" + (", or set --crf to false." if crf else ".")
        raise InputError(f"There are {count:,} labels, and {model} can have at most {most:,}. {advice}")


@lru_cache(maxsize=4096)
def split_tag(tag: str) -> tuple[str, str]:
    """("B", "PER") for "B-PER", and ("O", "") for a tag that is no part of a span."""
    if tag in ("B", "I"):
        return tag, UNTYPED
    return (tag[0], tag[2:]) if tag.startswith(("B-", "I-")) else ("O", "")


def is_span_scheme(labels: Iterable[str]) -> bool:
    """Whether these labels are IOB2 tags, and not plain ones such as parts of speech."""
    inside = [label for label in labels if label != "O"]
    return bool(inside) and all(split_tag(label)[0] != "O" for label in inside)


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
        parts = [split_tag(label) if has_spans else ("O", "") for label in labels]  # each tag's prefix and type
        self.labels = len(labels)
        self.tags = list(labels)
        label_of = list(range(len(labels)))
        for number, label in enumerate(labels):
            prefix, span_type = parts[number]
            if crf and prefix != "O":
                parts.append((_LAST_WORD[prefix], span_type))
                self.tags.append(_LAST_WORD[prefix] + label[1:])
                label_of.append(number)
        self.label_of = np.array(label_of, dtype=np.int64)

        # A type without a B label, as in the IO scheme, opens with its I.
        types_with_b = {span_type for prefix, span_type in parts if prefix == "B"}
        self.opening = np.array([prefix not in "IE" or span_type not in types_with_b for prefix, span_type in parts])
        self.closing = np.array([not crf or prefix not in "BI" for prefix, _ in parts])
        self.links = _links(parts)
        _, self._types = np.unique([span_type for _, span_type in parts], return_inverse=True)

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
        previous_known, previous_types = np.roll(known, 1), np.roll(types, 1)
        follows_other_type = previous_known & (previous_types != types)
        stray = known & ~self.opening[own] & (is_first | follows_other_type)
        agree[stray] = types[stray, None] == self._types
        return agree

    def steps(self, transitions: np.ndarray | None) -> tuple["Step", "Step"]:
        """The step to the next word, and the step to the word before."""
        forwards = Step(self.closing, self.opening, self.links, transitions)
        turned = None if transitions is None else transitions.T
        return forwards, Step(self.opening, self.closing, Links(self.links.targets, self.links.sources), turned)

    def max_marginals(
        self, scores: np.ndarray, lengths: np.ndarray, transitions: np.ndarray | None = None
    ) -> np.ndarray:
        """(words, labels): how far the best legal path through each label falls short of the best path of all.

        The best path has the value 0 and all else is below it, so an argmax, which is all that `pipeline()` takes,
        is Viterbi's path, and a softmax is a confidence. Tags that don't depend on each other keep their scores.
        `scores` (words, tags) has texts of these `lengths`, and a CRF's `transitions` are laid out as `legal`.
        """
        if not len(scores) or (transitions is None and self.opening.all()):
            return scores[:, : self.labels]
        order, positions = time_major(lengths)
        by_tag, path = _forward_backward(scores[order].astype(np.float32), positions, *self.steps(transitions))

        # A label has the better value of its tags: itself, and the S or E that is shown as it.
        by_label = by_tag[:, : self.labels]
        shown_as = self.label_of[self.labels :]
        by_label[:, shown_as] = np.maximum(by_label[:, shown_as], by_tag[:, self.labels :])
        by_label = np.clip(by_label, _ILLEGAL, -_MARGIN)
        by_label[np.arange(len(path)), self.label_of[path]] = 0

        in_text_order = np.empty_like(by_label)
        in_text_order[order] = by_label
        return in_text_order


def _links(parts: Sequence[tuple[str, str]]) -> Links:
    """An I or an E may follow the B or the I of its type. `parts` are the tags' prefixes and types."""
    numbers = {part: number for number, part in enumerate(parts)}
    pairs = []
    for target, (prefix, span_type) in enumerate(parts):
        if prefix in "IE":
            pairs += [(numbers[before, span_type], target) for before in "BI" if (before, span_type) in numbers]
    return Links(*np.array(pairs, dtype=np.int64).reshape(-1, 2).T)


def _forward_backward(
    scores: np.ndarray, positions: list[tuple[int, int]], forwards: "Step", backwards: "Step"
) -> tuple[np.ndarray, np.ndarray]:
    """Each tag's max-marginal (words, tags) and Viterbi's path (words,), for scores in the order of `time_major`."""
    # All texts take each step together. A position's texts are the first ones of the position before.
    neighbours = [
        (slice(previous, previous + count), slice(start, start + count))
        for (previous, _), (start, count) in pairwise(positions)
    ]
    _, texts = positions[0]

    before = scores.copy()  # the best path up to and with each word
    before[:texts] += forwards.from_edge
    for previous, current in neighbours:
        before[current] = _peak_at_zero(scores[current] + forwards(before[previous]))

    after = np.tile(backwards.from_edge, (len(scores), 1))  # the best path from the next word on
    path = (before + after).argmax(axis=1)  # so far right only at each text's last word
    for previous, current in reversed(neighbours):
        after[previous] = _peak_at_zero(backwards(scores[current] + after[current]))
        path[previous] = forwards.best_sources(before[previous], path[current])
    return _peak_at_zero(before + after), path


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

        # A tag's first link goes in row 0, and its second in row 1.
        _, first_links = np.unique(links.targets, return_index=True)
        rows = np.ones(len(links.targets), dtype=np.int64)
        rows[first_links] = 0
        self.sources = np.zeros((2, len(entering)), dtype=np.int64)
        self.weights = np.full((2, len(entering)), -np.inf, dtype=np.float32)
        self.sources[rows, links.targets] = links.sources
        self.weights[rows, links.targets] = 0 if transitions is None else transitions[links]

    def __call__(self, paths: np.ndarray) -> np.ndarray:
        """(texts, tags): for each tag j, the maximum over i of `paths[text, i]` plus the score of j after i."""
        best = (paths[:, self.sources] + self.weights).max(axis=1)
        left = paths[:, self.leaving]
        if self.block is None:
            entered = left.max(axis=1, keepdims=True)
        else:
            size = max(1, _CACHED_SUMS // self.block.size)
            parts = (left[start : start + size, :, None] for start in range(0, len(left), size))
            entered = np.concatenate([(part + self.block).max(axis=1) for part in parts])
        best[:, self.entering] = np.maximum(best[:, self.entering], entered)
        return best

    def best_sources(self, paths: np.ndarray, tags: np.ndarray) -> np.ndarray:
        """(texts,): the i behind that maximum, for one tag j of each text."""
        step_scores = np.full_like(paths, -np.inf)
        enters = np.flatnonzero(self._is_entering[tags])  # the texts whose tag may follow any of `leaving`
        columns = np.searchsorted(self.entering, tags[enters])  # and that tag's column in `block`
        step_scores[enters[:, None], self.leaving] = 0 if self.block is None else self.block.T[columns]
        texts = np.arange(len(paths))
        for sources, weights in zip(self.sources[:, tags], self.weights[:, tags], strict=True):
            step_scores[texts, sources] = np.maximum(step_scores[texts, sources], weights)
        return (paths + step_scores).argmax(axis=1)


def _peak_at_zero(paths: np.ndarray) -> np.ndarray:
    return paths - paths.max(axis=1, keepdims=True)  # only differences matter, and long sums would round them away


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
