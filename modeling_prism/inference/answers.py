"""A batch's answers as columns of NumPy arrays, from which both `Predictor`'s lists and its Arrow tables are made."""

from collections.abc import Iterable
from itertools import pairwise, repeat
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..core.decoding import split_tag
from ..tasks import MultiLabel, Regression, Tagging, Task
from .engine import Batch, Tags
from .rules import Rules

_SCORE_STEPS = 1e6  # scores have six decimals


class Column(Protocol):
    def tolist(self) -> list[Any]: ...

    def to_arrow(self, pa: Any) -> Any:
        """Its array, made with the module pyarrow."""


class Numbers(NamedTuple):
    """NaN stands for null."""

    values: np.ndarray
    has_nulls: bool = False

    def tolist(self) -> list[Any]:
        values = self.values.tolist()
        return [None if value != value else value for value in values] if self.has_nulls else values

    def to_arrow(self, pa: Any) -> Any:
        return pa.array(self.values, from_pandas=True)


class Names(NamedTuple):
    """The strings `names[ids]`. A name may be None."""

    names: np.ndarray
    ids: np.ndarray

    def tolist(self) -> list[Any]:
        return self.names.take(self.ids).tolist()

    def to_arrow(self, pa: Any) -> Any:
        return pa.array(self.names, pa.string()).take(self.ids)


class Slices(NamedTuple):
    """The strings `text[start:end]`."""

    text: str
    starts: np.ndarray
    ends: np.ndarray

    def tolist(self) -> list[Any]:
        return [self.text[start:end] for start, end in zip(self.starts.tolist(), self.ends.tolist(), strict=True)]

    def to_arrow(self, pa: Any) -> Any:
        """One array holds the slices and what lies between them, without a copy, and every other item is taken."""
        data = self.text.encode()
        offsets = np.column_stack([self.starts, self.ends]).ravel()
        if len(data) > len(self.text):
            is_first_byte = np.frombuffer(data + b" ", dtype=np.uint8) & 0xC0 != 0x80
            offsets = np.flatnonzero(is_first_byte)[offsets]
        offsets = np.append(offsets, len(data)).astype(np.int32)
        both = pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(data))
        return both.take(np.arange(0, len(both), 2))


class Lists(NamedTuple):
    """Row r holds the items from `offsets[r]` to `offsets[r + 1]`."""

    offsets: np.ndarray
    items: Column

    def tolist(self) -> list[Any]:
        items = self.items.tolist()
        return [items[start:end] for start, end in pairwise(self.offsets.tolist())]

    def to_arrow(self, pa: Any) -> Any:
        return pa.ListArray.from_arrays(self.offsets.astype(np.int32), self.items.to_arrow(pa))


class Records(dict[str, Column]):
    """Row r is an object with each column's row r."""

    def tolist(self) -> list[Any]:
        rows = zip(*[column.tolist() for column in self.values()], strict=True)
        return list(map(dict, map(zip, repeat(tuple(self)), rows)))

    def to_arrow(self, pa: Any) -> Any:
        return pa.StructArray.from_arrays([column.to_arrow(pa) for column in self.values()], list(self))


class TagSet:
    """Tags, and for each the number of its entity type, and of the type that it may continue. None is negative."""

    def __init__(self, tags: Iterable[str], has_spans: bool) -> None:
        self.numbers = {tag: number for number, tag in enumerate(dict.fromkeys([*tags, "O"]))}
        self.names = np.array(list(self.numbers), dtype=object)
        parts = [split_tag(tag) if has_spans else ("O", "") for tag in self.numbers]
        self.type_names = np.array([kind for _, kind in parts], dtype=object)
        _, types = np.unique(self.type_names, return_inverse=True)
        self.types = np.where([prefix != "O" for prefix, _ in parts], types, -1)
        self.continued = np.where([prefix == "I" for prefix, _ in parts], types, -2)


