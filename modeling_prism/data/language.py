"""The training data's language, as far as it decides the default facets and the default teacher."""

import math
import re
from collections.abc import Sequence
from enum import Enum
from functools import cache

from datasets import Dataset

from ..files.loading import fetch_folder

_ENGLISH_VOCABULARY = "google-bert/bert-base-cased"
# Of the longer words, that vocabulary has 0.74 to 0.95 in English (medical abstracts to parliament), and at most 0.2
# in twelve other languages that use Latin letters.
_ENGLISH_SHARE = 0.5
_SHORTEST_INDICATIVE = 4  # letters: most shorter words of any language are English words too
_UNSPACED_SHARE = 0.3  # of the letters; the rest may be names and terms in Latin letters
_SEGMENTED_SHARE = 0.03  # of the tokens. Fewer are stray names, or slips in data that is cut into characters
_SAMPLED_ROWS, _SAMPLED_CHARACTERS = 2000, 2000  # and of each row

# It ignores letter case, and was trained so that a text's mean says what it means, which a classifier reads.
SENTENCE_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
RECUT_SHARE = 0.35  # of the sentences in training: these are cut as raw text will be, so Chinese into characters

_LETTERS = re.compile(r"[^\W\d_]+")
UNSPACED_LETTER = re.compile("[\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]")  # kana and Han


class Language(Enum):
    ENGLISH = "in English"
    UNSPACED = "in Chinese or Japanese"
    OTHER = "not in English"


def sampled_words(dataset: Dataset) -> list[str]:
    """The runs of letters in rows from all over the data."""
    rows = dataset[:: math.ceil(len(dataset) / _SAMPLED_ROWS) or 1]
    texts = map(" ".join, rows["tokens"]) if "tokens" in rows else rows["text"] + rows.get("text_pair", [])
    return [word for text in texts for word in _LETTERS.findall(text[:_SAMPLED_CHARACTERS])]


def segmented_words(tokens: Sequence[str]) -> list[str]:
    """The Chinese or Japanese tokens of several characters, or none if the data has only the odd one."""
    words = [token for token in tokens if len(token) > 1 and UNSPACED_LETTER.search(token)]
    return words if len(words) > _SEGMENTED_SHARE * len(tokens) else []


def indicates_language(word: str) -> bool:
    """Whether a vocabulary that has this word is likely to be for its language."""
    return len(word) >= _SHORTEST_INDICATIVE or word[0] > "\u052f"  # scripts past Cyrillic have short words


def is_unspaced(words: Sequence[str]) -> bool:
    """Whether these are Chinese or Japanese."""
    letters = "".join(words)
    return len(UNSPACED_LETTER.findall(letters)) > _UNSPACED_SHARE * len(letters)


def language_of(dataset: Dataset) -> Language:
    words = sampled_words(dataset)
    if is_unspaced(words):
        return Language.UNSPACED
    indicative = [word.lower() for word in words if indicates_language(word)]
    english = _english_words()
    found = sum(word in english and word.isascii() for word in indicative)
    return Language.ENGLISH if found >= _ENGLISH_SHARE * len(indicative) else Language.OTHER


@cache
def _english_words() -> frozenset[str]:
    path = fetch_folder(_ENGLISH_VOCABULARY, patterns=["vocab.txt"]) / "vocab.txt"
    return frozenset(path.read_text(encoding="utf-8").lower().split("\n"))
