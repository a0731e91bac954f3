"""How much of a text a facet has vectors for."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..facets.facet import Facet
from ..facets.knowing import has_pieces, has_row


@dataclass(frozen=True)
class Coverage:
    """Shares of all tokens, which add up to 1, by where a token's vector comes from.

    Args:
        listed: a row of its own.
        fallback: the row of another spelling.
        pieces: its pieces.
        missing: nowhere, so that it gets the vector of every unknown word.
        commonest_missing: such words, with their counts.
    """

    listed: float
    fallback: float
    pieces: float
    missing: float
    commonest_missing: dict[str, int]


def word_sources(facet: Facet, words: Sequence[str]) -> np.ndarray:
    """For each word, the first of "listed", "fallback", "pieces" and "missing" that holds."""
    sources = np.full(len(words), "missing", dtype=object)
    sources[has_pieces(facet, words)] = "pieces"
    sources[has_row(facet, words)] = "fallback"
    listed = set(words).intersection(facet.words)
    sources[[word in listed for word in words]] = "listed"
    return sources


def measure_coverage(facet: Facet, counts: Mapping[str, int], most_missing: int = 10) -> Coverage:
    """`counts` says how often each word occurs."""
    tokens: Counter[str] = Counter()
    missing: Counter[str] = Counter()
    for (word, count), source in zip(counts.items(), word_sources(facet, list(counts)), strict=True):
        tokens[source] += count
        if source == "missing":
            missing[word] = count
    shares = {name: tokens[name] / max(1, tokens.total()) for name in ("listed", "fallback", "pieces", "missing")}
    return Coverage(**shares, commonest_missing=dict(missing.most_common(most_missing)))
