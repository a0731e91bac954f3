"""What a kind of task is: its loss, decoding, metrics and answer. Needs no torch.

To add a kind, subclass `TaskKind` in a file of its own and list it in task_kinds.py.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from .errors import InputError
from .spans import SCORE_DIGITS, SplitText

Answer = dict[str, Any]


class TaskSpec(NamedTuple):
    """What predicting needs to know of a model beside its weights. An ONNX export stores it as predictor.json."""

    kind: str  # the shape of the inputs: "tagging", "text" or "pair"
    labels: list[str]
    token_pattern: str
    transitions: list[list[float]] | np.ndarray | None = None  # those of a tagger's CRF
    documents: bool = False
    problem_type: str | None = None  # None for a tagger, or a classifier with one label a text
    thresholds: list[float] | None = None  # those of a multi-label model

    @property
    def takes_pairs(self) -> bool:
        return self.kind == "pair"


class AnswerOptions(NamedTuple):
    top_k: int | None = None
    min_score: float | None = None
    # Changes a text's tags and their confidences in place, given its words.
    correct: Callable[[list[str], list[str], list[float]], None] | None = None


class TaskKind(ABC):
    problem_type: ClassVar[str]
    noun: ClassVar[str]  # for messages: "a tagger"
    per_word: ClassVar[bool] = False  # whether the network scores each word, and not each text
    options: ClassVar[tuple[str, ...]] = ("top_k", "min_score")  # those that it can answer with

    def __init__(self, spec: TaskSpec) -> None:
        self.labels = spec.labels

    @abstractmethod
    def decode(self, scores: np.ndarray, lengths: np.ndarray) -> Any:
        """What `answers` takes, from the network's raw scores for texts of these `lengths`."""

    @abstractmethod
    def answers(self, decoded: Any, texts: Sequence[SplitText], options: AnswerOptions) -> list[Answer]:
        """The object that `Predictor` gives for each text."""

    @abstractmethod
    def prediction(self, answer: Answer) -> Any:
        """The part of an answer that the metrics compare with an example's labels."""

    def check_options(self, options: AnswerOptions) -> None:
        for name in ("top_k", "min_score"):
            if getattr(options, name) is not None and name not in self.options:
                raise InputError(f"{name} does not apply to {self.noun}. Leave it out.")

    def ranked(self, probabilities: np.ndarray, candidates: np.ndarray, top_k: int | None) -> list[Answer]:
        """The label and the score of these label numbers, the best first."""
        best_first = candidates[np.argsort(-probabilities[candidates], kind="stable")]
        return [
            {"label": self.labels[number], "score": round(float(probabilities[number]), SCORE_DIGITS)}
            for number in best_first[:top_k]
        ]


def softmax(scores: np.ndarray) -> np.ndarray:
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)
