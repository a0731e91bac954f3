"""Rows of cells as spreadsheets keep them: perhaps a title, perhaps a header, and empty rows anywhere."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from ...core.errors import InputError
from ..columns import LABEL_NAMES, TEXT_NAMES, TOKEN_NAMES, header_column, named
from ..examples import Origin, ReadOptions, Records, count, listing, quote
from ..schemes import SPAN_TAG

MOST_TITLE_ROWS = 30
_RULE = re.compile(r"\s*:?-{3,}:?\s*")  # under the header of a Markdown table
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")


def filled_width(row: Sequence[str]) -> int:
    """The number of cells up to the last that holds something."""
    width = len(row)
    while width and not row[width - 1].strip():
        width -= 1
    return width


def find_header(rows: Sequence[Sequence[str]], options: ReadOptions) -> int | None:
    """The row that has the usual column names, or those that the user gave."""
    for number, row in enumerate(rows[:MOST_TITLE_ROWS]):
        place = header_column(row, options)
        if place is not None and not any(
            len(other) > place and other[place] == row[place] and other != row for other in rows[:1000]
        ):  # in the row "review, pos" of a file without a header, "pos" is a label
            return number
    return None


def _is_header(first: Sequence[str], others: Sequence[Sequence[str]]) -> bool:
    """Whether a first row without the usual names stands apart from those below it."""
    cells = [cell.strip() for cell in first]
    if any(
        len(cell) > 40 or len(cell.split()) > 4 or _NUMBER.fullmatch(cell) or SPAN_TAG.fullmatch(cell) for cell in cells
    ):
        return False
    columns = [{row[place].strip() for row in others if len(row) > place} - {""} for place in range(len(cells))]
    if any(cell in column for cell, column in zip(cells, columns, strict=True)):
        return False
    if named(cells, TEXT_NAMES + TOKEN_NAMES) or named(cells, [name for name in LABEL_NAMES if name != "pos"]):
        return True
    if any(column and all(map(_NUMBER.fullmatch, column)) for column in columns):
        return True
    has_lower_case_classes = any(0 < len(column) < len(others) and all(map(str.islower, column)) for column in columns)
    if has_lower_case_classes and all(cell.istitle() and cell.isalpha() for cell in cells):
        return True
    repeats = any(0 < len(column) <= len(others) / 2 for column in columns)
    return repeats and all(len(cell.split()) <= (1 if len(others) < 20 else 3) for cell in cells)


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


def records_from(rows: list[list[str]], origin: Origin, options: ReadOptions, *, ragged_ok: bool = False) -> Records:
    """`ragged_ok` is for sheets, whose cells can't slip into the next column."""
    filled = [number for number, row in enumerate(rows) if any(map(str.strip, row))]
    sample = [rows[number] for number in filled[:1000]]
    top = find_header(sample, options)
    has_header = top is not None
    if top is None:
        wide = (place for place, row in enumerate(sample) if sum(bool(cell.strip()) for cell in row) > 1)
        if (top := next(wide, None)) is None:
            raise InputError(
                f"{origin.source} has no row with both a text and a label. Give each its own column"
                " (in Excel, with Text to Columns)."
            )
        has_header = _is_header(sample[top], sample[top + 1 :])
    header = [cell.strip() for cell in sample[top]]
    body = filled[top + has_header :]
    if (not has_header and _numbers_columns(header)) or (
        body and all(map(_RULE.fullmatch, filter(None, rows[body[0]])))
    ):
        body = filled[top + has_header + 1 :]
    if has_header:
        body = [number for number in body if rows[number] != sample[top]]  # files joined end to end repeat it
        names = header[: filled_width(header)]
        if body and all(len(rows[n]) == len(header) + 1 and rows[n][0].isdecimal() and rows[n][-1] for n in body):
            names.insert(0, "")  # R writes no name above its row numbers
    else:
        widths = Counter(filled_width(row) for row in sample[top:] if filled_width(row) > 1)
        names = [str(place + 1) for place in range(widths.most_common(1)[0][0])]
    origin.warn(filled[:top], f"skipped as a title above the table: {quote(' '.join(sample[0]).strip())}.")

    if len(body) > 1 and _is_total(rows[body[-1]], (rows[number] for number in body[:-1])):
        origin.warn([body.pop()], "skipped as a row of totals.")

    width = len(names)
    for number in body:
        row = rows[number]
        if len(row) < width and ragged_ok:
            row += [""] * (width - len(row))
        elif len(row) < width or (len(row) > width and not ragged_ok and filled_width(row) > width):
            raise origin.error(
                number,
                f"{count(len(row), 'field')} where {width} are expected. Give each row one field for each column, "
                'and put "double quotes" around a text that holds the separator or a line break.',
            )
    if repeated := {name for name, times in Counter(names).items() if times > 1}:
        if needed := named(repeated, TEXT_NAMES + TOKEN_NAMES + LABEL_NAMES):
            raise origin.error(filled[top], f"more than one column is named {listing(needed)}. Rename all but one.")
        names = [f"column {place + 1}" if name in repeated else name for place, name in enumerate(names)]
    breaks = [place for place in range(1, len(body)) if body[place] > body[place - 1] + 1]
    columns = {name: [rows[number][place] for number in body] for place, name in enumerate(names)}
    return Records(columns, origin.select(body), breaks, has_header)
