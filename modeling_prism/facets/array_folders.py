"""Folders that hold a bare array beside a list of its words: those of the word prisms paper's code, and of GloVe."""

import re

import numpy as np

from ..core.errors import InputError
from ..files.messages import warn
from ..files.streams import decode
from ..files.tables import WordTable
from .facet import Facet
from .folder import Folder
from .rows import FacetOptions, show
from .vector_files import has_text_rows, is_fasttext, is_word2vec

GLOVE_WORDS, GLOVE_VECTORS = "vocab.txt", "vectors.bin"
_WORD_AND_COUNT = re.compile(rb"[^\n]+ \d+\r?\n")
_HEAD_BYTES = 1 << 16
_LARGEST_VALUE = 1e6  # far above any trained value, and far below what other bytes give when read as doubles


def is_npy_folder(folder: Folder) -> bool:
    return folder.has("V.npy") or folder.has("dictionary")


def read_npy_folder(folder: Folder, options: FacetOptions) -> Facet:
    """Read `V.npy` beside `dictionary`, which has one word a line."""
    words = _read_lines(folder, "dictionary", options.encoding)
    values = folder.map_npy("V.npy")
    if values.shape[:1] != (len(words),):
        raise InputError(
            f"{folder.label} has {len(words):,} lines in dictionary, but V.npy has shape {values.shape}. "
            "The dictionary must have one word a line for each row."
        )
    return _word_facet(folder, "V.npy", words[: options.limit], values[: options.limit])


def is_glove_folder(folder: Folder, name: str = GLOVE_VECTORS) -> bool:
    """GloVe's binary has no header, so it is known by the vocabulary beside it. word2vec may save such a one too."""
    if not (folder.has(name) and folder.has(GLOVE_WORDS)):
        return False
    with folder.file(name).open("rb") as vectors, folder.file(GLOVE_WORDS).open("rb") as words:
        head = vectors.read(_HEAD_BYTES)
        has_counts = _WORD_AND_COUNT.fullmatch(words.readline(_HEAD_BYTES))
    if not has_counts or is_fasttext(head) or is_word2vec(head) or has_text_rows(head):
        return False
    values = np.frombuffer(head, dtype="<f8", count=len(head) // 8)
    return bool((np.abs(values) < _LARGEST_VALUE).all())


def read_glove(folder: Folder, options: FacetOptions, name: str = GLOVE_VECTORS) -> Facet:
    """Read what GloVe's trainer writes: bare doubles, beside a list of each word and its count.

    There is a row for each word and then one for each as a context, with a bias last. As in the trainer's own text
    output, a word's vector is the sum of its two rows, without the biases.
    """
    words = [line.rpartition(" ")[0] for line in _read_lines(folder, GLOVE_WORDS, options.encoding)]
    path = folder.file(name)
    width, left_over = divmod(path.stat().st_size, 2 * len(words) * 8)
    if left_over or width < 2:
        raise InputError(
            f"{name} in {folder.label} is not two rows of doubles for each of the {len(words):,} words of "
            f"{GLOVE_WORDS}. Give the files of one GloVe run, or its vectors.txt."
        )
    doubles = np.memmap(path, dtype="<f8", mode="r", shape=(2, len(words), width))
    as_word, as_context = doubles[:, : options.limit, :-1]
    vectors = np.add(as_word, as_context, out=np.empty(as_word.shape, dtype=np.float32))
    return _word_facet(folder, name, words[: options.limit], vectors)


def _read_lines(folder: Folder, name: str, encoding: str | None) -> list[str]:
    data = folder.file(name).read_bytes()
    text = decode(data, f"{name} in {folder.label}", encoding, option="encoding=")
    return [line.rstrip("\r") for line in text.rstrip("\r\n").split("\n")]


def _word_facet(folder: Folder, name: str, words: list[str], values: np.ndarray) -> Facet:
    """The facet of the array from the file `name`, without the rows of repeated or empty words."""
    kept: dict[str, int] = {}
    dropped = []
    for row, word in enumerate(words):
        if word and word not in kept:
            kept[word] = row
        else:
            dropped.append(row)
    if dropped:
        warn(
            f"{folder.label}: left out {len(dropped):,} duplicate or empty word(s), such as {show(words[dropped[0]])} "
            f"at line {dropped[0] + 1}; the first of each was kept."
        )
        words = list(kept)
        values = values[list(kept.values())]
    return Facet(folder.name, word_table=WordTable(words, folder.table(name, values, words)))
