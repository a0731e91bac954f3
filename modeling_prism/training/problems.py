"""What training does differently for each problem type: its labels, its start, its answers and its calibration."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from datasets import Dataset
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, mse_loss

from ..core.errors import InputError
from ..core.head_weights import fold_calibration
from ..core.modeling_prism import IGNORED_LABEL, PrismForSequenceClassification, PrismForTokenClassification
from ..core.pretrained import PrismPreTrainedModel
from ..core.spans import is_span_scheme, split_tag, tags_to_spans
from ..core.task_kind import softmax
from ..core.task_kinds import kind_for
from ..core.task_multi_label import DEFAULT_THRESHOLD
from ..core.tokenization_prism import PrismTokenizer
from ..data.base import MULTI_LABEL, REGRESSION, SINGLE_LABEL, TOKEN_CLASSIFICATION
from ..evaluation.scoring import gold_labels, labels_in
from ..files.messages import quote
from . import calibration
from .calibration import Calibration

_NOTHING_TO_LEARN = (
    "Every training example has the label {}, so there is nothing to learn. "
    "`prism inspect FILE` shows how a file is read; --label-column chooses another column."
)
_COSINE_WEIGHT = 0.25  # where a pair regressor's weight on its cosine ends up, for a correlation of 1
_RIVALS = 8  # a word's confidence is worked out from its best few tags, as the others add next to nothing


class Verdict(NamedTuple):
    """On validation data: the model's best calibration, and its answers and metrics under that."""

    calibration: Calibration
    answers: list[Any]
    metrics: dict[str, float]


class Problem(ABC):
    """One run's problem. `outputs` are what `condense` keeps of the model's logits on validation data.

    Args:
        labels: those of the model, in its order.
        gold: the labels of the training examples.
        metric: the one that the run is to do best on.
        kept: a calibration to keep, instead of finding one.
    """

    problem_type: ClassVar[str]
    model_class: ClassVar[type[PrismPreTrainedModel]] = PrismForSequenceClassification
    per_word: ClassVar[bool] = False
    has_one_label: ClassVar[bool] = True  # for each word or text, so that label smoothing applies

    def __init__(
        self, labels: Sequence[str], gold: Sequence[Any], metric: str | None = None, kept: Calibration | None = None
    ) -> None:
        self.labels, self.gold, self.metric, self.kept = list(labels), gold, metric, kept
        self.kind = kind_for(self.problem_type, self.labels)
        self.numbers = {label: number for number, label in enumerate(labels)}

    @classmethod
    def ordered(cls, labels: Iterable[str]) -> list[str]:
        return sorted(labels)

    @classmethod
    def labels_for(cls, gold: Sequence[Any]) -> list[str]:
        """The labels of a new model for training examples that have these."""
        labels = cls.ordered(set(chain.from_iterable(map(cls.labels_of, gold))))
        if len(labels) < 2:
            raise InputError(_NOTHING_TO_LEARN.format(quote("".join(labels))))
        return labels

    @classmethod
    def labels_of(cls, answer: Any) -> list[str]:
        """The labels that one example's answer names."""
        return list(answer)

    def class_of(self, label: str) -> str | None:
        """The name under which users know a label, or None if it stands for no class."""
        return label

    def classes_in(self, answers: Iterable[Any]) -> Counter[str]:
        """In how many of the answers each class occurs."""
        found = ({self.class_of(label) for label in self.labels_of(answer)} for answer in answers)
        return Counter(name for names in found for name in names if name is not None)

    def encode(self, dataset: Dataset, tokenizer: PrismTokenizer) -> Dataset:
        unknown = dict.fromkeys(labels_in(dataset), IGNORED_LABEL)
        return tokenizer.encode_dataset(dataset, unknown | self.numbers)

    def start(self, model: PrismPreTrainedModel, train: Dataset, *, new_head: bool) -> None:  # noqa: B027 - most need nothing
        """Prepare the head for training."""

    def finish(self, model: PrismPreTrainedModel) -> None:  # noqa: B027
        """Undo what `start` did for the sake of training alone."""

    def condense(self, logits: Tensor) -> Tensor:
        return logits.float()

    def calibrate(self, outputs: np.ndarray, gold: Sequence[Any]) -> Calibration:
        return Calibration()

    @abstractmethod
    def answers(self, outputs: np.ndarray, gold: Sequence[Any], under: Calibration) -> list[Any]:
        """In the form of `gold`."""

    def judge(self, outputs: np.ndarray, gold: Sequence[Any]) -> Verdict:
        chosen = self.calibrate(outputs, gold) if self.kept is None else self.kept
        answers = self.answers(outputs, gold, chosen)
        return Verdict(chosen, answers, self.metrics(answers, gold))

    def metrics(self, answers: Sequence[Any], gold: Sequence[Any]) -> dict[str, float]:
        return self.kind.score(answers, gold).metrics

    def drift(self, logits: Tensor, earlier: Tensor) -> Tensor:
        """A loss, summed over the rows of (rows, labels), that holds the answers where they were."""
        return cross_entropy(logits, earlier.softmax(dim=1), reduction="sum")

    def counts(self) -> np.ndarray:
        """How often each label occurs in training."""
        counted = Counter(chain.from_iterable(map(self.labels_of, self.gold)))
        return np.array([counted[label] for label in self.labels])


