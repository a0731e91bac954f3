"""The rows of a CSV file or a sheet, one at a time. A broken row spoils no other."""

import csv
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

from ..core.errors import InputError
from ..files.messages import quote, warn
from .base import ReadOptions
from .columns import INPUT_NAMES, SAMPLE_ROWS, plain_name
from .content import Content
from .formats import delimited, xlsx
from .formats.grid import Layout, filled_width, find_layout, fits, is_filled, ragged_message
from .formats.quoting import csv_reader, is_quoted, lenient_rows, open_quote_message, quotes_are_text

NumberedLines = Iterator[tuple[int, str]]


class Row(NamedTuple):
    """`number` is its line, row or record. A row that can't be read has an `error`, which says where, and no values."""

    number: int
    values: dict[str, Any]
    error: InputError | None = None


@dataclass(frozen=True)
class RowStream:
    """Iterate over it once. `unit` is what a row's number counts. The text columns are named as the file has them."""

    columns: list[str]
    rows: Iterable[Row]
    unit: str = "line"
    text_column: str | None = None
    text_pair_column: str | None = None

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)


class _Cells(NamedTuple):
    """A row before the columns have their names."""

    number: int
    cells: list[str]
    problem: str | None = None


def sheet_table(content: Content, options: ReadOptions) -> RowStream:
    sheet = xlsx.read_sheet(content, options)
    while not sheet[-1]:
        sheet.pop()
    layout = _layout(list(filter(is_filled, sheet))[:SAMPLE_ROWS], options)
    rows = (_Cells(number, cells) for number, cells in enumerate(sheet, 1))
    return RowStream(layout.distinct_names, _body(rows, layout, content.source, is_sheet=True), "row")


def delimited_table(head: list[str], lines: NumberedLines, source: str, options: ReadOptions) -> RowStream:
    """`head` has the first of the `lines`, from which the layout is told."""
    is_one_column = _names_text_column(head[0], options)
    separator = None if is_one_column else delimited.find_separator(head, options)
    if delimited.EXCEL_HINT.fullmatch(head[0]):
        head = head[1:]
        next(lines)
    if separator is None:
        layout = _one_column(head[0].strip().strip('"'), options)
        return RowStream(layout.names, _body(_cut_lines(lines, None, 1), layout, source))

    is_plain = quotes_are_text(head, separator)
    sample = [line.split(separator) for line in head] if is_plain else lenient_rows(head, separator)
    sample = list(filter(is_filled, sample))
    if not sample:
        return RowStream([], [])
    layout = _layout(sample, options)
    if is_plain:
        rows: Iterable[_Cells] = (_Cells(number, line.split(separator)) for number, line in lines)
    else:
        rows = _cut_lines(lines, separator, len(layout.names))
    return RowStream(layout.distinct_names, _body(rows, layout, source))


def _is_name(column: str | int | None) -> bool:
    return not str(column).isdecimal()


def _names_text_column(cell: str, options: ReadOptions) -> bool:
    is_named = options.text_column is not None and _is_name(options.text_column)
    return is_named and cell.strip(' "').casefold() == str(options.text_column).casefold()


def _one_column(first: str, options: ReadOptions) -> Layout:
    if _is_name(options.text_column) or plain_name(first) in INPUT_NAMES:
        return Layout(title_rows=0, first_row=1, header=None, names=[first.strip()])
    return Layout(title_rows=0, first_row=0, header=None, names=["1"])


def _layout(sample: list[list[str]], options: ReadOptions) -> Layout:
    first = sample[0]
    if sum(map(bool, first)) == 1 and _names_text_column(first[filled_width(first) - 1], options):
        # The other columns have no names, as pandas' index has none.
        return Layout(title_rows=0, first_row=1, header=first, names=[cell.strip() for cell in first])
    return find_layout(sample, options, has_header=_is_name(options.text_column)) or _one_column(first[0], options)


def _cut_lines(lines: NumberedLines, separator: str | None, width: int) -> Iterator[_Cells]:
    """Without a separator, a row is one cell. After a row with broken quoting, reading goes on from its second line."""
    put_back: deque[tuple[int, str]] = deque()
    taken: list[tuple[int, str]] = []

    def take() -> str | None:
        entry = put_back.popleft() if put_back else next(lines, None)
        if entry is None:
            return None
        taken.append(entry)
        return entry[1]

    for line in iter(take, None):
        number = taken[0][0]
        plain = [line] if separator is None else line.split(separator)
        if not any(cell.lstrip().startswith('"') for cell in plain):
            yield _Cells(number, plain)
        else:
            cells, problem = _quoted_cells(chain([line], iter(take, None)), separator, width, plain)
            if problem is not None or cells is plain:
                put_back.extendleft(reversed(taken[1:]))
            yield _Cells(number, cells, problem)
        taken.clear()


def _quoted_cells(
    lines: Iterable[str], separator: str | None, width: int, plain: list[str]
) -> tuple[list[str], str | None]:
    """The row that starts at these lines, or its first line's `plain` cells if the quotes there are only text."""
    reader = csv_reader(lines, separator or ",")
    try:
        cells = next(reader)
    except csv.Error as error:
        # As in: "Brisk" is the word. Between tabs, so is a quote that is never closed.
        are_closed = all(cell.count('"') % 2 == 0 for cell in plain)
        if fits(plain, width) and (are_closed or separator == "\t") and not any(map(is_quoted, plain)):
            return plain, None
        return [], open_quote_message(error)
    if separator is None and len(cells) > 1 and reader.line_num == 1:
        return plain, None
    if reader.line_num > 1 and not fits(cells, width):
        return cells, ragged_message(cells, width)
    return cells, None


def _body(rows: Iterable[_Cells], layout: Layout, source: str, *, is_sheet: bool = False) -> Iterator[Row]:
    """The rows below the header. One of empty cells is a row too, but a blank line is so only in a single column."""
    names = layout.distinct_names
    above = 0  # filled rows so far, until the first of data
    for number, cells, problem in rows:
        if above < layout.first_row:
            if is_filled(cells) or problem is not None:
                if above == 0 and layout.title_rows:
                    warn(f"{source}: skipped as a title above the table: {quote(' '.join(cells).strip())}.")
                above += 1
            continue
        if cells == layout.header:  # files that were joined end to end repeat it
            continue
        if is_sheet:
            cells = cells + [""] * (len(names) - len(cells))
        elif problem is None and not fits(cells, len(names)):
            if len(cells) == 1 and not is_filled(cells):
                continue
            problem = ragged_message(cells, len(names))
        if problem is None:
            yield Row(number, dict(zip(names, cells, strict=False)))
        else:
            yield Row(number, {}, InputError(f"{source}, line {number}: {problem}"))
