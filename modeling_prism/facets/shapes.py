"""The facets of word shapes and spellings, which need no file. They show what other facets hide: capitals and signs."""

import numpy as np

from ..core.words import ShapeSplitter, SpellingSplitter
from ..files.tables import PieceTable, Table
from .facet import Facet

WORD_SHAPES, WORD_SPELLINGS = "word-shapes", "word-spellings"
_SPELLING_WIDTH = 128
_STRESSED_SIGNS, _STRESS = "@/:", 10  # one of these makes a word an address, a date or a time, but is one piece of many


def shape_facet() -> Facet:
    """A column for each letter case, and one for each mark."""
    splitter = ShapeSplitter()
    marks, cases = np.divmod(np.arange(splitter.size), len(splitter.CASES))
    has_case = cases[:, None] == np.array(splitter.CASES)
    has_mark = marks[:, None] >> np.arange(len(splitter.MARKS)) & 1
    table = Table(np.hstack([has_case, has_mark]).astype(np.float32))
    origin = {"source": WORD_SHAPES, "license": "apache-2.0"}
    return Facet(WORD_SHAPES, piece_tables=[PieceTable(splitter, table)], origin=origin)


def spelling_facet() -> Facet:
    """A fixed random vector for each piece, so that words with alike patterns of letters and signs get alike means."""
    splitter = SpellingSplitter()
    vectors = np.random.default_rng(0).standard_normal((splitter.size, _SPELLING_WIDTH), dtype=np.float32)
    for sign in _STRESSED_SIGNS:
        alone, among_letters = splitter.split([sign, f"x{sign}x"])
        vectors[list(set(alone) & set(among_letters))] *= _STRESS  # the piece for the sign itself
    origin = {"source": WORD_SPELLINGS, "license": "apache-2.0"}
    return Facet(WORD_SPELLINGS, piece_tables=[PieceTable(splitter, Table(vectors))], origin=origin)
