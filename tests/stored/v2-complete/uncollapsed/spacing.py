"""Giving `pipeline()` an entity's text as the user wrote it: `Miller's Bank`, not `Miller 's Bank`.

The stock pipeline asks the tokenizer to join an entity's words, and passes neither the text nor the offsets. It
encodes a batch of texts and then asks for their entities in order, so the tokenizer keeps that batch's texts.
"""

import threading
from collections import deque
from collections.abc import Sequence

_LARGEST_BATCH = 1024  # texts. Beyond that, the first ones' words are joined with spaces


class PipelineTexts(threading.local):
    """The texts of the batch that a pipeline is working on in this thread."""

    def __init__(self) -> None:
        self._texts: deque[tuple[str, Sequence[tuple[int, int]]]] = deque(maxlen=_LARGEST_BATCH)
        self._next_word = 0  # of the first text, where the last entity ended
        self._answering = False

    def add(self, text: str, spans: Sequence[tuple[int, int]]) -> None:
        if self._answering:
            self._texts.clear()
            self._next_word, self._answering = 0, False
        self._texts.append((text, spans))

    def begin_answers(self) -> None:
        """The batch is complete, so the next text belongs to another."""
        self._answering = True

    def join(self, words: Sequence[str]) -> str:
        """The next stretch of text that is cut into these words. If there is none, they are joined with spaces."""
        if len(words) > 1:
            for number, (text, spans) in enumerate(self._texts):
                first = _find(words, text, spans, self._next_word if number == 0 else 0)
                if first is not None:
                    for _ in range(number):
                        self._texts.popleft()
                    self._next_word = first + len(words)
                    return text[spans[first][0] : spans[self._next_word - 1][1]]
        return " ".join(words)


def _find(words: Sequence[str], text: str, spans: Sequence[tuple[int, int]], start: int) -> int | None:
    for first in range(start, len(spans) - len(words) + 1):
        if all(text[slice(*spans[place])] == word for place, word in enumerate(words, first)):
            return first
    return None
