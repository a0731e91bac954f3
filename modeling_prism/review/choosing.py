"""The texts most worth labelling: those that a model is least sure of, and that differ from each other."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
from sklearn.feature_extraction.text import HashingVectorizer

from ..core.errors import InputError
from ..data.base import Object
from ..data.patterns import WordFinder
from ..data.reading import labelled_format
from ..data.tables import open_table
from ..files.streams import read_lines
from ..inference.predictor import Predictor
from ..tasks import Answer, Regression, SingleLabel, Tagging, Task

_BATCH_CHARACTERS = 200_000  # the probabilities of so much text are held at once
_FIRST_LINES = 50  # they show whether a file is plain text
_CANDIDATES = 10  # for each text that is wanted, before the list is cut down again
_NEAR_COPY = 0.8  # the cosine of two texts' sets of words
_NEAR_COPY_WEIGHT = 1e-6  # so that a near copy is chosen only where nothing else is left
_DIGITS = re.compile(r"\d+")


class Unlabelled(NamedTuple):
    """A text, or the two of a pair, and how much its label is likely to teach the model."""

    line: int
    parts: list[str]
    uncertainty: float = 0.0

    @property
    def key(self) -> str:
        """What copies have in common, whatever their case and spacing."""
        return "\t".join(" ".join(part.casefold().split()) for part in self.parts)


def read_unlabelled(
    path: str,
    *,
    pairs: bool,
    encoding: str | None = None,
    text_column: str | None = None,
    text_pair_column: str | None = None,
) -> Iterator[Unlabelled]:
    """The lines of a file, or with `text_column` the cells of a table. A pair's line has a tab between its texts."""
    needs_pair_column = pairs and text_column is not None
    if needs_pair_column and text_pair_column is None:
        raise InputError("This model takes pairs. Give --text-pair-column too.")
    if text_pair_column is not None and not needs_pair_column:
        raise InputError("--text-pair-column goes with --text-column, and with a model that takes pairs.")
    if text_column is None:
        yield from _read_plain_text(path, encoding, pairs)
        return

    with open_table(path, encoding=encoding, text_column=text_column, text_pair_column=text_pair_column) as table:
        columns = list(filter(None, [table.text_column, table.text_pair_column]))
        for number, values, error in table:
            if error is not None:
                raise error
            cells = map(values.get, columns)
            yield Unlabelled(number, ["" if cell is None else str(cell) for cell in cells])


def _read_plain_text(path: str, encoding: str | None, pairs: bool) -> Iterator[Unlabelled]:
    lines = read_lines(path, encoding)
    first_lines = list(islice(lines, _FIRST_LINES))
    if not pairs and (found := labelled_format(first_lines)):
        raise InputError(f"{path} is {found}, and not plain text. Give one text a line, or a table's --text-column.")

    for number, line in enumerate(chain(first_lines, lines), start=1):
        parts = line.split("\t") if pairs else [line]
        if pairs and line.strip() and len(parts) != 2:
            raise InputError(f"{path}, line {number}: this model takes pairs. Separate the two texts with one tab.")
        yield Unlabelled(number, parts)


def choose_texts(predictor: Predictor, texts: Iterable[Unlabelled], count: int) -> list[Object]:
    """Rows for `prism train`, with the model's answers as their labels. The memory needed follows `count` alone."""
    finder = WordFinder(predictor.spec.token_pattern)
    candidates: dict[str, Unlabelled] = {}
    least_gain = -1.0  # a text that is not more uncertain than this cannot displace a chosen one
    for batch in _batches(texts):
        for text, uncertainty in zip(batch, _uncertainties(predictor, batch), strict=True):
            if uncertainty > least_gain:
                candidates.setdefault(text.key, text._replace(uncertainty=uncertainty))
        if len(candidates) > _CANDIDATES * count:
            chosen, least_gain = _varied(list(candidates.values()), count, finder)
            candidates = {text.key: text for text in chosen}
    if not candidates:
        raise InputError("--unlabeled-file holds no text.")

    chosen, _ = _varied(list(candidates.values()), count, finder)
    rows = []
    for text, answer in zip(chosen, predictor(_inputs(chosen)), strict=True):
        row: Object = dict(zip(("text", "text_pair"), text.parts, strict=False))
        row |= _labels(predictor.task, answer)
        row["line"] = text.line
        row["score"] = round(text.uncertainty, 6)
        rows.append(row)
    return rows


