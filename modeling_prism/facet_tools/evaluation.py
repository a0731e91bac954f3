"""How well a facet's cosines agree with people: word similarity, analogies and multiple choices.

Each score is over the items whose words the facet knows, and comes with their share, the coverage.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress

import numpy as np
from scipy.stats import spearmanr

from ..core.errors import InputError
from ..facets.coverage import knows
from ..facets.facet import Facet
from ..facets.loading import load_spec
from ..files.messages import format_table, quote
from ..files.streams import local_path, read_lines
from ..files.tables import chunks, lengths
from .word_lists import StrPath

ANALOGY_CANDIDATES = 300_000
_ANALOGY_BATCH = 128
_SCORE_COLUMNS = ("simlex999", "human (mean)", "score", "similarity", "sim", "mean")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?")
_QUOTED = re.compile(r'^"(.*)"$')
_FORMS = {
    "pairs": "two words and a score, as in `cat dog 7.5`",
    "analogies": "four words, as in `Athens Greece Oslo Norway`",
    "choices": "a word, its synonym and the wrong choices, as in `big | large | red | slow`",
}

Vectors = dict[str, np.ndarray]


@dataclass(frozen=True)
class Questions:
    """`kind` is pairs, analogies or choices. `items` are the words of each; only pairs have `scores`."""

    name: str
    kind: str
    items: list[list[str]]
    scores: list[float]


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


def read_questions(source: StrPath) -> Questions:
    """A file of word pairs, analogies or multiple choices, told apart by its second line: the first may be a header."""
    if local_path(source).is_dir():
        raise InputError(f"{source} is not a file. Give a file of word pairs, analogies or choices.")
    lines = enumerate(map(str.strip, read_lines(source, option=None)), 1)
    rows = [(number, line, _fields(line)) for number, line in lines if line and not line.startswith(("#", ": "))]
    if not rows:
        raise InputError(f"{source} is empty. Write on each line {_FORMS['pairs']}.")

    _, _, first = rows[0]
    body = rows[1:] or rows
    _, line, second = body[0]
    if _has_row_numbers([fields for _, _, fields in body]):
        has_name_for_numbers = len(first) >= len(second)
        for _, _, fields in rows if has_name_for_numbers else body:
            del fields[0]

    kind, column = "pairs", 2
    if "|" in line and not all(_NUMBER.fullmatch(fields[-1]) for _, _, fields in body):
        kind = "choices"
    elif len(second) == 4 and not any(map(_NUMBER.fullmatch, second[2:])):
        kind = "analogies"
    elif len(first) > 2 and not any(map(_NUMBER.fullmatch, first[2:])):  # a header, which may name the scores' column
        header = list(map(str.lower, first[2:]))
        column += next((header.index(name) for name in _SCORE_COLUMNS if name in header), 0)
        rows = body

    questions = Questions(local_path(source).name, kind, [], [])
    for number, line, fields in rows:
        if kind == "pairs":
            words = fields[:2]
            fits = len(fields) > column and bool(_NUMBER.fullmatch(fields[column]))
        else:
            words = fields
            fits = len(fields) == 4 if kind == "analogies" else len(fields) >= 3
        if not fits or not all(words):
            raise InputError(f"{source}, line {number}: found {quote(line)}. Write {_FORMS[kind]}.")
        questions.items.append(words)
        if kind == "pairs":
            questions.scores.append(float(fields[column]))
    return questions


def _has_row_numbers(rows: list[list[str]]) -> bool:
    """Whether each pair follows a number, as pandas and R write them. Before a word and a score, it is a word."""
    if not all(row[0].isdecimal() and any(map(_NUMBER.fullmatch, row[3:])) for row in rows):
        return False
    return not all(_NUMBER.fullmatch(row[2]) for row in rows)


def _fields(line: str) -> list[str]:
    """A line's fields. A bar separates them, or a tab, comma or semicolon that it has twice, or else spaces."""
    separator = "|" if "|" in line else next((each for each in "\t,;" if line.count(each) > 1), None)
    return [_QUOTED.sub(r"\1", field.strip()) for field in line.split(separator)]


