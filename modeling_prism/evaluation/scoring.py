"""Scores on labelled data and their intervals: for `prism eval`, `compare` and `export`, and after training.

Intervals come from the bootstrap. A resample is written as how often each example was drawn. A run's predictions are
tallied once, and a tally then scores thousands of resamples in a few matrix products.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from datasets import Dataset
from scipy import sparse

from ..core.errors import InputError
from ..data.base import KIND_NAMES
from ..data.splits import DataSource, Splits, load_splits
from ..inference.predictor import Predictor
from ..tasks import Answer, Task, task_for
from ..tasks.metrics import COUNTING_METRICS, Counts, match_items, regression_metric

PREFIXES = {"validation": "eval_", "test": "test_"}
_CONFIDENCE_BINS = 15  # as in Guo et al. (2017), On Calibration of Modern Neural Networks

RESAMPLES = 5000
CONFIDENCE = 0.95
TAILS = ((1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2)
_QUICK_RESAMPLES = 1000  # for one score's interval
_CELLS = 4_000_000  # of the matrix of draws that is held at once: 32 MB


class Measure(NamedTuple):
    """How a metric is named and shown, and which way it points. `in_percent` is false for an error."""

    title: str
    in_percent: bool = True
    lower_is_better: bool = False

    @property
    def heading(self) -> str:
        return self.title[0].upper() + self.title[1:]

    def scaled(self, value: float) -> float:
        return 100 * value if self.in_percent else value

    def text(self, value: float, *, signed: bool = False) -> str:
        sign = "+" if signed else ""
        digits = ".2f" if self.in_percent else ".4g"
        return format(self.scaled(value), sign + digits)

    def merit(self, value: float) -> float:
        """Higher for a better score."""
        return -value if self.lower_is_better else value


_MEASURES = {
    "f1": Measure("span F1"),
    "token_f1": Measure("token F1"),
    "macro_f1": Measure("macro F1"),
    "micro_f1": Measure("micro F1"),
    "pearson": Measure("Pearson correlation"),
    "spearman": Measure("Spearman correlation"),
    "loss": Measure("loss", in_percent=False, lower_is_better=True),
    "mse": Measure("mean squared error", in_percent=False, lower_is_better=True),
}


def measure_of(metric: str) -> Measure:
    return _MEASURES.get(metric, Measure(metric))


def gold_labels(dataset: Dataset) -> list[Any]:
    return dataset["tags" if "tags" in dataset.column_names else "label"][:]


def labels_in(dataset: Dataset) -> set[str]:
    """The tags or the classes that occur. A regressor's numbers are none."""
    gold = gold_labels(dataset)
    if gold and isinstance(gold[0], float):
        return set()
    return set(chain.from_iterable(gold) if gold and isinstance(gold[0], list) else gold)


def inputs_of(dataset: Dataset) -> list[Any]:
    """Each example as `Predictor` takes it: its words, its text, or its two texts."""
    if "tokens" in dataset.column_names:
        return dataset["tokens"][:]
    if "text_pair" in dataset.column_names:
        return list(zip(dataset["text"][:], dataset["text_pair"][:], strict=True))
    return dataset["text"][:]


def predict_dataset(predictor: Predictor, dataset: Dataset) -> list[Any]:
    """The model's answers, in the form of the gold labels."""
    return predictions_of(predictor, predictor(inputs_of(dataset)))


def predictions_of(predictor: Predictor, answers: Sequence[Answer]) -> list[Any]:
    """The answers in the form of the gold labels."""
    return [predictor.task.prediction(answer) for answer in answers]


def calibration_error(claims: Sequence[tuple[float, bool]]) -> float | None:
    """The expected calibration error of `Task.claims`: how far scores are from the share of them that is right."""
    if not claims:
        return None
    scores, is_right = np.array(claims, dtype=np.float64).T
    bins = np.minimum(scores * _CONFIDENCE_BINS, _CONFIDENCE_BINS - 1).astype(np.int64)
    gaps = np.bincount(bins, weights=scores - is_right)
    return float(np.abs(gaps).sum() / len(claims))


def baseline_scores(train: Dataset, dataset: Dataset, problem_type: str) -> tuple[str, dict[str, float]]:
    """What answering without a model scores on `dataset`: the baseline's name in words, and its metrics."""
    task = task_for(problem_type, sorted(labels_in(train)))
    name, predictions = task.baseline(inputs_of(train), gold_labels(train), inputs_of(dataset))
    return name, task.score(predictions, gold_labels(dataset)).metrics