class AnswerMaker:
    """Makes a model's answers from what its engine decoded."""

    def __init__(self, task: Task, rules: Rules | None) -> None:
        self._task, self._rules = task, rules
        self._labels = np.array([*task.labels, None], dtype=object)
        if isinstance(task, Tagging):
            self._tag_set = TagSet(task.labels, task.has_spans)

    def __call__(self, batch: Batch, decoded: Any, top_k: int | None, min_score: float | None) -> Records:
        task = self._task
        if isinstance(task, Tagging):
            return self._tagged(batch, decoded, min_score)
        has_words = texts_with_words(batch, len(decoded))
        if isinstance(task, Regression):
            return Records(value=Numbers(np.where(has_words, decoded, np.nan), has_nulls=True))
        if isinstance(task, MultiLabel):
            chosen = decoded >= np.maximum(task.thresholds, min_score or 0)
            return Records(labels=self._ranked(decoded, chosen & has_words[:, None], top_k))
        scores = np.where(has_words, _rounded(decoded.max(axis=1)), np.nan)
        best = np.where(scores >= (min_score or 0), decoded.argmax(axis=1), len(task.labels))
        answers = Records(label=Names(self._labels, best), score=Numbers(scores, has_nulls=True))
        if top_k is not None:
            lowest = np.sort(decoded, axis=1)[:, -min(top_k, len(task.labels)), None]
            answers["labels"] = self._ranked(decoded, (decoded >= lowest) & has_words[:, None], top_k)
        return answers

    def _ranked(self, probabilities: np.ndarray, chosen: np.ndarray, top_k: int | None) -> Lists:
        """The label and the score of each text's `chosen` labels, the best first."""
        texts, labels = chosen.nonzero()
        order = np.lexsort((-probabilities[texts, labels], texts))
        if top_k is not None:
            ranks = np.arange(len(texts)) - texts.searchsorted(texts)
            order = order[ranks < top_k]
        texts, labels = texts[order], labels[order]
        entries = Records(label=Names(self._labels, labels), score=Numbers(_rounded(probabilities[texts, labels])))
        return Lists(texts.searchsorted(np.arange(len(chosen) + 1)), entries)

    def _tagged(self, batch: Batch, decoded: Tags, min_score: float | None) -> Records:
        """The words, their tags, and the entities as `pipeline()` gives them."""
        words, tag_set, (tags, confidences, _) = batch.words, self._tag_set, decoded
        tokens = Names(words.spellings, words.ids)
        if self._rules is not None:
            tag_set, tags, confidences = self._with_rules(self._rules, batch, tokens, decoded)

        types = tag_set.types.take(tags)
        is_inside = types >= 0
        continues = np.empty(len(tags) + 1, dtype=bool)  # whether a word goes on with the entity of the one before
        np.equal(tag_set.continued.take(tags[1:]), types[:-1], continues[1:-1])
        continues[batch.sequence_offsets] = False
        (firsts,) = (is_inside > continues[:-1]).nonzero()
        (lasts,) = (is_inside > continues[1:]).nonzero()
        sizes = lasts - firsts + 1
        scores = _rounded(np.add.reduceat(confidences * is_inside, firsts, dtype=np.float64) / sizes)

        if min_score:
            is_sure = scores >= min_score
            tags = tags.copy()
            tags[np.flatnonzero(is_inside)[np.repeat(~is_sure, sizes)]] = tag_set.numbers["O"]
            firsts, lasts, scores = firsts[is_sure], lasts[is_sure], scores[is_sure]

        starts, ends = words.starts.take(firsts), words.ends.take(lasts)
        offsets = firsts.searchsorted(batch.word_offsets)
        text_starts = batch.text_offsets[:-1].repeat(offsets[1:] - offsets[:-1])
        entities = Records(
            entity_group=Names(tag_set.type_names, tags.take(firsts)),
            word=Slices(words.text, starts, ends),
            start=Numbers(starts - text_starts),
            end=Numbers(ends - text_starts),
            score=Numbers(scores),
        )
        return Records(
            tokens=Lists(batch.word_offsets, tokens),
            tags=Lists(batch.word_offsets, Names(tag_set.names, tags)),
            entities=Lists(offsets, entities),
        )

    def _with_rules(self, rules: Rules, batch: Batch, tokens: Names, decoded: Tags) -> tuple[TagSet, Any, Any]:
        words, tags = tokens.tolist(), Names(self._tag_set.names, decoded.labels).tolist()
        confidences = decoded.confidences.tolist()
        for start, end in pairwise(batch.sequence_offsets.tolist()):
            own_tags, own_confidences = tags[start:end], confidences[start:end]
            rules.apply(words[start:end], own_tags, own_confidences)
            tags[start:end], confidences[start:end] = own_tags, own_confidences
        tag_set = self._tag_set
        if new := set(tags) - tag_set.numbers.keys():  # a rule may bring a type of its own
            self._tag_set = tag_set = TagSet([*tag_set.numbers, *new], has_spans=True)
        numbers = np.fromiter(map(tag_set.numbers.__getitem__, tags), dtype=np.int64, count=len(tags))
        return tag_set, numbers, np.array(confidences, dtype=np.float32)


def texts_with_words(batch: Batch, count: int) -> np.ndarray:
    """For each of a classifier's `count` texts or pairs, whether it has any word."""
    offsets = batch.word_offsets[:: (len(batch.word_offsets) - 1) // count]
    return offsets[1:] > offsets[:-1]


def _rounded(scores: np.ndarray) -> np.ndarray:
    return np.rint(scores.astype(np.float64) * _SCORE_STEPS) / _SCORE_STEPS
