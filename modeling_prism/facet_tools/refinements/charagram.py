"""Charagram (Wieting et al. 2016) as a linear mean. Use it for unknown words that you cannot list beforehand."""

from array import array
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, cg

from ...core.errors import InputError
from ...core.splitters import NgramSplitter
from ...core.tables import PieceTable, Table, WordTable, chunks
from ...facets.facet import Facet
from ..progress import say
from .editing import MOST_FITTED_WORDS, is_uncased, word_table

MIN_N, MAX_N = 2, 6
MOST_NGRAMS = 100_000
RIDGE = 0.03
_TOLERANCE = 0.01  # a closer fit takes longer, and spells unseen words no better
_ALL = NgramSplitter(words=[], min_n=MIN_N, max_n=MAX_N, buckets=2**32)  # so many buckets that n-grams keep apart


def charagram(
    facet: Facet, *, lexicon: Mapping[str, Sequence[str]] | None = None, epochs: int | None = None, seed: int = 0
) -> Facet:
    """A subword facet: the centroid plus the mean of a word's n-gram vectors, which are fitted to the facet.

    A listed word also has a row, for what its n-grams miss, so it keeps its vector. With a `lexicon` of paraphrases,
    the n-grams are then trained on those, and all words move.
    """
    table = word_table(facet, "charagram")
    if lexicon is None and epochs is not None:
        raise InputError("charagram has epochs only with --lexicon. Leave --epochs out.")
    words = table.words[:MOST_FITTED_WORDS]
    hashed = _hash(words)
    buckets, counts = np.unique(hashed.buckets, return_counts=True)
    by_frequency = np.argsort(-counts, kind="stable")
    repeated = by_frequency[counts[by_frequency] > 1]
    kept = np.sort(buckets[repeated[:MOST_NGRAMS]])
    if not len(kept):
        raise InputError(f"No two words of {facet.name} share a character n-gram. Give a facet with more words.")
    ngrams = _NgramRows(kept, np.arange(len(kept)))
    if is_uncased(table):
        ngrams = ngrams.with_capitals(words, hashed)
    vectors = _ridge(ngrams.means(hashed), table.embed(words) - table.unknown)
    say(f"{len(kept):,} n-grams are fitted on {len(words):,} words.")

    rest = np.empty((len(table.words), facet.dim), dtype=np.float32)
    for part in chunks(len(rest), MOST_FITTED_WORDS):
        means = ngrams.means(_hash(table.words[part]) if part.start else hashed)
        rest[part] = table.embed(table.words[part]) - means @ vectors
    rows = WordTable(table.words, Table(rest), None, table.unknown, table.fallbacks)
    if lexicon is not None:
        from .paraphrases import train_on_paraphrases  # imports torch

        vectors = train_on_paraphrases(
            vectors, lexicon, lambda some: (rows.embed(some), ngrams.means(_hash(some))), epochs or 1, seed
        )
    pieces = PieceTable(replace(_ALL, kept=ngrams.buckets.tolist()), Table(vectors[ngrams.rows]))
    return Facet(facet.name, word_table=rows, piece_tables=[pieces])


class _Hashed(NamedTuple):
    """The buckets of some words' n-grams, end to end, and how many each word has."""

    buckets: np.ndarray
    sizes: np.ndarray


def _hash(words: Sequence[str]) -> _Hashed:
    buckets, sizes = array("q"), array("q")
    for bag in chain.from_iterable(_ALL.split(words[part]) for part in chunks(len(words), 1024)):
        buckets.extend(bag)
        sizes.append(len(bag))
    return _Hashed(np.asarray(buckets), np.asarray(sizes))


class _NgramRows(NamedTuple):
    """The buckets that have a vector, in rising order, and the row of each one's vector."""

    buckets: np.ndarray
    rows: np.ndarray

    def find(self, buckets: np.ndarray) -> np.ndarray:
        """The row of each, or -1."""
        places = np.searchsorted(self.buckets, buckets).clip(max=len(self.buckets) - 1)
        return np.where(self.buckets[places] == buckets, self.rows[places], -1)

    def means(self, hashed: _Hashed) -> csr_array:
        """The matrix that takes the mean of each word's rows."""
        rows = self.find(hashed.buckets)
        owners = np.repeat(np.arange(len(hashed.sizes)), hashed.sizes)[rows >= 0]
        weights = (1 / np.bincount(owners)[owners]).astype(np.float32)
        return csr_array((weights, (owners, rows[rows >= 0])), shape=(len(hashed.sizes), self.rows.max() + 1))

    def with_capitals(self, words: Sequence[str], hashed: _Hashed) -> "_NgramRows":
        """Let "Oslo" and "OSLO" share the rows of "oslo", so that the lower-case fallback still gives its vector."""
        own = self.find(hashed.buckets)
        buckets, rows = [self.buckets], [self.rows]
        for spell in (str.title, str.upper):
            # The n-grams must line up with the word's own, and a marker such as </s> has none.
            spelled = [
                spell(w) if n and len(spell(w)) == len(w) else w for w, n in zip(words, hashed.sizes, strict=True)
            ]
            buckets.append(_hash(spelled).buckets[own >= 0])
            rows.append(own[own >= 0])
        distinct, first = np.unique(np.concatenate(buckets), return_index=True)
        return _NgramRows(distinct, np.concatenate(rows)[first])


def _ridge(matrix: csr_array, targets: np.ndarray) -> np.ndarray:
    """The X that minimises `|matrix X - targets|^2 + RIDGE |X|^2`, by conjugate gradients on all columns at once."""
    shape, transposed = (matrix.shape[1], targets.shape[1]), matrix.T.tocsr()
    diagonal = transposed.power(2).sum(axis=1)[:, None] + np.float32(RIDGE)
    size = (shape[0] * shape[1],) * 2
    normal = LinearOperator(
        size, lambda x: (transposed @ (matrix @ x.reshape(shape))).ravel() + RIDGE * x, dtype=np.float32
    )
    scaling = LinearOperator(size, lambda x: x.reshape(shape) / diagonal, dtype=np.float32)
    return cg(normal, (transposed @ targets).ravel(), rtol=_TOLERANCE, maxiter=200, M=scaling)[0].reshape(shape)
