"""Tagging, classification with one label or several, and regression.

A *prediction* or a *reference* is an example's labels as data sets hold them: tags, a label, a list of labels or a
number. An *answer* is the object that `Predictor` gives. Predicting imports this file without torch, so a loss uses
only its tensors' own methods.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ..core.decoding import Chain, check_label_count, is_span_scheme, split_tag
from ..core.errors import InputError, check_choice
from .calibration import Calibration, f1_thresholds, fit_scale, rare_class_bias, sigmoid, softmax
from .metrics import Scores, count_scores, regression_metric, tags_to_spans

Answer = dict[str, Any]
Baseline = tuple[str, list[Any]]
Tensor = Any  # torch's

_IGNORED_LABEL = -100  # as in transformers
_KEPT_SCORES = 8  # in validation, a word's confidence comes from its best few tags: the others add next to nothing
_MISSED_ENTITY_WEIGHT = 0.3  # of an entity that is labelled O, beside one that is labelled rightly
_LARGEST_LABEL = 1e15  # a regressor's weights are float32 in the labels' units, and their squares must be finite
_LARGEST_MEAN = 1e3  # in standard deviations. Float32 then still has four digits left for the differences


class TaskSpec(NamedTuple):
    """What predicting needs to know of a model beside its weights. An ONNX export stores it as predictor.json."""

    kind: str  # the shape of the inputs: "tagging", "text" or "pair"
    labels: list[str]
    token_pattern: str
    transitions: list[list[float]] | np.ndarray | None = None  # those of a tagger's CRF
    documents: bool = False
    problem_type: str | None = None  # None for a tagger, or a classifier with one label a text
    thresholds: list[float] | None = None  # those of a multi-label model
    label_offset: float = 0.0  # added to a regressor's score
    line_breaks: str = "paragraphs"  # as in `PrismConfig`

    @property
    def takes_pairs(self) -> bool:
        return self.kind == "pair"


class ValidationResult(NamedTuple):
    """A model's best calibration on validation data, and its predictions and metrics under that."""

    calibration: Calibration
    predictions: list[Any]
    metrics: dict[str, float]


