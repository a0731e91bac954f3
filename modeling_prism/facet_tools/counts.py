"""Word-by-context counts, built and kept on disk in blocks of rows.

The corpus is taken a segment at a time. A segment's positions are sorted by word, so that each block's occurrences lie
together and are counted apart from all others: blocks run in parallel, and only those in hand are in memory.
"""

import json
import math
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from shutil import rmtree

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.sparse import csr_array, vstack
from tqdm import tqdm

from ..files.folders import read_json, replacing, write_json
from ..files.tables import chunks
from .contexts import Context, Inferred, Relation, Window
from .tokens import ABSENT, Segment, Tokens

_DONE, _PLAN = "done.json", "plan.json"
_SLAB = 1 << 18  # pairs sorted at once: few enough to stay in the processor's cache
# The memory that counting takes. A third of the room goes to a segment, and a third to the blocks in hand.
_BYTES_PER_POSITION, _BYTES_PER_RELATION_POSITION = 40, 160
_BYTES_PER_CELL, _MOST_CELLS = 24, 1 << 22

# Given occurrences sorted by word, their rows within a block and the block's height: a matrix for each context.
Tally = Callable[[np.ndarray, np.ndarray, int], list[csr_array]]


@dataclass(frozen=True)
class Counts:
    """One context's finished counts: a row for each word, and float32 values."""

    folder: Path

    @cached_property
    def _files(self) -> list[str]:
        return list(json.loads((self.folder / _DONE).read_bytes()))

    def blocks(self) -> Iterator[csr_array]:
        return (_load(self.folder / name) for name in self._files)

    def panels(self, cells: int) -> Iterator[tuple[slice, csr_array]]:
        """Runs of rows with about `cells` counts each, and where they lie in the whole."""
        held: list[csr_array] = []
        start = 0
        for number, block in enumerate(self.blocks(), 1):
            held.append(block)
            if sum(each.nnz for each in held) >= cells or number == len(self._files):
                panel, held = vstack(held, format="csr"), []
                yield slice(start, start + panel.shape[0]), panel
                start += panel.shape[0]

    @cached_property
    def _summary(self) -> tuple[np.ndarray, np.ndarray, int]:
        rows, columns, cells = [], np.zeros(1), 0
        for block in self.blocks():
            exact = block.astype(np.float64, copy=False)
            rows.append(exact.sum(axis=1))
            columns = columns + exact.sum(axis=0)
            cells += block.nnz
        return np.concatenate(rows), columns, cells

    @property
    def row_sums(self) -> np.ndarray:
        return self._summary[0]

    @property
    def column_sums(self) -> np.ndarray:
        return self._summary[1]

    @property
    def cells(self) -> int:
        """The number of distinct pairs seen."""
        return self._summary[2]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.row_sums), len(self.column_sums)

    @property
    def used_shape(self) -> tuple[int, int]:
        """The numbers of words and of contexts that have any count."""
        return int(np.count_nonzero(self.row_sums)), int(np.count_nonzero(self.column_sums))


