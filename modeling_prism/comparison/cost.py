"""What a model costs to serve: its size, and its speed by CPU time, which waiting for a core does not add to."""

import time
from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any

import numpy as np
import torch
from datasets import Dataset

from ..core.collapse import word_kinds
from ..core.patterns import TOKEN_PATTERN
from ..core.pretrained import PrismPreTrainedModel, collapses
from ..core.tokenization_prism import PrismTokenizer, lookup_of
from ..core.words import WordFinder
from ..evaluation.tfidf import TfidfModel
from ..inference.predictor import predictor_for
from ..inference.torch_engine import TorchEngine

TIMED_WORDS = 20_000  # enough for the words' own cost to outweigh a call's
LEAST_SECONDS = 0.03  # of a timing: twice the step of the CPU clock on Windows
_ROUNDS = 3  # the fastest counts, since other work can only slow a round down


def measure_cost(model: PrismPreTrainedModel, tokenizer: PrismTokenizer, dataset: Dataset) -> dict[str, int]:
    """Of the model as `prism train` saves it: collapsed if it can be. The engine is torch, which runs every method."""
    texts, words = _first_texts(dataset, tokenizer.token_pattern)
    served, left_out = model, 0
    if collapses(model.config):
        served, left_out = collapsed_for(words, model, tokenizer)
    predictor = predictor_for(TorchEngine(served, tokenizer, threads=1))

    def predict() -> None:
        lookup_of(tokenizer).cache.clear()  # or only the first pass would pay for cutting words into pieces
        predictor(texts)

    return {
        "width": served.get_input_embeddings().output_dim,
        "bytes": left_out + sum(tensor.nbytes for tensor in served.state_dict().values()),
        "words_per_second": _speed(predict, len(words)),
    }


def measure_tfidf_cost(model: TfidfModel, dataset: Dataset) -> dict[str, int]:
    texts, words = _first_texts(dataset, TOKEN_PATTERN)
    timed = dataset.select(range(len(texts)))
    speed = _speed(lambda: model.predict(timed), len(words))
    return {"width": model.width, "bytes": model.size, "words_per_second": speed}


def _first_texts(dataset: Dataset, token_pattern: str) -> tuple[list[Any], list[str]]:
    """As `Predictor` takes them, and all their words."""
    finder = WordFinder(token_pattern)
    texts: list[Any] = []
    words: list[str] = []
    for row in dataset:
        if "tokens" in row:
            texts.append(row["tokens"])
            words += row["tokens"]
        elif "text_pair" in row:
            texts.append((row["text"], row["text_pair"]))
            words += finder.words(row["text"]) + finder.words(row["text_pair"])
        else:
            texts.append(row["text"])
            words += finder.words(row["text"])
        if len(words) >= TIMED_WORDS:
            break
    return texts, words


def collapsed_for(
    words: Iterable[str], model: PrismPreTrainedModel, tokenizer: PrismTokenizer
) -> tuple[PrismPreTrainedModel, int]:
    """The collapsed model with only the word rows that these words need, and the bytes of the other rows.

    It does the same work on them as the whole one, whose word table can take minutes and gigabytes to make.
    """
    entries = lookup_of(tokenizer)(words).values()
    ids = np.fromiter(chain.from_iterable((own, *bag) for own, bag in entries), np.int64)
    vocab_size = model.config.vocab_size
    needed = torch.zeros(vocab_size, dtype=torch.bool)
    needed[ids[(ids >= 0) & (ids < vocab_size)]] = True  # the others are hashes and pieces

    word_tables = [table for table in model.get_input_embeddings().frozen_tables() if table.spec["kind"] == "words"]
    all_rows = [table.rows for table in word_tables]
    try:
        for table in word_tables:
            table.rows = table.rows.where(needed, -1)  # -1 is the row of an unknown word
        collapsed = model.collapse()
    finally:
        for table, rows in zip(word_tables, all_rows, strict=True):
            table.rows = rows
    if not word_tables:
        return collapsed, 0

    whole_length = int(word_kinds(word_tables, vocab_size).max())  # kind 0 is that of [UNK], which has no row
    kept = next(collapsed.get_input_embeddings().frozen_tables()).values
    row_bytes = kept.shape[1] * kept.element_size()
    return collapsed, (whole_length - len(kept)) * row_bytes


def _speed(predict: Callable[[], object], words: int) -> int:
    return round(words / min(_seconds_a_pass(predict) for _ in range(_ROUNDS)))


def _seconds_a_pass(predict: Callable[[], object]) -> float:
    start = time.process_time()
    passes, seconds = 0, 0.0
    while seconds < LEAST_SECONDS:
        predict()
        passes += 1
        seconds = time.process_time() - start
    return seconds / passes
