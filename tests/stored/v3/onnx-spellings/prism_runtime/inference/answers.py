"""A batch's answers as NumPy arrays, from which both `Predictor`'s lists and its Arrow tables are made."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ..core.decoding import split_tag
from ..tasks import Answer, MultiLabel, Regression
from .engine import SCORE_STEPS, Batch, Engine, Tags
from .rules import Rules


class TagSet:
    """Tags, and for each the number of its entity type, and of the type that it may continue. None is negative."""

    def __init__(self, tags: Iterable[str], has_spans: bool) -> None:
        self.has_spans = has_spans
        self.numbers = {tag: number for number, tag in enumerate(dict.fromkeys(["O", *tags]))}
        self.names = np.array(list(self.numbers), dtype=object)
        parts = [split_tag(tag) if has_spans else ("O", "") for tag in self.numbers]
        self.type_names = list(dict.fromkeys(name for _, name in parts))
        type_numbers = {name: number for number, name in enumerate(self.type_names)}
        self.types = np.array([-1 if prefix == "O" else type_numbers[name] for prefix, name in parts])
        self.continued = np.where([prefix == "I" for prefix, _ in parts], self.types, -2)


class TaggedTexts(NamedTuple):
    """A tagger's answers. The last three attributes are those that `find_entities` gives."""

    batch: Batch
    tag_set: TagSet
    tags: np.ndarray
    entities: np.ndarray
    scores: np.ndarray
    offsets: np.ndarray

    def to_list(self) -> list[Answer]:
        words, types = self.batch.words, self.tag_set.type_names
        text, tokens, tags = words.text, words.spellings[words.ids].tolist(), self.tag_set.names[self.tags].tolist()
        rows = zip(*self.entities.tolist(), self.scores.tolist(), strict=True)
        entities = [
            {
                "entity_group": types[kind],
                "word": text[text_start + start : text_start + end],
                "start": start,
                "end": end,
                "score": score,
            }
            for kind, text_start, start, end, score in rows
        ]
        ranges = zip(pairwise(self.batch.word_offsets.tolist()), pairwise(self.offsets.tolist()), strict=True)
        return [
            {"tokens": tokens[start:end], "tags": tags[start:end], "entities": entities[first:stop]}
            for (start, end), (first, stop) in ranges
        ]

    def to_arrow(self, pa: Any) -> dict[str, Any]:
        if not self.tag_set.has_spans:
            tags = pa.array(self.tag_set.names, pa.string()).take(self.tags)
            return {"tags": pa.ListArray.from_arrays(self.batch.word_offsets, tags)}
        kinds, text_starts, starts, ends = self.entities
        fields = {
            "entity_group": pa.array(self.tag_set.type_names, pa.string()).take(kinds),
            "word": _substrings(pa, self.batch.words.text, text_starts + starts, text_starts + ends),
            "start": starts,
            "end": ends,
            "score": self.scores,
        }
        return {"entities": _lists_of_objects(pa, self.offsets, fields)}


def _substrings(pa: Any, text: str, starts: np.ndarray, ends: np.ndarray) -> Any:
    """One Arrow array holds the substrings and what lies between them, without a copy, and every other is taken."""
    data = text.encode()
    offsets = np.column_stack([starts, ends]).ravel()
    if len(data) > len(text):
        is_first_byte = np.frombuffer(data + b" ", dtype=np.uint8) & 0xC0 != 0x80
        offsets = np.flatnonzero(is_first_byte)[offsets]
    offsets = np.append(offsets, len(data)).astype(np.int32)
    both = pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(data))
    return both.take(np.arange(0, len(both), 2))


def _lists_of_objects(pa: Any, offsets: np.ndarray, fields: dict[str, Any]) -> Any:
    return pa.ListArray.from_arrays(offsets, pa.StructArray.from_arrays(list(fields.values()), list(fields)))


class ScoredTexts(NamedTuple):
    """The answers of a classifier, a multi-label model or a regressor.

    Attributes:
        columns: each text's label (an object or None) and its numbers (NaN for null), by the answer's key.
        ranking: what goes under `labels`: where each text's entries start, and their labels and scores.
    """

    columns: dict[str, np.ndarray]
    ranking: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None

    def to_list(self) -> list[Answer]:
        columns = {
            key: [None if value != value else value for value in column.tolist()]
            for key, column in self.columns.items()
        }
        if self.ranking is not None:
            offsets, labels, scores = (array.tolist() for array in self.ranking)
            entries = [{"label": label, "score": score} for label, score in zip(labels, scores, strict=True)]
            columns["labels"] = [entries[start:end] for start, end in pairwise(offsets)]
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def to_arrow(self, pa: Any) -> dict[str, Any]:
        columns = {
            key: pa.array(column, pa.string() if key == "label" else pa.float64(), from_pandas=True)
            for key, column in self.columns.items()
        }
        if self.ranking is not None:
            offsets, labels, scores = self.ranking
            columns["labels"] = _lists_of_objects(
                pa, offsets, {"label": pa.array(labels, pa.string()), "score": scores}
            )
        return columns


