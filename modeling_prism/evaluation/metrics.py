"""The metrics, as `evaluate` modules that need no download. All are fractions."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import datasets
import evaluate

from ..core.spans import is_span_scheme, tags_to_spans


class _Counts(NamedTuple):
    """For each class: how many were predicted, how many there are, and how many were found."""

    predicted: Counter[str]
    gold: Counter[str]
    right: Counter[str]

    @classmethod
    def of_labels(cls, predictions: Sequence[str], references: Sequence[str], outside: str | None = None) -> "_Counts":
        right = (label for label, gold in zip(predictions, references, strict=True) if label == gold)
        return cls(*(Counter(label for label in each if label != outside) for each in (predictions, references, right)))

    @classmethod
    def of_spans(cls, predictions: Iterable[Sequence[str]], references: Iterable[Sequence[str]]) -> "_Counts":
        predicted, gold = (
            {(*span, text) for text, tags in enumerate(each) for span in tags_to_spans(tags)}
            for each in (predictions, references)
        )
        return cls(*(Counter(span[0] for span in spans) for spans in (predicted, gold, predicted & gold)))

    def micro(self) -> dict[str, float]:
        return _scores(*(counter.total() for counter in self))

    def classes(self) -> dict[str, dict[str, float]]:
        return {
            label: _scores(*(counter[label] for counter in self)) | {"support": self.gold[label]}
            for label in sorted(self.gold | self.predicted)
        }


def _scores(predicted: int, gold: int, right: int) -> dict[str, float]:
    return {
        "f1": 2 * right / max(1, predicted + gold),
        "precision": right / max(1, predicted),
        "recall": right / max(1, gold),
    }


def _info(description: str, column: Any) -> evaluate.MetricInfo:
    features = datasets.Features({"predictions": column, "references": column})
    return evaluate.MetricInfo(description=description, citation="", features=features)


class TaggingMetric(evaluate.Metric):
    """For IOB2 tags, `f1`, `precision` and `recall` over whole spans, as conlleval scores them, and `token_f1`, the
    micro-F1 over tokens without O. For any tags, `accuracy`. `classes` has a row for each span type or tag."""

    def _info(self) -> evaluate.MetricInfo:
        return _info("Scores of a tagger.", datasets.List(datasets.Value("string")))

    def _compute(self, predictions: Any, references: Any, spans: bool | None = None) -> dict[str, Any]:
        predictions, references = predictions[:], references[:]
        flat = [list(chain.from_iterable(each)) for each in (predictions, references)]
        tags = _Counts.of_labels(*flat)  # type: ignore[arg-type]
        accuracy = {"accuracy": tags.micro()["recall"]}
        if not (is_span_scheme(tags.gold | tags.predicted) if spans is None else spans):
            return {**accuracy, "classes": tags.classes()}
        found = _Counts.of_spans(predictions, references)
        token_f1 = _Counts.of_labels(flat[0], flat[1], outside="O").micro()["f1"]
        return {**found.micro(), "token_f1": token_f1, **accuracy, "classes": found.classes()}


class ClassificationMetric(evaluate.Metric):
    """`accuracy`, `macro_f1` over the classes that occur or are predicted, and in `classes` a row for each."""

    def _info(self) -> evaluate.MetricInfo:
        return _info("Scores of a classifier.", datasets.Value("string"))

    def _compute(self, predictions: Any, references: Any) -> dict[str, Any]:
        counts = _Counts.of_labels(predictions[:], references[:])
        classes = counts.classes()
        macro_f1 = sum(row["f1"] for row in classes.values()) / max(1, len(classes))
        return {"accuracy": counts.micro()["recall"], "macro_f1": macro_f1, "classes": classes}


class Scores(NamedTuple):
    metrics: dict[str, float]
    classes: dict[str, dict[str, float]]


def score(kind: str, labels: Sequence[str], predictions: Sequence[Any], references: Sequence[Any]) -> Scores:
    """Score a model that has these labels. A gold label that it lacks counts as wrong."""
    options = {"spans": is_span_scheme(labels)} if kind == "tagging" else {}
    metric = (TaggingMetric if kind == "tagging" else ClassificationMetric)(keep_in_memory=True)
    result = metric.compute(predictions=predictions, references=references, **options)
    classes = result.pop("classes")
    return Scores(result, classes)


def metric_names(kind: str, labels: Sequence[str]) -> list[str]:
    """The metrics of such a model, with the one that picks its best epoch first."""
    if kind != "tagging":
        return ["accuracy", "macro_f1"]
    return ["f1", "precision", "recall", "token_f1", "accuracy"] if is_span_scheme(labels) else ["accuracy"]
