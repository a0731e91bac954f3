"""The kinds of task, by transformers' name for each. Needs no torch."""

from .errors import check_choice
from .task_kind import TaskKind, TaskSpec
from .task_multi_label import MultiLabel
from .task_regression import Regression
from .task_single_label import SingleLabel
from .task_tagging import Tagging

TASK_KINDS: dict[str, type[TaskKind]] = {
    kind.problem_type: kind for kind in (Tagging, SingleLabel, MultiLabel, Regression)
}


def task_kind(spec: TaskSpec) -> TaskKind:
    if spec.kind == "tagging":
        return Tagging(spec)
    problem_type = spec.problem_type or SingleLabel.problem_type
    check_choice("problem type", problem_type, TASK_KINDS)
    return TASK_KINDS[problem_type](spec)
