"""The texts most worth labelling: those that a model is least sure of, and that differ from each other."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
from sklearn.feature_extraction.text import HashingVectorizer

from ..core.errors import InputError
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
    line: int
    parts: tuple[str, ...]  # the text, or the two of a pair

    @property
    def input(self) -> str | tuple[str, ...]:
        return self.parts[0] if len(self.parts) == 1 else self.parts


class _Candidate(NamedTuple):
    text: Unlabelled
    uncertainty: float


def read_unlabelled(
    path: str | os.PathLike[str],
    *,
    pairs: bool,
    encoding: str | None = None,
    text_column: str | None = None,
    text_pair_column: str | None = None,
) -> Iterator[Unlabelled]:
    """The lines of a file, or with `text_column` the cells of a table. A pair's line has a tab between its texts."""
    if pairs and text_column is not None and text_pair_column is None:
        raise InputError("This model takes pairs. Give --text-pair-column too.")
    if text_pair_column is not None and (not pairs or text_column is None):
        raise InputError("--text-pair-column goes with --text-column, and with a model that takes pairs.")
    if text_column is not None:
        with open_table(path, encoding=encoding, text_column=text_column, text_pair_column=text_pair_column) as table:
            columns = [table.text_column, table.text_pair_column] if pairs else [table.text_column]
            for row in table:
                if row.error is not None:
                    raise row.error
                cells = [row.values.get(str(column)) for column in columns]
                yield Unlabelled(row.number, tuple("" if cell is None else str(cell) for cell in cells))
        return

    lines = read_lines(path, encoding)
    first_lines = list(islice(lines, _FIRST_LINES))
    found = None if pairs else labelled_format(first_lines)
    if found is not None:
        raise InputError(f"{path} is {found}, and not plain text. Give one text a line, or a table's --text-column.")
    for number, line in enumerate(chain(first_lines, lines), start=1):
        parts = tuple(line.split("\t")) if pairs else (line,)
        if pairs and line.strip() and len(parts) != 2:
            raise InputError(f"{path}, line {number}: this model takes pairs. Separate the two texts with one tab.")
        yield Unlabelled(number, parts)


def choose_texts(predictor: Predictor, texts: Iterable[Unlabelled], count: int) -> list[dict[str, Any]]:
    """Rows for `prism train`, with the model's answers as their labels. The memory needed follows `count` alone."""
    finder = WordFinder(predictor.spec.token_pattern)
    candidates: dict[str, _Candidate] = {}  # by the text, whatever its case and spacing
    least_gain = -1.0  # a text that is not more uncertain than this cannot displace a chosen one
    for batch in _batches(texts):
        for text, uncertainty in zip(batch, _uncertainties(predictor, batch), strict=True):
            if uncertainty > least_gain:
                candidates.setdefault(_key(text), _Candidate(text, uncertainty))
        if len(candidates) > _CANDIDATES * count:
            chosen, least_gain = _varied(list(candidates.values()), count, finder)
            candidates = {_key(candidate.text): candidate for candidate in chosen}
    if not candidates:
        raise InputError("--unlabeled-file holds no text.")

    chosen, _ = _varied(list(candidates.values()), count, finder)
    answers = predictor([candidate.text.input for candidate in chosen])
    return [
        dict(zip(("text", "text_pair"), text.parts, strict=False))
        | _labels(predictor.task, answer)
        | {"line": text.line, "score": round(uncertainty, 6)}
        for (text, uncertainty), answer in zip(chosen, answers, strict=True)
    ]


def _batches(texts: Iterable[Unlabelled]) -> Iterator[list[Unlabelled]]:
    """Those that are not empty."""
    batch, characters = [], 0
    for text in texts:
        if all(part.strip() for part in text.parts):
            batch.append(text)
            characters += sum(map(len, text.parts))
        if characters >= _BATCH_CHARACTERS:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch


def _key(text: Unlabelled) -> str:
    return "\t".join(" ".join(part.casefold().split()) for part in text.parts)


def _uncertainties(predictor: Predictor, texts: Sequence[Unlabelled]) -> list[float]:
    """How much a label for each text is likely to teach the model."""
    if isinstance(predictor.task, Regression):  # it doesn't say how sure it is, so variety alone decides
        return [1.0] * len(texts)
    all_probabilities = predictor.probabilities([text.input for text in texts])
    return [_uncertainty(predictor.task, each) if each.any() else -1.0 for each in all_probabilities]


def _uncertainty(task: Task, probabilities: np.ndarray) -> float:
    if isinstance(task, Tagging):
        # The expected number of wrong tags, O among them, so that an entity which was nearly found counts. The root
        # stands between a sum, which would choose only long texts, and a mean, which would choose only short ones.
        doubts = 1 - probabilities.max(axis=1)
        return float(doubts.sum() / np.sqrt(len(doubts)))
    if isinstance(task, SingleLabel):
        best_first = np.sort(probabilities)[::-1]
        return float(1 - best_first[0] + best_first[1:2].sum())
    return float(np.minimum(probabilities, 1 - probabilities).sum())  # the expected number of wrong labels


def _varied(candidates: Sequence[_Candidate], count: int, finder: WordFinder) -> tuple[list[_Candidate], float]:
    """Choose greedily by uncertainty times the distance to the nearest chosen text. Also gives the last one's gain."""

    def words_of(candidate: _Candidate) -> list[str]:
        return finder.words(_DIGITS.sub("0", _key(candidate.text)))

    vectors = HashingVectorizer(analyzer=words_of, binary=True, alternate_sign=False).transform(candidates)
    by_word = vectors.T.tocsr()
    uncertainties = np.array([candidate.uncertainty for candidate in candidates])
    gains = uncertainties.copy()
    chosen, gain = [], 0.0
    for _ in range(min(count, len(candidates))):
        best = int(gains.argmax())
        chosen.append(candidates[best])
        gain = float(gains[best])
        cosines = (vectors[best] @ by_word).toarray()[0]
        weights = np.maximum(1 - cosines, 0) * np.where(cosines < _NEAR_COPY, 1, _NEAR_COPY_WEIGHT)
        gains = np.minimum(gains, uncertainties * weights)
        gains[best] = -1
    return chosen, gain


def _labels(task: Task, answer: Answer) -> dict[str, Any]:
    """An answer as Doccano and `prism train` read labels."""
    if task.has_spans:
        return {"label": [[each["start"], each["end"], each["entity_group"]] for each in answer["entities"]]}
    if task.per_word:
        return {"tokens": answer["tokens"], "tags": answer["tags"]}
    prediction = task.prediction(answer)
    return {"label": [prediction] if isinstance(task, SingleLabel) else prediction}


def label_studio_task(row: dict[str, Any], task: Task) -> dict[str, Any]:
    """A row of `choose_texts` for a project whose control is named `label`, and whose text is named `text`."""
    label = row["label"]
    values: list[tuple[str, dict[str, Any]]]
    if task.has_spans:
        values = [
            ("labels", {"start": start, "end": end, "text": row["text"][start:end], "labels": [name]})
            for start, end, name in label
        ]
    elif isinstance(label, float):
        values = [("number", {"number": label})]
    else:
        values = [("choices", {"choices": label})] if label else []
    results = [{"from_name": "label", "to_name": "text", "type": kind, "value": value} for kind, value in values]
    data = {key: row[key] for key in ("text", "text_pair", "line") if key in row}
    return {"data": data, "predictions": [{"model_version": "prism", "result": results}]}