class Task(ABC):
    """A kind of task, with one model's labels. `task_for` and `task_from_spec` make one.

    Args:
        gold: the references of the training examples. Only training needs them.
    """

    problem_type: ClassVar[str]
    noun: ClassVar[str]  # for messages: "a tagger"
    per_word: ClassVar[bool] = False  # whether the network scores each word, and not each text
    has_one_label: ClassVar[bool] = True  # for each word or text, so that label smoothing applies
    options: ClassVar[tuple[str, ...]] = ("top_k", "min_score")  # those that it can answer with
    metric_names: Sequence[str]  # the one that picks the best epoch first
    has_spans = False

    def __init__(self, spec: TaskSpec, gold: Sequence[Any] = ()) -> None:
        check_label_count(len(spec.labels), crf=spec.transitions is not None)
        self.labels = spec.labels
        self.label2id = {label: number for number, label in enumerate(spec.labels)}
        self.gold = gold
        # Leads from the network's scores in training to the model's, if nothing is fitted on validation data.
        self.uncalibrated = Calibration(thresholds=spec.thresholds)

    # Labels

    @classmethod
    def labels_of(cls, reference: Any) -> list[str]:
        """The labels that one example names."""
        return list(reference)

    @classmethod
    def ordered(cls, labels: Iterable[str]) -> list[str]:
        return sorted(labels)

    @classmethod
    def labels_for(cls, gold: Sequence[Any]) -> list[str]:
        """The labels of a new model for training examples that have these references."""
        labels = cls.ordered(set(chain.from_iterable(map(cls.labels_of, gold))))
        if len(labels) < 2:
            raise _nothing_to_learn("".join(labels))
        return labels

    def class_of(self, label: str) -> str | None:
        """The name under which users know a label, or None if it stands for no class."""
        return label

    def classes_in(self, references: Iterable[Any]) -> Counter[str]:
        """In how many of the examples each class occurs."""
        found = ({self.class_of(label) for label in self.labels_of(reference)} for reference in references)
        return Counter(name for names in found for name in names if name is not None)

    def _frequencies(self) -> np.ndarray:
        """How often each label occurs in training."""
        counted = Counter(chain.from_iterable(map(self.labels_of, self.gold)))
        return np.array([counted[label] for label in self.labels])

    # Training

    @abstractmethod
    def targets(self, references: Sequence[Any]) -> list[Any]:
        """Each example's `labels`, as transformers has them. A label that the model lacks is ignored."""

    def initial_bias(self) -> float | np.ndarray:
        """What to add to a new head's scores."""
        return 0.0

    def standardizing(self, label_offset: float) -> Calibration:
        """Leads from a saved model's scores to those of training: the inverse of `uncalibrated`."""
        return Calibration()

    @staticmethod
    def loss(logits: Tensor, labels: Tensor) -> Tensor:
        """The mean loss over (rows, labels). Here, the cross-entropy with class ids, or with probabilities."""
        log_probabilities = logits.log_softmax(dim=1)
        if labels.is_floating_point():
            return -(log_probabilities * labels).sum(dim=1).mean()
        is_labelled = labels != _IGNORED_LABEL
        own = log_probabilities.gather(1, (labels.long() * is_labelled)[:, None])[:, 0]
        return -(own * is_labelled).sum() / is_labelled.sum().clamp(min=1)

    @staticmethod
    def distillation_loss(logits: Tensor, teacher_logits: Tensor, temperature: float = 1.0) -> Tensor:
        """The sum over (rows, labels). The squared temperature keeps the gradients' size (Hinton et al. 2015)."""
        probabilities = (teacher_logits / temperature).softmax(dim=1)
        return -(temperature**2) * ((logits / temperature).log_softmax(dim=1) * probabilities).sum()

    def condense(self, logits: Tensor) -> Tensor:
        """What `evaluate` needs of a batch's logits."""
        return logits.float()

    def evaluate(
        self, outputs: np.ndarray, gold: Sequence[Any], metric: str | None = None, calibrate: bool = True
    ) -> ValidationResult:
        """Calibrate for `metric` on validation data, and score it. `outputs` are what `condense` kept."""
        calibration = self._calibrate(outputs, gold, metric) if calibrate else self.uncalibrated
        predictions = self._predict_calibrated(outputs, gold, calibration)
        return ValidationResult(calibration, predictions, self.score(predictions, gold).metrics)

    def _calibrate(self, outputs: np.ndarray, gold: Sequence[Any], metric: str | None) -> Calibration:
        return self.uncalibrated

    def _predict_calibrated(self, outputs: np.ndarray, gold: Sequence[Any], calibration: Calibration) -> list[Any]:
        return self.predictions(calibration.apply(outputs), np.ones(len(outputs)))

    # Predicting

    @abstractmethod
    def decode(self, scores: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """The labels' probabilities, or a regressor's values, from the raw scores for texts of these `lengths`."""

    @abstractmethod
    def predictions(self, scores: np.ndarray, lengths: np.ndarray) -> list[Any]:
        """A prediction for each text, from the same."""

    @abstractmethod
    def prediction(self, answer: Answer) -> Any:
        """The prediction within an answer."""

    # Scoring

    def score(self, predictions: Sequence[Any], references: Sequence[Any]) -> Scores:
        """The metrics. A gold label that the model lacks counts as wrong, and so does a prediction of None."""
        return count_scores(self.metric_names, predictions, references)

    @abstractmethod
    def baseline(self, known_inputs: Sequence[Any], known: Sequence[Any], inputs: Sequence[Any]) -> Baseline:
        """How to answer without a model, in words, and its prediction for each of `inputs`."""

    def claims(self, answer: Answer, reference: Any) -> list[tuple[float, bool]]:
        """Each score in an answer, and whether what it scores is right."""
        return []


class Tagging(Task):
    """A tag for each word, and the entities that span tags mark. Spans are scored whole, as conlleval scores them."""

    problem_type = "token_classification"
    noun = "a tagger"
    per_word = True
    options = ("min_score",)

    def __init__(self, spec: TaskSpec, gold: Sequence[Any] = ()) -> None:
        super().__init__(spec, gold)
        self.has_spans = is_span_scheme(spec.labels)
        self.metric_names = ("f1", "precision", "recall", "token_f1", "accuracy") if self.has_spans else ("accuracy",)
        self.chain = Chain(spec.labels, crf=spec.transitions is not None)
        self.transitions = None if spec.transitions is None else np.array(spec.transitions, dtype=np.float32)
        self._label_array = np.array(spec.labels, dtype=object)

    @classmethod
    def ordered(cls, labels: Iterable[str]) -> list[str]:
        """For spans: O, and then each type's B and I."""
        labels = sorted(labels)
        return sorted(labels, key=lambda tag: split_tag(tag)[::-1]) if is_span_scheme(labels) else labels

    def class_of(self, label: str) -> str | None:
        return None if label == "O" else split_tag(label)[1] or label

    def _spans(self, tags: Sequence[str]) -> list[tuple[str, int, int]]:
        """(class, first word, last word + 1) of each entity or, where tags are plain, of each word."""
        return tags_to_spans(tags) if self.has_spans else [(tag, place, place + 1) for place, tag in enumerate(tags)]

    def targets(self, references: Sequence[Any]) -> list[Any]:
        return [[self.label2id.get(tag, _IGNORED_LABEL) for tag in tags] for tags in references]

    def missing_entity_evidence(self, labels: Tensor) -> Tensor:
        """(words, labels) log-weights for a CRF's loss, to stand in for the labels that are O.

        Labellers miss entities. So a whole entity may lie among such words, at one fixed cost however long it is.
        """
        prefixes = np.array([split_tag(label)[0] for label in self.labels])
        is_outside = labels == self.label2id["O"]
        follows_outside = is_outside.roll(1)
        evidence = labels.new_zeros(len(labels), len(self.labels)).float()
        begins, continues = (labels.new_tensor(prefixes == prefix).bool() for prefix in "BI")
        evidence[is_outside[:, None] & begins] = np.log(_MISSED_ENTITY_WEIGHT)
        evidence[(is_outside & ~follows_outside)[:, None] & continues] = -np.inf  # a labelled entity keeps its end
        return evidence

    def condense(self, logits: Tensor) -> Tensor:
        """(texts, words, 1 + scores): each word's best tag, and then its highest scores."""
        highest = logits.float().topk(min(_KEPT_SCORES, len(self.labels))).values
        condensed = highest.new_empty(*highest.shape[:2], 1 + highest.shape[2])
        condensed[:, :, 0] = logits.argmax(dim=2)
        condensed[:, :, 1:] = highest
        return condensed

    def _calibrate(self, outputs: np.ndarray, gold: Sequence[Any], metric: str | None) -> Calibration:
        predictions = self._predict_calibrated(outputs, gold, self.uncalibrated)
        scores, right = [], []
        for row, tags, gold_tags in zip(outputs, predictions, gold, strict=True):
            wanted = set(self._spans(gold_tags))
            for label, start, stop in self._spans(tags):
                scores.append(row[start:stop, 1:])
                right.append((label, start, stop) in wanted)
        if not scores:
            return self.uncalibrated
        sizes = np.array([len(each) for each in scores])
        words, starts = np.concatenate(scores), np.cumsum(sizes) - sizes

        def span_confidences(scale: float) -> np.ndarray:
            return np.add.reduceat(softmax(scale * words)[:, 0], starts) / sizes

        return Calibration(fit_scale(span_confidences, np.array(right)))

    def _predict_calibrated(self, outputs: np.ndarray, gold: Sequence[Any], calibration: Calibration) -> list[Any]:
        numbers = outputs[:, :, 0].astype(np.int64)  # a temperature changes no tag
        return [self._label_array[row[: len(tags)]].tolist() for row, tags in zip(numbers, gold, strict=True)]

    def decode(self, scores: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        return softmax(self.chain.max_marginals(scores, lengths, self.transitions))

    def predictions(self, scores: np.ndarray, lengths: np.ndarray) -> list[Any]:
        best = self.chain.max_marginals(scores, lengths, self.transitions).argmax(axis=1)
        tags = self._label_array[best].tolist()
        return [tags[end - length : end] for end, length in zip(np.cumsum(lengths), lengths, strict=True)]

    def prediction(self, answer: Answer) -> list[str]:
        return answer["tags"]

    def baseline(self, known_inputs: Sequence[Any], known: Sequence[Any], inputs: Sequence[Any]) -> Baseline:
        pairs = Counter(zip(chain.from_iterable(known_inputs), chain.from_iterable(known), strict=True))
        tag_of: dict[str, str] = {}
        for (word, tag), _ in pairs.most_common():
            tag_of.setdefault(word, tag)
        [(commonest, _)] = Counter(chain.from_iterable(known)).most_common(1)
        return "each word's commonest tag", [[tag_of.get(word, commonest) for word in words] for words in inputs]

    def claims(self, answer: Answer, reference: Sequence[str]) -> list[tuple[float, bool]]:
        if not self.has_spans:
            return []
        gold = set(tags_to_spans(reference))
        found = zip(answer["entities"], tags_to_spans(answer["tags"]), strict=True)
        return [(entity["score"], span in gold) for entity, span in found]


class SingleLabel(Task):
    """One label for a text or a pair."""

    problem_type = "single_label_classification"
    noun = "a classifier"
    metric_names = ("accuracy", "macro_f1")

    @classmethod
    def labels_of(cls, reference: Any) -> list[str]:
        return [] if reference is None else [reference]

    def targets(self, references: Sequence[Any]) -> list[Any]:
        return [self.label2id.get(label, _IGNORED_LABEL) for label in references]

    def label_weights(self, logits: Tensor, labels: Tensor) -> Tensor:
        """Each label's probability over the best class's, as a weight for its loss, so that wrong ones count little.

        A label must be unlikely both with the classes' frequencies taken out, or a rare class would never be learned,
        and with them in, or a rare class would take over the texts that it shares with a common one.
        """

        def ratios(scores: "Tensor") -> "Tensor":
            return (scores.gather(1, labels[:, None])[:, 0] - scores.amax(dim=1)).exp()

        logits = logits.detach()
        return ratios(logits).maximum(ratios(logits - logits.new_tensor(self._log_frequencies)))

    @cached_property
    def _log_frequencies(self) -> np.ndarray:
        return np.log(np.maximum(self._frequencies(), 1))

    def _calibrate(self, outputs: np.ndarray, gold: Sequence[Any], metric: str | None) -> Calibration:
        numbers = np.array(self.targets(gold))
        bias = np.zeros(len(self.labels))
        if metric == "macro_f1":
            bias = rare_class_bias(outputs, numbers, self._frequencies())
        logits = outputs + bias
        is_right = logits.argmax(axis=1) == numbers
        scale = fit_scale(lambda scale: softmax(scale * logits).max(axis=1), is_right)
        return Calibration(scale, scale * bias)

    def decode(self, scores: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        return softmax(scores)

    def predictions(self, scores: np.ndarray, lengths: np.ndarray) -> list[Any]:
        return [self.labels[number] for number in scores.argmax(axis=1)]

    def prediction(self, answer: Answer) -> str | None:
        return answer["label"]

    def baseline(self, known_inputs: Sequence[Any], known: Sequence[Any], inputs: Sequence[Any]) -> Baseline:
        [(majority, _)] = Counter(known).most_common(1)
        return "the majority class", [majority] * len(inputs)

    def claims(self, answer: Answer, reference: str) -> list[tuple[float, bool]]:
        return [] if answer["label"] is None else [(answer["score"], answer["label"] == reference)]


class MultiLabel(Task):
    """Any number of labels for a text or a pair."""

    problem_type = "multi_label_classification"
    noun = "a multi-label classifier"
    has_one_label = False
    metric_names = ("macro_f1", "micro_f1")

    def __init__(self, spec: TaskSpec, gold: Sequence[Any] = ()) -> None:
        super().__init__(spec, gold)
        self.thresholds = np.array(spec.thresholds or [0.5] * len(spec.labels))

    @classmethod
    def labels_for(cls, gold: Sequence[Any]) -> list[str]:
        if len(set(map(frozenset, gold))) < 2:
            raise _nothing_to_learn(", ".join(gold[0]))
        return cls.ordered(set(chain.from_iterable(gold)))

    def targets(self, references: Sequence[Any]) -> list[Any]:
        marks = np.zeros((len(references), len(self.labels)), dtype=np.float32)
        for row, labels in enumerate(references):
            marks[row, [self.label2id[label] for label in labels if label in self.label2id]] = 1
        return list(marks)

    def initial_bias(self) -> np.ndarray:
        """The log odds of each label, or the first epoch would go into finding that most are rare."""
        shares = (self._frequencies() + 1) / (len(self.gold) + 2)
        return np.log(shares / (1 - shares))

    @staticmethod
    def loss(logits: Tensor, labels: Tensor) -> Tensor:
        """The binary cross-entropy, for a number from 0 to 1 for each label."""
        softplus = logits.logaddexp(logits.new_zeros(()))
        return (softplus - labels * logits).mean()

    @staticmethod
    def distillation_loss(logits: Tensor, teacher_logits: Tensor, temperature: float = 1.0) -> Tensor:
        return MultiLabel.loss(logits, teacher_logits.sigmoid()) * len(logits) if len(logits) else logits.sum()

    def _calibrate(self, outputs: np.ndarray, gold: Sequence[Any], metric: str | None) -> Calibration:
        marks = np.array(self.targets(gold), dtype=bool)
        scale = fit_scale(lambda scale: sigmoid(scale * outputs).ravel(), marks.ravel())
        thresholds = f1_thresholds(sigmoid(scale * outputs), marks)
        return Calibration(scale, thresholds=thresholds.round(4).tolist())

    def _predict_calibrated(self, outputs: np.ndarray, gold: Sequence[Any], calibration: Calibration) -> list[Any]:
        return self._reaching(sigmoid(calibration.apply(outputs)), calibration.thresholds or self.thresholds)

    def _reaching(self, probabilities: np.ndarray, thresholds: Any) -> list[list[str]]:
        return [[self.labels[number] for number in np.flatnonzero(row)] for row in probabilities >= thresholds]

    def decode(self, scores: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        return sigmoid(scores)

    def predictions(self, scores: np.ndarray, lengths: np.ndarray) -> list[Any]:
        return self._reaching(sigmoid(scores), self.thresholds)

    def prediction(self, answer: Answer) -> list[str]:
        return [entry["label"] for entry in answer["labels"]]

    def baseline(self, known_inputs: Sequence[Any], known: Sequence[Any], inputs: Sequence[Any]) -> Baseline:
        """As many of the most frequent labels as a text has on average, and at least one."""
        counts = Counter(chain.from_iterable(known))
        usual_number = max(1, round(counts.total() / len(known)))
        commonest = [label for label, _ in counts.most_common(usual_number)]
        return "the most frequent labels", [commonest] * len(inputs)

    def claims(self, answer: Answer, reference: Sequence[str]) -> list[tuple[float, bool]]:
        return [(entry["score"], entry["label"] in reference) for entry in answer["labels"]]


class Regression(Task):
    """A number for a text or a pair. It is learned as a standard score, so that one rate suits stars and prices."""

    problem_type = "regression"
    noun = "a regressor"
    has_one_label = False
    metric_names = ("spearman", "pearson", "mse")
    options = ()

    def __init__(self, spec: TaskSpec, gold: Sequence[Any] = ()) -> None:
        if len(spec.labels) > 1:
            raise InputError(
                f"This regressor gives {len(spec.labels)} numbers for a text, and an answer holds one. "
                "Run it with transformers' pipeline(), or train a model for each number."
            )
        super().__init__(spec, gold)
        self.label_offset = spec.label_offset
        self.mean, self.deviation = _mean_and_deviation(gold) if len(gold) else (0.0, 1.0)
        offset = self.mean if abs(self.mean) > _LARGEST_MEAN * self.deviation else 0.0
        self.uncalibrated = Calibration(self.deviation, self.mean - offset, offset=offset)

    @classmethod
    def labels_of(cls, reference: Any) -> list[str]:
        return []

    @classmethod
    def labels_for(cls, gold: Sequence[Any]) -> list[str]:
        if len(set(gold)) < 2:
            raise _nothing_to_learn(gold[0])
        return ["value"]

    def class_of(self, label: str) -> str | None:
        return None

    def targets(self, references: Sequence[Any]) -> list[Any]:
        return list(((np.array(references) - self.mean) / self.deviation).astype(np.float32))

    def standardizing(self, label_offset: float) -> Calibration:
        return Calibration(1 / self.deviation, (label_offset - self.mean) / self.deviation)

    @staticmethod
    def loss(logits: Tensor, labels: Tensor) -> Tensor:
        return (logits - labels.reshape(logits.shape)).square().mean()

    @staticmethod
    def distillation_loss(logits: Tensor, teacher_logits: Tensor, temperature: float = 1.0) -> Tensor:
        return (logits - teacher_logits).square().sum()

    def _predict_calibrated(self, outputs: np.ndarray, gold: Sequence[Any], calibration: Calibration) -> list[Any]:
        return calibration.apply(outputs[:, 0].astype(np.float64)).tolist()

    def decode(self, scores: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        # By way of float32's shortest digits, since rounding to fixed places would lose values on a small scale.
        return scores[:, 0].astype(str).astype(np.float64) + self.label_offset

    def predictions(self, scores: np.ndarray, lengths: np.ndarray) -> list[Any]:
        return self.decode(scores, lengths).tolist()

    def prediction(self, answer: Answer) -> float:
        return answer["value"]

    def score(self, predictions: Sequence[float], references: Sequence[float]) -> Scores:
        predicted, gold = np.array(predictions, dtype=np.float64), np.array(references, dtype=np.float64)
        each_once = np.ones((len(gold), 1))
        metrics = {name: regression_metric(name, predicted, gold, each_once).item() for name in self.metric_names}
        return Scores(metrics, classes={})

    def baseline(self, known_inputs: Sequence[Any], known: Sequence[Any], inputs: Sequence[Any]) -> Baseline:
        return "the mean value", [float(np.mean(known))] * len(inputs)


def _mean_and_deviation(gold: Sequence[float]) -> tuple[float, float]:
    low, high = min(gold), max(gold)
    if max(-low, high) > _LARGEST_LABEL or 0 < high - low < 1 / _LARGEST_LABEL:
        raise InputError(
            f"The labels run from {low:g} to {high:g}. A regressor's must stay within ±{_LARGEST_LABEL:g}, and span at "
            f"least {1 / _LARGEST_LABEL:g}. Give them in other units, or as their logarithms."
        )
    return float(np.mean(gold)), float(np.std(gold)) or 1.0


def _nothing_to_learn(label: object) -> InputError:
    return InputError(
        f"Every training example has the label {label!r:.60}, so there is nothing to learn. "
        "`prism inspect FILE` shows how a file is read; --label-column chooses another column."
    )


TASKS: dict[str, type[Task]] = {task.problem_type: task for task in (Tagging, SingleLabel, MultiLabel, Regression)}


def task_from_spec(spec: TaskSpec, gold: Sequence[Any] = ()) -> Task:
    problem_type = Tagging.problem_type if spec.kind == "tagging" else spec.problem_type or SingleLabel.problem_type
    check_choice("problem type", problem_type, TASKS)
    return TASKS[problem_type](spec, gold)


def task_for(
    problem_type: str, labels: Sequence[str] = (), gold: Sequence[Any] = (), thresholds: list[float] | None = None
) -> Task:
    """The task for training, or for scoring with no model at hand. `gold` are the training examples' references."""
    return task_from_spec(TaskSpec("text", list(labels), "", problem_type=problem_type, thresholds=thresholds), gold)
