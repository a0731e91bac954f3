"""Counting words in their contexts: windows, dependency arcs, documents and substitutes.

The counts are a sparse matrix with a row for each word, kept on disk in blocks of rows. Each block takes its own pass
over the stored tokens, so blocks run in parallel, only those in hand are in memory, and a killed run keeps the others.
"""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from itertools import pairwise
from operator import add
from pathlib import Path

import numba
import numpy as np
from scipy.sparse import csr_array, vstack
from tqdm import tqdm

from ..core.errors import InputError
from ..files.folders import replacing
from .corpus import LINE_END
from .tokens import RARE, Tokens

PAPER_WINDOWS = ("w1", "w2", "w5", "w10", "w20", "left", "right", "far")
OTHER_CONTEXTS = ("deps", "deps-labeled", "document", "substitutes")

_USUAL_WINDOWS = {"left": "left5", "right": "right5", "far": "far20-30"}
_WINDOW = re.compile(r"(w|left|right|far([1-9][0-9]*)-)([1-9][0-9]*)")
_WIDEST = 1000
# The room that counting needs for each position of a segment and for each cell of a block, when it holds one of each.
_BYTES_PER_POSITION, _BYTES_PER_PAIR, _BYTES_PER_CELL = 90, 400, 48


def window_weights(context: str) -> np.ndarray:
    """A window's weight for each place, from its farthest on the left to its farthest on the right.

    `far` weighs its places alike. The others fall from 1 to 1/width, which word2vec's shrunk windows average to.
    """
    match = _WINDOW.fullmatch(_USUAL_WINDOWS.get(context, context))
    if match is None:
        raise InputError(
            f"Unknown context {context!r}. Choose from: {', '.join(PAPER_WINDOWS + OTHER_CONTEXTS)}, "
            "or another window written like w3, left2, right10 or far5-15."
        )
    kind, nearest, reach = match[1], int(match[2] or 1), int(match[3])
    if not nearest <= reach <= _WIDEST:
        raise InputError(f"The context {context!r} needs distances up to {_WIDEST}, the nearer one first.")
    distances = np.arange(1, reach + 1)
    side = distances >= nearest if kind.startswith("far") else distances[::-1] / reach
    return np.concatenate([side[::-1] * (kind != "right"), [0], side * (kind != "left")])


class Counts:
    """One context's finished counts, in float32, from the files of its blocks."""

    def __init__(self, files: list[Path]) -> None:
        self._files = files
        self.cells = 0  # the number of distinct pairs seen
        row_sums, column_sums = [], np.zeros(1)
        for block in map(_load, files):
            block.data = block.data.astype(np.float64)
            row_sums.append(block.sum(axis=1))
            column_sums = column_sums + block.sum(axis=0)
            self.cells += block.nnz
        self.row_sums, self.column_sums = np.concatenate(row_sums), column_sums
        self.shape = len(self.row_sums), len(column_sums)

    def panels(self, cells: int = 0) -> Iterator[tuple[slice, csr_array]]:
        """The blocks, joined until each panel has at least `cells` counts, and the rows that each panel covers."""
        held, start = [], 0
        for file in self._files:
            held.append(_load(file))
            if file == self._files[-1] or sum(block.nnz for block in held) >= cells:
                panel = vstack(held, format="csr") if held[1:] else held[0]
                held = []
                yield slice(start, start + panel.shape[0]), panel
                start += panel.shape[0]


