"""Which words of the training data the report's figures show."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from datasets import Dataset

from ..facets.facet import Facet
from ..inspection.coverage import word_sources

_TELLING_WORDS = 2
_SHORTEST_TELLING = 4  # letters: shorter English words are mostly function words, with dull neighbours
_SAMPLED_EXAMPLES = 20_000
_CANDIDATES_PER_WORD = 5  # a word may be listed once for each of its labels, and a facet may lack it

LabelUses = Counter[tuple[str, str]]


def label_uses(train: Dataset, tokenize: Callable[[str], list[str]]) -> LabelUses:
    """How often each word occurs with each label, in examples from all over the training data."""
    rows = train[:: math.ceil(len(train) / _SAMPLED_EXAMPLES)]
    uses: LabelUses = Counter()
    if "tokens" in rows:
        for words, tags in zip(rows["tokens"], rows["tags"], strict=True):
            uses.update(zip(words, tags, strict=True))
        return uses
    texts = rows.get("text_pair", rows["text"])  # in entailment, the second text says more about the label
    for text, labels in zip(texts, _label_lists(rows["label"]), strict=True):
        uses.update((word, label) for word in tokenize(text) for label in labels)
    return uses


def _label_lists(answers: Sequence[Any]) -> list[list[str]]:
    """A number is labelled as high or low, and an example without labels as O."""
    if isinstance(answers[0], str):
        return [[label] for label in answers]
    if isinstance(answers[0], list):
        return [labels or ["O"] for labels in answers]
    mean = fmean(answers)
    return [["high" if value > mean else "low"] for value in answers]


def telling_words(uses: LabelUses) -> list[str]:
    """The words that say most about a label, by mutual information, and each about another one."""
    words: Counter[str] = Counter()
    labels: Counter[str] = Counter()
    for (word, label), count in uses.items():
        words[word] += count
        labels[label] += count
    total = words.total()

    def evidence(use: tuple[str, str]) -> tuple[bool, float]:
        word, label = use
        is_content_word = word.isalpha() and (len(word) >= _SHORTEST_TELLING or not word.isascii())
        information = uses[use] * math.log(uses[use] * total / (words[word] * labels[label]))
        return label != "O" and is_content_word, information

    chosen: dict[str, str] = {}
    for word, label in sorted(uses, key=evidence, reverse=True):
        if len(chosen) < _TELLING_WORDS and word not in chosen.values():
            chosen.setdefault(label, word)
    return list(chosen.values())


def shared_words(uses: LabelUses, facets: Sequence[Facet], most: int, *, fallbacks: bool) -> list[str]:
    """The commonest words that every facet knows. Unknown words share one vector, which would be a cluster."""
    commonest = uses.most_common(_CANDIDATES_PER_WORD * most)
    words = list(dict.fromkeys(word for (word, _), _ in commonest))
    unknown = ["missing"] if fallbacks else ["missing", "fallback"]
    for facet in facets:
        is_unknown = np.isin(word_sources(facet, words), unknown)
        words = [word for word, dropped in zip(words, is_unknown, strict=True) if not dropped]
    return words[:most]
