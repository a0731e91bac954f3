"""Soft labels: a teacher's logits in the terms of the labelled data, whose names and tag scheme may differ."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from datasets import Dataset
from torch import Tensor

from ..core.decoding import is_span_scheme, split_tag
from ..core.errors import InputError, printable
from ..data.base import REGRESSION, Examples, Origin
from ..data.schemes import marks_spans, to_iob2
from ..files.messages import listing, say, warn
from ..tasks import Task, softmax

_IMPOSSIBLE = -100.0  # a logit. Among log-probabilities, 0 would mean certainty


class SoftLabels(NamedTuple):
    """Examples that another model has labelled.

    Attributes:
        dataset: with the columns of the labelled data, and that model's predictions as the labels.
        labels: what the columns of the `targets` stand for.
        targets: for each example, its logits: (words, labels) or (labels,).
        loss: from the prism's logits and the targets, both (rows, labels), the sum over the rows.
        hard_weight: 1 to apply the prism's own loss to the labels of `dataset` too, or else 0.
        is_evidence: whether a CRF takes the targets as the evidence of `Crf.loss`, in place of `loss` and the labels.
    """

    dataset: Dataset
    labels: list[str]
    targets: Sequence[np.ndarray]
    loss: Callable[[Tensor, Tensor], Tensor]
    hard_weight: float = 0
    is_evidence: bool = False

    def select(self, rows: Sequence[int]) -> "SoftLabels":
        targets = [self.targets[row] for row in rows]
        return self._replace(dataset=self.dataset.select(rows), targets=targets)

    def with_labels(self, labels: list[str]) -> "SoftLabels":
        """Give the targets a column for each of these labels. One that they lack is ruled out."""
        if self.labels == labels or len(self.labels) == len(labels) == 1:
            return self
        mapping = (np.array(self.labels)[:, None] == np.array(labels)).astype(np.float32)
        lacking = np.where(mapping.any(axis=0), 0, _IMPOSSIBLE).astype(np.float32)
        return self._replace(labels=labels, targets=[target @ mapping + lacking for target in self.targets])


class Predictions(NamedTuple):
    """For each text its `best` answer, as the data's tags or label, and its `logits` for these `labels`."""

    labels: list[str]
    best: list[Any]
    logits: Sequence[np.ndarray]


