"""Variants of the training examples, so that a model also reads text that is written or cut in another way."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from datasets import Dataset

from ..core.decoding import split_tag
from ..data.language import RECUT_SHARE
from ..data.patterns import WordFinder
from ..tasks.metrics import tags_to_spans
from .token_pattern import ELIDED

# Shares of a tagger's sentences, drawn anew in each epoch. Without the first, it finds almost no name in lower case.
LOWER_SHARE, UPPER_SHARE = 0.05, 0.03
MARKED_SHARE = 0.15  # for each of the three places of punctuation
_CLOSING_MARKS, _INNER_MARKS, _PAIRED_MARKS = "??..!", ",,,,;:-", ('""', "()", "''")
_SHORTEST_EXCERPT = 20  # words
_RARE_MARK = 0.01  # uses for each sentence. The data itself teaches a commoner one
_UNMISTAKABLE_SHARE = 0.05  # of the entities, which give way to one of any type that its spelling tells
_FEWEST_WORDS_OF_A_PATTERN = 5
_LETTERS, _DIGITS = re.compile(r"[^\W\d_]+"), re.compile(r"\d+")

Sentence = tuple[list[str], list[str]]  # words and their tags


def varied(train: Dataset, *, pattern: str, seed: Sequence[int], swapped_share: float = 0) -> tuple[list[int], Dataset]:
    """Some row numbers, and the rows that stand in for them for one epoch.

    A classifier's are excerpts. A tagger's have other entities, another letter case, words cut as `pattern` cuts
    them, or marks that the data lacks.
    """
    random = np.random.default_rng(seed)
    if "tokens" not in train.column_names:
        rows = [row for row, text in enumerate(train["text"][:]) if len(text.split()) > _SHORTEST_EXCERPT]
        columns = train[rows]
        columns["text"] = [_excerpt(text.split(), random) for text in columns["text"]]
        return rows, Dataset.from_dict(columns)

    columns = train.select_columns(["tokens", "tags"])[:]
    finder = WordFinder(pattern)
    counts = Counter(word for words in columns["tokens"] for word in words)
    doubtful = (word for word in counts if not (word.isascii() and word.isalnum()) and not ELIDED.fullmatch(word))
    miscut = {word: parts for word in doubtful if len(parts := finder.words(word)) > 1}
    lacking = set()
    if any("O" in tags for tags in columns["tags"]) and finder.words("a?") == ["a", "?"]:
        marks = set(_CLOSING_MARKS + _INNER_MARKS).union(*_PAIRED_MARKS)
        lacking = {mark for mark in marks if counts[mark] < _RARE_MARK * len(train)}

    sentences = list(zip(columns["tokens"], columns["tags"], strict=True))
    swapped = _with_entities_swapped(sentences, swapped_share, random) if swapped_share else sentences
    rows = []
    variants: dict[str, list[list[str]]] = {"tokens": [], "tags": []}
    for row, (words, tags) in enumerate(swapped):
        for_case, for_cut = random.random(2)
        if for_case < LOWER_SHARE:
            words = [word.lower() for word in words]
        elif for_case < LOWER_SHARE + UPPER_SHARE:
            words = [word.upper() for word in words]
        elif for_cut < RECUT_SHARE:
            words, tags = _recut(words, tags, miscut)
        if lacking and words:
            words, tags = _punctuated(words, tags, lacking, random)
        if words != sentences[row][0]:
            rows.append(row)
            variants["tokens"].append(words)
            variants["tags"].append(tags)
    return rows, Dataset.from_dict(variants)


def _excerpt(words: list[str], random: np.random.Generator) -> str:
    """A random part of a long text. Whole ones are slow to read, and soon learned by heart."""
    length = round(_SHORTEST_EXCERPT * (len(words) / _SHORTEST_EXCERPT) ** random.random())
    start = random.integers(len(words) - length + 1)
    return " ".join(words[start : start + length])


def mean_excerpt_length(length: int) -> float:
    """The mean length of a text's excerpts, whose logarithms are evenly spread."""
    if length <= _SHORTEST_EXCERPT:
        return length
    return (length - _SHORTEST_EXCERPT) / math.log(length / _SHORTEST_EXCERPT)