def _batches(texts: Iterable[Unlabelled]) -> Iterator[list[Unlabelled]]:
    """The texts that are not empty, in batches of about the same length."""
    batch = []
    characters = 0
    for text in texts:
        if all(map(str.strip, text.parts)):
            batch.append(text)
            characters += sum(map(len, text.parts))
        if characters >= _BATCH_CHARACTERS:
            yield batch
            batch = []
            characters = 0
    if batch:
        yield batch


def _inputs(texts: list[Unlabelled]) -> list[Any]:
    return [tuple(parts) if len(parts) > 1 else parts[0] for _, parts, _ in texts]


def _uncertainties(predictor: Predictor, texts: list[Unlabelled]) -> list[float]:
    if isinstance(predictor.task, Regression):  # it doesn't say how sure it is, so variety alone decides
        return [1.0] * len(texts)
    all_probabilities = predictor.probabilities(_inputs(texts))
    return [float(_uncertainty(predictor.task, each)) for each in all_probabilities]


def _uncertainty(task: Task, probabilities: np.ndarray) -> Any:
    if not probabilities.any():  # the text has no words
        return -1
    if isinstance(task, Tagging):
        # The expected number of wrong tags, O among them, so that an entity which was nearly found counts. The root
        # stands between a sum, which would choose only long texts, and a mean, which would choose only short ones.
        doubts = 1 - probabilities.max(axis=1)
        return doubts.sum() / np.sqrt(len(doubts))
    if isinstance(task, SingleLabel):
        best, *others = sorted(probabilities, reverse=True)
        return 1 - best + max(others, default=0)
    return np.minimum(probabilities, 1 - probabilities).sum()  # the expected number of wrong labels


def _varied(texts: list[Unlabelled], count: int, finder: WordFinder) -> tuple[list[Unlabelled], float]:
    """Choose greedily by uncertainty times the distance to the nearest chosen text. Also gives the last one's gain."""
    vectorizer = HashingVectorizer(analyzer=finder.words, binary=True, alternate_sign=False)
    vectors = vectorizer.transform(_DIGITS.sub("0", text.key) for text in texts)
    by_word = vectors.T.tocsr()
    uncertainties = np.array([text.uncertainty for text in texts])

    gains = uncertainties.copy()
    chosen = []
    for _ in texts[:count]:
        best = gains.argmax()
        chosen.append(texts[best])
        gain = gains[best]
        [cosines] = (vectors[best] @ by_word).toarray()
        distances = np.maximum(1 - cosines, 0)
        distances[cosines >= _NEAR_COPY] *= _NEAR_COPY_WEIGHT
        gains = np.minimum(gains, uncertainties * distances)
        gains[best] = -1
    return chosen, gain


def _labels(task: Task, answer: Answer) -> Object:
    """An answer as Doccano and `prism train` read labels."""
    if task.has_spans:
        spans = [[each["start"], each["end"], each["entity_group"]] for each in answer["entities"]]
        return {"label": spans}
    if task.per_word:
        return {"tokens": answer["tokens"], "tags": answer["tags"]}
    if isinstance(task, SingleLabel):
        return {"label": [task.prediction(answer)]}
    return {"label": task.prediction(answer)}


def label_studio_task(row: Object, task: Task) -> Object:
    """A row of `choose_texts` for a project whose control is named `label`, and whose text is named `text`."""
    results = []

    def add(kind: str, **value: Any) -> None:
        results.append({"from_name": "label", "to_name": "text", "type": kind, "value": value})

    label = row["label"]
    if task.has_spans:
        for start, end, name in label:
            add("labels", start=start, end=end, text=row["text"][start:end], labels=[name])
    elif isinstance(label, float):
        add("number", number=label)
    elif label:
        add("choices", choices=label)
    return {
        "data": {key: row[key] for key in ("text", "text_pair", "line") if key in row},
        "predictions": [{"model_version": "prism", "result": results}],
    }
