"""A linear map of several facets, as one facet. Pieces stay pieces, so it holds for words that no facet lists."""

from collections.abc import Callable, Sequence
from itertools import accumulate, chain, compress, islice, zip_longest

import numpy as np

from ...core.errors import InputError
from ...core.tables import PieceTable, Table, WordTable, chunks
from ...facets.facet import Facet
from ...facets.knowing import knows
from ..progress import say
from .editing import mapped

_SAMPLE_WORDS = 30_000
_USUAL_DIM = 300


def project(facets: Sequence[Facet], maps: Sequence[np.ndarray], offset: np.ndarray | float = 0.0) -> Facet:
    """The facet `offset + sum over f of facets[f](word) @ maps[f]`."""
    parts = [(facet, matrix.astype(np.float32)) for facet, matrix in zip(facets, maps, strict=True)]
    listed = [(facet.word_table, matrix) for facet, matrix in parts if facet.word_table is not None]
    words = _by_rank([table.words for table, _ in listed])
    constant = np.full(maps[0].shape[1], offset, dtype=np.float32)
    values = np.tile(constant, (len(words), 1))
    for table, matrix in listed:
        for part in chunks(len(words)):
            values[part] += table.embed(words[part]) @ matrix
    unknown = sum((table.unknown @ matrix for table, matrix in listed), constant)
    fallbacks = tuple(dict.fromkeys(name for table, _ in listed for name in table.fallbacks))
    pieces = [
        PieceTable(each.splitter, _multiplied(each.table, matrix))
        for facet, matrix in parts
        for each in facet.piece_tables
    ]
    merged = WordTable(words, Table(values), None, unknown, fallbacks) if listed or constant.any() else None
    return Facet(facets[0].name, word_table=merged, piece_tables=pieces)


def merge(facets: Sequence[Facet], dim: int | None, balance: Callable[[np.ndarray], np.ndarray]) -> Facet:
    """The first principal components of the centred facets side by side, over the first words that all know.

    `balance` gives, from one facet's covariance, the matrix that its vectors are first multiplied by.
    """
    widths = [facet.dim for facet in facets]
    dim = dim or min(_USUAL_DIM, max(widths))
    if dim > sum(widths):
        raise InputError(f"--dim {dim} is more than the {sum(widths)} columns that the facets have in all. Lower it.")
    candidates = _by_rank([facet.words[: 10 * _SAMPLE_WORDS] for facet in facets])
    blocks = (candidates[part] for part in chunks(len(candidates)))
    shared = (compress(block, np.all([knows(facet, block) for facet in facets], axis=0)) for block in blocks)
    words = list(islice(chain.from_iterable(shared), _SAMPLE_WORDS))
    if len(words) <= dim:
        raise InputError(
            f"The facets share {len(words):,} words, and {dim} columns need more than {dim}. "
            "Lower --dim, or give facets of one language."
        )
    stacked = np.hstack([facet.embed(words) for facet in facets])
    mean = stacked.mean(axis=0, dtype=np.float64)
    stacked -= mean
    covariance = (stacked.T @ stacked).astype(np.float64) / len(words)
    spans = [slice(end - width, end) for width, end in zip(widths, accumulate(widths), strict=True)]
    balancing = np.zeros_like(covariance)
    for facet, span in zip(facets, spans, strict=True):
        if not np.ptp(stacked[:, span], axis=0).any():
            raise InputError(f"{facet.name} gives all the shared words one vector. Leave it out.")
        balancing[span, span] = balance(covariance[span, span])
    variances, axes = np.linalg.eigh(balancing.T @ covariance @ balancing)
    matrix = balancing @ axes[:, ::-1][:, :dim]
    matrix *= np.sign(matrix[np.abs(matrix).argmax(axis=0), np.arange(dim)])  # the same signs on every machine
    share = variances[-dim:].sum() / variances.sum()
    say(f"Fitted on {len(words):,} words: {dim} columns keep {share:.0%} of the variance.")
    return project(facets, [matrix[span] for span in spans], -mean @ matrix)


def _multiplied(table: Table, matrix: np.ndarray) -> Table:
    return mapped(table, lambda rows: rows @ matrix)


def _by_rank(lists: Sequence[Sequence[str]]) -> list[str]:
    return list(dict.fromkeys(word for word in chain.from_iterable(zip_longest(*lists)) if word is not None))