def evaluate_facet(facet: Facet, questions: Questions) -> Score:
    words = list(dict.fromkeys(chain(*questions.items)))
    words = list(compress(words, knows(facet, words)))
    vectors = dict(zip(words, _unit_vectors(facet, words), strict=True))
    if questions.kind == "pairs":
        metric = "spearman"
        score, covered = _correlation(vectors, questions)
    else:
        metric = "accuracy"
        items = questions.items
        right = _choices(vectors, items) if questions.kind == "choices" else _analogies(facet, vectors, items)
        covered = len(right)
        score = sum(right) / covered if covered else None
    total = len(questions.items)
    return Score(facet.name, questions.name, questions.kind, metric, score, covered, total, covered / total)


def evaluate_specs(specs: Sequence[str], files: Sequence[StrPath]) -> list[Score]:
    """Score each facet on each file. Facets, or files, that share a name go by what was given for them instead."""
    sets = list(map(read_questions, files))
    if len({questions.name for questions in sets}) < len(sets):
        sets = [replace(questions, name=str(file)) for questions, file in zip(sets, files, strict=True)]
    rows = [[evaluate_facet(facet, questions) for questions in sets] for facet in map(load_spec, specs)]
    if len({row[0].facet for row in rows}) < len(specs):
        rows = [[replace(score, facet=spec) for score in row] for row, spec in zip(rows, specs, strict=True)]
    return list(chain(*rows))


def score_table(scores: Sequence[Score]) -> str:
    rows = [("facet", "file", "metric", "score", "coverage", "items")]
    for each in scores:
        value = "-" if each.score is None else f"{each.score:.3f}"
        rows.append((each.facet, each.file, each.metric, value, f"{each.coverage:.1%}", f"{each.covered}/{each.total}"))
    return format_table(rows, left=3)


def _unit_vectors(facet: Facet, words: Sequence[str]) -> np.ndarray:
    vectors = facet.embed(words)
    vectors /= lengths(vectors)
    return vectors


def _correlation(vectors: Vectors, questions: Questions) -> tuple[float | None, int]:
    """Spearman's correlation of the known pairs' cosines with their scores, and how many they are."""
    cosines, scores = [], []
    for (first, second), score in zip(questions.items, questions.scores, strict=True):
        if first in vectors and second in vectors:
            cosines.append(vectors[first] @ vectors[second])
            scores.append(score)
    if len(set(cosines)) < 2 or len(set(scores)) < 2:
        return None, len(cosines)
    return float(spearmanr(cosines, scores).statistic), len(cosines)


def _choices(vectors: Vectors, items: list[list[str]]) -> list[bool]:
    """For each known item, whether its first choice, the right one, is strictly the nearest."""
    right = []
    for word, *choices in items:
        if vectors.keys() >= {word, *choices}:
            answer, *others = (vectors[word] @ vectors[choice] for choice in choices)
            right.append(bool(answer > max(others)))
    return right


def _analogies(facet: Facet, vectors: Vectors, items: list[list[str]]) -> list[bool]:
    """For each known `a b c d`, whether d is the candidate nearest to `b - a + c`, but for those three, in any case."""
    candidates = facet.words[:ANALOGY_CANDIDATES]
    spellings: dict[str, list[int]] = {}
    for row, word in enumerate(candidates):
        spellings.setdefault(word.casefold(), []).append(row)
    items = [item for item in items if vectors.keys() >= {*item[:3]} and item[3].casefold() in spellings]
    table, right = _unit_vectors(facet, candidates), []
    for part in chunks(len(items), _ANALOGY_BATCH):
        asked = list(dict.fromkeys(word for item in items[part] for word in item[:3]))  # files repeat their words
        cosines = dict(zip(asked, np.stack([vectors[word] for word in asked]) @ table.T, strict=True))
        for a, b, c, d in items[part]:
            nearness = cosines[b] - cosines[a] + cosines[c]
            for word in (a, b, c):
                nearness[spellings.get(word.casefold(), [])] = -np.inf
            right.append(bool(nearness.max() > -np.inf) and nearness.argmax() in spellings[d.casefold()])
    return right