def count(
    tokens: Tokens, contexts: Mapping[str, Context], folder: Path, *, min_count: int, room: int, threads: int
) -> dict[str, Counts]:
    """Count each context into `folder / name` within `room` bytes, going on from what is there."""
    missing = {name: context for name, context in contexts.items() if not (folder / name / _DONE).exists()}
    words = len(tokens.words)
    windows = {name: context for name, context in missing.items() if isinstance(context, Window)}
    if windows:
        distances = np.array(sorted({distance for window in windows.values() for distance in window.weights}))
        weights = np.array([[w.weights.get(k, 0) for w in windows.values()] for k in distances], dtype=np.float32)
        size = max(1, room // 3 // _BYTES_PER_POSITION)
        segments = tokens.segments(size, reach=int(np.abs(distances).max()))
        tallies = (_window_tally(segment, distances, weights, words) for segment in segments)
        _count_blocks(tokens, [folder / name for name in windows], tallies, size, len(distances), words, room, threads)
    for name, context in missing.items():
        if isinstance(context, Relation):
            size = max(1, room // 3 // _BYTES_PER_RELATION_POSITION)
            stream = partial(tokens.segments, size, trees=context.trees, documents=context.documents)
            columns = _columns(context, stream(), min_count if context.sparse else 1)
            tallies = (_relation_tally(segment, context, columns) for segment in stream())
            _count_blocks(tokens, [folder / name], tallies, size, 2, len(columns), room, threads)
        elif isinstance(context, Inferred):
            store_counts(context.counts(tokens, room), folder / name)
    return {name: Counts(folder / name) for name in contexts}


def store_counts(matrix: csr_array, folder: Path, rows: int = 4096) -> Counts:
    """Keep a matrix that was made whole, in blocks of so many rows."""
    folder.mkdir(parents=True, exist_ok=True)
    blocks = {f"{number}-1.csr": part for number, part in enumerate(chunks(matrix.shape[0], rows))}
    for name, part in blocks.items():
        _save(folder / name, matrix[part])
    write_json(folder / _DONE, list(blocks))
    return Counts(folder)


def _window_tally(segment: Segment, distances: np.ndarray, weights: np.ndarray, width: int) -> tuple[np.ndarray, Tally]:
    """Each pair is counted once at each distance, and every window is a weighted sum of those counts."""
    margin = segment.own.start
    words = sliding_window_view(segment.words, 2 * margin + 1)
    lines = sliding_window_view(segment.lines, 2 * margin + 1)
    bits = len(distances).bit_length()

    def tally(at: np.ndarray, rows: np.ndarray, height: int) -> list[csr_array]:
        neighbours = words[at].take(margin + distances, axis=1)
        line = lines[at]
        seen = (neighbours != ABSENT) & (line.take(margin + distances, axis=1) == line[:, margin, None])

        # A pair's key is its cell, row * width + column, and then in the lowest bits the number of its distance.
        largest_key = ((height * width) << bits) - 1
        kind = np.int32 if largest_key < np.iinfo(np.int32).max else np.int64  # short keys sort twice as fast
        cells = rows.astype(kind)[:, None] * width + neighbours
        keys = np.sort((cells << bits | np.arange(len(distances), dtype=kind))[seen])
        cells = keys >> bits
        distance_numbers = (keys & ((1 << bits) - 1)).astype(np.int32, copy=False)

        # Each run of one cell becomes a row of `by_distance`. The two made-up ends mark the first and the last run.
        starts = np.flatnonzero(np.diff(cells, prepend=kind(-1), append=kind(-2))).astype(np.int32)
        shape = (len(starts) - 1, len(distances))
        by_distance = csr_array((np.ones(len(keys)), distance_numbers, starts), shape=shape)

        cells = cells[starts[:-1]]
        columns = (cells % width).astype(np.int32, copy=False)
        pointers = np.searchsorted(cells, np.arange(height + 1, dtype=kind) * width).astype(np.int32)
        matrices = []
        for values in (by_distance @ weights).T:
            matrix = csr_array((values.astype(np.float32), columns.copy(), pointers.copy()), shape=(height, width))
            matrix.eliminate_zeros()
            matrices.append(matrix)
        return matrices

    return segment.words[segment.own], tally


def _columns(relation: Relation, segments: Iterator[Segment], min_count: int) -> np.ndarray:
    """The sorted names of the contexts that occur often enough."""
    names, counts = np.zeros((2, 0), dtype=np.int64)
    for segment in segments:
        found, times = np.unique(relation.pairs(segment)[1], return_counts=True)
        names, where = np.unique(np.concatenate([names, found]), return_inverse=True)
        counts = np.bincount(where, weights=np.concatenate([counts, times])).astype(np.int64)
    return names[counts >= min_count]


def _relation_tally(segment: Segment, relation: Relation, columns: np.ndarray) -> tuple[np.ndarray, Tally]:
    words, names = relation.pairs(segment)
    kept = np.isin(names, columns)
    found = np.searchsorted(columns, names[kept]).astype(np.int32)

    def tally(at: np.ndarray, rows: np.ndarray, height: int) -> list[csr_array]:
        return [csr_array((np.ones(len(at), dtype=np.float32), (rows, found[at])), shape=(height, len(columns)))]

    return words[kept], tally


def _count_blocks(
    tokens: Tokens,
    folders: list[Path],
    tallies: Iterator[tuple[np.ndarray, Tally]],
    segment_size: int,
    fan_out: int,
    width: int,
    room: int,
    threads: int,
) -> None:
    """Add each segment to each block's running total, in a file whose name tells how many segments it holds."""
    cells = min(_MOST_CELLS, max(1, room // 3 // (_BYTES_PER_CELL * len(folders) * threads)))
    # An occurrence adds at most `fan_out` cells to its row. A block ends each time that their total gains `cells`.
    most_cells = np.cumsum(np.minimum(width, fan_out * tokens.frequencies))
    edges = [0, *(np.flatnonzero(np.diff(most_cells // cells)) + 1).tolist(), len(tokens.words)]
    segments = math.ceil(tokens.length / segment_size)
    _start(folders, {"edges": edges, "segment_size": segment_size, "together": [folder.name for folder in folders]})

    progress = {folder: _segments_held(folder) for folder in folders}

    def add(block: int, segment: int, order: np.ndarray, words: np.ndarray, tally: Tally) -> None:
        first, last = edges[block : block + 2]
        due = [folder for folder in folders if progress[folder].get(block, 0) <= segment]
        if not due:
            return
        at = slice(*np.searchsorted(words, np.array([first, last], dtype=words.dtype)))
        added = _in_halves(tally, order[at], words[at] - first, last - first, max(1, _SLAB // fan_out))
        for folder, matrix in zip(folders, added, strict=True):
            if folder in due:
                earlier = folder / f"{block}-{segment}.csr"
                total = matrix + _load(earlier) if segment else matrix
                _save(folder / f"{block}-{segment + 1}.csr", total)
                earlier.unlink(missing_ok=True)

    blocks = range(len(edges) - 1)
    with tqdm(desc="Counting", total=segments * len(blocks), unit=" blocks", disable=None) as bar:
        for segment, (words, tally) in enumerate(tallies):
            order = np.argsort(words, kind="stable")
            with ThreadPoolExecutor(threads) as pool:
                for _ in pool.map(partial(add, segment=segment, order=order, words=words[order], tally=tally), blocks):
                    bar.update()
            del words, tally, order  # before the next segment is read
    for folder in folders:
        write_json(folder / _DONE, [f"{block}-{segments}.csr" for block in blocks])


def _start(folders: list[Path], plan: dict[str, object]) -> None:
    """Unfinished counts are kept only if they were cut up in the same way, which depends on the memory budget."""
    for folder in folders:
        if read_json(folder / _PLAN) == plan:
            continue
        (folder / _PLAN).unlink(missing_ok=True)
        if folder.exists():
            rmtree(folder)
        folder.mkdir(parents=True)
        write_json(folder / _PLAN, plan)


def _segments_held(folder: Path) -> dict[int, int]:
    names = (file.stem.partition("-") for file in folder.glob("[0-9]*.csr"))
    return dict(sorted((int(block), int(segments)) for block, _, segments in names))


def _in_halves(tally: Tally, at: np.ndarray, rows: np.ndarray, height: int, slab: int) -> list[csr_array]:
    if len(at) <= slab:
        return tally(at, rows, height)
    half = len(at) // 2
    first = _in_halves(tally, at[:half], rows[:half], height, slab)
    second = _in_halves(tally, at[half:], rows[half:], height, slab)
    return [one + other for one, other in zip(first, second, strict=True)]


def _save(path: Path, matrix: csr_array) -> None:
    with replacing(path) as stream:
        for array in (np.array(matrix.shape), matrix.data, matrix.indices, matrix.indptr):
            np.save(stream, array)


def _load(path: Path) -> csr_array:
    with path.open("rb") as stream:
        shape, *parts = (np.load(stream) for _ in range(4))
    return csr_array(tuple(parts), shape=tuple(shape))
