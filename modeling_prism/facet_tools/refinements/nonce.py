"""Nonce2Vec (Herbelot and Baroni 2017). Use it for the terms of a field, when you have text that they occur in."""

import warnings
from itertools import compress

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.special import expit

from ...core.errors import InputError
from ...core.tables import chunks, lengths
from ...facets.facet import Facet
from ..progress import say
from ..training.tokens import Tokens
from .editing import with_vectors, word_table
from .text import Text

WINDOW = 15
SUBSAMPLE = 1e-4
NEGATIVES, STEPS, RATE, DECAY = 3, 3, 1.0, 0.5
SHARPNESS = 5.0  # the skip-gram score of two words with one direction
_SAMPLED = 512  # negatives, shared by all words
_EXAMPLES = 20_000  # known words on which the result is calibrated
_SHORTEST_LINES = 5  # mean words. A word list has 1, labelled columns 2 to 4, and sentences far more


def nonce(facet: Facet, *, text: Text, seed: int = 0) -> Facet:
    """Add the unknown words of `text`. Each starts from its subsampled contexts and takes a few skip-gram steps.

    A facet lacks the context vectors that it was trained with, so its word vectors stand in, and the result is in
    their units. The same is therefore done for the text's rarest known words, and the linear map from their results
    to their true vectors is applied to the new ones.
    """
    table, tokens = word_table(facet, "nonce"), text.tokens
    new, rows = text.new_words(table), table.find(tokens.words)
    known = np.flatnonzero(rows >= 0)
    examples = known[-_EXAMPLES:]
    numbers = {word: number for number, word in enumerate(new)}
    learners = np.array([numbers.get(word, -1) for word in text.spellings(table)])
    learners[known] = -1
    learners[examples] = len(new) + np.arange(len(examples))

    frequencies = tokens.frequencies[known]
    kept = np.minimum(1, np.sqrt(SUBSAMPLE * tokens.total / frequencies))
    weights = _count(tokens, learners, len(new) + len(examples))[:, known] @ diags_array(kept.astype(np.float32))
    seen = weights.sum(axis=1) > 0
    if not seen[: len(new)].any():
        raise InputError(
            f"No unknown word of {', '.join(text.names)} shares a line with a known one. "
            "Give running text, a sentence or a paragraph on each line. For a list of words, use mimick."
        )
    if tokens.total < _SHORTEST_LINES * sum(1 for _ in tokens.texts()):
        warnings.warn(
            f"{', '.join(text.names)} has under {_SHORTEST_LINES} words a line. nonce needs running text: "
            "a word list or labelled columns give it no real contexts.",
            stacklevel=2,
        )
    true = table.table.take(rows[known]) - table.unknown
    shares = frequencies * kept / (frequencies @ kept)
    contexts = true - (shares @ true).astype(np.float32)  # what all of the text's contexts share says nothing
    negatives = np.random.default_rng(seed).choice(len(known), _SAMPLED, p=shares)
    guesses = _learn(weights, contexts / lengths(contexts), negatives)

    usable = seen[len(new) :]
    matrix = _calibration(guesses[len(new) :][usable], true[-_EXAMPLES:][usable], float(lengths(true).mean()))
    added = seen[: len(new)]
    if not added.all():
        say(f"{np.count_nonzero(~added):,} words share no line with a known word, and stay unknown.")
    vectors = guesses[: len(new)][added] @ matrix[:-1] + matrix[-1] + table.unknown
    return Facet(facet.name, word_table=with_vectors(table, list(compress(new, added)), vectors))


def _count(tokens: Tokens, learners: np.ndarray, height: int) -> csr_array:
    """How often each learner has each other word within `WINDOW` on its line, the nearer ones weighing more."""
    total = csr_array((height, len(tokens.words)), dtype=np.float32)
    distances = np.array([distance for distance in range(-WINDOW, WINDOW + 1) if distance])
    tapered = ((WINDOW + 1 - np.abs(distances)) / WINDOW).astype(np.float32)
    for segment in tokens.segments(1 << 19, reach=WINDOW):
        own = segment.words[segment.own]
        places = segment.own.start + np.flatnonzero((own >= 0) & (learners[own] >= 0))[:, None]
        learner, others = learners[segment.words[places]], segment.words[places + distances]
        near = (segment.lines[places + distances] == segment.lines[places]) & (others >= 0)
        at, step = np.nonzero(near & (learners[others] != learner))
        total += csr_array((tapered[step], (learner[at, 0], others[at, step])), shape=total.shape)
    return total


def _learn(weights: csr_array, contexts: np.ndarray, negatives: np.ndarray) -> np.ndarray:
    """The mean of each row's contexts, then steps on its skip-gram loss at a rate that falls fast."""
    weights = diags_array(1 / np.maximum(weights.sum(axis=1), 1e-12)) @ weights
    vectors, noise = weights @ contexts, contexts[negatives]
    for part in chunks(len(vectors), 4096):
        block, own = weights[part].tocoo(), vectors[part]
        for step in range(STEPS):
            pulls = block.copy()
            for cells in chunks(block.nnz):
                scores = np.einsum("ij,ij->i", own[block.row[cells]], contexts[block.col[cells]])
                pulls.data[cells] *= expit(np.log(NEGATIVES) - SHARPNESS * scores)
            pushes = NEGATIVES * expit(SHARPNESS * own @ noise.T - np.float32(np.log(NEGATIVES))) / len(noise)
            own += RATE * DECAY**step * (pulls @ contexts - pushes @ noise)
    return vectors


def _calibration(guesses: np.ndarray, true: np.ndarray, length: float) -> np.ndarray:
    """The affine map from guesses to true vectors, its shift last. With few examples it stays near a plain scaling."""
    dim = true.shape[1]
    inputs = np.column_stack([guesses, np.ones(len(guesses))])
    prior = np.eye(dim + 1, dim) * length / 2
    pull = np.diag([*np.full(dim, 1.0), dim])
    return prior + np.linalg.solve(inputs.T @ inputs + pull, inputs.T @ (true - inputs @ prior))
