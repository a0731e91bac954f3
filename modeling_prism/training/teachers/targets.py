"""The labelled data's answers as the numbers that a teacher is fitted to."""

from collections.abc import Sequence
from statistics import fmean, pstdev
from typing import Any

import torch

from ...core.task_kind import TaskKind
from ...core.task_multi_label import MultiLabel
from ...core.task_regression import Regression


class Targets:
    """`values` has transformers' `labels` for each example. A regressor's are scaled to mean 0 and deviation 1."""

    def __init__(self, kind: TaskKind, gold: Sequence[Any]) -> None:
        numbers = {label: number for number, label in enumerate(kind.labels)}
        self.are_scaled = isinstance(kind, Regression)
        self.values: list[Any]
        if self.are_scaled:
            self._mean, self._deviation = fmean(gold), pstdev(gold) or 1.0
            self.values = [(value - self._mean) / self._deviation for value in gold]
        elif isinstance(kind, MultiLabel):
            self.values = [[float(label in present) for label in kind.labels] for present in gold]
        elif kind.per_word:
            self.values = [[numbers[tag] for tag in tags] for tags in gold]
        else:
            self.values = [numbers[label] for label in gold]

    @torch.no_grad()
    def unscale(self, layer: torch.nn.Linear) -> None:
        """Make a regressor's last layer answer in the data's units."""
        layer.weight *= self._deviation
        layer.bias.mul_(self._deviation).add_(self._mean)
