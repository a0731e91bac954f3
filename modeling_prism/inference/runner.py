"""From texts to answers with a loaded engine: cutting into words, batching, and threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..core.spans import SplitText
from ..core.task_kind import Answer, AnswerOptions
from ..core.words import DOCUMENT_SPACE_PATTERN, SPACE_PATTERN, WordFinder, valid_unicode
from .engine import Engine

BATCH_SIZE = 4096
# A batch also ends at this many words, or scores, so that neither long texts nor many labels raise the memory needed.
_BATCH_WORDS = 16384
_BATCH_SCORES = 2**22

Text = str | Sequence[str]
_Batch = list[SplitText]


class Runner:
    """The inside of a `Predictor`, for the parts of this package that need more than its answers."""

    def __init__(self, engine: Engine, batch_size: int = BATCH_SIZE) -> None:
        self.engine, self.spec, self.kind = engine, engine.spec, engine.kind
        self._finder = engine.word_finder()
        self._space_finder = WordFinder(DOCUMENT_SPACE_PATTERN if self.spec.documents else SPACE_PATTERN)
        most_rows = max(1, _BATCH_SCORES // len(self.spec.labels))  # a row of scores is a word's or a text's
        self._most_words = min(_BATCH_WORDS, most_rows) if self.kind.per_word else _BATCH_WORDS
        self._most_texts = min(batch_size, most_rows)

    def split(self, text: Text, pretokenized: bool = False) -> SplitText:
        """Cut one input into words, or raise `InputError` if the model does not take it."""
        finder = self._space_finder if pretokenized else self._finder
        if not isinstance(text, str):
            return self._split_list(text, finder)
        if self.spec.takes_pairs:
            if text.count("\t") != 1:
                raise InputError(f"This model takes pairs. Separate the two texts with one tab: {text!r:.60}.")
            return self._split_list(text.split("\t"), finder)
        text = valid_unicode(text)
        return SplitText(text, finder.words(text), [], finder)

    def _split_list(self, parts: Sequence[str] | np.ndarray, finder: WordFinder) -> SplitText:
        """A tagger's words, or a pair's two texts."""
        if isinstance(parts, np.ndarray):  # how pandas and Spark hold a cell's list
            parts = parts.tolist()
        if not isinstance(parts, list | tuple) or not all(isinstance(part, str) for part in parts):
            raise InputError(f"A text must be a string, not {parts!r:.60}.")
        parts = [valid_unicode(part) for part in parts]
        if self.kind.per_word:
            return SplitText(" ".join(parts), parts, [], None)
        if not self.spec.takes_pairs or len(parts) != 2:
            wanted = "pairs of two texts" if self.spec.takes_pairs else "single texts"
            raise InputError(f"This model takes {wanted}, and was given {len(parts)} at once: {parts!r:.60}.")
        return SplitText(parts[0], finder.words(parts[0]), finder.words(parts[1]), finder)

    def answers(self, texts: Iterable[SplitText], options: AnswerOptions) -> list[Answer]:
        answers = []
        for batch, decoded in self._decoded(self.batches(texts)):
            answers += self.engine.answers(decoded, batch, options)
        return answers

    def answer(self, text: SplitText, options: AnswerOptions) -> Answer:
        batch, decoded = self._prepare([text])()
        return self.engine.answers(decoded, batch, options)[0]

    def batches(self, texts: Iterable[SplitText]) -> Iterator[_Batch]:
        batch, words = [], 0
        for text in texts:
            batch.append(text)
            words += len(text.words) + len(text.second)
            if len(batch) >= self._most_texts or words >= self._most_words:
                yield batch
                batch, words = [], 0
        if batch:
            yield batch

    def scores(self, batch: _Batch) -> tuple[np.ndarray, np.ndarray]:
        """The network's raw scores, and the number of words in each first text."""
        words, lengths = _flattened(batch)
        return self.engine.scores(words, lengths), lengths[:, 0]

    def _prepare(self, batch: _Batch) -> Callable[[], tuple[_Batch, Any]]:
        """The work that is left until the batch has its decoded scores."""
        words, lengths = _flattened(batch)
        scores = self.engine.prepare(words, lengths)
        return lambda: (batch, self.engine.decode(scores(), lengths[:, 0]))

    def _decoded(self, batches: Iterator[_Batch]) -> Iterator[tuple[_Batch, Any]]:
        """Each batch with its decoded scores, in order."""
        first_two = list(islice(batches, 2))
        jobs = map(self._prepare, chain(first_two, batches))
        if self.engine.threads == 1 or len(first_two) < 2:
            yield from (job() for job in jobs)
            return
        # Words are looked up in this thread: Python objects that pass between cores cost more than threads gain.
        # The pool lasts for one call, so a fork never inherits one.
        with ThreadPoolExecutor(self.engine.threads) as pool:
            running: deque[Future[tuple[_Batch, Any]]] = deque()
            for job in jobs:
                running.append(pool.submit(job))
                if len(running) > self.engine.threads:
                    yield running.popleft().result()
            for future in running:
                yield future.result()


def _flattened(batch: _Batch) -> tuple[list[str], np.ndarray]:
    """The words and the lengths, as `Engine.scores` takes them."""
    words: list[str] = []
    lengths: list[int] = []
    for text in batch:
        words += text.words
        words += text.second
        lengths += (len(text.words), len(text.second))
    return words, np.array(lengths, dtype=np.int64).reshape(-1, 2)
