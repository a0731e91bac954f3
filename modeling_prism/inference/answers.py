"""A batch's answers, as `Predictor`'s objects or as Arrow columns, from what an engine has decoded."""

from itertools import pairwise
from typing import Any

import numpy as np

from ..core.decoding import split_tag
from ..tasks import Answer, MultiLabel, Regression, Task
from .engine import SCORE_STEPS, Batch, Engine, Tags
from .rules import Rules


class TaggerAnswers:
    """Its tags are O, the model's labels, and those that rules may bring, numbered in that order."""

    def __init__(self, engine: Engine, rules: Rules | None) -> None:
        labels = engine.task.labels
        self._has_spans = engine.task.has_spans
        self._find_entities = engine.find_entities
        self._rules = rules
        tags = list(dict.fromkeys(["O", *labels, *(rules.tags(labels) if rules else ())]))
        self._tags = np.array(tags, dtype=object)
        self._numbers = {tag: number for number, tag in enumerate(tags)}
        self._tag_of_label = np.array([self._numbers[label] for label in labels])

        parts = [split_tag(tag) if self._has_spans else ("O", "") for tag in tags]
        type_names, types = np.unique(np.array([name for _, name in parts], dtype=object), return_inverse=True)
        self._type_names = type_names.tolist()
        prefixes = np.array([prefix for prefix, _ in parts])
        self._types = np.where(prefixes == "O", -1, types)
        self._continued = np.where(prefixes == "I", types, -2)  # the type that each tag may continue

    def to_list(self, batch: Batch, decoded: Tags, top_k: None, min_score: float) -> list[Answer]:
        tags, found, scores, offsets = self._tag(batch, decoded, min_score)
        text = batch.words.text
        entities = [
            {
                "entity_group": self._type_names[kind],
                "word": text[text_start + start : text_start + end],
                "start": start,
                "end": end,
                "score": score,
            }
            for kind, text_start, start, end, score in zip(*found.tolist(), scores.tolist(), strict=True)
        ]
        tokens = batch.words.to_list()
        names = self._tags[tags].tolist()
        ranges = zip(pairwise(batch.word_offsets.tolist()), pairwise(offsets.tolist()), strict=True)
        return [
            {"tokens": tokens[start:end], "tags": names[start:end], "entities": entities[first:stop]}
            for (start, end), (first, stop) in ranges
        ]

    def to_arrow(self, pa: Any, batch: Batch, decoded: Tags, top_k: None, min_score: float) -> dict[str, Any]:
        tags, (kinds, text_starts, starts, ends), scores, offsets = self._tag(batch, decoded, min_score)
        if not self._has_spans:
            names = pa.array(self._tags, pa.string()).take(tags)
            return {"tags": pa.ListArray.from_arrays(batch.word_offsets, names)}
        text = batch.words.text
        places = zip((text_starts + starts).tolist(), (text_starts + ends).tolist(), strict=True)
        fields = {
            "entity_group": pa.array(self._type_names, pa.string()).take(kinds),
            "word": pa.array([text[start:end] for start, end in places], pa.string()),
            "start": starts,
            "end": ends,
            "score": scores,
        }
        entities = pa.StructArray.from_arrays(list(fields.values()), list(fields))
        return {"entities": pa.ListArray.from_arrays(offsets, entities)}

    def _tag(self, batch: Batch, decoded: Tags, min_score: float) -> tuple[np.ndarray, ...]:
        """The number of each word's tag, and what `find_entities` gives."""
        tags = self._tag_of_label[decoded.labels]
        confidences = decoded.confidences
        if self._rules is not None:
            words = batch.words.to_list()
            names = self._tags[tags]
            for start, end in pairwise([0, *batch.lengths.cumsum().tolist()]):
                self._rules.apply(words[start:end], names[start:end], confidences[start:end])
            tags = np.fromiter(map(self._numbers.__getitem__, names), np.int64)
        places = batch.words.starts, batch.words.ends, batch.text_offsets, batch.word_offsets, batch.lengths
        return tags, *self._find_entities(tags, confidences, self._types, self._continued, *places, min_score)


class ClassifierAnswers:
    """Those of a classifier, a multi-label model or a regressor."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._labels = np.array(task.labels, dtype=object)

    def to_list(self, batch: Batch, decoded: np.ndarray, top_k: int | None, min_score: float) -> list[Answer]:
        columns = self._columns(batch, decoded, top_k, min_score)
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def to_arrow(self, pa: Any, batch: Batch, decoded: np.ndarray, top_k: int | None, min_score: float) -> Any:
        types = {"label": pa.string(), "score": pa.float64()}
        types |= {"labels": pa.list_(pa.struct(types)), "value": pa.float64()}
        columns = self._columns(batch, decoded, top_k, min_score)
        return {key: pa.array(column, types[key]) for key, column in columns.items()}

    def _columns(self, batch: Batch, decoded: np.ndarray, top_k: int | None, min_score: float) -> dict[str, list[Any]]:
        has_words = texts_with_words(batch, len(decoded))
        if isinstance(self._task, Regression):
            return {"value": _where(has_words, decoded)}
        if isinstance(self._task, MultiLabel):
            chosen = decoded >= np.maximum(self._task.thresholds, min_score)
            return {"labels": self._rankings(decoded, chosen & has_words[:, None], top_k)}
        scores = _rounded(decoded.max(axis=1))
        labels = self._labels[decoded.argmax(axis=1)]
        columns = {"label": _where(has_words & (scores >= min_score), labels), "score": _where(has_words, scores)}
        if top_k is not None:
            lowest = np.sort(decoded, axis=1)[:, -min(top_k, len(self._labels)), None]
            columns["labels"] = self._rankings(decoded, (decoded >= lowest) & has_words[:, None], top_k)
        return columns

    def _rankings(self, probabilities: np.ndarray, chosen: np.ndarray, top_k: int | None) -> list[list[Answer]]:
        """Each text's `chosen` labels, the best first."""
        order = np.argsort(-probabilities[chosen], kind="stable")
        texts, labels = np.argwhere(chosen)[order].T
        scores = _rounded(probabilities[texts, labels])
        rankings: list[list[Answer]] = [[] for _ in chosen]
        for text, label, score in zip(texts.tolist(), self._labels[labels], scores.tolist(), strict=True):
            rankings[text].append({"label": label, "score": score})
        return [ranking[:top_k] for ranking in rankings]


def texts_with_words(batch: Batch, count: int) -> np.ndarray:
    """For each of a classifier's `count` texts or pairs, whether it has any word."""
    offsets = batch.word_offsets[:: len(batch.lengths) // count]
    return offsets[1:] > offsets[:-1]


def _where(is_given: np.ndarray, values: np.ndarray) -> list[Any]:
    """The values as a list, with None for NaN and for those that are not given."""
    pairs = zip(is_given.tolist(), values.tolist(), strict=True)
    return [value if given and value == value else None for given, value in pairs]


def _rounded(scores: np.ndarray) -> np.ndarray:
    return np.rint(scores.astype(np.float64) * SCORE_STEPS) / SCORE_STEPS