def count(tokens: Tokens, context: str, folder: Path, *, min_count: int = 1, room: int, threads: int = 1) -> Counts:
    """Count a context within `room` bytes. The blocks that `folder` already has are not counted again."""
    if context == "substitutes":
        from .substitutes import count_substitutes  # which needs torch

        file = folder / "substitutes.csr"
        if not file.exists():
            save_block(file, count_substitutes(tokens, room))
        return Counts([file])

    room //= threads
    is_window = context not in OTHER_CONTEXTS
    if is_window:
        weights = window_weights(context)
        width, fan_out = len(tokens.words), int(np.count_nonzero(weights))
    else:
        size = room // _BYTES_PER_PAIR
        names = _common_names(_pairs(tokens, context, size), min_count if context == "deps-labeled" else 1)
        width, fan_out = len(names), 2

    def count_block(edges: tuple[int, int]) -> Path:
        first, last = edges
        file = folder / f"{context}-{first}-{last}.csr"
        if not file.exists():
            rows = np.full(len(tokens.words), -1, dtype=np.int32)
            rows[first:last] = np.arange(last - first)
            if is_window:
                save_block(file, count_windows(tokens, weights, rows, room // _BYTES_PER_POSITION))
            else:
                save_block(file, _count_pairs(_pairs(tokens, context, size), names, rows))
        return file

    # An occurrence adds about `fan_out` cells to its row at most. A block ends whenever their total fills the room.
    most_cells = np.minimum(width, fan_out * tokens.frequencies).cumsum()
    ends = np.flatnonzero(np.diff(most_cells * _BYTES_PER_CELL // room)) + 1
    with ThreadPoolExecutor(threads) as pool:
        files = pool.map(count_block, pairwise([0, *ends, len(tokens.words)]))
        return Counts(list(tqdm(files, f"Counting {context}", len(ends) + 1, leave=False, disable=None)))


def count_windows(tokens: Tokens, weights: np.ndarray, rows: np.ndarray, size: int) -> csr_array:
    """The weighted counts of the words in each word's window, from segments of `size` positions.

    `rows` has the row in which each word's windows are added up, or -1 for a word that is not wanted.
    """
    reach, shape = len(weights) // 2, (rows.max() + 1, len(rows))
    rows = np.pad(rows, (0, 3), constant_values=-1)  # for RARE and the marks, which index from the back

    def count_segment(segment: np.ndarray) -> csr_array:
        places = np.flatnonzero((rows >= 0)[segment[reach:-reach]]).astype(np.int32) + reach
        # Sorting the places by row is what building a sparse matrix of them does, in linear time.
        cells = rows[segment[places]], places
        by_row = csr_array((np.ones(len(places), bool), cells), (shape[0], len(segment)))
        capacity = np.minimum(shape[1], np.count_nonzero(weights) * np.diff(by_row.indptr).astype(np.int64)).sum()
        arrays = np.empty(capacity, np.float32), np.empty(capacity, np.int32), np.zeros_like(by_row.indptr)
        _add_windows(segment, by_row.indices, by_row.indptr, weights, np.zeros(shape[1]), *arrays)
        return csr_array(arrays, shape)

    return reduce(add, map(count_segment, tokens.segments(size, reach)))


@numba.njit(nogil=True)
def _add_windows(
    segment: np.ndarray,
    places: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
    values: np.ndarray,
    columns: np.ndarray,
    pointers: np.ndarray,
) -> None:
    """Fill a CSR matrix whose row r adds up the windows around `places[starts[r] : starts[r + 1]]`.

    `sums` is one dense row of zeros. A window ends with its line, and rare words keep their place in it.
    """
    reach = len(weights) // 2
    cells = 0
    for row in range(len(starts) - 1):
        for place in places[starts[row] : starts[row + 1]]:
            for side in (-1, 1):
                for distance in range(1, reach + 1):
                    other = segment[place + side * distance]
                    weight = weights[reach + side * distance]
                    if other <= LINE_END:
                        break
                    if other == RARE or weight == 0:
                        continue
                    if sums[other] == 0:
                        columns[cells] = other
                        cells += 1
                    sums[other] += weight
        for cell in range(pointers[row], cells):
            values[cell] = sums[columns[cell]]
            sums[columns[cell]] = 0
        pointers[row + 1] = cells


Pairs = Iterator[tuple[np.ndarray, np.ndarray]]


def _pairs(tokens: Tokens, context: str, size: int) -> Pairs:
    """For each occurrence of a word in such a context, its rank and a number that names the context."""
    if context == "document":
        documents = np.zeros(1, dtype=np.int64)
        for segment in tokens.segments(size):
            documents = documents[-1] + np.cumsum(segment <= tokens.document_end)
            yield segment[segment >= 0], documents[segment >= 0]
        return
    for dependents, governors, labels in tokens.arcs(size):
        if context == "deps":
            yield dependents, governors
        else:  # Levy and Goldberg (2014): the label and the direction in the high bits, and the other word in the low
            yield dependents, 2 * labels << 32 | governors
            yield governors, 2 * labels + 1 << 32 | dependents


def _common_names(pairs: Pairs, min_count: int) -> np.ndarray:
    """The sorted names of the contexts that occur often enough."""
    names = counts = np.zeros(0, dtype=np.int64)
    for _, found in pairs:
        found, times = np.unique(found, return_counts=True)
        names, places = np.unique(np.append(names, found), return_inverse=True)
        counts = np.bincount(places, np.append(counts, times))
    return names[counts >= min_count]


def _count_pairs(pairs: Pairs, names: np.ndarray, rows: np.ndarray) -> csr_array:
    """How often each word has each of the contexts in `names`. `rows` is as for `count_windows`."""
    total = csr_array((rows.max() + 1, len(names)), dtype=np.float32)
    for words, found in pairs:
        wanted = np.flatnonzero(rows[words] >= 0)
        wanted = wanted[np.isin(found[wanted], names)]
        columns = np.searchsorted(names, found[wanted]).astype(np.int32)
        total += csr_array((np.ones(len(wanted), np.float32), (rows[words[wanted]], columns)), total.shape)
    return total


def save_block(path: Path, block: csr_array) -> None:
    with replacing(path) as stream:
        for array in (block.shape, block.data, block.indices, block.indptr):
            np.save(stream, array)


def _load(path: Path) -> csr_array:
    with path.open("rb") as stream:
        shape, *arrays = (np.load(stream) for _ in range(4))
    return csr_array(tuple(arrays), tuple(shape))
