"""Precision, recall and F1 from counts for each class. Needs no torch."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple, Self


class Scores(NamedTuple):
    """All are fractions, but for a regressor's `mse` and a class's `support`."""

    metrics: dict[str, float]
    classes: dict[str, dict[str, float]]  # the f1, precision, recall and support of each


class ClassCounts(NamedTuple):
    """For each class: how many were predicted, how many there are, and how many were found."""

    predicted: Counter[str]
    gold: Counter[str]
    right: Counter[str]

    @classmethod
    def of_labels(cls, predictions: Iterable[str], references: Iterable[str]) -> Self:
        """For one label at each place."""
        counts = cls(Counter(), Counter(), Counter())
        for (predicted, gold), number in Counter(zip(predictions, references, strict=True)).items():
            counts.predicted[predicted] += number
            counts.gold[gold] += number
            if predicted == gold:
                counts.right[gold] += number
        return counts

    @classmethod
    def of_sets(cls, predicted: set[tuple[str, object]], gold: set[tuple[str, object]]) -> Self:
        """For things that are a class and a place."""
        return cls(*(Counter(label for label, _ in things) for things in (predicted, gold, predicted & gold)))

    def without(self, label: str) -> Self:
        return type(self)(*(counter - Counter({label: counter[label]}) for counter in self))

    def micro(self) -> dict[str, float]:
        return _ratios(self.predicted.total(), self.gold.total(), self.right.total())

    def classes(self) -> dict[str, dict[str, float]]:
        """A row for each class that occurs or is predicted."""
        return {
            label: _ratios(self.predicted[label], self.gold[label], self.right[label]) | {"support": self.gold[label]}
            for label in sorted(self.gold | self.predicted)
        }

    def macro_f1(self) -> float:
        rows = self.classes().values()
        return sum(row["f1"] for row in rows) / max(1, len(rows))


def _ratios(predicted: int, gold: int, right: int) -> dict[str, float]:
    return {
        "f1": 2 * right / max(1, predicted + gold),
        "precision": right / max(1, predicted),
        "recall": right / max(1, gold),
    }