class TaggingProblem(Problem):
    problem_type = TOKEN_CLASSIFICATION
    model_class = PrismForTokenClassification
    per_word = True

    @classmethod
    def ordered(cls, labels: Iterable[str]) -> list[str]:
        """For spans: O, and then each type's B and I."""
        labels = sorted(labels)
        return sorted(labels, key=lambda tag: split_tag(tag)[::-1]) if is_span_scheme(labels) else labels

    def class_of(self, label: str) -> str | None:
        if label == "O":
            return None
        return split_tag(label)[1] or label

    def condense(self, logits: Tensor) -> Tensor:
        """(texts, words, 1 + rivals): each word's best tag, and then its highest scores."""
        best = logits.argmax(dim=-1, keepdim=True)
        return torch.cat([best.float(), logits.float().topk(min(_RIVALS, len(self.labels))).values], dim=-1)

    def answers(self, outputs: np.ndarray, gold: Sequence[Any], under: Calibration) -> list[Any]:
        numbers = outputs[:, :, 0].astype(np.int64)
        return [[self.labels[n] for n in row[: len(tags)].tolist()] for row, tags in zip(numbers, gold, strict=True)]

    def calibrate(self, outputs: np.ndarray, gold: Sequence[Any]) -> Calibration:
        answers = self.answers(outputs, gold, Calibration())
        # Each thing found: an entity, or where tags are plain, a word. Its score is the mean confidence of its words.
        find = tags_to_spans if is_span_scheme(self.labels) else _single_words
        scores, right = [], []
        for row, tags, gold_tags in zip(outputs, answers, gold, strict=True):
            wanted = set(find(gold_tags))
            for label, start, end in find(tags):
                scores.append(row[start:end, 1:])
                right.append((label, start, end) in wanted)
        if not scores:
            return Calibration()
        sizes = np.array([len(each) for each in scores])
        words, starts = np.concatenate(scores), np.cumsum(sizes) - sizes

        def confidences(scale: float) -> np.ndarray:
            return np.add.reduceat(softmax(scale * words)[:, 0], starts) / sizes

        return Calibration(calibration.scale_for_confidences(confidences, np.array(right)))


def _single_words(tags: Sequence[str]) -> list[tuple[str, int, int]]:
    return [(tag, place, place + 1) for place, tag in enumerate(tags)]


class SingleLabelProblem(Problem):
    problem_type = SINGLE_LABEL

    @classmethod
    def labels_of(cls, answer: Any) -> list[str]:
        return [answer]

    def calibrate(self, outputs: np.ndarray, gold: Sequence[Any]) -> Calibration:
        numbers = np.array([self.numbers.get(label, -1) for label in gold])
        bias = np.zeros(len(self.labels))
        if self.metric == "macro_f1":
            bias = calibration.rare_class_bias(outputs, numbers, self.counts())
        scale = calibration.scale_for_classes(outputs + bias, numbers)
        return Calibration(scale, scale * bias)

    def answers(self, outputs: np.ndarray, gold: Sequence[Any], under: Calibration) -> list[Any]:
        return [self.labels[number] for number in under.applied(outputs).argmax(axis=1)]


