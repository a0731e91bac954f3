"""What the methods share: telling which words a facet knows, and making a changed copy of it."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ...core.errors import InputError
from ...core.tables import Table, WordTable, chunks
from ...core.words import find_row
from ...facets.facet import Facet

MOST_FITTED_WORDS = 100_000  # a fit uses the first words only, which in most facets are the most frequent
_WORDS_PER_MARKER = 1000  # an uncased facet may list one marker with capitals, such as <UNK>, among so many


def word_table(facet: Facet, method: str) -> WordTable:
    if facet.word_table is None or facet.piece_tables:
        raise InputError(
            f"{method} needs a word facet, which has a row for each word. {facet.name} is a subword facet: it builds "
            "words from shared pieces, and no word is unknown to it. Give a vector file or spacy:NAME instead."
        )
    return facet.word_table


def place_finder(table: WordTable) -> Callable[[str], int]:
    """A function that gives a word's place in `table.words`, or -1. Unlike rows, places are never shared."""
    index = table.index if table.rows is None else {word: place for place, word in enumerate(table.words)}
    return lambda word: find_row(word, index, table.fallbacks)


def is_uncased(table: WordTable) -> bool:
    """Whether capitals are read through the lower-case fallback."""
    words = table.words[:MOST_FITTED_WORDS]
    with_capitals = sum(word != word.lower() for word in words)
    return "lower" in table.fallbacks and with_capitals <= len(words) // _WORDS_PER_MARKER


def with_vectors(table: WordTable, words: Sequence[str], vectors: np.ndarray) -> WordTable:
    """A copy in which these distinct words, listed or new, have these vectors. All others keep theirs."""
    places = np.fromiter(map(place_finder(replace(table, fallbacks=())), words), dtype=np.int64, count=len(words))
    new = places < 0
    listed = [*table.words, *(word for word, is_new in zip(words, new, strict=True) if is_new)]
    places[new] = np.arange(len(table.words), len(listed))
    rows, targets = None, places
    if table.rows is not None:  # a shared row must stay as it is for its other words
        targets = len(table.table) + np.arange(len(words))
        rows = np.pad(table.rows.astype(np.int64), (0, int(new.sum())))
        rows[places] = targets
    values = np.empty((max(len(table.table), targets.max(initial=0) + 1), table.table.dim), dtype=np.float32)
    for part in chunks(len(table.table)):
        values[part] = table.table.take(part)
    values[targets] = vectors
    return WordTable(listed, Table(values), rows, table.unknown, table.fallbacks)


def mapped(table: Table, function: Callable[[np.ndarray], np.ndarray]) -> Table:
    """The table with `function` applied to each block of its rows."""
    values = np.empty((len(table), function(table.take(slice(0))).shape[1]), dtype=np.float32)
    for part in chunks(len(table)):
        values[part] = function(table.take(part))
    return Table(values)
