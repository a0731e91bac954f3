"""Whether a facet knows a word, or gives it only the vector that every unknown word gets."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ..core.splitters import ShapeSplitter, Splitter, TokenizerSplitter
from ..core.tables import FacetLike

# Finding a tokenizer's unknown piece means writing out its whole vocabulary.
_UNKNOWN_ROWS: WeakKeyDictionary[Splitter, int | None] = WeakKeyDictionary()


def knows(facet: FacetLike, words: Sequence[str]) -> np.ndarray:
    """For each word, whether the facet has a row for it, under a fallback spelling if need be, or can spell it."""
    known = has_row(facet, words)
    others = np.flatnonzero(~known)
    known[others] = has_pieces(facet, [words[place] for place in others.tolist()])
    return known


def has_row(facet: FacetLike, words: Sequence[str]) -> np.ndarray:
    """For each word, whether the word table lists it or one of its fallback spellings."""
    if facet.word_table is None:
        return np.zeros(len(words), dtype=bool)
    return facet.word_table.find(words) >= 0


def has_pieces(facet: FacetLike, words: Sequence[str]) -> np.ndarray:
    """For each word, whether it has a piece other than the unknown one, such as BERT's [UNK]."""
    found = np.zeros(len(words), dtype=bool)
    for pieces in facet.piece_tables if words else ():
        if isinstance(pieces.splitter, ShapeSplitter) and not has_only_shapes(facet):
            continue  # every word has a shape, which does not make it known to a model's other tables
        unknown = _unknown_row(pieces.splitter)
        found |= [any(row != unknown for row in rows) for rows in pieces.splitter.split(words)]
    return found


def has_only_shapes(facet: FacetLike) -> bool:
    """Such a facet lists no words, and tells only a few dozen kinds of them apart."""
    return facet.word_table is None and all(isinstance(pieces.splitter, ShapeSplitter) for pieces in facet.piece_tables)


def unknown_piece(model: dict[str, Any]) -> int | None:
    """The row of the unknown piece, given the `model` of a tokenizer.json."""
    if isinstance(model["vocab"], dict):
        return model["vocab"].get(model.get("unk_token"))
    return model.get("unk_id")  # Unigram lists its pieces with their scores


def _unknown_row(splitter: Splitter) -> int | None:
    if not isinstance(splitter, TokenizerSplitter):
        return None
    if splitter not in _UNKNOWN_ROWS:
        _UNKNOWN_ROWS[splitter] = unknown_piece(splitter.to_dict()["tokenizer"]["model"])
    return _UNKNOWN_ROWS[splitter]
