"""How well a facet's cosines agree with people: word similarity, analogies and multiple choices."""

import math
import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from ..core.errors import InputError
from ..facets.coverage import knows
from ..facets.facet import Facet
from ..facets.loading import load_spec
from ..files.messages import format_table
from ..files.streams import local_path
from ..files.tables import chunks
from .word_lists import read_lines

# Files of word pairs, analogies and multiple choices, told apart by what they hold.


_SCORE_COLUMNS = ("simlex999", "human (mean)", "score", "similarity", "sim", "mean")
_USUAL_COLUMN = 2  # of a pair's score, after its two words
_QUOTED = re.compile(r'^"(.*)"$')
_FORMS = {
    "pairs": "two words and a score, as in `cat dog 7.5`",
    "analogies": "four words, as in `Athens Greece Oslo Norway`",
    "choices": "a word, its synonym and the wrong choices, as in `big | large | red | slow`",
}

Rows = list[tuple[int, list[str]]]  # the number of each line, and its fields


@dataclass(frozen=True)
class Questions:
    """`kind` is pairs, analogies or choices. `items` are the words of each; only pairs have `scores`."""

    name: str
    kind: str
    items: list[list[str]]
    scores: list[float]


def read_questions(source: str | os.PathLike[str]) -> Questions:
    path, label = local_path(source), os.fspath(source)
    if not path.exists() or path.is_dir():
        raise InputError(f"{label} is not a file. Give a file of word pairs, analogies or choices.")
    lines = dict(enumerate(map(str.strip, read_lines(source)), 1))
    rows = [(number, _fields(line)) for number, line in lines.items() if line and not line.startswith(("#", ": "))]
    if not rows:
        raise InputError(f"{label} is empty. Write on each line {_FORMS['pairs']}.")
    kind, column = _kind(rows, lines), _USUAL_COLUMN
    if kind == "pairs":
        rows, column = _without_header(_without_row_numbers(rows))
    fits: dict[str, Callable[[list[str]], bool]] = {
        "pairs": lambda fields: len(fields) > column and all(fields[:2]) and _is_number(fields[column]),
        "analogies": lambda fields: len(fields) == 4 and all(fields),
        "choices": lambda fields: len(fields) >= 3 and all(fields),
    }
    for number, fields in rows:
        if not fits[kind](fields):
            raise InputError(f"{label}, line {number}: found {lines[number][:80]!r}. Write {_FORMS[kind]}.")
    if kind == "pairs":
        return Questions(path.name, kind, [row[:2] for _, row in rows], [float(row[column]) for _, row in rows])
    return Questions(path.name, kind, [row for _, row in rows], [])


def _kind(rows: Rows, lines: dict[int, str]) -> str:
    body = rows[1:] or rows  # the first row may be a header
    number, first = body[0]
    scored = all(len(fields) == 3 and _is_number(fields[2]) for _, fields in body)
    if "|" in lines[number] and not scored:
        return "choices"
    if len(first) == 4 and not any(map(_is_number, first[2:])):
        return "analogies"
    return "pairs"


def _without_header(rows: Rows) -> tuple[Rows, int]:
    """The rows of pairs, and the column of their scores, which a header may name."""
    after_words = [name.lower() for name in rows[0][1][_USUAL_COLUMN:]]
    if len(rows) == 1 or not after_words or any(map(_is_number, after_words)):
        return rows, _USUAL_COLUMN
    for name in _SCORE_COLUMNS:
        if name in after_words:
            return rows[1:], _USUAL_COLUMN + after_words.index(name)
    return rows[1:], _USUAL_COLUMN


def _fields(line: str) -> list[str]:
    for separator in "|\t,;":
        if line.count(separator) >= (1 if separator == "|" else 2):
            fields = line.split(separator)
            break
    else:
        fields = re.split(r"[ \t]+", line)
    return [_QUOTED.sub(r"\1", field.strip()) for field in fields]


def _without_row_numbers(rows: Rows) -> Rows:
    """pandas and R number the rows, and may give that column no place in the header."""
    body = [fields for _, fields in rows[1:] or rows]
    starts_with_number = all(len(fields) > _USUAL_COLUMN + 1 and fields[0].isdecimal() for fields in body)
    if not starts_with_number:
        return rows
    if all(_is_number(fields[_USUAL_COLUMN]) for fields in body):  # so the numbers are the pairs' first words
        return rows
    shortened = [(number, fields[1:]) for number, fields in rows]
    if len(rows[0][1]) < len(body[0]):
        shortened[0] = rows[0]
    return shortened


def _is_number(text: str) -> bool:
    try:
        return any(map(str.isdigit, text)) and math.isfinite(float(text))
    except ValueError:
        return False


# How well a facet's cosines agree with people: word similarity, analogies and multiple choices.
# Each score is over the items whose words the facet knows, and comes with their share, the coverage.


