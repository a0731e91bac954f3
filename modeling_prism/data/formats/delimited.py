"""CSV and TSV, with or without a header and quoting."""

import re
from collections import Counter
from dataclasses import replace

from ...core.errors import InputError
from ..base import MAJORITY, Examples, Origin, ReadOptions
from ..content import Content
from ..records import examples_from
from .grid import MOST_TITLE_ROWS, find_header, is_filled, records_from
from .quoting import lenient_rows, split_rows

_SEPARATORS = "\t;,|"
EXCEL_HINT = re.compile(r'"?sep=([\t;,|])"?[\t;, ]*', re.IGNORECASE)
# Texts hold commas but seldom tabs, so tabs that cut this share of the rows evenly win over any other separator.
_EVEN_ENOUGH_FOR_TABS = 0.8


def recognise(content: Content, options: ReadOptions) -> bool:
    return find_separator(content.head, options) is not None


def read(content: Content, options: ReadOptions) -> Examples:
    separator = find_separator(content.head, options) or ","
    if separator == "," and content.head[0].rstrip().endswith(";") and has_header(content.head, options):
        raise InputError(
            f"{content.source}, line 1: the columns are separated by commas, but the lines end in semicolons, as when "
            "a spreadsheet opens a file with the wrong separator and saves it. Give the original, or remove them."
        )
    lines = content.lines
    if EXCEL_HINT.fullmatch(lines[0]):
        lines = ["", *lines[1:]]
    rows, numbers = split_rows(content.source, lines, separator)
    examples = examples_from(records_from(rows, Origin(content.source, numbers), options), options)
    return replace(examples, format="TSV" if separator == "\t" else "CSV")


def find_separator(head: list[str], options: ReadOptions) -> str | None:
    """The separator that Excel's hint names, or that gives a header, or that cuts most lines evenly."""
    hint = EXCEL_HINT.fullmatch(head[0])
    if hint:
        return hint[1]
    in_header = _header_separator(head, options)
    if in_header:
        return in_header
    shares = evenness(head)
    if shares["\t"] > _EVEN_ENOUGH_FOR_TABS:
        return "\t"
    best = max(shares, key=shares.__getitem__)
    return best if shares[best] > MAJORITY else None


def has_header(head: list[str], options: ReadOptions) -> bool:
    return _header_separator(head, options) is not None


def _header_separator(head: list[str], options: ReadOptions) -> str | None:
    top = "".join(head[: 2 * MOST_TITLE_ROWS])  # a title's rows may have empty lines between them
    for separator in _SEPARATORS:
        if separator in top and find_header(_plain_rows(head, separator), options) is not None:
            return separator
    return None


def _plain_rows(lines: list[str], separator: str) -> list[list[str]]:
    rows = (line.split(separator) for line in lines)
    return list(filter(is_filled, rows))


def evenness(lines: list[str]) -> dict[str, float]:
    """For each separator, the share of rows that it cuts into the commonest number of fields, quoted or not."""
    shares = dict.fromkeys(_SEPARATORS, 0.0)
    for separator in _SEPARATORS:
        quoted = list(filter(is_filled, lenient_rows(lines, separator)))
        for rows in (_plain_rows(lines, separator), quoted):
            widths = Counter(len(row) for row in rows if len(row) > 1)
            if widths:
                shares[separator] = max(shares[separator], max(widths.values()) / len(rows))
    return shares
