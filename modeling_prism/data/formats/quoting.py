"""Cutting lines into fields, where a quote is either CSV's quoting or, as in GLUE's files, plain text."""

import csv
from collections import Counter
from collections.abc import Iterable
from itertools import dropwhile, pairwise
from typing import Any

from ...core.errors import InputError
from ..content import MAX_LINE_LENGTH
from .grid import is_filled

Rows = list[list[str]]
# A tabbed file counts as unquoted even if this share of its lines is ragged. Those lines are then reported.
_RAGGED_SHARE = 0.01


def csv_reader(lines: Iterable[str], separator: str, *, strict: bool = True) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_LENGTH))
    ended = (line.replace("\r", "\n") + "\n" for line in lines)
    return csv.reader(ended, delimiter=separator, strict=strict, skipinitialspace=separator != "\t")


def lenient_rows(lines: list[str], separator: str) -> Rows:
    """The rows of a sample, which may end inside quotes."""
    try:
        return list(csv_reader(lines, separator, strict=False))
    except csv.Error:
        return []


def open_quote_message(error: csv.Error) -> str:
    return (
        f"a quoted text doesn't end where its field does ({error}). "
        'Close the quotes, and double any quote inside them ("").'
    )


def split_rows(source: str, lines: list[str], separator: str) -> tuple[Rows, list[int]]:
    """The rows, and the line where each starts."""
    plain = [line.split(separator) for line in lines]
    if any('"' in line for line in lines):
        quoted, starts, error = _read_quoted(lines, separator)
        if not _is_unquoted(plain, quoted, starts, separator, failed=error is not None):
            if error is not None:
                raise InputError(f"{source}, line {starts[-1]}: {open_quote_message(error)}") from error
            return quoted, starts[:-1]
    return plain, list(range(1, len(lines) + 1))


def quotes_are_text(head: list[str], separator: str) -> bool:
    """Whether a file's first lines show that it has no quoting."""
    if not any('"' in line for line in head):
        return False
    quoted, starts, error = _read_quoted(head, separator)
    if error is not None and separator != "\t":  # one broken row says nothing about the others
        return False
    plain = [line.split(separator) for line in head]
    return _is_unquoted(plain, quoted, starts, separator, failed=error is not None)


def _read_quoted(lines: list[str], separator: str) -> tuple[Rows, list[int], csv.Error | None]:
    """The rows up to any error, and the line where each starts, with one more for what follows the last."""
    rows: Rows = []
    starts = [1]
    reader = csv_reader(lines, separator)
    try:
        for row in reader:
            rows.append(row)
            starts.append(reader.line_num + 1)
    except csv.Error as error:
        return rows, starts, error
    return rows, starts, None


def _is_unquoted(plain: Rows, quoted: Rows, starts: list[int], separator: str, *, failed: bool) -> bool:
    """Whether the reading without quoting is the better of the two."""
    filled = list(filter(is_filled, plain))
    width = Counter(map(len, filled)).most_common(1)[0][0]
    below_title = dropwhile(lambda row: len(row) != width and '"' not in "".join(row), filled)
    ragged_lines = sum(len(row) != width for row in below_title)

    if failed:
        always_quoted = all(any(map(is_quoted, row)) for row in filled[:3])
        tolerated = _RAGGED_SHARE * len(filled) if separator == "\t" else 0
        return not always_quoted and ragged_lines <= tolerated
    if separator != "\t":
        return not ragged_lines and _swallows_rows(plain, starts)
    # A text may hold line breaks, but hardly the right number of tabs on each of its lines.
    joined_lines = len(filled) - sum(map(is_filled, quoted))
    if joined_lines:
        return joined_lines > 2 * ragged_lines
    return _has_stray_quotes(filled)


def is_quoted(cell: str) -> bool:
    return len(cell) > 1 and cell[0] == cell[-1] == '"'


def _has_stray_quotes(rows: Rows) -> bool:
    """Whether a tabbed file has a quote that no writer leaves: a bare one, or a needless pair in some rows only."""
    for row in rows:
        with_quote = [cell for cell in row if '"' in cell]
        if with_quote and not with_quote[0].startswith('"'):
            return True

    cells = [(place, cell) for row in rows[1:] for place, cell in enumerate(row)]
    bare = [(place, cell) for place, cell in cells if cell and '"' not in cell]
    bare_columns = {place for place, _ in bare}
    needs_quotes = set('"') if any("," in cell for _, cell in bare) else set('",')  # Excel quotes commas between tabs
    quoted = (cell[1:-1] for place, cell in cells if place in bare_columns and is_quoted(cell))
    return any(text and needs_quotes.isdisjoint(text) for text in quoted)


def _swallows_rows(plain: Rows, starts: list[int]) -> bool:
    """Whether each quoted text of several lines has what looks like a label at a line's end or start within it."""
    extents = [plain[start - 1 : end - 1] for start, end in pairwise(starts)]  # the lines of each quoted row
    first_cells = {lines[0][0] for lines in extents} - {""}
    last_cells = {lines[-1][-1] for lines in extents} - {""}
    joined = [lines for lines in extents if len(lines) > 1]
    return bool(joined) and all(lines[0][-1] in last_cells or lines[1][0] in first_cells for lines in joined)
