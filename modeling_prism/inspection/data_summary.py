"""What labelled data holds: sizes, labels, repeats and overlap between its splits."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import chain, combinations
from statistics import fmean, median, pstdev
from typing import Any

from ..core.patterns import TOKEN_PATTERN
from ..core.spans import is_span_scheme, tags_to_spans
from ..core.words import WordFinder
from ..data.examples import MULTI_LABEL, REGRESSION, SINGLE_LABEL, TOKEN_CLASSIFICATION
from ..data.splits import Splits, example_keys


@dataclass(frozen=True, kw_only=True)
class SplitSummary:
    """One split.

    Args:
        columns: the source's column behind `text_column`, `text_pair_column` and `label_column`.
        longest: the tokens of the longest text.
        labels: how often each label or tag occurs, the commonest first.
        spans: the same for each type of span, if the tags mark spans.
        repeated: the examples whose input is that of an earlier one.
        conflicting: the inputs that occur with different labels.
    """

    format: str
    columns: dict[str, str]
    examples: int
    tokens: int
    longest: int
    labels: dict[str, int]
    spans: dict[str, int] | None = None
    repeated: int
    conflicting: int


@dataclass(frozen=True, kw_only=True)
class MultiLabelSplitSummary(SplitSummary):
    """`labels_per_example` counts the examples that have no label, one, and several."""

    labels_per_example: dict[str, int]


@dataclass(frozen=True, kw_only=True)
class RegressionSplitSummary(SplitSummary):
    """It has no `labels`, and `values` says how the numbers are spread."""

    values: dict[str, float]


@dataclass(frozen=True)
class Overlap:
    """So many `examples` of `split` have an input that is `also_in` another."""

    split: str
    also_in: str
    examples: int


@dataclass(frozen=True)
class DataSummary:
    name: str
    kind: str
    problem_type: str
    scheme: str | None
    splits: dict[str, SplitSummary]
    overlap: list[Overlap]


def _commonest_first(labels: Any) -> dict[str, int]:
    return dict(Counter(labels).most_common())


def _tagging_summary(answers: Sequence[list[str]], **shared: Any) -> SplitSummary:
    labels = _commonest_first(chain.from_iterable(answers))
    if not is_span_scheme(labels):
        return SplitSummary(labels=labels, **shared)
    spans = _commonest_first(label for tags in answers for label, _, _ in tags_to_spans(tags))
    return SplitSummary(labels=labels, spans=spans, **shared)


def _single_label_summary(answers: Sequence[str], **shared: Any) -> SplitSummary:
    return SplitSummary(labels=_commonest_first(answers), **shared)


def _multi_label_summary(answers: Sequence[list[str]], **shared: Any) -> SplitSummary:
    sizes = Counter(map(len, answers))
    per_example = {"none": sizes[0], "one": sizes[1], "several": len(answers) - sizes[0] - sizes[1]}
    labels = _commonest_first(chain.from_iterable(answers))
    return MultiLabelSplitSummary(labels=labels, labels_per_example=per_example, **shared)


def _regression_summary(answers: Sequence[float], **shared: Any) -> SplitSummary:
    statistics: dict[str, Any] = {"lowest": min, "median": median, "mean": fmean, "highest": max, "deviation": pstdev}
    values = {name: statistic(answers) for name, statistic in statistics.items()}
    return RegressionSplitSummary(labels={}, values=values, **shared)


_SUMMARIES: dict[str, Any] = {
    TOKEN_CLASSIFICATION: _tagging_summary,
    SINGLE_LABEL: _single_label_summary,
    MULTI_LABEL: _multi_label_summary,
    REGRESSION: _regression_summary,
}


def summarise_data(splits: Splits) -> tuple[DataSummary, Counter[str]]:
    """The summary, and how often each word occurs in all the splits."""
    present = splits.present()
    is_tagged = splits.problem_type == TOKEN_CLASSIFICATION
    inputs = {name: example_keys(dataset) for name, dataset in present.items()}
    finder = WordFinder(TOKEN_PATTERN)
    summaries = {}
    words: Counter[str] = Counter()
    for name, dataset in present.items():
        texts: Sequence[Sequence[str]] = inputs[name]
        if not is_tagged:
            texts = [finder.words(text) for key in inputs[name] for text in key]
        words.update(chain.from_iterable(texts))
        answers = dataset["tags" if is_tagged else "label"][:]
        answers_by_input = defaultdict(set)
        for key, answer in zip(inputs[name], answers, strict=True):
            answers_by_input[key].add(_comparable(answer, ordered=is_tagged))
        summaries[name] = _SUMMARIES[splits.problem_type](
            answers,
            format=splits.formats.get(name, ""),
            columns=splits.columns.get(name, {}),
            examples=len(dataset),
            tokens=sum(map(len, texts)),
            longest=max(map(len, texts), default=0),
            repeated=len(dataset) - len(answers_by_input),
            conflicting=sum(len(found) > 1 for found in answers_by_input.values()),
        )
    overlap = []
    for earlier, later in combinations(present, 2):
        known = set(inputs[earlier])
        overlap.append(Overlap(later, earlier, sum(key in known for key in inputs[later])))
    return DataSummary(splits.name, splits.kind, splits.problem_type, splits.scheme, summaries, overlap), words


def _comparable(answer: Any, *, ordered: bool) -> Hashable:
    if not isinstance(answer, list):
        return answer
    return tuple(answer) if ordered else frozenset(answer)