class AnswerMaker:
    """Makes a model's answers from what its engine decoded."""

    def __init__(self, engine: Engine, rules: Rules | None) -> None:
        self._task, self._find_entities, self._rules = engine.task, engine.find_entities, rules
        self._labels = np.array([*self._task.labels, None], dtype=object)
        self._tag_set = TagSet(self._task.labels, self._task.has_spans)
        self._tag_of_label = np.array([self._tag_set.numbers[label] for label in self._task.labels])

    def __call__(
        self, batch: Batch, decoded: Any, top_k: int | None, min_score: float | None
    ) -> TaggedTexts | ScoredTexts:
        task, min_score = self._task, float(min_score or 0)
        if task.per_word:
            return self._tagged(batch, decoded, min_score)
        has_words = texts_with_words(batch, len(decoded))
        if isinstance(task, Regression):
            return ScoredTexts({"value": np.where(has_words, decoded, np.nan)})
        if isinstance(task, MultiLabel):
            chosen = decoded >= np.maximum(task.thresholds, min_score)
            return ScoredTexts({}, self._ranking(decoded, chosen & has_words[:, None], top_k))
        best = decoded.argmax(axis=1)
        scores = np.where(has_words, _rounded(decoded[np.arange(len(best)), best]), np.nan)
        columns = {"label": self._labels[np.where(scores >= min_score, best, -1)], "score": scores}
        if top_k is None:
            return ScoredTexts(columns)
        lowest = np.sort(decoded, axis=1)[:, -min(top_k, len(task.labels)), None]
        return ScoredTexts(columns, self._ranking(decoded, (decoded >= lowest) & has_words[:, None], top_k))

    def _ranking(self, probabilities: np.ndarray, chosen: np.ndarray, top_k: int | None) -> Any:
        """Each text's `chosen` labels, the best first."""
        texts, labels = chosen.nonzero()
        order = np.lexsort((-probabilities[texts, labels], texts))
        if top_k is not None:
            ranks = np.arange(len(texts)) - texts.searchsorted(texts)
            order = order[ranks < top_k]
        texts, labels = texts[order], labels[order]
        offsets = texts.searchsorted(np.arange(len(chosen) + 1))
        return offsets, self._labels[labels], _rounded(probabilities[texts, labels])

    def _tagged(self, batch: Batch, decoded: Tags, min_score: float) -> TaggedTexts:
        tag_set, tags, confidences = self._tag_set, self._tag_of_label[decoded.labels], decoded.confidences
        if self._rules is not None:
            tag_set, tags, confidences = self._with_rules(self._rules, batch, tags, confidences)
        places = batch.words.starts, batch.words.ends, batch.text_offsets, batch.word_offsets, batch.lengths
        found = self._find_entities(tags, confidences, tag_set.types, tag_set.continued, *places, min_score)
        return TaggedTexts(batch, tag_set, tags, *found)

    def _with_rules(self, rules: Rules, batch: Batch, numbers: np.ndarray, scores: np.ndarray) -> Any:
        tag_set, words = self._tag_set, batch.words.spellings[batch.words.ids].tolist()
        tags, confidences = tag_set.names[numbers].tolist(), scores.tolist()
        for start, end in pairwise([0, *batch.lengths.cumsum().tolist()]):
            own_tags, own_confidences = tags[start:end], confidences[start:end]
            rules.apply(words[start:end], own_tags, own_confidences)
            tags[start:end], confidences[start:end] = own_tags, own_confidences
        if new := set(tags) - tag_set.numbers.keys():  # a rule may bring a type of its own
            self._tag_set = tag_set = TagSet([*tag_set.numbers, *new], has_spans=True)
        numbers = np.fromiter(map(tag_set.numbers.__getitem__, tags), dtype=np.int64, count=len(tags))
        return tag_set, numbers, np.array(confidences, dtype=np.float32)


def texts_with_words(batch: Batch, count: int) -> np.ndarray:
    """For each of a classifier's `count` texts or pairs, whether it has any word."""
    offsets = batch.word_offsets[:: len(batch.lengths) // count]
    return offsets[1:] > offsets[:-1]


def _rounded(scores: np.ndarray) -> np.ndarray:
    return np.rint(scores.astype(np.float64) * SCORE_STEPS) / SCORE_STEPS
