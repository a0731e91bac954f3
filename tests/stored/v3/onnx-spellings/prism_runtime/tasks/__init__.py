"""One class for each kind of task: its labels, losses, predictions, metrics and calibration. Needs no torch."""

from .calibration import Calibration, sigmoid, softmax
from .kinds import (
    TASKS,
    Answer,
    MultiLabel,
    Regression,
    SingleLabel,
    Tagging,
    Task,
    TaskSpec,
    ValidationResult,
    task_for,
    task_from_spec,
)
from .metrics import Scores, tags_to_spans

__all__ = [
    "TASKS",
    "Answer",
    "Calibration",
    "MultiLabel",
    "Regression",
    "Scores",
    "SingleLabel",
    "Tagging",
    "Task",
    "TaskSpec",
    "ValidationResult",
    "sigmoid",
    "softmax",
    "tags_to_spans",
    "task_for",
    "task_from_spec",
]
