"""Text vectors of GloVe, word2vec, fastText (.vec) and Numberbatch: on each line, a word and then its numbers.

The last fields of a line are its vector and the rest is its word, which may hold spaces.
"""

import codecs
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, islice, takewhile

import numpy as np

from ..core.errors import InputError
from ..files.streams import BLOCK_BYTES, Stream
from ..files.text import decode_blocks, detect_encoding
from .rows import MAX_WIDTH, Parsed, VectorRows, check_width, show

HEADER = re.compile(rb"[ \t]*(\d{1,30})[ \t]+(\d{1,30})[ \t\r]*(?:\n|\Z)")
CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1f]")
NUMBER = re.compile(rb"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE)
_DECIMAL = re.compile(rb"[-+]?\d*\.\d+")
_SURELY_A_VALUE = re.compile(rb"-\d*\.\d+|0\.\d+|\d\.\d{3,}|-?\d(?:\.\d+)?[eE]-\d+")
_LAST_VALUE = re.compile(rb"[ \t,;]\"?[-+]?(?:[\d.,]*\d(?:e[-+]?\d+)?|nan|inf)\"?\s*\Z", re.IGNORECASE)
_COLUMN_NAME = re.compile(rb'"?([A-Za-z_.]*)(\d{1,5})"?')
_WORD_COLUMN = re.compile(rb'"?(?:words?|tokens?|terms?|index|vocab|)"?', re.IGNORECASE)
_QUOTED = re.compile(rb'"(?:[^"]|"")++"')
_SAMPLE_LINES = 25
MAX_LINE_BYTES = 4 << 20
_LONGEST_VALUE = 64  # bytes, with the spaces around it


def has_text_rows(head: bytes) -> bool:
    """Whether most lines end in a number. The last may be cut short by the end of `head`."""
    first = [line for line in head.splitlines() if line.strip()][:_SAMPLE_LINES]
    first = first[:-1] or [line.rstrip(b"-+.eE") for line in first]
    with_numbers = [line for line in first if _LAST_VALUE.search(line[-_LONGEST_VALUE:])]
    return len(with_numbers) > len(first) / 2


def is_text_vectors(head: bytes) -> bool:
    return bool(_wide_encoding(head)) or not CONTROL_BYTE.search(head[:1024]) or has_text_rows(head)


def read_text_vectors(stream: Stream, rows: VectorRows) -> Parsed:
    numbered = _numbered_lines(stream, rows.options.encoding)
    rows.encoding, rows.unit = "utf-8", "line"
    sample = list(islice(numbered, min(_SAMPLE_LINES, (rows.options.limit or _SAMPLE_LINES) + 1)))
    header = HEADER.fullmatch(sample[0][1]) if sample else None
    if header:
        check_width(int(header[2]), rows.where(sample.pop(0)[0]))
    if not sample:
        return rows.finish()
    from_table = len(sample) > 1 and _names_columns(sample[0][1], sample[1][1])
    if from_table:
        rows.warn(f"line {sample.pop(0)[0]} names the columns, so it was skipped.")
    parser = _RowParser(rows, sample, _find_width(rows, sample, int(header[2]) if header else None))
    quoting = from_table or (len(sample) > 1 and all(_QUOTED.match(line) for _, line in sample))
    wanted = (entry for entry in chain(sample, numbered) if rows.wants(entry[1]))
    for batch in rows.batches(wanted, parser.dim):
        words, values, places = parser.parse(batch)
        rows.add(list(map(_unquoted, words)) if quoting else words, values, places)
    parser.warn()
    return rows.finish(int(header[1]) if header else None)


def _wide_encoding(head: bytes) -> str | None:
    """UTF-16 or UTF-32, if the file is in one. In any other encoding, digits have no zero bytes."""
    found = detect_encoding(head[:256]) if b"\0" in head[:256] else None
    return found if found and found.startswith(("utf-16", "utf-32")) else None


def _numbered_lines(stream: Stream, encoding: str | None) -> Iterator[tuple[int, bytes]]:
    """The lines that are not blank, in UTF-8 and with their ends. Broken bytes stay, to be judged word by word."""
    head = stream.peek(BLOCK_BYTES)
    encoding = _wide_encoding(head) or ("utf-8" if head.startswith(codecs.BOM_UTF8) else encoding or "utf-8")
    line_end = "\n" if b"\n" in head or b"\r" not in head[:-1] else "\r"  # otherwise a word may hold a return
    blocks = decode_blocks(iter(stream.read, b""), stream.label, encoding, option="encoding=", errors="surrogateescape")
    number, unfinished = 1, b""
    for block in blocks:
        data = block.replace(line_end, "\n").encode(errors="surrogateescape")
        whole = io.BytesIO(unfinished + data).readlines() or [b""]
        if len(whole[0]) > MAX_LINE_BYTES:  # no other line can be, since a block is shorter than the limit
            raise InputError(
                f"{stream.label}, line {number}: the line is longer than the limit of {MAX_LINE_BYTES >> 20} MiB. "
                "A vector file has one word and its numbers on each line; download it again."
            )
        unfinished = b"" if whole[-1].endswith(b"\n") else whole.pop()
        yield from ((place, line) for place, line in enumerate(whole, number) if not line.isspace())
        number += len(whole)
    if unfinished.strip(b" \t\r\x1a"):  # DOS tools end a file with Ctrl-Z
        yield number, unfinished


def _names_columns(line: bytes, below: bytes) -> bool:
    """Whether this is the header that pandas or R writes: "word 0 1 2", or "V1 V2 V3"."""
    fields, width = line.split(), _count_numbers(below)
    names = list(filter(None, map(_COLUMN_NAME.fullmatch, fields[-width:])))
    numbers = [int(name[2]) for name in names]
    count_up = numbers in (list(range(width)), list(range(1, width + 1)))
    if width < 2 or not count_up:
        return False
    if all(name[1] for name in names):
        return True
    # Bare numbers may be a vector, unless the word is a column's name and the next vector has decimals.
    word = b"".join(fields[:-width])
    return bool(_WORD_COLUMN.fullmatch(word)) and b"." in below


def _unquoted(word: bytes) -> bytes:
    return word[1:-1].replace(b'""', b'"') if _QUOTED.fullmatch(word) else word


def _find_width(rows: VectorRows, sample: list[tuple[int, bytes]], stated: int | None) -> int:
    """The header's width if the first lines bear it out, else the commonest among them."""
    whole = [entry for entry in sample if entry[1].endswith(b"\n")] or sample
    widths = [_count_numbers(line) for _, line in whole]
    counts = Counter(widths)

    def doubt(row: int) -> tuple[bool, int, bool]:
        width = widths[row]
        # A whole number at the vector's start may end the word instead, as in "pier 39".
        starts_whole = width > 0 and whole[row][1].rsplit(None, width)[-width].isdigit()
        return width == 0, -counts[width], starts_whole

    best = min(range(len(whole)), key=doubt)
    width, where = widths[best], rows.where(whole[best][0])
    if stated is not None and stated in counts:
        return stated
    only_numbers = all(_count_numbers(b" " + line) == len(line.split()) > 1 for _, line in whole)
    if only_numbers and any(_SURELY_A_VALUE.fullmatch(line.split()[0]) for _, line in whole):
        raise InputError(
            f"{rows.where(whole[0][0])}: the lines hold numbers but no words. "
            "Put each word before its numbers, or use Facet.from_vectors."
        )
    if width == 0 or (width == 1 and 2 * counts[1] <= len(whole)):
        place, line = whole[widths.index(0) if 0 in counts else 0]
        remedy = _remedy(line + whole[-1][1])  # the first line may only name the columns
        raise InputError(f"{rows.where(place)}: {show(line.strip())} is not a word and numbers. {remedy}")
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


class _RowParser:
    def __init__(self, rows: VectorRows, sample: list[tuple[int, bytes]], dim: int) -> None:
        self._rows, self.dim = rows, dim
        self._separator = b"\t" if all(b"\t" in line.strip() for _, line in sample) else b" "
        self._doubtful: list[str] = []
        self._last = sample[-1]
        vectors = [line.split()[-dim:] for _, line in sample]
        if len(vectors) > 2 and dim > 2 and all(map(_starts_with_a_count, vectors)):
            rows.warn("each vector starts with a whole number. If that is the word's count, remove its column.")

    def parse(self, batch: list[tuple[int, bytes]]) -> tuple[list[bytes], np.ndarray, list[int]]:
        """The words, vectors and line numbers. Arrow parses the numbers, and only odd lines are cut up in Python."""
        parts = [line.partition(self._separator) for _, line in batch]
        words, texts = [part[0] for part in parts], [part[2].strip() for part in parts]
        counts, values = _parse_numbers(texts)
        odd = [row for row, count in enumerate(counts) if count != self.dim or not (words[row] and texts[row])]
        for row in odd:
            words[row], texts[row] = self._cut(*batch[row])
        if odd:
            _, values = _parse_numbers(texts)
        if values is None:
            row = next(row for row, text in enumerate(texts) if _parse_numbers([text])[1] is None)
            raise self._refuse(*batch[row])
        self._last = batch[-1]
        return words, values.reshape(len(batch), self.dim), [place for place, _ in batch]

    def _cut(self, place: int, line: bytes) -> tuple[bytes, bytes]:
        """The word and the numbers of a line whose word holds white space, is white space or is missing."""
        fields = line.rsplit(None, self.dim)
        numbers = b" ".join(fields[-self.dim :])
        if len(fields) == self.dim and line[:1].isspace():
            return line[: -len(line.lstrip()) - 1], numbers
        if len(fields) <= self.dim:
            raise self._refuse(place, line)
        word = fields[0].strip()
        parts = word.split()[1:]
        extra = list(takewhile(NUMBER.fullmatch, reversed(parts)))
        holds_a_row = sum(bool(_DECIMAL.match(part)) for part in parts) >= max(2, self.dim)
        has_a_column = b"\t" in word and (bool(extra) or self._separator == b"\t")
        if holds_a_row or has_a_column or (extra and _is_one_more_value(extra[0], fields[1:])):
            raise self._refuse(place, line)
        if any(b"." in part for part in extra):
            self._doubtful.append(f"{show(word)} at line {place}")
        return word, numbers

    def _refuse(self, place: int, line: bytes) -> InputError:
        fields, found = line.split(), _count_numbers(line)
        non_numbers = [field for field in fields[1:][-self.dim :] if not NUMBER.fullmatch(field)]
        if not line.endswith(b"\n") and len(fields) - len(non_numbers) <= self.dim:
            found = sum(bool(NUMBER.fullmatch(field)) for field in fields[1:])
            problem = f"{found} values where {self.dim} are expected; the file looks cut short. Download it again."
        elif non_numbers and len(non_numbers) == len(fields[1:]):
            problem = f"{show(line.strip())} is not a word and numbers. {_remedy(line)}"
        elif non_numbers:
            problem = f"{show(non_numbers[-1])} is not a number. {_remedy(line)}"
        elif found != self.dim:
            problem = f"{found} values where {self.dim} are expected. Repair or remove the line."
        else:
            problem = f"there is more than one word and its {self.dim} values. Repair or remove the line."
        return InputError(f"{self._rows.where(place)}: {problem}")

    def warn(self) -> None:
        if self._doubtful:
            self._rows.warn(
                f"{len(self._doubtful):,} word(s) end in a decimal number, such as {self._doubtful[0]}. "
                "If that is a value and not a part of the word, repair the line."
            )
        place, line = self._last
        *others, last = map(_decimals, line.split()[-self.dim :])
        have_fixed_decimals = len(others) > 2 and len(set(others)) == 1
        if have_fixed_decimals and last < others[0] and not line[-1:].isspace():
            self._rows.warn(f"the last number, at line {place}, looks cut short (the download may be incomplete).")


def _starts_with_a_count(values: list[bytes]) -> bool:
    return values[0].isdigit() and values[0] != b"0" and all(map(_DECIMAL.match, values[1:]))


def _decimals(number: bytes) -> int:
    return len(number.partition(b".")[2])


def _is_one_more_value(number: bytes, values: list[bytes]) -> bool:
    """Whether a number before the vector is written like a value, unlike the ends of "pier 39" and "web 2.0"."""
    if _SURELY_A_VALUE.fullmatch(number):
        return True
    same_style = all(_decimals(value) == _decimals(number) and b"e" not in value for value in values)
    return same_style and any(value.strip(b"-0.") for value in values)  # zeros are written alike in any style


def _count_numbers(line: bytes) -> int:
    """How many numbers end the line. Its first field is a word even if it is a number."""
    fields = line.rsplit(None, MAX_WIDTH + 1)
    if not line[:1].isspace():
        del fields[:1]
    return sum(1 for _ in takewhile(NUMBER.fullmatch, reversed(fields)))


def _remedy(line: bytes) -> str:
    if re.search(rb"\d;\"?[-+]?\d", line) or re.search(rb"\d\"?, ?\"?[-+]?\d*\.\d", line):
        return "Its numbers are separated by commas or semicolons; save the file with spaces or tabs."
    if re.search(rb"\s[-+]?\d+,\d+(?:[eE][-+]?\d+)?(?:\s|\Z)", line):
        return "It has decimal commas; save the file with decimal points."
    if re.search(rb'\s"[-+]?[\d.]+"', line):
        return "Its numbers are in quotes; save the file without them."
    return "Each line must be a word and then its numbers, separated by spaces or tabs; repair or remove this one."


def _parse_numbers(texts: Sequence[bytes]) -> tuple[list[int], np.ndarray | None]:
    """How many fields each text has, and all of them as float32 unless one is not a number.

    Arrays go in and out as buffers, because Arrow's converters import pandas.
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    offsets = np.fromiter(accumulate(map(len, texts), initial=0), dtype=np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(texts))]
    fields = pc.ascii_split_whitespace(pa.Array.from_buffers(pa.large_string(), len(texts), buffers))
    counts = np.diff(np.frombuffer(fields.buffers()[1], dtype=np.int32, count=len(texts) + 1)).tolist()
    try:
        values = fields.values.cast(pa.float32())
    except (pa.ArrowInvalid, UnicodeError):
        return counts, None
    return counts, np.frombuffer(values.buffers()[1], dtype=np.float32, count=len(values))
