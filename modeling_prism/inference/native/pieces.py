"""Words into the rows of a piece table. The core splits most of them, and a `Splitter` the rest."""

from array import array
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ...core.words import ShapeSplitter, Splitter, TokenizerSplitter
from . import compiled

_LONGEST_WORD = 64  # as in c/pieces.h
_CHARACTERS = ["Ġ", *map(chr, range(ord("!"), ord("~") + 1))]  # a byte-level vocabulary's space, and printable ASCII
_BPE_OPTIONS = ("dropout", "continuing_subword_prefix", "end_of_word_suffix", "ignore_merges")


class PieceRows(NamedTuple):
    # For the word or two that one sentence brings, NumPy's arrays take several times as long to make.
    rows: "array[int]"  # of all words
    counts: "array[int]"  # how many each word has


class NativeSplitter:
    """Gives the rows that `splitter` gives. `saved` is the JSON that it was made from."""

    def __init__(self, splitter: Splitter, saved: dict[str, Any]) -> None:
        self._splitter, self._vocabulary = splitter, None
        if isinstance(splitter, TokenizerSplitter):
            self._vocabulary = _vocabulary(splitter, saved["tokenizer"]["model"])

    def __call__(self, words: list[str]) -> PieceRows:
        """For words in their plain spelling."""
        if isinstance(self._splitter, ShapeSplitter):  # a list for each word would set off the garbage collector
            shapes = map(self._splitter.row, filter(None, words))
            return PieceRows(array("q", shapes), array("q", map(bool, words)))
        if self._vocabulary is None:
            bags = self._splitter.split(words)
            return PieceRows(array("q", chain.from_iterable(bags)), array("q", map(len, bags)))
        rows: list[int] = []
        counts: list[int] = []
        compiled.split(self._vocabulary, words, self._split_other, rows, counts)
        return PieceRows(array("q", rows), array("q", counts))

    def _split_other(self, word: str) -> list[int]:
        return self._splitter.split([word])[0]


def _vocabulary(splitter: TokenizerSplitter, model: dict[str, Any]) -> object | None:
    """The core's form of a tokenizer's model, or None if that has settings which the core does not follow."""
    shortcut, ids = splitter.shortcut, model["vocab"]
    if shortcut is None or splitter.skip:
        return None
    is_byte_level = bool(shortcut.mark)
    cases = shortcut.lowercase, splitter.title_caps
    if not is_byte_level and _is_usual_word_piece(model):
        return compiled.word_piece_vocabulary(ids, ids[model["unk_token"]], *cases)
    if is_byte_level and _is_usual_bpe(model):
        characters = np.array([ids[character] for character in _CHARACTERS], dtype=np.int64)
        return compiled.byte_level_vocabulary(characters, _merges(model), *cases)
    return None


def _is_usual_word_piece(model: dict[str, Any]) -> bool:
    return (
        model.get("type") == "WordPiece"
        and model["continuing_subword_prefix"] == "##"
        and model["max_input_chars_per_word"] >= _LONGEST_WORD
        and model["unk_token"] in model["vocab"]
    )


def _is_usual_bpe(model: dict[str, Any]) -> bool:
    return (
        model.get("type") == "BPE"
        and not any(map(model.get, _BPE_OPTIONS))
        and all(character in model["vocab"] for character in _CHARACTERS)
    )


def _merges(model: dict[str, Any]) -> np.ndarray:
    """(merges, 3) the ids of two pieces, and of the one that they make."""
    ids = model["vocab"]
    merges = [merge for merge in model["merges"] if merge[:8] != "#version"]  # tokenizers allows such a header
    pairs = (merge.split(" ") if isinstance(merge, str) else merge for merge in merges)
    triples = ((ids[left], ids[right], ids[left + right]) for left, right in pairs)
    return np.fromiter(chain.from_iterable(triples), dtype=np.int64, count=3 * len(merges)).reshape(-1, 3)
