"""word2vec's binary format: a text header, then each word, a space and its float32 values.

The C tool puts a newline after each vector. gensim and the Google News file do not.
"""

import re
from collections.abc import Iterator

import numpy as np

from ...core.errors import InputError
from ...files.streams import BLOCK_BYTES, Stream
from .options import MAX_WORD_BYTES, check_width
from .rows import Parsed, VectorRows, show
from .text import CONTROL_BYTE, HEADER, has_text_rows

_WRITTEN_NUMBERS = re.compile(rb"[-+.,;\deE\s]{4,}")
_ABSURD = 1e9  # misread bytes nearly always give a larger value somewhere in a vector
_SMALLEST_TRAINED, _LARGEST_TRAINED = 1e-20, 1e6  # wide bounds on what training leaves
_REST_OF_A_PHRASE = re.compile(rb"[\w.'\xc2-\xf4-][\w.'\x80-\xf4-]{0,63} ")


def recognises(head: bytes) -> bool:
    header = HEADER.match(head)
    if header is None or has_text_rows(head[header.end() :]):
        return False
    values = head[header.end() :].partition(b" ")[2]  # from the end of the first word
    vector_bytes = 4 * int(header[2])
    if _WRITTEN_NUMBERS.fullmatch(values[: min(12, vector_bytes)]):
        return False
    is_binary = not values.isascii() or bool(CONTROL_BYTE.search(values))
    return is_binary or len(values.rstrip(b"\n")) == vector_bytes


def read(stream: Stream, rows: VectorRows) -> Parsed:
    head = stream.read()
    header = HEADER.match(head)
    assert header is not None
    stream.unread(head[header.end() :])
    promised, dim = int(header[1]), int(header[2])
    check_width(dim, f"{stream.label}, line 1")
    wanted = (entry for entry in _entries(stream, rows, promised, dim) if rows.wants(entry[1]))
    for batch in rows.batches(wanted, dim):
        places, words, vectors = zip(*batch, strict=True)
        values = np.frombuffer(b"".join(vectors), dtype="<f4").reshape(len(batch), dim)
        absurd = np.flatnonzero((np.abs(values) > _ABSURD).any(axis=1))
        if len(absurd) and _is_ordinary(values.byteswap()):
            raise InputError(
                f"{stream.label} holds big-endian values, where word2vec's format has little-endian ones. "
                "Save the vectors as text instead."
            )
        for row in absurd:
            phrase = _REST_OF_A_PHRASE.match(vectors[row])
            if phrase:
                raise InputError(
                    f"{rows.where(places[row])}: the word {show(words[row] + b' ' + phrase[0][:-1])} holds a space, "
                    "which the binary format cannot store. Save the vectors as text instead."
                )
        rows.add(words, values, places)
    return rows.finish(promised)


def _is_ordinary(values: np.ndarray) -> bool:
    sizes = np.abs(values[values != 0])
    return bool(((sizes > _SMALLEST_TRAINED) & (sizes < _LARGEST_TRAINED)).all())


def _entries(stream: Stream, rows: VectorRows, promised: int, dim: int) -> Iterator[tuple[int, bytes, bytes]]:
    data, start, place, size = b"", 0, 1, 4 * dim
    while True:
        space = data.find(b" ", start, start + MAX_WORD_BYTES + 2)
        if space >= 0 and space + size < len(data):
            word = data[start:space].removeprefix(b"\r\n").lstrip(b"\n")
            if b"\0" in word:
                raise InputError(
                    f"{rows.where(place)}: {show(word)} is not a word. The file is damaged, or does not hold {dim} "
                    "float32 values for each word. Download or save it again."
                )
            yield place, word, data[space + 1 : space + 1 + size]
            start, place = space + 1 + size, place + 1
        elif space < 0 and len(data) - start > MAX_WORD_BYTES + 1:
            raise rows.long_word_error(place)
        else:
            more = stream.read(BLOCK_BYTES)
            if not more:
                break
            data, start = data[start:] + more, 0
    if data[start:].strip():
        raise InputError(
            f"{stream.label} ends inside entry {place:,} of {promised:,}; it looks cut short or damaged. "
            "Download it again."
        )
