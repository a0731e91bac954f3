"""What `Predictor` needs of a model, whether torch or ONNX Runtime runs it."""

from typing import NamedTuple, Protocol

import numpy as np


class Task(NamedTuple):
    kind: str  # "tagging", "text" or "pair"
    labels: list[str]
    token_pattern: str
    transitions: list[list[float]] | None = None  # those of a tagger's CRF
    documents: bool = False


class Network(Protocol):
    task: Task

    def scores(self, words: list[str], index: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """The raw scores, (words, labels or a CRF's tags) for tagging and (texts, labels) otherwise.

        Args:
            words: the batch's distinct words.
            index: which of them stands at each place, one text after another.
            lengths: (texts, 2) the number of words in each text and in its second part, if it is a pair.
        """
