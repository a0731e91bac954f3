"""What a kind of task is: its loss, decoding, metrics and answer. Needs no torch.

To add a kind, subclass `TaskKind` in a file of its own and list it in task_kinds.py. Predicting imports these files
without torch, so a loss uses only its tensors' own methods.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from .counts import Scores
from .errors import InputError
from .spans import SCORE_DIGITS, SplitText

Answer = dict[str, Any]
Tensor = Any  # torch's

IGNORED_LABEL = -100
MOST_LABELS = 100_000  # the scores of a thousand words then take 400 MB
MOST_CRF_LABELS = 2_000  # a CRF has a weight for each pair of tags, and works through them all at every word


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


# Changes a text's tags and their confidences in place, given its words.
Correction = Callable[[list[str], list[str], list[float]], None]


class AnswerOptions(NamedTuple):
    top_k: int | None = None
    min_score: float | None = None
    correct: Correction | None = None


class Baseline(NamedTuple):
    """What answering without a model gives."""

    name: str  # for a sentence: "the majority class"
    predictions: list[Any]


class TaskKind(ABC):
    """A prediction or a reference is an example's answer as data sets hold it: tags, a label, labels or a number."""

    problem_type: ClassVar[str]
    noun: ClassVar[str]  # for messages: "a tagger"
    per_word: ClassVar[bool] = False  # whether the network scores each word, and not each text
    reference_type: ClassVar[type]  # str, float, or list for a list of strings
    metric_names: Sequence[str]  # the one that picks the best epoch first
    options: ClassVar[tuple[str, ...]] = ("top_k", "min_score")  # those that it can answer with

    def __init__(self, spec: TaskSpec) -> None:
        check_label_count(len(spec.labels), crf=spec.transitions is not None)
        self.labels = spec.labels

    @staticmethod
    @abstractmethod
    def loss(scores: Tensor, labels: Tensor) -> Tensor:
        """The mean loss of float32 `scores` (texts or words, labels), for `labels` as transformers has them."""

    @abstractmethod
    def decode(self, scores: np.ndarray, lengths: np.ndarray) -> Any:
        """What `answers` takes, from the network's raw scores for texts of these `lengths`."""

    @abstractmethod
    def answers(self, decoded: Any, texts: Sequence[SplitText], options: AnswerOptions) -> list[Answer]:
        """The object that `Predictor` gives for each text."""

    @abstractmethod
    def prediction(self, answer: Answer) -> Any:
        """The part of an answer that the metrics compare with an example's labels."""

    @abstractmethod
    def score(self, predictions: Sequence[Any], references: Sequence[Any]) -> Scores:
        """The metrics. A gold label that the model lacks counts as wrong."""

    @abstractmethod
    def baseline(self, known_inputs: Sequence[Any], known: Sequence[Any], inputs: Sequence[Any]) -> Baseline:
        """A prediction for each of `inputs`, from the references that are `known` for `known_inputs`."""

    def claims(self, answer: Answer, reference: Any) -> list[tuple[float, bool]]:
        """Each score in an answer, and whether what it scores is right."""
        return []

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


def check_label_count(count: int, *, crf: bool = False) -> None:
    if count > MOST_LABELS:
        raise InputError(
            f"There are {count:,} labels, and a model can have at most {MOST_LABELS:,}. "
            "Check that the labels are read from the right column."
        )
    if crf and count > MOST_CRF_LABELS:
        raise InputError(
            f"There are {count:,} labels, and a tagger with a CRF can have at most {MOST_CRF_LABELS:,}. "
            "Check that the tags are read from the right column, or set --crf to false."
        )


def cross_entropy(scores: Tensor, labels: Tensor) -> Tensor:
    """The mean over the rows whose label is not `IGNORED_LABEL`. It is 0, and not NaN, where there are none."""
    labelled = labels != IGNORED_LABEL
    ids = labels.long() * labelled
    unknown = (ids < 0) | (ids >= scores.shape[1])
    if unknown.any():
        raise InputError(f"The label {int(ids[unknown][0])} is not in id2label. Its last is {scores.shape[1] - 1}.")
    log_probabilities = scores.log_softmax(dim=1).gather(1, ids[:, None])[:, 0]
    return -(log_probabilities * labelled).sum() / labelled.sum().clamp(min=1)


def as_targets(labels: Tensor, scores: Tensor, noun: str) -> Tensor:
    """`labels` as floats in the shape of `scores`."""
    if len(labels) != len(scores) or labels.numel() != scores.numel():
        raise InputError(f"The labels of {noun} must have the shape {tuple(scores.shape)}, not {tuple(labels.shape)}.")
    return labels.reshape(scores.shape).float()


def softmax(scores: np.ndarray) -> np.ndarray:
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)
