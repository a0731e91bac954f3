"""Rows of cells as spreadsheets keep them: perhaps a title, perhaps a header, and empty rows anywhere."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ...core.errors import InputError
from ...files.messages import count, listing, quote
from ..base import Origin, ReadOptions, Records
from ..columns import LABEL_NAMES, SAMPLE_ROWS, TEXT_NAMES, TOKEN_NAMES, header_column, named
from ..schemes import SPAN_TAG

MOST_TITLE_ROWS = 30
_LONGEST_NAME, _MOST_WORDS_IN_NAME = 40, 4  # beyond these, a first row's cell is a text
_FEW_ROWS = 20
_RULE = re.compile(r"\s*:?-{3,}:?\s*")  # under the header of a Markdown table
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")


def filled_width(row: Sequence[str]) -> int:
    """The number of cells up to the last that holds something."""
    width = len(row)
    while width and not row[width - 1].strip():
        width -= 1
    return width


def is_filled(row: Sequence[str]) -> bool:
    return any(map(str.strip, row))


def find_header(rows: Sequence[Sequence[str]], options: ReadOptions) -> int | None:
    """The row that has the usual column names, or those that the user gave."""
    for number, row in enumerate(rows[:MOST_TITLE_ROWS]):
        place = header_column(row, options)
        if place is None:
            continue
        # In the row "review, pos" of a file without a header, "pos" is a label, which other rows have too.
        others = (other for other in rows[:SAMPLE_ROWS] if other != row and len(other) > place)
        if all(other[place] != row[place] for other in others):
            return number
    return None


@dataclass(frozen=True)
class Layout:
    """Where a table lies among the rows that hold something.

    Args:
        title_rows: how many rows stand above the table.
        first_row: the first row of data.
        header: the header's cells as written, if there is one.
        names: the columns' names, which may repeat. Without a header they are "1", "2", ...
    """

    title_rows: int
    first_row: int
    header: list[str] | None
    names: list[str]

    @property
    def distinct_names(self) -> list[str]:
        counts = Counter(self.names)
        return [name if counts[name] == 1 else f"column {place}" for place, name in enumerate(self.names, 1)]


def find_layout(sample: list[list[str]], options: ReadOptions, *, has_header: bool = False) -> Layout | None:
    """The layout of a table that starts with these filled rows, or None if no row has two cells.

    `has_header` says that there is one, even if it doesn't look like one.
    """
    top = find_header(sample, options)
    if top is not None:
        has_header = True
    else:
        wide = [place for place, row in enumerate(sample) if sum(bool(cell.strip()) for cell in row) > 1]
        if not wide:
            return None
        top = wide[0]
        has_header = has_header or _is_header(sample[top], sample[top + 1 :])

    cells = [cell.strip() for cell in sample[top]]
    first_row = top + 1 if has_header or _numbers_columns(cells) else top
    if first_row < len(sample) and all(_RULE.fullmatch(cell) for cell in sample[first_row] if cell):
        first_row += 1
    if not has_header:
        widths = Counter(width for width in map(filled_width, sample[top:]) if width > 1)
        width = widths.most_common(1)[0][0]
        return Layout(top, first_row, None, [str(number) for number in range(1, width + 1)])

    names = cells[: filled_width(cells)]
    body = [row for row in sample[first_row:] if row != sample[top]]
    has_extra_cell = all(len(row) == len(cells) + 1 and row[-1] for row in body)
    if body and has_extra_cell and all(row[0].isdecimal() for row in body):
        names.insert(0, "")  # R writes no name above its row numbers
    return Layout(top, first_row, sample[top], names)


def _is_header(first: Sequence[str], others: Sequence[Sequence[str]]) -> bool:
    """Whether a first row without the usual names stands apart from those below it."""
    cells = [cell.strip() for cell in first]
    if not all(map(_could_be_name, cells)):
        return False
    columns = [{row[place].strip() for row in others if len(row) > place} - {""} for place in range(len(cells))]
    if any(cell in column for cell, column in zip(cells, columns, strict=True)):
        return False
    if named(cells, TEXT_NAMES + TOKEN_NAMES) or named(cells, [name for name in LABEL_NAMES if name != "pos"]):
        return True

    columns = [column for column in columns if column]
    if any(all(map(_NUMBER.fullmatch, column)) for column in columns):
        return True
    has_lower_case_classes = any(len(column) < len(others) and all(map(str.islower, column)) for column in columns)
    if has_lower_case_classes and all(cell.istitle() and cell.isalpha() for cell in cells):
        return True
    # The more rows there are, the less likely it is that only the first has its class.
    has_classes = any(len(column) <= len(others) / 2 for column in columns)
    most_words = 1 if len(others) < _FEW_ROWS else 3
    return has_classes and all(len(cell.split()) <= most_words for cell in cells)


def _could_be_name(cell: str) -> bool:
    is_short = len(cell) <= _LONGEST_NAME and len(cell.split()) <= _MOST_WORDS_IN_NAME
    return is_short and not _NUMBER.fullmatch(cell) and not SPAN_TAG.fullmatch(cell)


def _numbers_columns(cells: list[str]) -> bool:
    """Whether this is the row "0,1" that pandas writes above columns without names."""
    numbers = cells[1:] if not cells[0] else cells
    return numbers == [str(place) for place in range(len(numbers))]


def _is_total(last: Sequence[str], others: Iterable[Sequence[str]]) -> bool:
    """Whether the last row is "Total" and numbers that no other row ends in."""
    title, *sums = [cell.strip() for cell in last if cell.strip()]
    if title.casefold().rstrip(":") != "total" or not sums or not all(map(_NUMBER.fullmatch, sums)):
        return False
    return all(row[filled_width(row) - 1].strip() != sums[-1] for row in others)


def fits(row: Sequence[str], width: int) -> bool:
    """Whether a row has a cell for each column, and only empty ones beyond."""
    return len(row) == width or filled_width(row) <= width < len(row)


def ragged_message(row: Sequence[str], width: int) -> str:
    return (
        f"{count(len(row), 'field')} where {width} are expected. Give each row one field for each column, "
        'and put "double quotes" around a text that holds the separator or a line break.'
    )


def records_from(rows: list[list[str]], origin: Origin, options: ReadOptions, *, ragged_ok: bool = False) -> Records:
    """`ragged_ok` is for sheets, whose cells can't slip into the next column."""
    filled = [number for number, row in enumerate(rows) if is_filled(row)]
    layout = find_layout([rows[number] for number in filled[:SAMPLE_ROWS]], options)
    if layout is None:
        raise InputError(
            f"{origin.source} has no row with both a text and a label. Give each its own column"
            " (in Excel, with Text to Columns)."
        )
    title = " ".join(rows[filled[0]]).strip()
    origin.warn(filled[: layout.title_rows], f"skipped as a title above the table: {quote(title)}.")
    # Files that were joined end to end repeat their header.
    body = [number for number in filled[layout.first_row :] if rows[number] != layout.header]
    if len(body) > 1 and _is_total(rows[body[-1]], (rows[number] for number in body[:-1])):
        origin.warn([body.pop()], "skipped as a row of totals.")

    width = len(layout.names)
    for number in body:
        if ragged_ok:
            rows[number] += [""] * (width - len(rows[number]))
        elif not fits(rows[number], width):
            raise origin.error(number, ragged_message(rows[number], width))
    repeated = [name for name, times in Counter(layout.names).items() if times > 1]
    needed = named(repeated, TEXT_NAMES + TOKEN_NAMES + LABEL_NAMES)
    if needed:
        message = f"more than one column is named {listing(needed)}. Rename all but one."
        raise origin.error(filled[layout.title_rows], message)

    breaks = [place for place in range(1, len(body)) if body[place] > body[place - 1] + 1]
    columns = {name: [rows[number][place] for number in body] for place, name in enumerate(layout.distinct_names)}
    return Records(columns, origin.select(body), breaks, named=layout.header is not None)
