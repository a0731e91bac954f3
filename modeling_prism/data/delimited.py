"""Cutting the lines of CSV and TSV into cells. An ONNX export carries this file too."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

from ..files.messages import count

SEPARATORS = "\t;,|"  # of two that cut a file equally well, the earlier is the less likely to be part of a text
MAX_LINE_LENGTH = 10_000_000
_NEEDLESSLY_QUOTED = re.compile(r'"[^",]+"')  # Excel quotes a comma even between tabs
_QUOTING = 'Close the quotes, and double any quote inside them ("").'


class Cells(NamedTuple):
    """A row, before its columns have names. `number` is its first line, and `problem` says why it is unreadable."""

    number: int
    cells: list[str]
    problem: str | None = None


def evenness(lines: Sequence[str]) -> dict[str, float]:
    """For each separator, the share of rows that it cuts into the commonest number of cells, quoted or not."""
    shares = dict.fromkeys(SEPARATORS, 0.0)
    for separator in SEPARATORS:
        for rows in (plain_rows(lines, separator), _quoted_rows(lines, separator)):
            widths = Counter(len(row) for row in rows if len(row) > 1)
            if widths:
                shares[separator] = max(shares[separator], max(widths.values()) / len(rows))
    return shares


def plain_rows(lines: Iterable[str], separator: str) -> list[list[str]]:
    """The rows that hold something, with quotes as text."""
    return list(filter(is_filled, (line.split(separator) for line in lines)))


def split_rows(lines: Iterable[tuple[int, str]], separator: str | None, head: Sequence[str]) -> Iterator[Cells]:
    """The rows in these numbered lines, of which `head` are the first. Without a separator, a row is one cell.

    Quotes are CSV's where that gives a valid row. Otherwise they are text if that fits, as in GLUE's files.
    A row that fits neither way has a `problem`, and reading goes on from its second line.
    """
    sample = plain_rows(head, separator or "\n")
    width = 1 if separator is None else _usual_width(head, separator)
    has_quoting = any(len(row) != width or any(map(_is_quoted, row)) for row in sample)
    has_tabs = separator == "\t"
    prefers_plain = has_tabs and _has_stray_quotes(sample, width)
    source = iter(lines)
    if head[0].startswith("```"):  # as copied from a chat or a README
        source = (entry for entry in source if entry[1].rstrip() not in (head[0].rstrip(), "```"))
    put_back: deque[tuple[int, str]] = deque()
    taken: list[tuple[int, str]] = []  # the lines of the present row

    def take() -> str | None:
        entry = put_back.popleft() if put_back else next(source, None)
        if entry is None:
            return None
        taken.append(entry)
        return entry[1]

    def with_quotes(line: str, plain: list[str]) -> tuple[list[str], str | None]:
        """The cells and the problem of a row in which a cell starts with a quote."""
        try:
            cells = next(_csv_reader(chain([line], iter(take, None)), separator or ",", strict=True))
        except csv.Error as error:
            are_paired = all(cell.count('"') % 2 == 0 for cell in plain)  # as in: "Brisk" is the word
            may_be_text = has_tabs or (not any(map(_is_quoted, plain)) and (are_paired or not has_quoting))
            if may_be_text and fits(plain, width):
                return plain, None
            return plain, f"a quoted text doesn't end where its field does ({error}). {_QUOTING}"

        if len(taken) == 1:
            is_text = prefers_plain or (separator is None and len(cells) > 1)
        else:
            is_text = has_tabs and _are_rows([each for _, each in taken], width)
        if is_text and fits(plain, width):
            return plain, None
        if len(taken) > 1 and not fits(cells, width):
            return plain, ragged_message(cells, width)
        return cells, None

    for line in iter(take, None):
        cells = plain = line.split(separator or "\n")
        problem = None
        if '"' in line and any(cell.lstrip().startswith('"') for cell in plain):
            cells, problem = with_quotes(line, plain)
        if cells is plain and len(taken) > 1:
            put_back.extendleft(reversed(taken[1:]))
        yield Cells(taken[0][0], cells, problem)
        taken.clear()


def is_filled(row: Sequence[str]) -> bool:
    return any(map(str.strip, row))


def filled_width(row: Sequence[str]) -> int:
    """The number of cells up to the last that holds something."""
    width = len(row)
    while width and not row[width - 1].strip():
        width -= 1
    return width


def fits(row: Sequence[str], width: int) -> bool:
    """Whether a row has a cell for each column, and only empty ones beyond."""
    return len(row) == width or filled_width(row) <= width < len(row)


def ragged_message(row: Sequence[str], width: int) -> str:
    return (
        f"{count(len(row), 'field')} where {width} are expected. Give each row one field for each column, "
        'and put "double quotes" around a text that holds the separator or a line break.'
    )


def _csv_reader(lines: Iterable[str], separator: str, *, strict: bool) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_LENGTH))
    ended = (line + "\n" for line in lines)
    return csv.reader(ended, delimiter=separator, strict=strict, skipinitialspace=separator != "\t")


def _quoted_rows(lines: Iterable[str], separator: str) -> list[list[str]]:
    """The rows that hold something, in a sample that may end inside quotes."""
    try:
        return list(filter(is_filled, _csv_reader(lines, separator, strict=False)))
    except csv.Error:
        return []


def _usual_width(head: Sequence[str], separator: str) -> int:
    """The commonest number of cells in a row. An open quote swallows rows, so those without quotes count too."""
    rows = _quoted_rows(head, separator) + plain_rows((line for line in head if '"' not in line), separator)
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(widths, key=widths.__getitem__, default=1)


def _is_quoted(cell: str) -> bool:
    return len(cell) > 1 and cell[0] == cell[-1] == '"'


def _are_rows(lines: list[str], width: int) -> bool:
    """Whether lines between two quotes are rows. A text may hold line breaks, but hardly a row's tabs on each line."""
    rows = plain_rows(lines, "\t")
    return 3 * sum(fits(row, width) for row in rows) > 2 * len(rows)


def _has_stray_quotes(rows: list[list[str]], width: int) -> bool:
    """Whether TSV has a quote that no writer leaves: a bare one, or a needless pair in only some rows of a column."""
    rows = [row for row in rows if "".join(row).count('"') % 2 == 0]  # not the lines of a longer text
    for row in rows:
        cell = next((cell for cell in row if '"' in cell), '"')
        if not cell.startswith('"') and '""' not in cell:
            return True
    for column in zip(*(row for row in rows[1:] if len(row) == width), strict=True):
        if any(map(_NEEDLESSLY_QUOTED.fullmatch, column)) and any(cell and '"' not in cell for cell in column):
            return True
    return False
