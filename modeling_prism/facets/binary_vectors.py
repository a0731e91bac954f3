"""The binary files of word2vec and fastText.

word2vec's has a text header, and then each word, a space and its float32 values. The C tool puts a newline after each
vector, and gensim and the Google News file do not. fastText's has its settings, its dictionary, and a table with a row
for each word and each bucket of hashed character n-grams, which give a vector to any word.
"""

import re
import struct
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..files.streams import BLOCK_BYTES, Stream
from ..files.tables import chunks
from .rows import MAX_WIDTH, VectorRows, check_width, show
from .text_vectors import CONTROL_BYTE, HEADER, has_text_rows

_WRITTEN_NUMBERS = re.compile(rb"[-+.,;\deE\s]{4,}")
_ABSURD = 1e9  # misread bytes nearly always give a larger value somewhere in a vector

_MAGIC = b"\xba\x16\x4f\x2f"  # the earliest fastText models lack it, and the version that follows it
_NEWEST_VERSION = 12
_SUPERVISED = 3
_AFTER_WORD = 9  # bytes in the dictionary: the word's count and its type
# The width, six settings of training, the model, the buckets, the n-grams' lengths, and two more settings. Then the
# dictionary's entries, those that are words, those that are labels, and the corpus's length.
_SETTINGS = "<i 24x 4i 12x 3i 8x"


def is_word2vec(head: bytes) -> bool:
    header = HEADER.match(head)
    if header is None or has_text_rows(head[header.end() :]):
        return False
    values = head[header.end() :].partition(b" ")[2]  # from the end of the first word
    vector_bytes = 4 * int(header[2])
    if _WRITTEN_NUMBERS.fullmatch(values[: min(12, vector_bytes)]):
        return False
    is_binary = not values.isascii() or bool(CONTROL_BYTE.search(values))
    return is_binary or len(values.rstrip(b"\n")) == vector_bytes


def read_word2vec(stream: Stream, rows: VectorRows) -> None:
    header, _, rest = stream.read().partition(b"\n")
    stream.unread(rest)
    rows.promised, dim = map(int, header.split())
    check_width(dim, f"{stream.label}, line 1")
    for batch in rows.batches(_word2vec_entries(stream, rows, dim), dim):
        places, words, vectors = zip(*batch, strict=True)
        values = np.frombuffer(b"".join(vectors), dtype="<f4").reshape(-1, dim)
        for row in np.flatnonzero((np.abs(values) > _ABSURD).any(axis=1)):
            raise InputError(
                f"{rows.where(places[row])}: the values after {show(words[row])} are no trained vector. The file is "
                "damaged, a word holds a space, or the values are big-endian or not float32. Save the vectors as text."
            )
        rows.add(words, values, places)


def _word2vec_entries(stream: Stream, rows: VectorRows, dim: int) -> Iterator[tuple[int, bytes, bytes]]:
    place = 0
    for place, key, vector in _entries(stream, rows, b" ", 4 * dim):
        word = key.removeprefix(b"\r\n").lstrip(b"\n")
        if b"\0" in word:
            raise InputError(
                f"{rows.where(place)}: {show(word)} is not a word. The file is damaged, or does not hold {dim} "
                "float32 values for each word. Download or save it again."
            )
        if rows.wants(word):
            yield place, word, vector
    if stream.read().strip():
        raise InputError(
            f"{stream.label} ends inside entry {place + 1:,} of {rows.promised:,}; it looks cut short or damaged. "
            "Download it again."
        )


def _entries(
    stream: Stream, rows: VectorRows, end_mark: bytes, size: int, most: int = sys.maxsize
) -> Iterator[tuple[int, bytes, bytes]]:
    """Each entry's number, its word up to `end_mark`, and the `size` bytes after that. The rest stays in the stream."""
    data = b""
    start = 0
    place = 1
    while place <= most:
        end = data.find(end_mark, start)
        if end >= 0 and end + size < len(data):
            yield place, data[start:end], data[end + 1 : end + 1 + size]
            start = end + 1 + size
            place += 1
            continue
        if end < 0:
            rows.check_length(len(data) - start - 1, place)  # less word2vec's newline
        more = stream.read()
        if not more:
            break
        data = data[start:] + more
        start = 0
    stream.unread(data[start:])


def is_fasttext(head: bytes) -> bool:
    """The earliest models start with their settings, so they are known by those being possible."""
    if head.startswith(_MAGIC) or len(head) < struct.calcsize(_SETTINGS):
        return head.startswith(_MAGIC)
    dim, model, *_, entries, words, labels = struct.unpack_from(_SETTINGS, head)
    return 1 <= dim <= MAX_WIDTH and 1 <= model <= _SUPERVISED and 0 < words <= entries == words + labels


def read_fasttext(stream: Stream, rows: VectorRows) -> None:
    version = _unpack(stream, "<4x i")[0] if stream.peek(len(_MAGIC)) == _MAGIC else 0
    if version > _NEWEST_VERSION:
        raise InputError(f"{stream.label} is a fastText model of the unknown version {version}. Use its .vec file.")
    dim, model, buckets, min_n, max_n, entries, listed, _ = _unpack(stream, _SETTINGS)
    is_pruned = version and _unpack(stream, "<q")[0] >= 0
    check_width(dim, stream.label)
    if not 0 < listed <= entries or min(buckets, min_n, max_n) < 0:
        raise _damaged(stream, "its header has impossible sizes")

    words = []
    for place, word, _ in _entries(stream, rows, b"\0", _AFTER_WORD, entries):
        if not word:
            raise _damaged(stream, "its dictionary has an empty word")
        words.append((place, word))
    if len(words) < entries:
        raise _damaged(stream, "it ends inside its dictionary")
    if is_pruned or (version and _unpack(stream, "?")[0]):
        raise InputError(f"{stream.label} is a quantised fastText model (.ftz). Use the .bin or .vec file instead.")
    if _unpack(stream, "<2q") != (listed + buckets, dim):
        raise _damaged(stream, "its table does not match its header")

    unread = listed
    for batch in rows.batches(iter(words[:listed]), dim):  # the other entries are a classifier's labels
        places, keys = zip(*batch, strict=True)
        rows.add(keys, _read_rows(stream, len(batch), dim), places)
        unread -= len(batch)
    if buckets and max_n and not (version < _NEWEST_VERSION and model == _SUPERVISED):  # those never used n-grams
        for part in chunks(unread + buckets, BLOCK_BYTES // (4 * dim)):
            block = _read_rows(stream, part.stop - part.start, dim)
            ngrams = block[max(0, unread - part.start) :]  # without the words beyond a limit
            if not np.isfinite(ngrams).all():
                raise _damaged(stream, "an n-gram has a non-finite value")
            rows.sink.write(ngrams.data)
        rows.parsed.ngrams = {"min_n": min_n, "max_n": max_n, "buckets": buckets}
    while stream.has_checksum and stream.read():  # an archive's checksum is at its end
        pass


def _read_rows(stream: Stream, count: int, dim: int) -> np.ndarray:
    (data,) = _unpack(stream, f"{4 * count * dim}s")
    return np.frombuffer(data, dtype="<f4").reshape(count, dim)


def _unpack(stream: Stream, layout: str) -> tuple[Any, ...]:
    try:
        return struct.unpack(layout, stream.read(struct.calcsize(layout)))
    except struct.error:
        raise _damaged(stream, "it ends too soon") from None


def _damaged(stream: Stream, cause: str) -> InputError:
    return InputError(f"The fastText model {stream.label} is damaged or cut short: {cause}. Download it again.")
