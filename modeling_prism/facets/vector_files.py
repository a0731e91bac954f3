"""Recognising and reading the vector files of GloVe, word2vec, fastText and Numberbatch.

In text, the last fields of a line are its vector and the rest is its word, which may hold spaces.

word2vec's binary has a text header, and then each word, a space and its float32 values. The C tool puts a newline after
each vector, and gensim and the Google News file do not. fastText's has its settings, its dictionary, and a table with a
row for each word and each bucket of hashed character n-grams, which give a vector to any word.
"""

import codecs
import io
import re
import struct
import sys
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, islice, takewhile
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..files.streams import BLOCK_BYTES, Stream, decode_blocks, detect_encoding
from ..files.tables import chunks
from .rows import MAX_WIDTH, VectorRows, check_width, show

MAX_LINE_BYTES = 4 << 20
_HEADER = re.compile(rb"[ \t]*(\d{1,30})[ \t]+(\d{1,30})[ \t\r]*(?:\n|\Z)")
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1f]")
NUMBER = re.compile(rb"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE)
_DECIMAL = re.compile(rb"[-+]?\d*\.\d+")
_SURELY_A_VALUE = re.compile(rb"-\d*\.\d+|0\.\d+|\d\.\d{3,}|-?\d(?:\.\d+)?[eE]-\d+")
_LAST_VALUE = re.compile(rb"[ \t,;]\"?[-+]?(?:[\d.,]*\d(?:e[-+]?\d+)?|nan|inf)\"?\s*\Z", re.IGNORECASE)
_COLUMN_NAMES = re.compile(
    rb"(?:(?:words?|tokens?|terms?|index|vocab)?\s+(?:0\s1(?=\s*\Z)|0\s1\s2|1\s2)"  # as pandas writes them
    rb"|.{0,40}?([a-z_.]+)1\s\1[2])"  # V1 V2 V3, as R does
    rb"\b(?!.*\.\d)",  # and no vector after them
    re.IGNORECASE,
)
_QUOTED = re.compile(rb'"(?:[^"]|"")++"')
_WITH_A_COUNT = re.compile(rb"\S+\s+[1-9]\d*(?:\s+-?\d*\.\S+){2,}\s*")  # a word, a whole number, and decimals
_SAMPLE_LINES = 25
_LONGEST_VALUE = 64  # bytes, with the spaces around it
_REMEDY = (
    "Each line must be a word and then its numbers, separated by spaces or tabs, with decimal points and no quotes."
)

_WRITTEN_NUMBERS = re.compile(rb"[-+.,;\deE\s]{4,}")
_ABSURD = 1e9  # misread bytes nearly always give a larger value somewhere in a vector

_MAGIC = b"\xba\x16\x4f\x2f"  # the earliest fastText models lack it, and the version that follows it
_NEWEST_VERSION = 12
_SUPERVISED = 3
_AFTER_WORD = 9  # bytes in the dictionary: the word's count and its type
# The width, six settings of training, the model, the buckets, the n-grams' lengths, and two more settings. Then the
# dictionary's entries, those that are words, those that are labels, and the corpus's length.
_SETTINGS = "<i 24x 4i 12x 3i 8x"

Line = tuple[int, bytes]  # with its number in the file


def has_text_rows(head: bytes) -> bool:
    """Whether most lines end in a number. The last may be cut short by the end of `head`."""
    first = [line for line in head.splitlines() if line.strip()][:_SAMPLE_LINES]
    first = first[:-1] or [line.rstrip(b"-+.eE") for line in first]
    with_numbers = [line for line in first if _LAST_VALUE.search(line[-_LONGEST_VALUE:])]
    return len(with_numbers) > len(first) / 2


def is_text_vectors(head: bytes) -> bool:
    return bool(_wide_encoding(head)) or not _CONTROL_BYTE.search(head[:1024]) or has_text_rows(head)


def read_text_vectors(stream: Stream, rows: VectorRows) -> None:
    rows.encoding = "utf-8"  # as the lines come
    rows.unit = "line"
    lines = _numbered_lines(stream, rows.options.encoding)
    limit = rows.options.limit or _SAMPLE_LINES
    sample = list(islice(lines, min(_SAMPLE_LINES, limit + 2)))
    stated_width = None
    if sample and (header := _HEADER.fullmatch(sample[0][1])):
        rows.promised, stated_width = map(int, header.groups())
        check_width(stated_width, rows.where(sample.pop(0)[0]))
    if not sample:
        return

    is_table = len(sample) > 1 and bool(_COLUMN_NAMES.match(sample[0][1].replace(b'"', b"")))
    if is_table:
        rows.warn(f"line {sample.pop(0)[0]} names the columns, so it was skipped.")
    has_quotes = is_table or (len(sample) > 1 and all(_QUOTED.match(line) for _, line in sample))
    dim = _find_width(rows, sample, stated_width)
    if len(sample) > 2 and all(_WITH_A_COUNT.fullmatch(line) for _, line in sample):
        rows.warn("each vector starts with a whole number. If that is the word's count, remove its column.")
    separator = b"\t" if all(b"\t" in line.strip() for _, line in sample) else b" "
    wanted = (entry for entry in chain(sample, lines) if rows.wants(entry[1]))
    for batch in rows.batches(wanted, dim):
        _add_lines(rows, batch, separator, has_quotes)
        place, last_line = batch[-1]
        if _ends_inside_a_number(last_line):
            rows.warn(f"the last number, at line {place}, looks cut short (the download may be incomplete).")


def _wide_encoding(head: bytes) -> str | None:
    """UTF-16 or UTF-32, if the file is in one. In any other encoding, digits have no zero bytes."""
    found = detect_encoding(head[:256]) if b"\0" in head[:256] else None
    return found if found and found.startswith(("utf-16", "utf-32")) else None


def _numbered_lines(stream: Stream, encoding: str | None) -> Iterator[Line]:
    """The lines that are not blank, in UTF-8 and with their ends. Broken bytes stay, to be judged word by word."""
    head = stream.peek(BLOCK_BYTES)
    if encoding is None or head.startswith(codecs.BOM_UTF8):
        encoding = "utf-8"
    encoding = _wide_encoding(head) or encoding
    line_end = "\n" if b"\n" in head else "\r"  # not both, since a word may hold a return
    number = 1
    unfinished = b""
    for block in decode_blocks(iter(stream.read, b""), stream.label, encoding, errors="surrogateescape"):
        data = block.replace(line_end, "\n").encode(errors="surrogateescape")
        whole = io.BytesIO(unfinished + data).readlines() or [b""]
        if len(whole[0]) > MAX_LINE_BYTES:  # no other line can be, since a block is shorter than the limit
            raise InputError(
                f"{stream.label}, line {number}: the line is longer than the limit of {MAX_LINE_BYTES >> 20} MiB. "
                "A vector file has one word and its numbers on each line; download it again."
            )
        unfinished = b"" if whole[-1].endswith(b"\n") else whole.pop()
        for line in whole:
            if not line.isspace():
                yield number, line
            number += 1
    if unfinished.strip(b" \t\r\x1a"):  # DOS tools end a file with Ctrl-Z
        yield number, unfinished


def _find_width(rows: VectorRows, sample: list[Line], stated: int | None) -> int:
    """The header's width if the first lines bear it out, else the commonest among them."""
    place, first = sample[0]
    where = rows.where(place)
    widths = [_count_numbers(line) for _, line in sample]
    if stated in widths:
        return stated
    first_fields = [line.split()[0] for _, line in sample]
    if all(map(NUMBER.fullmatch, first_fields)) and any(map(_SURELY_A_VALUE.fullmatch, first_fields)):
        raise InputError(
            f"{where}: the lines hold numbers but no words. Start each with its word, or use Facet.from_vectors."
        )
    width = max(filter(None, widths), key=widths.count, default=0)
    if not width:
        raise InputError(f"{where}: {show(first.strip())} is not a word and numbers. {_REMEDY}")
    check_width(width, where)
    if stated:
        raise InputError(
            f"{where}: {width} values where the header says {stated}. "
            "Correct the header line or remove it; if the file is cut short, download it again."
        )
    if width == 1:
        raise InputError(
            f"{where}: one number for each word looks like a list of counts, not like vectors. "
            "If they are vectors, start the file with a line that gives the number of words and the width, 1."
        )
    return width


def _add_lines(rows: VectorRows, batch: list[Line], separator: bytes, has_quotes: bool) -> None:
    """Parse the lines, and hand them to `rows`. Arrow parses the numbers, and only odd lines are cut up in Python."""
    dim = rows.parsed.dim
    words, texts = [], []
    for _, line in batch:
        word, _, text = line.partition(separator)
        words.append(word)
        texts.append(text.strip())
    counts, values = _parse_numbers(texts)
    has_odd_lines = False
    for row, count in enumerate(counts):
        if count != dim or not words[row] or not texts[row]:
            words[row], texts[row] = _split_odd_line(rows, *batch[row], separator)
            has_odd_lines = True
    if has_odd_lines:
        _, values = _parse_numbers(texts)
    if values is None:
        row = [_parse_numbers([text])[1] is None for text in texts].index(True)
        raise _line_error(rows, *batch[row])
    if has_quotes:
        words = [word[1:-1].replace(b'""', b'"') if _QUOTED.fullmatch(word) else word for word in words]
    rows.add(words, values.reshape(-1, dim), [place for place, _ in batch])


def _split_odd_line(rows: VectorRows, place: int, line: bytes, separator: bytes) -> tuple[bytes, bytes]:
    """The word and the numbers of a line whose word holds white space, is white space or is missing."""
    dim = rows.parsed.dim
    word, *values = line.rsplit(None, dim)
    if len(values) == dim - 1 and line[:1].isspace():
        numbers = line.lstrip()
        return line[: -len(numbers) - 1], numbers.strip()
    word = word.strip()
    parts = word.split()[1:]
    ends_in_number = bool(parts and NUMBER.fullmatch(parts[-1]))
    if (
        len(values) < dim
        or sum(bool(_DECIMAL.match(part)) for part in parts) >= max(2, dim)  # two lines have run together
        or (b"\t" in word and (ends_in_number or separator == b"\t"))  # there is one more column
        or (ends_in_number and _is_written_as_a_value(parts[-1], values))
    ):
        raise _line_error(rows, place, line)
    if ends_in_number and b"." in parts[-1]:
        rows.note("doubtful word", word, place)
    return word, b" ".join(values)


def _line_error(rows: VectorRows, place: int, line: bytes) -> InputError:
    dim = rows.parsed.dim
    values = line.split()[1:]
    others = [value for value in values[-dim:] if not NUMBER.fullmatch(value)]
    found = _count_numbers(line)
    if not line.endswith(b"\n") and len(values) - len(others) < dim:
        problem = f"{len(values) - len(others)} values where {dim} are expected; the file looks cut short."
    elif others and others == values:
        problem = f"{show(line.strip())} is not a word and numbers. {_REMEDY}"
    elif others:
        problem = f"{show(others[-1])} is not a number. {_REMEDY}"
    elif found != dim:
        problem = f"{found} values where {dim} are expected."
    else:
        problem = f"there is more than one word and its {dim} values."
    return InputError(f"{rows.where(place)}: {problem} Repair or remove the line, or download the file again.")


def _decimals(number: bytes) -> int:
    return len(number.partition(b".")[2])


def _ends_inside_a_number(line: bytes) -> bool:
    """Whether the line has no end, and its last number fewer decimals than all the others have."""
    if line[-1:].isspace():
        return False
    *others, last = map(_decimals, line.split()[1:])
    return len(others) > 2 and len(set(others)) == 1 and last < others[0]


def _is_written_as_a_value(number: bytes, values: list[bytes]) -> bool:
    """Whether a number before the vector is written as its values are, unlike the ends of "pier 39" and "web 2.0"."""
    if _SURELY_A_VALUE.fullmatch(number):
        return True
    same_style = all(_decimals(value) == _decimals(number) and b"e" not in value for value in values)
    return same_style and any(value.strip(b"-0.") for value in values)  # zeros are written alike in any style


def _count_numbers(line: bytes) -> int:
    """How many numbers end the line. Its first field is a word even if it is a number."""
    fields = line.rsplit(None, MAX_WIDTH + 1)
    if not line[:1].isspace():
        del fields[:1]
    return len(list(takewhile(NUMBER.fullmatch, reversed(fields))))


def _parse_numbers(texts: Sequence[bytes]) -> tuple[list[int], np.ndarray | None]:
    """How many fields each text has, and all of them as float32 unless one is not a number.

    Arrays go in and out as buffers, because Arrow's converters import pandas.
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    offsets = np.fromiter(accumulate(map(len, texts), initial=0), dtype=np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(texts))]
    fields = pc.ascii_split_whitespace(pa.Array.from_buffers(pa.large_string(), len(texts), buffers))
    first_fields = np.frombuffer(fields.buffers()[1], dtype=np.int32, count=len(texts) + 1)
    counts = np.diff(first_fields).tolist()
    try:
        values = fields.values.cast(pa.float32())
    except (pa.ArrowInvalid, UnicodeError):
        return counts, None
    return counts, np.frombuffer(values.buffers()[1], dtype=np.float32, count=len(values))


def is_word2vec(head: bytes) -> bool:
    header = _HEADER.match(head)
    if header is None or has_text_rows(head[header.end() :]):
        return False
    values = head[header.end() :].partition(b" ")[2]  # from the end of the first word
    vector_bytes = 4 * int(header[2])
    if _WRITTEN_NUMBERS.fullmatch(values[: min(12, vector_bytes)]):
        return False
    is_binary = not values.isascii() or bool(_CONTROL_BYTE.search(values))
    return is_binary or len(values.rstrip(b"\n")) == vector_bytes


def read_word2vec(stream: Stream, rows: VectorRows) -> None:
    header, _, rest = stream.read().partition(b"\n")
    stream.unread(rest)
    rows.promised, dim = map(int, header.split())
    check_width(dim, f"{stream.label}, line 1")
    for batch in rows.batches(_word2vec_entries(stream, rows, dim), dim):
        places, words, vectors = zip(*batch, strict=True)
        values = np.frombuffer(b"".join(vectors), dtype="<f4").reshape(-1, dim)
        is_absurd = (np.abs(values) > _ABSURD).any(axis=1)
        if is_absurd.any():
            row = is_absurd.argmax()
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
