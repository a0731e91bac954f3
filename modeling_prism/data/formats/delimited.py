"""CSV and TSV, with or without a header and quoting."""

import csv
import re
from collections import Counter
from dataclasses import replace
from itertools import dropwhile, pairwise
from typing import Any

from ...core.errors import InputError
from ..content import MAX_LINE_LENGTH, Content
from ..examples import Examples, Origin, ReadOptions
from ..records import examples_from
from .grid import MOST_TITLE_ROWS, find_header, records_from

_SEPARATORS = "\t;,|"
_EXCEL_HINT = re.compile(r'"?sep=([\t;,|])"?[\t;, ]*', re.IGNORECASE)


def _reader(lines: list[str], separator: str, *, strict: bool) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_LENGTH))
    ended = (line.replace("\r", "\n") + "\n" for line in lines)
    return csv.reader(ended, delimiter=separator, strict=strict, skipinitialspace=separator != "\t")


def _samples(lines: list[str], separator: str) -> list[list[list[str]]]:
    """The rows that hold something, read without quoting and with it."""
    readings = [[line.split(separator) for line in lines]]
    try:
        readings.append(list(_reader(lines, separator, strict=False)))
    except csv.Error:
        readings.append([])
    return [[row for row in rows if any(map(str.strip, row))] for rows in readings]


def _header_separator(content: Content, options: ReadOptions) -> str | None:
    top = "".join(content.head[: 2 * MOST_TITLE_ROWS])
    for separator in _SEPARATORS:
        if separator in top and find_header(_samples(content.head, separator)[0], options) is not None:
            return separator
    return None


def has_header(content: Content, options: ReadOptions) -> bool:
    return _header_separator(content, options) is not None


def _evenness(lines: list[str], separator: str) -> float:
    """The share of rows that this separator cuts into the commonest number of fields."""
    return max(
        max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0) / max(1, len(rows))
        for rows in _samples(lines, separator)
    )


def _separator(content: Content, options: ReadOptions) -> str | None:
    if hint := _EXCEL_HINT.fullmatch(content.head[0]):
        return hint[1]
    if separator := _header_separator(content, options):
        return separator
    shares = {separator: _evenness(content.head, separator) for separator in _SEPARATORS}
    best = "\t" if shares["\t"] > 0.8 else max(shares, key=shares.__getitem__)  # texts hold commas, but seldom tabs
    return best if shares[best] > 0.5 else None


def recognise(content: Content, options: ReadOptions) -> bool:
    return _separator(content, options) is not None


def read(content: Content, options: ReadOptions) -> Examples:
    separator = _separator(content, options) or ","
    lines = ["", *content.lines[1:]] if _EXCEL_HINT.fullmatch(content.lines[0]) else content.lines
    if separator == "," and content.head[0].rstrip().endswith(";") and has_header(content, options):
        raise InputError(
            f"{content.source}, line 1: the columns are parted by commas, but the lines end in semicolons, as when a "
            "spreadsheet opens a file with the wrong separator and saves it. Give the original, or remove them."
        )
    rows, numbers = _rows(content.source, lines, separator)
    examples = examples_from(records_from(rows, Origin(content.source, numbers), options), options)
    return replace(examples, format="TSV" if separator == "\t" else "CSV")


def _rows(source: str, lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The rows and the line where each starts. Quotes are either CSV's quoting or, as in GLUE's files, plain text."""
    plain = [line.split(separator) for line in lines]
    as_plain = plain, list(range(1, len(lines) + 1))
    if not any('"' in line for line in lines):
        return as_plain
    filled = [row for row in plain if any(map(str.strip, row))]
    width = Counter(map(len, filled)).most_common(1)[0][0]
    below_title = dropwhile(lambda row: len(row) != width and '"' not in "".join(row), filled)
    odd_lines = sum(len(row) != width for row in below_title)

    rows: list[list[str]] = []
    numbers = [1]
    reader = _reader(lines, separator, strict=True)
    try:
        for row in reader:
            rows.append(row)
            numbers.append(reader.line_num + 1)
    except csv.Error as error:
        always_quoted = all(any(map(_is_quoted, row)) for row in filled[:3])
        if not always_quoted and odd_lines <= (separator == "\t") * len(filled) // 100:
            return as_plain
        raise InputError(
            f"{source}, line {numbers[-1]}: a quoted text doesn't end where its field does ({error}). "
            'Close the quotes, and double any quote inside them ("").'
        ) from error
    if separator == "\t":  # a text may hold line breaks, but hardly the right number of tabs on each line
        joined_lines = len(filled) - sum(any(map(str.strip, row)) for row in rows)
        is_plain = joined_lines > 2 * odd_lines or (not joined_lines and _quotes_are_text(filled))
    else:
        is_plain = not odd_lines and _swallows_rows(plain, numbers)
    return as_plain if is_plain else (rows, numbers[:-1])


def _is_quoted(cell: str) -> bool:
    return len(cell) > 1 and cell[0] == cell[-1] == '"'


def _quotes_are_text(rows: list[list[str]]) -> bool:
    """Whether a tabbed file has a quote that no writer leaves: a bare one, or a needless pair in some rows only."""
    firsts = (next((cell for cell in row if '"' in cell), '"') for row in rows)
    if any(not cell.startswith('"') for cell in firsts):
        return True
    bare = [(place, cell) for row in rows[1:] for place, cell in enumerate(row) if cell and '"' not in cell]
    unquoted_columns = {place for place, _ in bare}
    needs_quotes = '"' if any("," in cell for _, cell in bare) else '",'  # Excel quotes commas even between tabs
    return any(
        _is_quoted(cell) and len(cell) > 2 and place in unquoted_columns and set(cell[1:-1]).isdisjoint(needs_quotes)
        for row in rows[1:]
        for place, cell in enumerate(row)
    )


def _swallows_rows(plain: list[list[str]], numbers: list[int]) -> bool:
    """Whether each quoted text of several lines has what looks like a label at a line's end or start within it."""
    extents = [plain[start - 1 : end - 1] for start, end in pairwise(numbers)]
    firsts, lasts = {lines[0][0] for lines in extents} - {""}, {lines[-1][-1] for lines in extents} - {""}
    joined = [lines for lines in extents if len(lines) > 1]
    return bool(joined) and all(lines[0][-1] in lasts or lines[1][0] in firsts for lines in joined)
