"""Fitting a `CodedTable` to a table."""

import warnings

import numpy as np
from scipy.cluster.vq import kmeans2, vq

from ..core.coded_table import CODES, CORRECTIONS, GROUP, CodedTable, decoded, group_count
from ..core.tables import Table, chunks, lengths

_SAMPLED_GROUPS = 100_000  # about 400 for each code
_ITERATIONS = 25


def product_quantised(table: Table, refined: np.ndarray) -> CodedTable:
    """`refined` are the rows, in rising order, whose error is coded too."""
    if isinstance(table, CodedTable):  # its errors are no longer known, and coding it again would add to them
        return table
    codebook = _fitted_codebook(table)
    codes = np.empty((len(table) + CORRECTIONS * len(refined), group_count(table.dim)), dtype=np.uint8)
    scales = np.empty(len(codes), dtype=np.float32)
    for part in chunks(len(table)):
        codes[part], scales[part] = _encoded(table.take(part), codebook)

    for part in chunks(len(refined)):
        errors, last = table.take(refined[part]), refined[part]
        for number in range(CORRECTIONS):
            errors -= decoded(codes[last], codebook, table.dim) * scales[last, None]
            last = len(table) + CORRECTIONS * np.arange(part.start, part.stop) + number
            codes[last], scales[last] = _encoded(errors, codebook)
    return CodedTable(codes, scales=scales, codebook=codebook, refined=refined.astype(np.int32), width=table.dim)


def _fitted_codebook(table: Table) -> np.ndarray:
    """The centres that k-means finds. One codebook serves all columns, so that it stays in the fastest cache."""
    if not len(table):
        return np.zeros((CODES, GROUP), dtype=np.float32)
    generator = np.random.default_rng(0)
    rows = generator.integers(len(table), size=_SAMPLED_GROUPS // group_count(table.dim))
    groups = _groups(table.take(rows))
    distinct = generator.permutation(np.unique(groups, axis=0))  # of two equal centres, one would stay unused
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "One of the clusters is empty")  # a small table needs fewer codes
        centres, _ = kmeans2(groups, np.resize(distinct, (CODES, GROUP)), _ITERATIONS, minit="matrix")
    return np.asarray(centres, dtype=np.float32)


def _encoded(vectors: np.ndarray, codebook: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each vector's codes, and the scale that gives it its length again."""
    nearest, _ = vq(_groups(vectors), codebook)
    codes = nearest.reshape(len(vectors), -1)
    coded_lengths = lengths(decoded(codes, codebook, vectors.shape[1]))[:, 0]
    return codes, np.linalg.norm(vectors, axis=1) / coded_lengths


def _groups(vectors: np.ndarray) -> np.ndarray:
    """(groups, GROUP): the vectors, scaled to a length of 1, padded with zeros and cut up."""
    directions = vectors / lengths(vectors)
    return np.pad(directions, [(0, 0), (0, -vectors.shape[1] % GROUP)]).reshape(-1, GROUP)
