"""One class for each kind of task: its labels, losses, answers, metrics and calibration. Needs no torch."""

from .calibration import Calibration, sigmoid, softmax
from .kinds import (
    SCORE_DIGITS,
    TASKS,
    Answer,
    AnswerOptions,
    BestTags,
    Correction,
    MultiLabel,
    Regression,
    SingleLabel,
    SplitText,
    Tagging,
    Task,
    TaskSpec,
    ValidationResult,
    task_for,
    task_from_spec,
)
from .metrics import Scores, tags_to_spans

__all__ = [
    "SCORE_DIGITS",
    "TASKS",
    "Answer",
    "AnswerOptions",
    "BestTags",
    "Calibration",
    "Correction",
    "MultiLabel",
    "Regression",
    "Scores",
    "SingleLabel",
    "SplitText",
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
