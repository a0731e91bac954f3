"""Smaller models: fewer words, and fewer bits a number."""

import copy
import warnings

import numpy as np
import torch

from ..core.coded_table import PQ
from ..core.lookup import UNK_ID
from ..core.pretrained import PrismPreTrainedModel, with_tables
from ..core.splitters import keep_first
from ..core.tables import TableData
from ..core.tokenization_prism import PrismTokenizer, splitters_of, vocabulary_of
from .quantising import product_quantised

_SPECIAL = UNK_ID + 1  # the vocabulary starts with [PAD] and [UNK]


def shrink(
    model: PrismPreTrainedModel, tokenizer: PrismTokenizer, *, max_vocab: int | None, dtype: str | None
) -> tuple[PrismPreTrainedModel, PrismTokenizer]:
    """A new model and tokenizer. `max_vocab` keeps every training word, and then the most frequent others."""
    embeddings, config = model.get_input_embeddings(), copy.deepcopy(model.config)
    tables, seen = [table.data() for table in embeddings.frozen_tables()], embeddings.seen.cpu().numpy()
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
    borders = np.cumsum([tokenizer.vocab_size, *(splitter.size for splitter in splitters_of(tokenizer))])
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
    kept = keep_first(seen_words, max_vocab + _SPECIAL)
    if len(kept) > max_vocab + _SPECIAL:
        warnings.warn(
            f"The model was trained on {len(kept) - _SPECIAL:,} words, more than {max_vocab:,}. All of them are kept.",
            stacklevel=2,
        )

    pruned, splitters, seen_parts = [], [], [seen_words[kept]]
    piece_parts = zip(splitters_of(tokenizer), seen_pieces, strict=True)
    for data in tables:
        if data.rows is None:
            splitter, used = next(piece_parts)
            splitter, rows = splitter.prune(max_vocab, np.flatnonzero(used))
            splitters.append(splitter)
            seen_parts.append(used[rows])
            pruned.append(data._replace(table=data.table.select(rows)))
        else:
            rows, renumbered = np.unique(data.rows[kept], return_inverse=True)  # rows[0] is -1, that of [UNK]
            pruned.append(data._replace(table=data.table.select(rows[1:]), rows=(renumbered - 1).astype(np.int32)))

    words = vocabulary_of(tokenizer)
    smaller = PrismTokenizer(
        words=[words[number] for number in kept[_SPECIAL:]],
        splitters=splitters,
        token_pattern=tokenizer.token_pattern,
        fallbacks=tokenizer.fallbacks,
        word_hashes=tokenizer.word_hashes,
    )
    return pruned, np.concatenate(seen_parts), smaller
