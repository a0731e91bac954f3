"""Folders that hold a bare array beside a list of its words."""

import re
import warnings
from pathlib import Path

import numpy as np

from ..core.errors import InputError
from ..files.tables import WordTable
from ..files.text import decode
from .binary_vectors import is_fasttext, is_word2vec
from .facet import Facet
from .folder import Folder
from .rows import FacetOptions, show
from .text_vectors import has_text_rows

# The folder of the word prisms paper's code: `V.npy` beside `dictionary`, which has one word a line.


def is_npy_folder(folder: Folder) -> bool:
    return folder.has("V.npy") or folder.has("dictionary")


def read_npy_folder(folder: Folder, options: FacetOptions) -> Facet:
    words, values = _read_words(folder, options.encoding), folder.map_npy("V.npy")
    if values.shape[:1] != (len(words),):
        raise InputError(
            f"{folder.label} has {len(words):,} lines in dictionary, but V.npy has shape {values.shape}. "
            "The dictionary must have one word a line for each row."
        )
    kept: dict[str, int] = {}
    dropped = []
    for row, word in enumerate(words):
        if len(kept) == options.limit:
            break
        if not word or kept.setdefault(word, row) != row:
            dropped.append(row)
    if dropped:
        warnings.warn(
            f"{folder.label}: left out {len(dropped):,} duplicate or empty word(s), such as {show(words[dropped[0]])} "
            f"at line {dropped[0] + 1} of dictionary; the first of each was kept.",
            stacklevel=2,
        )
    words = list(kept)
    table = folder.table("V.npy", values[list(kept.values())] if dropped else values[: len(words)], words)
    return Facet(folder.name, word_table=WordTable(words, table))


def _read_words(folder: Folder, encoding: str | None) -> list[str]:
    data = folder.file("dictionary").read_bytes()
    text = decode(data, f"dictionary in {folder.label}", encoding, option="encoding=").rstrip("\r\n")
    if not text:
        return []
    return [line.rstrip("\r") for line in text.split("\n" if "\n" in text else "\r")]


# What GloVe's trainer writes: `vectors.bin`, which is bare doubles, beside `vocab.txt` with each word and its count.
# The file has a row for each word and then one for each as a context, with a bias last. As in the trainer's own text
# output, a word's vector is the sum of its two rows, without the biases.


VOCABULARY, _VECTORS = "vocab.txt", "vectors.bin"
_WORD_AND_COUNT = re.compile(rb"[^\n]+ \d+\r?\n")
_HEAD_BYTES = 1 << 16
_LARGEST_VALUE = 1e6  # far above any trained value, and far below what other bytes give when read as doubles


def is_glove_folder(folder: Folder) -> bool:
    return is_glove_binary(folder.path / _VECTORS)


def is_glove_binary(path: Path) -> bool:
    """It has no header, so it is known by the vocabulary beside it. word2vec may save such a vocabulary too."""
    vocabulary = path.with_name(VOCABULARY)
    if not path.is_file() or not vocabulary.is_file():
        return False
    with path.open("rb") as vectors, vocabulary.open("rb") as words:
        head, first_line = vectors.read(_HEAD_BYTES), words.readline(_HEAD_BYTES)
    if is_fasttext(head) or is_word2vec(head) or has_text_rows(head):
        return False
    values = np.frombuffer(head, dtype="<f8", count=len(head) // 8)
    return bool(_WORD_AND_COUNT.fullmatch(first_line)) and bool((np.abs(values) < _LARGEST_VALUE).all())


def read_glove_folder(folder: Folder, options: FacetOptions, name: str = _VECTORS) -> Facet:
    label = f"{VOCABULARY} in {folder.label}"
    text = decode(folder.file(VOCABULARY).read_bytes(), label, options.encoding, option="encoding=")
    words = [line.rpartition(" ")[0] for line in text.rstrip("\r\n").split("\n")]
    if "" in words or len(set(words)) < len(words):
        raise InputError(f"{label} must have a different word, and its count, on each line. Give GloVe's own file.")

    size = folder.file(name).stat().st_size
    width, left_over = divmod(size, 2 * len(words) * 8)
    if left_over or width < 2:
        raise InputError(
            f"{name} in {folder.label} has {size:,} bytes, which is not two rows of doubles for each of the "
            f"{len(words):,} words of {VOCABULARY}. Give the files of one GloVe run, or its vectors.txt."
        )
    as_word, as_context = np.memmap(folder.file(name), dtype="<f8", mode="r", shape=(2, len(words), width))
    words = words[: options.limit]
    vectors = np.empty((len(words), width - 1), dtype=np.float32)
    np.add(as_word[: len(words), :-1], as_context[: len(words), :-1], out=vectors, casting="same_kind")
    return Facet(folder.name, word_table=WordTable(words, folder.table(name, vectors, words)))