ANALOGY_CANDIDATES = 300_000
_ANALOGY_BATCH = 128


@dataclass(frozen=True)
class Score:
    """`score` is Spearman's correlation or an accuracy, as `metric` says, and None where it is undefined."""

    facet: str
    file: str
    kind: str
    metric: str
    score: float | None
    covered: int
    total: int
    coverage: float


def evaluate_facet(facet: Facet, questions: Questions) -> Score:
    metric, scorer = SCORERS[questions.kind]
    score, covered = scorer(facet, questions)
    total = len(questions.items)
    return Score(facet.name, questions.name, questions.kind, metric, score, covered, total, covered / total)


def evaluate_specs(specs: Sequence[str], files: Sequence[str | os.PathLike[str]]) -> list[Score]:
    """Score each facet on each file. Facets, or files, that share a name go by what was given for them instead."""
    sets = [read_questions(file) for file in files]
    if len({questions.name for questions in sets}) < len(sets):
        sets = [replace(questions, name=os.fspath(file)) for questions, file in zip(sets, files, strict=True)]
    rows = [[evaluate_facet(facet, questions) for questions in sets] for facet in map(load_spec, specs)]
    if len({score.facet for row in rows for score in row}) < len(specs):
        rows = [[replace(score, facet=spec) for score in row] for row, spec in zip(rows, specs, strict=True)]
    return list(chain.from_iterable(rows))


def score_table(scores: Sequence[Score]) -> str:
    rows = [("facet", "file", "metric", "score", "coverage", "items")]
    for each in scores:
        value = "-" if each.score is None else f"{each.score:.3f}"
        rows.append((each.facet, each.file, each.metric, value, f"{each.coverage:.1%}", f"{each.covered}/{each.total}"))
    return format_table(rows, left=3)


def _unit(vectors: np.ndarray) -> np.ndarray:
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), np.finfo(np.float32).tiny)
    return vectors


def _known_vectors(facet: Facet, items: Iterable[Sequence[str]]) -> dict[str, np.ndarray]:
    """Unit vectors for the words that the facet lists, under a fallback if need be, or can spell from pieces."""
    words = list(dict.fromkeys(chain.from_iterable(items)))
    known = knows(facet, words)
    return {word: vector for word, vector, has in zip(words, _unit(facet.embed(words)), known, strict=True) if has}


def _pairs(facet: Facet, questions: Questions) -> tuple[float | None, int]:
    from scipy.stats import spearmanr  # slow to import

    vectors = _known_vectors(facet, questions.items)
    cosines, judged = [], []
    for (first, second), score in zip(questions.items, questions.scores, strict=True):
        if first in vectors and second in vectors:
            cosines.append(float(vectors[first] @ vectors[second]))
            judged.append(score)
    defined = len(set(cosines)) > 1 and len(set(judged)) > 1
    return float(spearmanr(cosines, judged).statistic) if defined else None, len(cosines)


def _choices(facet: Facet, questions: Questions) -> tuple[float | None, int]:
    """The first choice is the right one, and must be strictly the nearest."""
    vectors = _known_vectors(facet, questions.items)
    right = []
    for item in questions.items:
        if all(word in vectors for word in item):
            answer, *others = (vectors[item[0]] @ vectors[choice] for choice in item[1:])
            right.append(answer > max(others))
    return float(np.mean(right)) if right else None, len(right)


def _analogies(facet: Facet, questions: Questions) -> tuple[float | None, int]:
    """For `a b c d`, the candidate nearest to `b - a + c`, other than those three, must be d. Case is ignored."""
    candidates = facet.words[:ANALOGY_CANDIDATES]
    spellings: dict[str, list[int]] = {}
    for row, word in enumerate(candidates):
        spellings.setdefault(word.casefold(), []).append(row)
    vectors = _known_vectors(facet, questions.items)
    items = [item for item in questions.items if vectors.keys() >= {*item[:3]} and item[3].casefold() in spellings]
    if not items:
        return None, 0
    table, right = _unit(facet.embed(candidates)), 0
    for part in chunks(len(items), _ANALOGY_BATCH):
        asked = list(dict.fromkeys(word for item in items[part] for word in item[:3]))  # files repeat their words
        cosines = dict(zip(asked, np.stack([vectors[word] for word in asked]) @ table.T, strict=True))
        for a, b, c, d in items[part]:
            nearness = cosines[b] - cosines[a] + cosines[c]
            nearness[[row for word in (a, b, c) for row in spellings.get(word.casefold(), ())]] = -np.inf
            best = nearness.argmax()
            if np.isfinite(nearness[best]) and best in spellings[d.casefold()]:
                right += 1
    return right / len(items), len(items)


SCORERS: dict[str, tuple[str, Callable[[Facet, Questions], tuple[float | None, int]]]] = {
    "pairs": ("spearman", _pairs),
    "analogies": ("accuracy", _analogies),
    "choices": ("accuracy", _choices),
}
