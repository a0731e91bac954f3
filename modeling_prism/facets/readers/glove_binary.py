"""What GloVe's trainer writes: `vectors.bin`, which is bare doubles, beside `vocab.txt` with each word and its count.

The file has a row for each word and then one for each as a context, with a bias last. As in the trainer's own text
output, a word's vector is the sum of its two rows, without the biases.
"""

import re
from pathlib import Path

import numpy as np

from ...core.errors import InputError
from ...core.tables import WordTable
from ...files.text import decode
from ..facet import Facet
from . import fasttext_model, word2vec_binary
from .folder import Folder
from .options import FacetOptions
from .text import has_text_rows

VOCABULARY, _VECTORS = "vocab.txt", "vectors.bin"
_WORD_AND_COUNT = re.compile(rb"[^\n]+ \d+\r?\n")
_HEAD_BYTES = 1 << 16
_LARGEST_VALUE = 1e6  # far above any trained value, and far below what other bytes give when read as doubles


def recognises(folder: Folder) -> bool:
    return is_vectors_file(folder.path / _VECTORS)


def is_vectors_file(path: Path) -> bool:
    """It has no header, so it is known by the vocabulary beside it. word2vec may save such a vocabulary too."""
    vocabulary = path.with_name(VOCABULARY)
    if path.suffix != ".bin" or not path.is_file() or not vocabulary.is_file():
        return False
    with path.open("rb") as vectors, vocabulary.open("rb") as words:
        head, first_line = vectors.read(_HEAD_BYTES), words.readline(_HEAD_BYTES)
    if fasttext_model.recognises(head) or word2vec_binary.recognises(head) or has_text_rows(head):
        return False
    values = np.frombuffer(head, dtype="<f8", count=len(head) // 8)
    return bool(_WORD_AND_COUNT.fullmatch(first_line)) and bool((np.abs(values) < _LARGEST_VALUE).all())


def read(folder: Folder, options: FacetOptions, name: str = _VECTORS) -> Facet:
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
