"""The kinds of task, by transformers' name for each. Needs no torch."""

from collections.abc import Sequence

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


def kind_for(problem_type: str, labels: Sequence[str] = ()) -> TaskKind:
    """The kind for scoring data with no model at hand. It also takes a shape of inputs: "tagging", "text" or "pair"."""
    if problem_type in ("tagging", Tagging.problem_type):
        return Tagging(TaskSpec("tagging", list(labels), token_pattern=""))
    if problem_type in ("text", "pair"):
        problem_type = SingleLabel.problem_type
    return task_kind(TaskSpec("text", list(labels), token_pattern="", problem_type=problem_type))
