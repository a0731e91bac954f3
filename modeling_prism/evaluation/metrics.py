"""Each kind of task's metrics as an `evaluate` module, which needs no download, and the calibration error."""

from collections.abc import Sequence
from typing import Any

import datasets
import evaluate
import numpy as np

from ..core.counts import Scores
from ..core.task_kind import Answer, TaskKind
from ..core.task_kinds import kind_for

__all__ = ["Scores", "TaskMetric", "calibration_error", "metric_names", "score"]

_CONFIDENCE_BINS = 15  # as in Guo et al. (2017), On Calibration of Modern Neural Networks


class TaskMetric(evaluate.Metric):
    """Computes the kind's metrics, and under `classes` a row for each class or type of span."""

    def __init__(self, kind: TaskKind) -> None:
        self.kind = kind
        super().__init__(keep_in_memory=True)

    def _info(self) -> evaluate.MetricInfo:
        column = datasets.Value("float64" if self.kind.reference_type is float else "string")
        feature = datasets.List(column) if self.kind.reference_type is list else column
        features = datasets.Features({"predictions": feature, "references": feature})
        return evaluate.MetricInfo(description=f"Scores of {self.kind.noun}.", citation="", features=features)

    def _compute(self, predictions: Any, references: Any) -> dict[str, Any]:
        metrics, classes = self.kind.score(predictions[:], references[:])
        return {**metrics, "classes": classes}


def score(kind: str, labels: Sequence[str], predictions: Sequence[Any], references: Sequence[Any]) -> Scores:
    """Score a model of this problem type, or shape of inputs, that has these labels."""
    result = TaskMetric(kind_for(kind, labels)).compute(predictions=predictions, references=references)
    classes = result.pop("classes")
    return Scores(result, classes)


def metric_names(kind: str, labels: Sequence[str]) -> list[str]:
    """The metrics of such a model, with the one that picks its best epoch first."""
    return list(kind_for(kind, labels).metric_names)


def calibration_error(kind: TaskKind, answers: Sequence[Answer], references: Sequence[Any]) -> float | None:
    """The expected calibration error: how far the answers' scores are from the share of them that is right.

    It covers a classifier's best label, a multi-label model's given labels, and a tagger's entities. Answers without
    any score have None.
    """
    claims = [claim for pair in zip(answers, references, strict=True) for claim in kind.claims(*pair)]
    if not claims:
        return None
    scores, is_right = np.array(claims, dtype=np.float64).T
    bins = np.minimum(scores * _CONFIDENCE_BINS, _CONFIDENCE_BINS - 1).astype(np.int64)
    gaps = np.bincount(bins, weights=scores - is_right)
    return float(np.abs(gaps).sum() / len(claims))