class LabelMap:
    """From a teacher's `task` to data that has the `wanted` labels. Without any, the teacher's names stand."""

    def __init__(self, task: Task, wanted: set[str]) -> None:
        self._task, self._wanted = task, wanted
        theirs = task.labels
        self._has_spans = task.per_word and (is_span_scheme(wanted) if wanted else marks_spans(theirs))
        if self._has_spans:
            (tags,) = _as_iob2([list(_as_span_tags(theirs).values())])
            self._their_types = [split_tag(tag)[1] for tag in tags]  # "" for O
            theirs = [name for name in dict.fromkeys(self._their_types) if name]
            wanted = {split_tag(tag)[1] for tag in wanted - {"O"}}
        self._names = _match_names(theirs, wanted, self._has_spans) if wanted else {name: name for name in theirs}

    def __call__(self, logits: list[np.ndarray]) -> Predictions:
        task = self._task
        if not task.per_word:
            scores = task.uncalibrated.apply(np.stack(logits).astype(np.float64))  # a regressor's, in the data's units
            best = task.predictions(scores, np.ones(len(logits), dtype=np.int64))
            if task.problem_type != REGRESSION:
                best = [self._names[each] if isinstance(each, str) else self._renamed(each) for each in best]
            return Predictions(self._renamed(task.labels), best, logits)

        # The best legal path is better than each word's best tag, but only IOB2 says what is legal.
        if self._has_spans and set(task.labels) == self._wanted:
            lengths = np.array([len(rows) for rows in logits])
            return Predictions(task.labels, task.predictions(np.concatenate(logits), lengths), logits)
        tags = [[task.labels[number] for number in rows.argmax(axis=1)] for rows in logits]
        if self._has_spans:
            return self._as_spans(tags, logits)
        return Predictions(self._renamed(task.labels), list(map(self._renamed, tags)), logits)

    def _renamed(self, labels: Sequence[str]) -> list[str]:
        return [self._names[label] for label in labels]

    def _tag(self, prefix: str, their_type: str) -> str:
        if their_type not in self._names:
            return "O"
        return prefix if "B" in self._wanted else f"{prefix}-{self._names[their_type]}"

    def _as_spans(self, their_tags: list[list[str]], logits: list[np.ndarray]) -> Predictions:
        """Convert any scheme to IOB2.

        The teacher gives each word a probability of being in a span of each type. That goes to the type's I tag where
        the best tags let the word continue such a span, and otherwise to its B tag.
        """
        span_tags = _as_span_tags(self._task.labels)
        iob2 = _as_iob2([[span_tags[tag] for tag in row] for row in their_tags])
        labels = ["O", *(self._tag(prefix, name) for name in self._names for prefix in "BI")]
        types = np.array(self._their_types)
        one_hot = np.eye(len(labels))
        to_begin = one_hot[[labels.index(self._tag("B", name)) for name in types]]  # (their labels, our labels)
        to_inside = one_hot[[labels.index(self._tag("I", name)) for name in types]]

        best, new_logits = [], []
        for tags, scores in zip(iob2, logits, strict=True):
            parts = [split_tag(tag) for tag in tags]
            best.append([self._tag(*part) for part in parts])
            before = ["", *(name for _, name in parts[:-1])]
            open_types = ["" if part == ("B", name) else name for part, name in zip(parts, before, strict=True)]
            continues = np.array(open_types)[:, None] == types
            theirs = softmax(scores)
            ours = (theirs * continues) @ to_inside + (theirs * ~continues) @ to_begin
            new_logits.append(np.log(ours + 1e-12, dtype=np.float32))
        return Predictions(labels, best, new_logits)


def _as_iob2(tags: list[list[str]]) -> list[list[str]]:
    examples = Examples({"tags": tags}, Origin("The teacher", range(len(tags))))
    with warnings.catch_warnings(action="ignore"):  # a teacher's ill-formed spans are nothing that the user can fix
        (converted,), _ = to_iob2([examples])
    return converted.columns["tags"]


def _as_span_tags(labels: Sequence[str]) -> dict[str, str]:
    """Map each label to a tag that marks a place in a span. A stray one among such tags, as [PAD] is, becomes O."""
    if marks_spans(labels):
        return {label: label if marks_spans([label, "O"]) else "O" for label in labels}
    return {label: label if label == "O" else f"I-{label}" for label in labels}


def _match_names(theirs: list[str], wanted: set[str], has_spans: bool) -> dict[str, str]:
    """Map the teacher's labels or span types to the data's names. A span type that the data lacks has none."""
    spellings = {name.casefold(): name for name in sorted(wanted.difference(theirs))}
    found = {name: name if name in wanted else spellings.get(name.casefold()) for name in theirs}
    names = {name: match for name, match in found.items() if match is not None}
    if not names and wanted == set(map(str, range(len(theirs)))):
        names = {name: str(number) for number, name in enumerate(theirs)}
        shown = printable(listing(theirs))
        say(f"The teacher's labels {shown} are taken as the data's 0 to {len(theirs) - 1}, in that order.")
    missing = wanted - set(names.values())
    if missing:
        raise InputError(
            f"The teacher lacks the data's {listing(sorted(missing))}: it has {listing(theirs)}. "
            "Rename the labels in the data, or give another teacher: auto fits one to them."
        )
    extra = [name for name in theirs if name not in names]
    if extra:
        outcome = "Those spans become O" if has_spans else "The prism learns them too"
        warn(f"The data lacks the teacher's {listing(extra)}. {outcome}.")
    return names if has_spans else {name: names.get(name, name) for name in theirs}
