"""Smaller models: fewer words, and fewer bits a number."""

import copy
import warnings
from dataclasses import replace

import numpy as np
import torch
from scipy.cluster.vq import kmeans2, vq

from ..core.errors import CODES, CORRECTIONS, GROUP, PQ
from ..core.words import UNK_ID, NgramSplitter, Splitter
from ..files.messages import warn
from ..files.tables import CodedTable, Table, TableData, chunks, decoded, group_count, lengths
from ..model.building import with_tables
from ..model.models import PrismPreTrainedModel
from ..model.tokenizer import PrismTokenizer, vocabulary_of

_SPECIAL = UNK_ID + 1  # the vocabulary starts with [PAD] and [UNK]
_SAMPLED_GROUPS = 100_000  # for k-means: about 400 for each code
_ITERATIONS = 25


def shrink(
    model: PrismPreTrainedModel, tokenizer: PrismTokenizer, *, max_vocab: int | None, dtype: str | None
) -> tuple[PrismPreTrainedModel, PrismTokenizer]:
    """A new model and tokenizer. `max_vocab` keeps every training word, and then the most frequent others."""
    config = copy.deepcopy(model.config)
    tables = model.table_data()
    seen = model.get_input_embeddings().seen.cpu().numpy()
    if max_vocab is not None:
        tables, seen, tokenizer = _pruned(tables, seen, tokenizer, max_vocab)
        config.vocab_size = tokenizer.vocab_size
    if dtype == PQ:
        tables = _coded(tables, seen, tokenizer)
    elif dtype is not None:
        tables = [data._replace(table=data.table.astype(dtype)) for data in tables]
    small = with_tables(model, config, tables, torch.from_numpy(seen), tokenizer)
    return small, tokenizer


def _seen_parts(seen: np.ndarray, tokenizer: PrismTokenizer) -> list[np.ndarray]:
    """A copy of `seen`, cut into the words' part and each piece table's."""
    borders = np.cumsum([tokenizer.vocab_size, *(splitter.size for splitter in tokenizer.splitters)])
    return np.split(seen.copy(), borders[:-1])


def _coded(tables: list[TableData], seen: np.ndarray, tokenizer: PrismTokenizer) -> list[TableData]:
    """The rows that training met are few and make up most of any text, so they are refined."""
    seen_words, *seen_pieces = _seen_parts(seen, tokenizer)
    coded = []
    for data in tables:
        if data.rows is None:
            used = np.flatnonzero(seen_pieces.pop(0))
        else:
            used = np.unique(data.rows[seen_words & (data.rows >= 0)])
        coded.append(data._replace(table=product_quantised(data.table, refined=used)))
    return coded


def _pruned(
    tables: list[TableData], seen: np.ndarray, tokenizer: PrismTokenizer, max_vocab: int
) -> tuple[list[TableData], np.ndarray, PrismTokenizer]:
    seen_words, *seen_pieces = _seen_parts(seen, tokenizer)
    seen_words[:_SPECIAL] = True
    kept = _keep_first(seen_words, max_vocab + _SPECIAL)
    kept_words = len(kept) - _SPECIAL
    if kept_words > max_vocab:
        warn(f"The model was trained on {kept_words:,} words, more than {max_vocab:,}. All of them are kept.")

    pruned, splitters, seen_parts = [], [], [seen_words[kept]]
    piece_parts = zip(tokenizer.splitters, seen_pieces, strict=True)
    for data in tables:
        if data.rows is None:
            splitter, used = next(piece_parts)
            splitter, rows = _prune_splitter(splitter, max_vocab, np.flatnonzero(used))
            splitters.append(splitter)
            seen_parts.append(used[rows])
            pruned.append(data._replace(table=data.table.select(rows)))
        else:
            rows, renumbered = np.unique(data.rows[kept], return_inverse=True)  # rows[0] is -1, that of [UNK]
            table = data.table.select(rows[1:])
            pruned.append(data._replace(table=table, rows=renumbered.astype(np.int32) - 1))

    words = vocabulary_of(tokenizer)
    smaller = PrismTokenizer(
        words=[words[number] for number in kept[_SPECIAL:]],
        splitters=splitters,
        token_pattern=tokenizer.token_pattern,
        fallbacks=tokenizer.fallbacks,
        word_hashes=tokenizer.word_hashes,
    )
    return pruned, np.concatenate(seen_parts), smaller


def _keep_first(needed: np.ndarray, limit: int) -> np.ndarray:
    """The rows that the mask `needed` marks and, up to `limit` rows in all, the first others."""
    keep = needed.copy()
    room = max(0, limit - needed.sum())
    keep[np.flatnonzero(~needed)[:room]] = True
    return np.flatnonzero(keep)


def _prune_splitter(splitter: Splitter, max_words: int, used: np.ndarray) -> tuple[Splitter, np.ndarray]:
    """A splitter that keeps the rows `used` and what the first words need, and its rows in the old table."""
    if not isinstance(splitter, NgramSplitter):  # any of its pieces may be needed to spell an unseen word
        return splitter, np.arange(splitter.size)
    keep = np.zeros(splitter.size, dtype=bool)
    keep[used] = True
    listed = len(splitter.words)
    for rows in splitter.split([splitter.words[row] for row in _keep_first(keep[:listed], max_words)]):
        keep[rows] = True
    bucket_rows = np.flatnonzero(keep[listed:])
    kept = bucket_rows if splitter.kept is None else np.asarray(splitter.kept)[bucket_rows]
    words = [splitter.words[row] for row in np.flatnonzero(keep[:listed])]
    return replace(splitter, words=words, kept=kept.tolist()), np.flatnonzero(keep)


def product_quantised(table: Table, refined: np.ndarray) -> CodedTable:
    """Code each group of numbers as one byte. `refined` are the rows, in rising order, whose error is coded too."""
    if isinstance(table, CodedTable):  # its errors are no longer known, and coding it again would add to them
        return table
    codebook = _fitted_codebook(table)
    stored_rows = len(table) + CORRECTIONS * len(refined)
    codes = np.empty((stored_rows, group_count(table.dim)), dtype=np.uint8)
    scales = np.empty(stored_rows, dtype=np.float32)
    for part in chunks(len(table)):
        codes[part], scales[part] = _encoded(table.take(part), codebook)

    for part in chunks(len(refined)):
        last = refined[part]
        errors = table.take(last)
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
    padding = -vectors.shape[1] % GROUP
    return np.pad(directions, [(0, 0), (0, padding)]).reshape(-1, GROUP)
