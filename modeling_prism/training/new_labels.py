"""A start for the labels that a correction adds to a classifier.

A correction's few, gentle steps cannot grow a row of the head from nothing. So the new rows are first fitted alone, by
logistic regression on the frozen model's features: the examples say where a new label applies, and the made-up texts
where it doesn't. A tagger gains nothing from this, as its states hold little about a type that it never had.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from torch import Tensor

from ..evaluation.scoring import gold_labels
from .problems import Problem

ScoresOf = Callable[[Dataset], list[np.ndarray]]

# The examples' weight beside that of all made-up texts. More finds more of a new label. With one label a text, it also
# takes more from the old ones.
_WEIGHT_WITH_ONE_LABEL, _WEIGHT_WITH_SEVERAL = 0.1, 1 / 3
_CERTAIN = 10.0  # the logit of an example's own label, and minus that of the others
_MOST_ITERATIONS = 60


def fit_new_labels(
    head: torch.nn.Linear, old_labels: int, scores_of: ScoresOf, problem: Problem, rows: Dataset, made_up: Dataset
) -> None:
    """Change the head's rows after the first `old_labels`, in place. `scores_of` runs the model that has this head."""
    row_features, row_scores = _features_and_scores(head, scores_of, rows)
    made_up_features, made_up_scores = _features_and_scores(head, scores_of, made_up)
    marks = [[label in problem.labels_of(answer) for label in problem.labels] for answer in gold_labels(rows)]
    row_targets = torch.where(torch.tensor(marks), _CERTAIN, -_CERTAIN)
    share = _WEIGHT_WITH_ONE_LABEL if problem.has_one_label else _WEIGHT_WITH_SEVERAL
    row_weight = max(1.0, share * len(made_up) / len(rows))
    losses_a_row = 1 if problem.has_one_label else len(problem.labels)  # of which `drift` takes the mean

    # The prior lets a new row differ from the old ones as much as those differ from each other.
    spread = head.weight[:old_labels].detach().var(dim=0, correction=0).mean().sqrt()
    centre = made_up_features.mean(dim=0)
    weight = torch.zeros(head.out_features - old_labels, head.in_features, requires_grad=True)
    bias = torch.zeros(len(weight), requires_grad=True)
    optimizer = torch.optim.LBFGS([weight, bias], max_iter=_MOST_ITERATIONS, line_search_fn="strong_wolfe")

    def moved(features: Tensor, scores: Tensor) -> Tensor:
        new = scores[:, old_labels:] + (features - centre) @ (spread * weight).T + bias
        return torch.cat([scores[:, :old_labels], new], dim=1)

    def evaluate() -> Tensor:
        optimizer.zero_grad()
        on_rows = problem.drift(moved(row_features, row_scores), row_targets)
        on_made_up = problem.drift(moved(made_up_features, made_up_scores), made_up_scores)
        loss = losses_a_row * (row_weight * on_rows + on_made_up) + weight.square().sum() / 2
        loss.backward()
        return loss

    optimizer.step(evaluate)
    with torch.no_grad():
        head.weight[old_labels:] += spread * weight
        head.bias[old_labels:] += bias - spread * weight @ centre


def _features_and_scores(head: torch.nn.Linear, scores_of: ScoresOf, texts: Dataset) -> tuple[Tensor, Tensor]:
    """What the head reads for each text, and what it gives."""
    features: list[Any] = []
    with head.register_forward_pre_hook(lambda _, inputs: features.append(inputs[0])):
        scores = scores_of(texts)
    return torch.cat(features).float(), torch.from_numpy(np.stack(scores))
