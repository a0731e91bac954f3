"""What labelled data holds: sizes, labels, repeats and overlap between its splits."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache
from itertools import chain, combinations

from datasets import Dataset

from ..core.spans import is_span_scheme, tags_to_spans
from ..core.words import word_splitter
from ..data.splits import Splits, example_keys


@dataclass(frozen=True)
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
    spans: dict[str, int] | None
    repeated: int
    conflicting: int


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
    scheme: str | None
    splits: dict[str, SplitSummary]
    overlap: list[Overlap]


def summarise_data(splits: Splits) -> tuple[DataSummary, Counter[str]]:
    """The summary, and how often each word occurs in all the splits."""
    present = splits.present()
    keys = {name: example_keys(dataset) for name, dataset in present.items()}
    summaries = {}
    words: Counter[str] = Counter()
    for name, dataset in present.items():
        texts = keys[name] if splits.kind == "tagging" else _cut(list(chain.from_iterable(keys[name])))
        words.update(chain.from_iterable(texts))
        answers = _answers(dataset)
        labels = Counter(chain.from_iterable(answers))
        spans = None
        if splits.kind == "tagging" and is_span_scheme(labels):
            spans = dict(Counter(span[0] for tags in answers for span in tags_to_spans(tags)).most_common())
        by_input = defaultdict(set)
        for key, answer in zip(keys[name], answers, strict=True):
            by_input[key].add(answer)
        summaries[name] = SplitSummary(
            format=splits.formats.get(name, ""),
            columns=splits.columns.get(name, {}),
            examples=len(dataset),
            tokens=sum(map(len, texts)),
            longest=max(map(len, texts), default=0),
            labels=dict(labels.most_common()),
            spans=spans,
            repeated=len(dataset) - len(by_input),
            conflicting=sum(len(found) > 1 for found in by_input.values()),
        )
    overlap = [
        Overlap(later, earlier, sum(map(set(keys[earlier]).__contains__, keys[later])))
        for earlier, later in combinations(present, 2)
    ]
    return DataSummary(splits.name, splits.kind, splits.scheme, summaries, overlap), words


def _answers(dataset: Dataset) -> list[tuple[str, ...]]:
    if "tags" in dataset.column_names:
        return [tuple(tags) for tags in dataset["tags"][:]]
    return [(label,) for label in dataset["label"][:]]


def _cut(texts: list[str]) -> list[tuple[str, ...]]:
    """The words of each text. No word holds a space, so each stretch between spaces is cut only once."""
    splitter = word_splitter()

    @cache
    def words(stretch: str) -> list[str]:
        return [word for word, _ in splitter.pre_tokenize_str(stretch)]

    return [tuple(chain.from_iterable(map(words, text.split(" ")))) for text in texts]
