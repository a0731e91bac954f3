"""The facet of word shapes, which needs no file. It shows a tagger the capitals that other facets hide or ignore."""

import numpy as np

from ..core.splitters import ShapeSplitter
from ..core.tables import PieceTable, Table
from .facet import Facet

WORD_SHAPES = "word-shapes"


def shape_facet() -> Facet:
    """A column for each letter case, and one for each mark."""
    splitter = ShapeSplitter()
    marks, cases = np.divmod(np.arange(splitter.size), len(splitter.CASES))
    has_case = cases[:, None] == np.array(splitter.CASES)
    has_mark = marks[:, None] >> np.arange(len(splitter.MARKS)) & 1
    table = Table(np.hstack([has_case, has_mark]).astype(np.float32))
    origin = {"source": WORD_SHAPES, "license": "apache-2.0"}
    return Facet(WORD_SHAPES, piece_tables=[PieceTable(splitter, table)], origin=origin)
