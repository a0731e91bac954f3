"""The binary files of word2vec and fastText."""

import re
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..files.streams import BLOCK_BYTES, Stream
from .rows import MAX_WIDTH, MAX_WORD_BYTES, Parsed, VectorRows, check_width, show
from .text_vectors import CONTROL_BYTE, HEADER, has_text_rows

# word2vec's binary format: a text header, then each word, a space and its float32 values.
# The C tool puts a newline after each vector. gensim and the Google News file do not.


_WRITTEN_NUMBERS = re.compile(rb"[-+.,;\deE\s]{4,}")
_ABSURD = 1e9  # misread bytes nearly always give a larger value somewhere in a vector
_SMALLEST_TRAINED, _LARGEST_TRAINED = 1e-20, 1e6  # wide bounds on what training leaves
_REST_OF_A_PHRASE = re.compile(rb"[\w.'\xc2-\xf4-][\w.'\x80-\xf4-]{0,63} ")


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


def read_word2vec(stream: Stream, rows: VectorRows) -> Parsed:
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


# fastText's .bin model. Its hashed character n-grams give a vector to any word.


_MAGIC = b"\xba\x16\x4f\x2f"
_NEWEST_VERSION = 12
_EARLY_VERSION = 0  # ours, for files from before the format had a magic number and a version
_SUPERVISED = 3
_AFTER_WORD = 10  # bytes: a zero, the word's count and its type
# The width, six settings of training, then the model, the buckets and the n-grams' lengths, and two more settings.
_SETTINGS = "<i 24x 4i 12x"
# The dictionary's entries, those that are words, those that are labels, and the corpus's length.
_DICTIONARY = "<3i 8x"


def is_fasttext(head: bytes) -> bool:
    return head.startswith(_MAGIC) or _is_early_model(head)


def _is_early_model(head: bytes) -> bool:
    """Such a file starts with its settings, so it is known by their being possible."""
    settings_end = struct.calcsize(_SETTINGS)
    if len(head) < settings_end + struct.calcsize(_DICTIONARY):
        return False
    dim, model, buckets, min_n, max_n = struct.unpack_from(_SETTINGS, head)
    entries, words, labels = struct.unpack_from(_DICTIONARY, head, settings_end)
    has_settings = 1 <= dim <= MAX_WIDTH and 1 <= model <= _SUPERVISED and min(buckets, min_n, max_n) >= 0
    return has_settings and words > 0 and labels >= 0 and entries == words + labels


def read_fasttext(stream: Stream, rows: VectorRows) -> Parsed:
    is_early = stream.peek(len(_MAGIC)) != _MAGIC
    version = _EARLY_VERSION if is_early else _unpack(stream, "<4x i")[0]
    dim, model, buckets, min_n, max_n = _unpack(stream, _SETTINGS)
    entries, listed, _ = _unpack(stream, _DICTIONARY)
    is_pruned = not is_early and _unpack(stream, "<q")[0] >= 0
    if version > _NEWEST_VERSION:
        raise InputError(f"{stream.label} is a fastText model of the unknown version {version}. Use its .vec file.")
    check_width(dim, stream.label)
    if not 0 < listed <= entries or min(buckets, min_n, max_n) < 0:
        raise _damaged(stream, "its header has impossible sizes")
    words = _read_dictionary(stream, rows, entries)[:listed]  # the rest are a classifier's labels
    if is_pruned or (not is_early and _unpack(stream, "?")[0]):
        raise InputError(f"{stream.label} is a quantised fastText model (.ftz). Use the .bin or .vec file instead.")
    if _unpack(stream, "<2q") != (listed + buckets, dim):
        raise _damaged(stream, "its table does not match its header")

    taken = 0
    for batch in rows.batches(words, dim):
        rows.add(batch, _read_rows(stream, len(batch), dim), range(taken + 1, taken + len(batch) + 1))
        taken += len(batch)
    if buckets and max_n and not (version < _NEWEST_VERSION and model == _SUPERVISED):  # those never used n-grams
        for _ in _blocks(stream, listed - taken, dim):
            pass
        for block in _blocks(stream, buckets, dim):
            if not np.isfinite(block).all():
                raise _damaged(stream, "an n-gram has a non-finite value")
            rows.sink.write(block.data)
        rows.parsed.ngrams = {"min_n": min_n, "max_n": max_n, "buckets": buckets}
    stream.verify()
    return rows.finish()


def _read_dictionary(stream: Stream, rows: VectorRows, entries: int) -> list[bytes]:
    words: list[bytes] = []
    data, start = b"", 0
    while len(words) < entries:
        end = data.find(b"\0", start)
        if end == start:
            raise _damaged(stream, "its dictionary has an empty word")
        if end >= 0 and end + _AFTER_WORD <= len(data):
            words.append(data[start:end])
            start = end + _AFTER_WORD
        elif len(data) - start > MAX_WORD_BYTES + _AFTER_WORD:
            raise rows.long_word_error(len(words) + 1)
        else:
            more = stream.read()
            if not more:
                raise _damaged(stream, "it ends inside its dictionary")
            data, start = data[start:] + more, 0
    stream.unread(data[start:])
    return words


def _blocks(stream: Stream, count: int, dim: int) -> Iterator[np.ndarray]:
    step = BLOCK_BYTES // (4 * dim)
    return (_read_rows(stream, min(step, count - start), dim) for start in range(0, count, step))


def _read_rows(stream: Stream, count: int, dim: int) -> np.ndarray:
    return np.frombuffer(_read_exactly(stream, 4 * count * dim), dtype="<f4").reshape(count, dim)


def _unpack(stream: Stream, layout: str) -> tuple[Any, ...]:
    return struct.unpack(layout, _read_exactly(stream, struct.calcsize(layout)))


def _read_exactly(stream: Stream, size: int) -> bytes:
    data = stream.read(size)
    if len(data) < size:
        raise _damaged(stream, "it ends too soon")
    return data


def _damaged(stream: Stream, cause: str) -> InputError:
    return InputError(f"The fastText model {stream.label} is damaged or cut short: {cause}. Download it again.")
