"""A teacher's logits as labels and logits in the terms of the labelled data, whose names and tag scheme may differ."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...core.errors import InputError, printable
from ...core.spans import is_span_scheme, split_tag
from ...core.task_kind import AnswerOptions, TaskKind, softmax
from ...core.task_regression import Regression
from ...data.base import Examples, Origin
from ...data.schemes import marks_spans, to_iob2
from ...files.messages import listing, say, warn
from .pieces import by_text

_NEVER = 1e-12  # the probability of a tag that the teacher's answer rules out


class Labelled(NamedTuple):
    """For each text its `best` answer, as the data's tags or label, and its `logits` for these `labels`."""

    labels: list[str]
    best: list[Any]
    logits: Sequence[np.ndarray]


class LabelTranslator:
    """From a teacher of this `kind` to data that has the `wanted` labels. Without any, the teacher's names stand."""

    def __init__(self, kind: TaskKind, wanted: set[str]) -> None:
        self._kind, self._wanted = kind, wanted
        theirs = kind.labels
        self._has_spans = kind.per_word and (is_span_scheme(wanted) if wanted else marks_spans(theirs))
        if self._has_spans:
            (tags,) = _as_iob2([list(_marked(theirs).values())])
            self._their_types = [split_tag(tag)[1] for tag in tags]  # "" for O
            theirs = [name for name in dict.fromkeys(self._their_types) if name]
            wanted = {split_tag(tag)[1] for tag in wanted - {"O"}}
        keeps_names = not wanted or isinstance(kind, Regression)
        self._names = {name: name for name in theirs} if keeps_names else _matched(theirs, wanted, self._has_spans)

    def __call__(self, logits: list[np.ndarray]) -> Labelled:
        kind = self._kind
        if not kind.per_word:
            return self._classes(logits)
        lengths = np.array([len(rows) for rows in logits])
        scores = np.concatenate(logits)
        # The best legal path is better than each word's best tag, but only IOB2 says what is legal.
        is_iob2 = is_span_scheme(kind.labels) and set(kind.labels) == self._wanted
        numbers = kind.decode(scores, lengths).labels if is_iob2 else scores.argmax(axis=1)
        tags = [row.tolist() for row in by_text(np.array(kind.labels, dtype=object)[numbers], logits)]
        if is_iob2:
            return Labelled(kind.labels, tags, logits)
        if self._has_spans:
            return self._spans(tags, logits)
        return Labelled(self._renamed(kind.labels), [self._renamed(row) for row in tags], logits)

    def _renamed(self, labels: Sequence[str]) -> list[str]:
        return [self._names[label] for label in labels]

    def _classes(self, logits: list[np.ndarray]) -> Labelled:
        kind = self._kind
        decoded = kind.decode(np.stack(logits), np.ones(len(logits), dtype=np.int64))
        best = [kind.prediction(answer) for answer in kind.answers(decoded, [], AnswerOptions())]
        if not isinstance(kind, Regression):
            best = [self._names[each] if isinstance(each, str) else self._renamed(each) for each in best]
        return Labelled(self._renamed(kind.labels), best, logits)

    def _tag(self, prefix: str, their_type: str) -> str:
        if their_type not in self._names:
            return "O"
        return prefix if "B" in self._wanted else f"{prefix}-{self._names[their_type]}"

    def _spans(self, their_tags: list[list[str]], logits: list[np.ndarray]) -> Labelled:
        """Whatever the teacher's scheme, it gives each word a probability of being in a span of each type. That goes
        to the type's I tag where the best tags let the word continue such a span, and otherwise to its B tag."""
        marked = _marked(self._kind.labels)
        iob2 = _as_iob2([[marked[tag] for tag in row] for row in their_tags])
        labels = ["O", *(self._tag(prefix, name) for name in self._names for prefix in "BI")]
        types = np.array(self._their_types)
        to_begin, to_inside = (
            np.eye(len(labels))[[labels.index(self._tag(prefix, name)) for name in types]] for prefix in "BI"
        )  # each (their labels, our labels)

        best, new_logits = [], []
        for tags, scores in zip(iob2, logits, strict=True):
            parts = [split_tag(tag) for tag in tags]
            best.append([self._tag(*part) for part in parts])
            before = ["", *(name for _, name in parts[:-1])]
            open_types = ["" if part == ("B", name) else name for part, name in zip(parts, before, strict=True)]
            continues = np.array(open_types)[:, None] == types
            theirs = softmax(scores)
            ours = (theirs * continues) @ to_inside + (theirs * ~continues) @ to_begin
            new_logits.append(np.log(ours + _NEVER, dtype=np.float32))
        return Labelled(labels, best, new_logits)


def _as_iob2(tags: list[list[str]]) -> list[list[str]]:
    examples = Examples({"tags": tags}, Origin("The teacher", range(len(tags))))
    with warnings.catch_warnings(action="ignore"):  # a teacher's ill-formed spans are nothing that the user can fix
        (converted,), _ = to_iob2([examples])
    return converted.columns["tags"]


def _marked(labels: Sequence[str]) -> dict[str, str]:
    """Each label as a tag that marks a place in a span. A stray one among such tags, as [PAD] or X is, becomes O."""
    if marks_spans(labels):
        return {label: label if marks_spans([label, "O"]) else "O" for label in labels}
    return {label: label if label == "O" else f"I-{label}" for label in labels}


def _matched(theirs: list[str], wanted: set[str], has_spans: bool) -> dict[str, str]:
    """The data's name for each of the teacher's labels or span types. A span type that the data lacks has none."""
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