def score_splits(splits: Splits, task: Task, predict: Callable[[Dataset], list[Any]]) -> dict[str, float]:
    """The metrics of the validation and the test split, as all_results.json has them."""
    return {
        PREFIXES[split] + name: value
        for split, dataset in splits.present().items()
        if split in PREFIXES
        for name, value in task.score(predict(dataset), gold_labels(dataset)).metrics.items()
    }


def load_held_out(predictor: Predictor, source: DataSource) -> tuple[Splits, str]:
    """The data, and the split to score: test, or validation where there is no labelled test split."""
    spec = predictor.spec
    splits = load_splits(
        source,
        token_pattern=spec.token_pattern,
        documents=spec.documents,
        model_problem_type=predictor.problem_type,
        model_labels=predictor.labels,
    )
    if splits.kind != spec.kind:
        names: dict[Any, str] = KIND_NAMES
        raise InputError(
            f"{splits.name} holds {names[splits.kind]}, but the model is for {names[spec.kind]}. "
            "`prism inspect FILE` shows how a file is read."
        )
    if splits.problem_type != predictor.problem_type:
        raise InputError(
            f"The labels of {splits.name} are read for {splits.problem_type}, but the model is for "
            f"{predictor.problem_type}. Leave out --problem-type and --label-separator, or give other data."
        )
    if splits.test is None and splits.validation is None:
        raise InputError(f"{splits.name} has no test or validation split to score. Give --test-file.")
    return splits, "validation" if splits.test is None else "test"


class Tally(NamedTuple):
    """One run's predictions, ready to be scored.

    Attributes:
        scores: gives the metric for each column of draws (examples, resamples).
    """

    examples: int
    scores: Callable[[np.ndarray], np.ndarray]


def tally(metric: str, predictions: Sequence[Any], references: Sequence[Any]) -> Tally:
    examples = len(references)
    if metric not in COUNTING_METRICS:
        predicted, gold = np.array([predictions, references], dtype=np.float64)
        return Tally(examples, partial(regression_metric, metric, predicted, gold))
    items, formula = COUNTING_METRICS[metric]
    classes, fields = match_items(items, predictions, references)
    shape = len(classes), examples
    matrices = [sparse.csr_array((np.ones(cells.shape[1]), tuple(cells)), shape=shape) for cells in fields]
    return Tally(examples, lambda draws: formula(Counts(*(matrix @ draws for matrix in matrices))))


def interval(metric: str, predictions: Sequence[Any], references: Sequence[Any]) -> tuple[float, float]:
    """The range in which the score on other examples of the same kind is likely to lie, at `CONFIDENCE`."""
    tallied = tally(metric, predictions, references)
    [scores] = resample_examples([tallied], _QUICK_RESAMPLES)
    [score] = tallied.scores(np.ones((tallied.examples, 1)))
    # A resample lacks some rare classes, which shifts macro-F1. The interval is put back around the score itself.
    shift = score - np.median(scores)
    low, high = (np.quantile(scores, TAILS) + shift).tolist()
    if metric == "mse":
        return max(low, 0.0), high
    if metric not in COUNTING_METRICS:  # a correlation
        return max(low, -1.0), min(high, 1.0)
    # No resample has a kind of outcome that the data lacks. The rule of three says how common that may still be.
    unseen = min(1.0, 3 / len(references))
    return max(0.0, min(low, 1 - unseen)), min(1.0, max(high, unseen))


def resample_examples(tallies: Sequence[Tally], resamples: int = RESAMPLES) -> np.ndarray:
    """(runs, resamples) scores. All runs get the same draws of examples, which is what pairs them."""
    examples = tallies[0].examples
    random = np.random.default_rng(0)
    at_once = max(1, _CELLS // examples)
    parts = []
    for start in range(0, resamples, at_once):
        drawn = random.integers(examples, size=(min(at_once, resamples - start), examples))
        counts = [np.bincount(row, minlength=examples) for row in drawn]
        draws = np.stack(counts, axis=1).astype(np.float64)
        parts.append([each.scores(draws) for each in tallies])
    return np.concatenate(parts, axis=1)
