"""Refinements that give unknown words a vector from another facet, or from their contexts."""

from collections import Counter
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from ..core.errors import InputError
from ..facets.coverage import knows
from ..facets.facet import Facet
from ..files.messages import say, warn
from ..files.tables import WordTable, chunks, lengths
from .counts import count_windows, window_weights
from .editing import MOST_FITTED_WORDS, is_uncased, with_vectors, word_table
from .minibatches import SUBSAMPLE
from .tokens import Tokens

WINDOW = "w15"
NEGATIVES, STEPS, DECAY = 3, 3, 0.5
SHARPNESS = 5.0  # the skip-gram score of two words with one direction
_SAMPLED = 512  # negatives, shared by all words
_EXAMPLES = 20_000  # known words on which the result is calibrated
_SEGMENT = 1 << 19  # positions counted at once
_SHORTEST_LINES = 5  # mean words. A word list has 1, labelled columns 2 to 4, and sentences far more


class Text(NamedTuple):
    """The user's text, which gives the words to add to a facet."""

    name: str
    tokens: Tokens
    min_count: int

    def spellings(self, table: WordTable) -> list[str]:
        """How `table` would list each of `tokens.words`."""
        return list(map(str.lower, self.tokens.words)) if is_uncased(table) else self.tokens.words

    def new_words(self, table: WordTable) -> list[str]:
        """The words that `table` lacks under every fallback, the most frequent first."""
        counts: Counter[str] = Counter()
        spellings = self.spellings(table)
        for rank in np.flatnonzero(table.find(self.tokens.words) < 0):
            counts[spellings[rank]] += self.tokens.frequencies[rank]
        if not counts:
            raise InputError(f"The facet already has every word of {self.name}. Use it as it is.")
        words = [word for word, count in counts.most_common() if count >= self.min_count]
        if not words:
            raise InputError(f"No unknown word occurs {self.min_count} times in {self.name}. Lower --min-count.")
        return words


def backoff(facets: Sequence[Facet], *, text: Text | None = None) -> Facet:
    """Add the second facet's words, or those of `text` that it knows, to the first.

    Use it when a larger facet has the words that a better one lacks. They pass through the shift, orthogonal map and
    scale that fit the shared words best (Schönemann 1966).
    """
    facet, second = facets
    table = word_table(facet, "backoff, as its first SPEC,")
    shared = list(compress(table.words, knows(second, table.words)))[:MOST_FITTED_WORDS]
    if len(shared) <= min(facet.dim, second.dim):
        raise InputError(
            f"{facet.name} and {second.name} share {len(shared):,} words, and a map between them needs more words "
            "than columns. Give facets of one language."
        )

    wanted = text.new_words(table) if text else list(compress(second.words, table.find(second.words) < 0))
    written = {word: word for word in compress(wanted, knows(second, wanted))}
    if text:  # an uncased facet lists "BRCA1" as "brca1", which a cased second facet lacks. The commonest form wins
        forms = zip(text.spellings(table), text.tokens.words, strict=True)
        written.update(reversed(list(compress(forms, knows(second, text.tokens.words)))))
    words = [word for word in wanted if word in written]
    if not words:
        raise InputError(f"{second.name} has no word to add to {facet.name}. Give --text, or a larger second facet.")

    source, target = second.embed(shared), facet.embed(shared)
    source_mean, target_mean = source.mean(axis=0), target.mean(axis=0)
    source -= source_mean
    target -= target_mean
    left, agreement, right = np.linalg.svd(source.T @ target, full_matrices=False)
    if not agreement.any():
        raise InputError(f"{facet.name} and {second.name} agree on nothing. Give another second facet.")
    scale = agreement.sum() / np.square(source @ left).sum()
    matrix = scale * left @ right
    vectors = second.embed(map(written.__getitem__, words)) @ matrix
    vectors += target_mean - source_mean @ matrix
    say(
        f"The map explains {scale * agreement.sum() / np.square(target).sum():.0%} of the variance of "
        f"{len(shared):,} shared words. It adds {len(words):,} of {len(wanted):,} unknown ones."
    )
    return Facet(facet.name, word_table=with_vectors(table, words, vectors))


