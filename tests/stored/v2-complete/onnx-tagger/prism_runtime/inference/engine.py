"""What runs a network for `Predictor`. To add an engine, subclass `Engine` and name it in loading.py."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import numpy as np

from ..core.spans import SplitText
from ..core.task_kind import Answer, AnswerOptions, TaskSpec
from ..core.task_kinds import task_kind
from ..core.words import WordFinder


class Engine(ABC):
    name: ClassVar[str]
    threads = 1  # how many batches to run side by side; more than 1 only if the engine has no threads of its own

    def __init__(self, spec: TaskSpec) -> None:
        self.spec = spec
        self.kind = task_kind(spec)

    def word_finder(self) -> WordFinder:
        return WordFinder(self.spec.token_pattern)

    @abstractmethod
    def scores(self, words: list[str], lengths: np.ndarray) -> np.ndarray:
        """The raw scores: (words, the chain's tags) from a tagger, and (texts, labels) otherwise.

        Args:
            words: those of all texts, one text after another.
            lengths: (texts, 2) the number of words in each text and in its second part, if it is a pair.
        """

    def prepare(self, words: list[str], lengths: np.ndarray) -> Callable[[], np.ndarray]:
        """Do the part of `scores` that needs the GIL, and return the rest, which another thread may run."""
        return partial(self.scores, words, lengths)

    def decode(self, scores: np.ndarray, lengths: np.ndarray) -> Any:
        return self.kind.decode(scores, lengths)

    def answers(self, decoded: Any, texts: list[SplitText], options: AnswerOptions) -> list[Answer]:
        return self.kind.answers(decoded, texts, options)


def distinct_words(words: list[str]) -> tuple[list[str], np.ndarray]:
    """Each word once, and which of them stands at each place."""
    numbers = {word: number for number, word in enumerate(dict.fromkeys(words))}
    index = np.fromiter(map(numbers.__getitem__, words), dtype=np.int64, count=len(words))
    return list(numbers), index
