"""Texts as a transformer reads them: windows of pieces, and the piece that stands for each word."""

import warnings
from collections.abc import Sequence, Sized
from typing import Any, NamedTuple

import numpy as np

Text = tuple[str, ...]  # a tagger's words, or a classifier's one or two texts

_LONGEST_ACRONYM = 3  # longer words in capitals are more often shouted than spelled


class PieceWindow(NamedTuple):
    """
    Attributes:
        text: the number of the text that this is part of.
        inputs: the model's inputs, without padding.
        first_pieces: for a tagger, the place in the window of each word that this window answers for.
    """

    text: int
    inputs: dict[str, list[int]]
    first_pieces: dict[int, int]

    @property
    def length(self) -> int:
        return len(self.inputs["input_ids"])


def by_text(rows: np.ndarray, texts: Sequence[Sized]) -> list[np.ndarray]:
    """Each text's part of `rows`, which has a row for each of their words. The parts are views."""
    return np.split(rows, np.cumsum([len(text) for text in texts])[:-1])


def is_shouted(word: str) -> bool:
    return word.isupper() and word.isalpha() and len(word) > _LONGEST_ACRONYM


def without_capitals(words: Sequence[str]) -> Text:
    """Headlines and long words in capitals in title case. A cased vocabulary cuts them into single letters."""
    if "".join(words).isupper():  # a headline, whose short words are no acronyms either
        return tuple(word.title() if word.isalpha() else word for word in words)
    return tuple(word.title() if is_shouted(word) else word for word in words)


def text_windows(tokenizer: Any, texts: Sequence[Text], longest: int) -> list[PieceWindow]:
    """For a classifier, which reads only the start of a long text."""
    columns = [list(column) for column in zip(*texts, strict=True)]
    encoded = tokenizer(*columns, truncation=True, max_length=longest)
    if any(encoding.overflowing for encoding in encoded.encodings):
        warnings.warn(f"The teacher reads only the first {longest} pieces of a longer text.", stacklevel=2)
    return [PieceWindow(row, _inputs(tokenizer, encoded, row), {}) for row in range(len(texts))]


def word_windows(tokenizer: Any, texts: Sequence[Text], longest: int) -> list[PieceWindow]:
    """For a tagger. A long text gets overlapping windows, and a word belongs to the one in which it is most central."""
    encoded = tokenizer(
        [" ".join(words) for words in texts],
        truncation=True,
        max_length=longest,
        stride=longest // 4,
        return_overflowing_tokens=True,
    )
    owners = encoded["overflow_to_sample_mapping"]
    windows = [PieceWindow(text, _inputs(tokenizer, encoded, row), {}) for row, text in enumerate(owners)]
    word_ends = [np.cumsum([len(word) + 1 for word in words]) - 1 for words in texts]  # 1 for the space after each

    best: dict[tuple[int, int], tuple[tuple[int, int], PieceWindow, int]] = {}
    for window, encoding in zip(windows, encoded.encodings, strict=True):
        words, ends = texts[window.text], word_ends[window.text]
        last_end = 0
        for place, ((_, end), special) in enumerate(zip(encoding.offsets, encoding.special_tokens_mask, strict=True)):
            word = int(np.searchsorted(ends, end))
            if special or end <= ends[word] - len(words[word]):
                continue  # no part of a word, such as a piece for the space before it
            if end == last_end:
                continue  # a later byte of the same character
            last_end = end
            margin = min(place, window.length - place)
            rank = (-end, margin)  # the word's earliest piece, and then the window with the most context for it
            if (window.text, word) not in best or rank > best[window.text, word][0]:
                best[window.text, word] = rank, window, place
    for (_, word), (_, window, place) in best.items():
        window.first_pieces[word] = place
    return windows


def _inputs(tokenizer: Any, encoded: Any, row: int) -> dict[str, list[int]]:
    return {name: encoded[name][row] for name in tokenizer.model_input_names if name in encoded}
