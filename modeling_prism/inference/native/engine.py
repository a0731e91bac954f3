"""Runs a collapsed LSTM model from its saved files, without torch."""

import math
import os
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ...core.decoding import Chain, Step
from ...core.errors import InputError
from ...core.spans import SplitText
from ...core.task_kind import Answer, AnswerOptions, TaskSpec
from ...core.task_tagging import BestTags, Tagging
from ...core.words import WordFinder, is_spaceless, is_treebank, plain_spelling, word_hash
from ...files.saved_model import SavedModel
from ..engine import Engine
from . import compiled
from .answers import TaggerAnswers
from .embedding import NativeEmbedding, TableRows
from .heads import NativeHead, TaggerHead, text_head
from .layers import NativeLstm, chosen_kernel, quantised
from .word_store import Found, WordStores
from .words import TreebankFinder


class NativeEngine(Engine):
    name = "native"

    def __init__(self, saved: SavedModel, *, threads: int | None = None) -> None:
        self.kernel = chosen_kernel()
        self.threads = threads or _usable_cores()
        self._source = saved.source
        with saved.explaining_damage():
            super().__init__(_task_spec(saved))
            self._embedding = NativeEmbedding(saved)
            dim = self._embedding.dim
            self._lstm = NativeLstm(self.kernel, saved, dim)
            self._head: NativeHead
            self._chain = None
            self._answers: Callable[..., list[Answer]] = self.kind.answers
            if isinstance(self.kind, Tagging):
                self._head = TaggerHead(self.kernel, saved, self._lstm, len(self.kind.chain.tags))
                self._chain = _chain_arrays(self.kind.chain, self.kind.transitions)
                if is_spaceless(self.spec.token_pattern):
                    self._answers = TaggerAnswers(self.kind)
            else:
                self._head = text_head(self.kernel, saved, self._lstm, dim, len(self.spec.labels))
        summand_width = dim + dim % 2 if self._head.takes_summands else 0
        self._stores = WordStores(self._lstm.product_width, summand_width)

    def word_finder(self) -> WordFinder:
        pattern = self.spec.token_pattern
        return TreebankFinder(pattern) if is_treebank(pattern) else super().word_finder()

    def scores(self, words: list[str], lengths: np.ndarray) -> np.ndarray:
        return self.prepare(words, lengths)()

    def prepare(self, words: list[str], lengths: np.ndarray) -> Callable[[], np.ndarray]:
        found = self._stores.find(words)
        new_rows = self._embedding.rows(list(found.new)) if found.new else None
        return partial(self._scores, found, new_rows, lengths)

    def _scores(self, found: Found, new_rows: TableRows | None, lengths: np.ndarray) -> np.ndarray:
        if new_rows is not None:
            self._fill(found, new_rows)
        store, slots, _ = found
        states = self._lstm(store.products, slots, lengths.ravel())
        return self._head(states, store, slots, lengths)

    def decode(self, scores: np.ndarray, lengths: np.ndarray) -> Any:
        if self._chain is None:
            return super().decode(scores, lengths)
        best = BestTags(np.empty(len(scores), dtype=np.int64), np.empty(len(scores), dtype=np.float32))
        compiled.viterbi(self._chain, scores, np.ascontiguousarray(lengths), *best)
        return best

    def answers(self, decoded: Any, texts: list[SplitText], options: AnswerOptions) -> list[Answer]:
        return self._answers(decoded, texts, options)

    def _fill(self, found: Found, new_rows: TableRows) -> None:
        store, _, new = found
        slots = np.array(list(new.values()), dtype=np.int64)
        vectors = self._embedding.vectors(new_rows)
        rows = quantised(vectors)
        assert rows.scales is not None and store.summands.scales is not None
        if not math.isfinite(sum(rows.scales.tolist())):  # the tables are too large to check on loading
            raise InputError(f"The tables of {self._source} are not finite. Download or save it again.")
        self._lstm.project(rows, slots, store.products)
        if self._head.takes_summands:
            store.summands.values[slots], store.summands.scales[slots] = quantised(self._head.summands(vectors))
        if self.spec.documents:
            store.hashes[slots] = [word_hash(plain_spelling(word)) for word in new]
        store.add(new)


def _task_spec(saved: SavedModel) -> TaskSpec:
    config = saved.config
    id2label = config.get("id2label") or {"0": "LABEL_0", "1": "LABEL_1"}  # transformers leaves its default out
    labels = [str(id2label[str(number)]) for number in range(len(id2label))]
    spec = TaskSpec("tagging", labels, saved.tokenizer_settings["token_pattern"])
    if saved.class_name == "PrismForSequenceClassification":
        inputs = "pair" if config.get("text_pair") else "text"
        return spec._replace(kind=inputs, problem_type=config.get("problem_type"), thresholds=config.get("thresholds"))
    if config.get("crf"):
        size = len(Chain(labels).tags) + 1
        spec = spec._replace(transitions=saved.weight("crf.transitions", size, size))
    return spec._replace(documents=bool(config.get("documents")))


def _chain_arrays(chain: Chain, transitions: np.ndarray | None) -> tuple[Any, ...]:
    forwards, backwards = chain.steps(transitions)
    return _step_arrays(forwards), _step_arrays(backwards), chain.label_of, chain.labels


def _step_arrays(step: Step) -> tuple[np.ndarray | None, ...]:
    block = None if step.block is None else np.ascontiguousarray(step.block)
    return step.leaving, step.entering, step.from_edge, block, step.sources, step.weights


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
