"""Which words a facet has vectors for, and which words are near each other in it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from ..core.words import ShapeSplitter, Splitter, TokenizerSplitter, find_listed
from ..files.tables import chunks, lengths
from .facet import Facet, has_only_shapes, words_among_pieces

# Where a word's vector comes from: its own row, another spelling's, its pieces, or the row of all unknown words.
WORD_SOURCES = ("listed", "fallback", "pieces", "missing")
_MOST_SPELLED_WORDS = 100_000
_MOST_MISSING = 10


def knows(facet: Any, words: Sequence[str]) -> np.ndarray:
    """For each word, whether the facet has a row for it, under a fallback spelling if need be, or can spell it.

    A word whose only pieces are the unknown one, such as BERT's [UNK], is not spelled.
    """
    known = _has_row(facet, words)
    for pieces in facet.piece_tables:
        if isinstance(pieces.splitter, ShapeSplitter) and not has_only_shapes(facet):
            continue  # every word has a shape, which does not make it known to a model's other tables
        unknown = _unknown_row(pieces.splitter)
        others = np.flatnonzero(~known)
        split = pieces.splitter.split([words[place] for place in others.tolist()])
        known[others] = [any(row != unknown for row in rows) for rows in split]
    return known


def _has_row(facet: Any, words: Sequence[str]) -> np.ndarray:
    if facet.word_table is None:
        return np.zeros(len(words), dtype=bool)
    return facet.word_table.find(words) >= 0


def unknown_piece(model: dict[str, Any]) -> int | None:
    """The row of the unknown piece, given the `model` of a tokenizer.json."""
    if isinstance(model["vocab"], dict):
        return model["vocab"].get(model.get("unk_token"))
    return model.get("unk_id")  # Unigram lists its pieces with their scores


@lru_cache(maxsize=8)  # finding it means writing out the tokenizer's whole vocabulary
def _unknown_row(splitter: Splitter) -> int | None:
    if not isinstance(splitter, TokenizerSplitter):
        return None
    return unknown_piece(splitter.to_dict()["tokenizer"]["model"])


def word_sources(facet: Facet, words: Sequence[str]) -> np.ndarray:
    """For each word, the first of the `WORD_SOURCES` that holds."""
    sources = np.full(len(words), "missing", dtype=object)
    sources[knows(facet, words)] = "pieces"
    sources[_has_row(facet, words)] = "fallback"
    listed = set(words).intersection(facet.words)
    sources[[word in listed for word in words]] = "listed"
    return sources


def measure_coverage(facet: Facet, counts: Mapping[str, int]) -> dict[str, Any]:
    """The share of the tokens for each of the `WORD_SOURCES`, given each word's count, and the `commonest_missing`."""
    tokens: Counter[str] = Counter()
    missing: Counter[str] = Counter()
    words = list(counts)
    for word, source in zip(words, word_sources(facet, words), strict=True):
        tokens[source] += counts[word]
        if source == "missing":
            missing[word] = counts[word]
    shares = {name: tokens[name] / max(1, tokens.total()) for name in WORD_SOURCES}
    return {**shares, "commonest_missing": dict(missing.most_common(_MOST_MISSING))}


def nearest_words(facet: Facet, word: str, count: int = 10) -> dict[str, float]:
    """The closest other words with their cosines, or none if the facet has no vector for this one.

    Cutting words into pieces is slow, so a facet with pieces is searched among its first 100,000 words, and as many
    whole words among its pieces.
    """
    (query,) = facet.embed([word])
    if not query.any() or word_sources(facet, [word])[0] == "missing":
        return {}
    table = facet.word_table
    if table is not None and not facet.piece_tables:  # the spelling that lent its vector is not a neighbour
        listed = find_listed(word, table.index.get, table.fallbacks)
        if listed is not None:
            word = listed[0]
    words = facet.words
    if facet.piece_tables:
        words = list(dict.fromkeys(words[:_MOST_SPELLED_WORDS] + words_among_pieces(facet)[:_MOST_SPELLED_WORDS]))
    direction = query / lengths(query)
    cosines = np.empty(len(words), dtype=np.float32)
    for part in chunks(len(words)):
        vectors = facet.embed(words[part])
        products = (vectors / lengths(vectors)) @ direction
        cosines[part] = np.where(vectors.any(axis=1), products.clip(-1, 1), -1)
    closest = np.argsort(-cosines, kind="stable")[: count + 1]  # one more, in case the word itself is among them
    others = [row for row in closest if words[row] != word]
    return {words[row]: float(cosines[row]) for row in others[:count]}
