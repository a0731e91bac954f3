"""Old names, until their users have moved to tasks/."""

from collections.abc import Sequence
from typing import Any

from ..tasks import Scores, task_for
from .scoring import calibration_error as calibration_error

_SHAPES = {
    "tagging": "token_classification",
    "text": "single_label_classification",
    "pair": "single_label_classification",
}


def score(kind: str, labels: Sequence[str], predictions: Sequence[Any], references: Sequence[Any]) -> Scores:
    return task_for(_SHAPES.get(kind, kind), labels).score(predictions, references)


def metric_names(kind: str, labels: Sequence[str]) -> list[str]:
    return list(task_for(_SHAPES.get(kind, kind), labels).metric_names)