class MultiLabelProblem(Problem):
    problem_type = MULTI_LABEL
    has_one_label = False

    @classmethod
    def labels_for(cls, gold: Sequence[Any]) -> list[str]:
        if len(set(map(frozenset, gold))) < 2:
            raise InputError(_NOTHING_TO_LEARN.format(quote(", ".join(gold[0]))))
        return cls.ordered(set(chain.from_iterable(gold)))

    def encode(self, dataset: Dataset, tokenizer: PrismTokenizer) -> Dataset:
        vectors = self._marks(gold_labels(dataset)).astype(np.float32)
        return tokenizer.encode_dataset(dataset).add_column("labels", list(vectors))

    def start(self, model: PrismPreTrainedModel, train: Dataset, *, new_head: bool) -> None:
        if new_head:  # at each label's share of the texts, or the first epoch would go into finding that most are rare
            shares = (self.counts() + 1) / (len(self.gold) + 2)
            fold_calibration(model, bias=np.log(shares / (1 - shares)))

    def calibrate(self, outputs: np.ndarray, gold: Sequence[Any]) -> Calibration:
        marks = self._marks(gold)
        scale = calibration.scale_for_label_sets(outputs, marks)
        thresholds = calibration.f1_thresholds(calibration.sigmoid(scale * outputs), marks)
        return Calibration(scale, thresholds=thresholds.round(4).tolist())

    def answers(self, outputs: np.ndarray, gold: Sequence[Any], under: Calibration) -> list[Any]:
        chosen = calibration.sigmoid(under.applied(outputs)) >= np.array(under.thresholds or DEFAULT_THRESHOLD)
        return [[self.labels[number] for number in np.flatnonzero(row)] for row in chosen]

    def drift(self, logits: Tensor, earlier: Tensor) -> Tensor:
        return binary_cross_entropy_with_logits(logits, earlier.sigmoid()) * len(logits)

    def _marks(self, gold: Sequence[Any]) -> np.ndarray:
        """(texts, labels): whether each text has each of the model's labels."""
        marks = np.zeros((len(gold), len(self.labels)), dtype=bool)
        for row, labels in enumerate(gold):
            marks[row, [self.numbers[label] for label in labels if label in self.numbers]] = True
        return marks


class RegressionProblem(Problem):
    """The head is trained on standard scores, so that one learning rate suits stars and prices alike."""

    problem_type = REGRESSION
    has_one_label = False

    @cached_property
    def mean(self) -> float:
        return float(np.mean(self.gold))

    @cached_property
    def spread(self) -> float:
        return float(np.std(self.gold)) or 1.0

    @classmethod
    def labels_for(cls, gold: Sequence[Any]) -> list[str]:
        if len(set(gold)) < 2:
            raise InputError(_NOTHING_TO_LEARN.format(gold[0]))
        return ["value"]

    @classmethod
    def labels_of(cls, answer: Any) -> list[str]:
        return []

    def class_of(self, label: str) -> str | None:
        return None

    def encode(self, dataset: Dataset, tokenizer: PrismTokenizer) -> Dataset:
        standard = (np.array(gold_labels(dataset)) - self.mean) / self.spread
        return tokenizer.encode_dataset(dataset).add_column("labels", standard.astype(np.float32))

    def start(self, model: PrismPreTrainedModel, train: Dataset, *, new_head: bool) -> None:
        if not new_head:
            fold_calibration(model, scale=1 / self.spread, bias=-self.mean / self.spread)
        elif getattr(model, "similarity", None) is not None:
            # From a weight near 0 on the cosine, the first epoch would be lost. Shared words show which way it goes.
            overlaps = [_overlap(*pair) for pair in zip(train["text"][:], train["text_pair"][:], strict=True)]
            if np.std(overlaps) > 0:
                correlation = float(np.corrcoef(overlaps, self.gold)[0, 1])
                model.get_parameter("classifier.weight").data[0, -1] = _COSINE_WEIGHT * correlation

    def finish(self, model: PrismPreTrainedModel) -> None:
        fold_calibration(model, scale=self.spread, bias=self.mean)

    def answers(self, outputs: np.ndarray, gold: Sequence[Any], under: Calibration) -> list[Any]:
        return list(self.mean + self.spread * outputs[:, 0].astype(np.float64))

    def drift(self, logits: Tensor, earlier: Tensor) -> Tensor:
        return mse_loss(logits, earlier, reduction="sum")


def _overlap(first: str, second: str) -> float:
    """The share of their pairs of letters that two texts have in common, which needs no spaces between words."""
    one, other = (set(pairwise(text.lower())) for text in (first, second))
    return len(one & other) / max(1, len(one | other))


PROBLEMS: dict[str, type[Problem]] = {
    each.problem_type: each for each in (TaggingProblem, SingleLabelProblem, MultiLabelProblem, RegressionProblem)
}
