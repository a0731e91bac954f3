"""How well a facet's cosines agree with people: word similarity, analogies and multiple choices.

Each score is over the items whose words the facet knows, and comes with their share, the coverage.
"""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from ..core.tables import chunks
from ..facets.facet import Facet
from ..facets.knowing import knows
from ..facets.loading import load_spec
from ..files.text_tables import format_table
from .questions import Questions, read_questions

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
