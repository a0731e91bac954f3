"""Scoring a model on labelled data: for `prism eval`, `compare` and `export`, and after training."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from datasets import Dataset

from ..core.errors import InputError
from ..data.base import KIND_NAMES
from ..data.splits import DataSource, Splits, load_splits
from ..inference.predictor import Predictor
from ..tasks import Answer, Task, task_for

PREFIXES = {"validation": "eval_", "test": "test_"}
_CONFIDENCE_BINS = 15  # as in Guo et al. (2017), On Calibration of Modern Neural Networks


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