def _with_entities_swapped(sentences: list[Sentence], share: float, random: np.random.Generator) -> list[Sentence]:
    """Each entity may be replaced by any of its type (Dai and Adel 2020), so that it is learned in many contexts."""
    spans = [tags_to_spans(tags) for _, tags in sentences]
    distinct: dict[str, dict[tuple[str, ...], list[str]]] = defaultdict(dict)  # by type, each entity's words and tags
    for (words, tags), found in zip(sentences, spans, strict=True):
        for kind, start, end in found:
            distinct[kind][tuple(words[start:end])] = tags[start:end]
    choices = {kind: list(entities.items()) for kind, entities in distinct.items()}

    unmistakable = _unmistakable_entities(sentences)

    swapped = []
    for (words, tags), found in zip(sentences, spans, strict=True):
        words, tags = list(words), list(tags)
        for kind, start, end in reversed(found):
            if random.random() < share:
                words[start:end], tags[start:end] = _pick(choices[kind], random)
            elif unmistakable and random.random() < _UNMISTAKABLE_SHARE:  # so that its spelling outweighs any context
                words[start:end], tags[start:end] = _pick(unmistakable, random)
        swapped.append((words, tags))
    return swapped


def _unmistakable_entities(sentences: list[Sentence]) -> list[Sentence]:
    """The words whose pattern, such as `x@x.x`, is always a whole entity of one type."""
    words_of, tags_of = defaultdict(set), defaultdict(set)
    for words, tags in sentences:
        for word, tag, next_tag in zip(words, tags, [*tags[1:], "O"], strict=False):
            pattern = _DIGITS.sub("0", _LETTERS.sub("x", word))
            words_of[pattern].add(word)
            tags_of[pattern].add("O" if next_tag.startswith("I-") else tag)

    entities = []
    for pattern, (tag, *other_tags) in tags_of.items():
        if tag.startswith("B-") and not other_tags and len(words_of[pattern]) >= _FEWEST_WORDS_OF_A_PATTERN:
            entities += [([word], [tag]) for word in sorted(words_of[pattern])]
    return entities


def _recut(words: list[str], tags: list[str], parts_of: dict[str, list[str]]) -> Sentence:
    """The sentence with some words in their parts. The later parts of a word continue its span."""
    new_words, new_tags = [], []
    for word, tag in zip(words, tags, strict=True):
        parts = parts_of.get(word, [word])
        later_tag = f"I{tag[1:]}" if split_tag(tag)[0] == "B" else tag
        new_words += parts
        new_tags += [tag] + [later_tag] * (len(parts) - 1)
    return new_words, new_tags


def _punctuated(words: list[str], tags: list[str], lacking: set[str], random: np.random.Generator) -> Sentence:
    """Maybe with marks that the data lacks, tagged O: at the end, beside an entity, and around one."""
    closing, inner, pair = (_pick(marks, random) for marks in (_CLOSING_MARKS, _INNER_MARKS, _PAIRED_MARKS))
    at_end, inside, around = random.random(3) < MARKED_SHARE
    entities = tags_to_spans(tags)
    insertions = []
    if entities:
        _, start, end = _pick(entities, random)
        if around and pair[0] in lacking:
            insertions += [(start, pair[0]), (end, pair[1])]
        if inside and inner in lacking:
            insertions.append((end if end < len(words) else start, inner))
    if at_end and closing in lacking:
        if words[-1] == "." and tags[-1] == "O":
            words, tags = words[:-1], tags[:-1]
        insertions.append((len(words), closing))
    insertions.sort(key=lambda insertion: insertion[0])
    words, tags = list(words), list(tags)
    for place, mark in reversed(insertions):
        words.insert(place, mark)
        tags.insert(place, "O")
    return words, tags


def _pick(options: Sequence[Any], random: np.random.Generator) -> Any:
    return options[int(random.integers(len(options)))]
