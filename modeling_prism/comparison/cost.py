"""What a model costs to serve: its size, and its speed by CPU time, which waiting for a core does not add to."""

import time
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from datasets import Dataset

from ..core.collapse import word_kinds
from ..core.pretrained import PrismPreTrainedModel
from ..core.tokenization_prism import PrismTokenizer
from ..inference.predictor import Predictor
from ..inference.torch_network import TorchNetwork

_TIMED_WORDS, _ROUNDS, _LEAST_SECONDS = 20_000, 3, 0.03


def measure_cost(model: PrismPreTrainedModel, tokenizer: PrismTokenizer, dataset: Dataset) -> dict[str, int]:
    """Of the model as `prism train` saves it: collapsed if it can be."""
    texts, words = _first_texts(dataset, tokenizer)
    served, left_out = _collapsed_for(words, model, tokenizer) if model._collapses else (model, 0)
    predictor = Predictor._of(TorchNetwork(served, tokenizer, threads=1))
    seconds = min(_seconds_a_pass(predictor, tokenizer, texts) for _ in range(_ROUNDS))
    return {
        "width": served._embeddings.output_dim,
        "bytes": left_out + sum(tensor.nbytes for tensor in served.state_dict().values()),
        "words_per_second": round(len(words) / seconds),
    }


def _first_texts(dataset: Dataset, tokenizer: PrismTokenizer) -> tuple[list[Any], list[str]]:
    texts: list[Any] = []
    words: list[str] = []
    for row in dataset:
        if "tokens" in row:
            texts.append(row["tokens"])
            words += row["tokens"]
        else:
            texts.append((row["text"], row["text_pair"]) if "text_pair" in row else row["text"])
            words += tokenizer.tokenize(row["text"], row.get("text_pair"))
        if len(words) >= _TIMED_WORDS:
            break
    return texts, words


def _collapsed_for(
    words: Iterable[str], model: PrismPreTrainedModel, tokenizer: PrismTokenizer
) -> tuple[PrismPreTrainedModel, int]:
    """The collapsed model with only the word rows that these words need, and the bytes of the other rows.

    It does the same work on them as the whole one, whose word table can take minutes and gigabytes to make.
    """
    ids = np.fromiter(chain.from_iterable((own, *bag) for own, bag in tokenizer._lookup(words).values()), np.int64)
    needed = torch.zeros(model.config.vocab_size, dtype=torch.bool)
    needed[ids[(ids >= 0) & (ids < len(needed))]] = True  # the others are hashes and pieces
    whole = {table: table.rows for table in model._embeddings.frozen_tables() if table.spec["kind"] == "words"}
    try:
        for table, rows in whole.items():
            table.rows = rows.where(needed, -1)
        collapsed = model.collapse()
    finally:
        for table, rows in whole.items():
            table.rows = rows
    if not whole:
        return collapsed, 0
    distinct = int(word_kinds(list(whole), len(needed)).max())  # kind 0 is that of [UNK], which has no row
    kept = next(collapsed._embeddings.frozen_tables()).values
    return collapsed, (distinct - len(kept)) * kept.shape[1] * kept.element_size()


def _seconds_a_pass(predictor: Predictor, tokenizer: PrismTokenizer, texts: Sequence[Any]) -> float:
    start, passes = time.process_time(), 0
    while (seconds := time.process_time() - start) < _LEAST_SECONDS or not passes:
        tokenizer._word_cache.clear()  # or only the first pass would pay for cutting words into pieces
        predictor(texts)
        passes += 1
    return seconds / passes