def nonce(facet: Facet, *, text: Text, seed: int = 0) -> Facet:
    """Nonce2Vec (Herbelot and Baroni 2017): add the unknown words of `text`, such as the terms of a field.

    Each starts from its subsampled contexts and takes a few skip-gram steps. A facet lacks the context vectors that it
    was trained with, so its word vectors stand in, and the result is in their units. The same is therefore done for the
    text's rarest known words, and the linear map from their results to their true vectors is applied to the new ones.
    """
    table, tokens = word_table(facet, "nonce"), text.tokens
    new, rows = text.new_words(table), table.find(tokens.words)
    known = np.flatnonzero(rows >= 0)
    examples = known[-_EXAMPLES:]

    # The learners are numbered: the new words, and then the examples. Any other word has -1.
    numbers = {word: number for number, word in enumerate(new)}
    learners = np.array([numbers.get(word, -1) for word in text.spellings(table)], dtype=np.int32)
    learners[known] = -1
    learners[examples] = len(new) + np.arange(len(examples))
    counts = count_windows(tokens, window_weights(WINDOW), learners, _SEGMENT).tocoo()
    counts.data[learners[counts.col] == counts.row] = 0  # no word is its own context

    frequencies = tokens.frequencies[known]
    kept = np.sqrt(SUBSAMPLE * tokens.total / frequencies, dtype=np.float32).clip(max=1)
    weights = counts.tocsr()[:, known] * kept
    added, usable = np.split(weights.sum(axis=1) > 0, [len(new)])
    if not added.any():
        raise InputError(
            f"No unknown word of {text.name} shares a line with a known one. "
            "Give running text, a sentence or a paragraph on each line. For a list of words, use mimick."
        )
    if not added.all():
        say(f"{sum(~added):,} words share no line with a known word, and stay unknown.")
    if tokens.total < _SHORTEST_LINES * tokens.lines:
        warn(
            f"{text.name} has under {_SHORTEST_LINES} words a line. nonce needs running text: "
            "a word list or labelled columns give it no real contexts."
        )

    true = table.table.take(rows[known]) - table.unknown
    shares = frequencies * kept / (frequencies @ kept)
    contexts = true - np.float32(shares @ true)  # what all of the text's contexts share says nothing
    negatives = np.random.default_rng(seed).choice(len(known), _SAMPLED, p=shares)
    guesses, practice = np.split(_learn(weights, contexts / lengths(contexts), negatives), [len(new)])
    matrix = _calibration(practice[usable], true[-_EXAMPLES:][usable], lengths(true).mean())
    vectors = guesses[added] @ matrix[:-1] + matrix[-1] + table.unknown
    return Facet(facet.name, word_table=with_vectors(table, list(compress(new, added)), vectors))


def _learn(weights: csr_array, contexts: np.ndarray, negatives: np.ndarray) -> np.ndarray:
    """The mean of each row's contexts, then steps on its skip-gram loss at a rate that falls fast."""
    weights = (weights / weights.sum(axis=1).clip(min=1e-12)[:, None]).tocoo()
    vectors, noise = weights @ contexts, contexts[negatives]
    shift = np.log(NEGATIVES, dtype=np.float32)
    for step in range(STEPS):
        pulls = weights.copy()
        for cells in chunks(pulls.nnz):
            scores = np.einsum("ij,ij->i", vectors[pulls.row[cells]], contexts[pulls.col[cells]])
            pulls.data[cells] *= expit(shift - SHARPNESS * scores)
        pushes = NEGATIVES / _SAMPLED * expit(SHARPNESS * vectors @ noise.T - shift)
        vectors += DECAY**step * (pulls @ contexts - pushes @ noise)
    return vectors


def _calibration(guesses: np.ndarray, true: np.ndarray, length: float) -> np.ndarray:
    """The affine map from guesses to true vectors, its shift last. With few examples it stays near a plain scaling."""
    dim = true.shape[1]
    inputs = np.column_stack([guesses, np.ones(len(guesses))])
    prior = np.eye(dim + 1, dim) * length / 2
    pull = np.diag([1] * dim + [dim])
    return prior + np.linalg.solve(inputs.T @ inputs + pull, inputs.T @ (true - inputs @ prior))
