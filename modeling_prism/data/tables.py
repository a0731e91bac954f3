"""The one reader of tables: CSV, TSV, JSON, JSON Lines, Parquet and xlsx, a row at a time.

CSV, TSV, JSON Lines and Parquet take constant memory. Only Parquet needs pyarrow, and nothing here needs torch.
"""

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import chain, count, islice, starmap
from statistics import mode
from typing import TYPE_CHECKING, Any, NamedTuple

from ..core.errors import InputError
from ..files.messages import listing, quote, warn
from ..files.streams import PARQUET_START, Stream, decoded, lines, local_path, open_input
from . import binary
from .base import MAJORITY, SAMPLE_ROWS, Grid, Object, Origin, ReadOptions, first_lines, is_json, numbered_names
from .cells import as_number, leaves
from .columns import (
    INPUT_NAMES,
    LABEL_NAMES,
    MOST_TITLE_ROWS,
    TEXT_NAMES,
    asked_columns,
    find_header,
    header_separator,
    named,
    plain_name,
)
from .delimited import Cells, evenness, filled_width, fits, is_filled, ragged_message, split_rows
from .json_values import as_object, parse_line, read_values
from .schemes import SPAN_TAG

if TYPE_CHECKING:
    import pyarrow as pa

_EXCEL_HINT = re.compile(r'"?sep=([\t;,|])"?[\t;, ]*', re.IGNORECASE)
_EVEN_ENOUGH_FOR_TABS = 0.8  # texts hold commas but seldom tabs, so tabs win if they cut this share of the rows evenly
_NAME = re.compile(r"(?=.{0,40}$)(\S+\s+){0,3}\S*")  # with more characters or words, a first row's cell is a text
_FEW_ROWS = 20
_RULE = re.compile(r"[\s:]*---[-\s:]*")  # under the header of a Markdown table
_NUMBERED_COLUMNS = re.compile(r",?0,1(,2(,3(,\d+)*)?)?")  # what pandas writes above columns without names
_QUOTED_CELL = re.compile(r'(?<![^,;|])"[^"]*"(?![^,;|])')
_SURELY_EVEN = 0.95
_BAD_BYTES = re.compile("[\0\udc80-\udcff]")  # the latter are what "surrogateescape" makes of a byte
_JSON_SAMPLE_ROWS = 100
_SAMPLE_CHARACTERS = 1 << 20


class Row(NamedTuple):
    """`number` is its line, row or record. A row that can't be read has an `error`, which says where."""

    number: int
    values: Object
    error: InputError | None = None


@dataclass(frozen=True)
class Table:
    """Iterate over it once, or over a Parquet file's `batches` instead.

    Args:
        unit: what a row's number counts.
        header: the columns' names as written, if the file is CSV, TSV or a sheet that has a header.
        text_column: the one that was asked for, as the file names it. So is `text_pair_column`.
    """

    source: str
    columns: list[str]
    rows: Iterable[Row]
    unit: str = "line"
    header: list[str] | None = None
    text_column: str | None = None
    text_pair_column: str | None = None
    schema: "pa.Schema | None" = None
    batches: "Iterator[pa.RecordBatch] | None" = None

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)


@contextmanager
def open_table(
    path: str | os.PathLike[str],
    *,
    encoding: str | None = None,
    text_column: str | int | None = None,
    text_pair_column: str | int | None = None,
    errors: str = "strict",
) -> Iterator[Table]:
    """The rows of a file, or of standard input for "-". Unless `text_column` is a number, there is a header.

    With `errors="surrogateescape"`, bytes that are not text spoil only their own row.
    """
    with open_input(path) as stream, ExitStack() as stack:
        is_plain_file = path != "-" and local_path(path).is_file() and not stream.has_checksum
        file = stack.enter_context(local_path(path).open("rb")) if is_plain_file else None
        yield read_table(stream, ReadOptions(text_column, text_pair_column), encoding, errors=errors, file=file)


def read_table(
    stream: Stream, options: ReadOptions, encoding: str | None = None, *, errors: str = "strict", file: Any = None
) -> Table:
    """As `open_table`, for a stream that is open. Parquet is copied to a temporary file unless its `file` is given."""
    source = stream.label
    options = replace(options, has_header=not str(options.text_column).isdecimal())
    if stream.start().startswith(PARQUET_START):
        table = _parquet_table(file or _temporary_copy(stream), source)
    elif stream.is_binary_table():
        table = sheet_table(_read_all(stream), source, options)
    else:
        table = text_table(lines(decoded(stream, encoding, errors=errors)), source, options)
        if errors != "strict":
            table = replace(table, rows=(_without_bad_bytes(row, table) for row in table.rows))

    chosen = asked_columns(source, table.columns, options) if table.columns else {}
    nested = [name for name in chosen.values() if "." in name]
    return replace(
        table,
        rows=(_with_nested(row, nested) for row in table.rows) if nested else table.rows,
        text_column=chosen.get("text_column"),
        text_pair_column=chosen.get("text_pair_column"),
    )


def binary_rows(stream: Stream) -> list[Cells]:
    """All the rows of Parquet or of a workbook as strings, with the header among them."""
    if not stream.start().startswith(PARQUET_START):
        return _sheet_rows(_read_all(stream), stream.label, ReadOptions())
    table = read_table(stream, ReadOptions())
    rows = [Cells(0, table.columns)]
    for number, values, _ in table:
        rows.append(Cells(number, ["" if cell is None else str(cell) for cell in values.values()]))
    return rows


def _read_all(stream: Stream) -> bytes:
    return b"".join(iter(stream.read, b""))


def _with_nested(row: Row, paths: list[str]) -> Row:
    """The row with what lies at these paths, such as "data.text", under that name too."""
    inner = leaves(row.values)
    return row._replace(values=row.values | {path: inner[path] for path in paths if path in inner})


def _without_bad_bytes(row: Row, table: Table) -> Row:
    damaged = [column for column, cell in row.values.items() if _has_bad_bytes([column, cell])]
    if not damaged:
        return row
    message = f"{quote(damaged[0])} holds bytes that are not text. Fix them, or give --encoding."
    values = {column: cell for column, cell in row.values.items() if column not in damaged}
    return Row(row.number, values, InputError(f"{table.source}, {table.unit} {row.number}: {message}"))


def _has_bad_bytes(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return any(map(_has_bad_bytes, value.items() if isinstance(value, dict) else value))
    return isinstance(value, str) and _BAD_BYTES.search(value) is not None


def _temporary_copy(stream: Stream) -> Any:
    copy = tempfile.TemporaryFile()  # noqa: SIM115 - the table's reader closes it
    shutil.copyfileobj(stream, copy)
    return copy


def _parquet_table(file: Any, source: str) -> Table:
    schema, names, batches = binary.read_parquet_batches(file, source)
    values = chain.from_iterable(binary.to_python(batch, source).to_pylist() for batch in batches)
    return Table(source, names, map(Row, count(1), values), "row", schema=schema, batches=batches)


def text_table(all_lines: Iterable[str], source: str, options: ReadOptions) -> Table:
    """The table in CSV, TSV, JSON or JSON Lines."""
    rest = enumerate(all_lines, 1)
    start, first = next(((number, line) for number, line in rest if line.strip()), (0, ""))
    if not first:
        return Table(source, [], [])
    head = first_lines(chain([first], (line for _, line in rest)))
    numbered: Iterable[tuple[int, str]] = chain(enumerate(head, start), rest)

    if _are_json_lines(head):
        return _object_table(source, (entry for entry in numbered if entry[1].strip()), parse_line, "line")
    if not is_json("\n".join(head[:3])):
        separator = None if _names_text_column(first, options) else find_separator(head, options)
        return delimited_table(numbered, head, separator, source, options)

    text = "\n" * (start - 1) + "\n".join(line for _, line in numbered)
    try:
        values, origin = read_values(source, text, options)
    except InputError as error:
        if first.startswith("{") and not is_filled(head[1:]):  # JSON Lines, of one line
            return Table(source, [], [Row(start, {}, error)])
        raise
    return _object_table(source, zip(origin.numbers, values, strict=True), as_object, origin.unit)


def _are_json_lines(head: list[str]) -> bool:
    """Whether each line is an object of its own, though some may be broken."""
    filled = [line for line in head if line.strip()]
    first = filled[0].strip()
    whole = sum(line.startswith("{") and line.rstrip().endswith("}") for line in filled)
    if len(filled) == 1 or first == "{":  # one value, which may have a line for each row
        return False
    if first.startswith("["):  # a list whose rows end in commas, unless this line is a stray one
        return whole == len(filled) - 1 and first.endswith("]")
    if is_json(first):
        return 3 * whole >= len(filled)  # one indented object has no such line
    return whole == len(filled) - 1 and not first.strip('"').isidentifier()  # a header above cells of JSON is one word


def _object_table(
    source: str, entries: Iterable[tuple[int, Any]], convert: Callable[[Any], Object], unit: str
) -> Table:
    """A table of the objects that `convert` makes of numbered entries. Its columns are the first objects' keys."""

    def as_row(number: int, entry: Any) -> Row:
        try:
            return Row(number, convert(entry))
        except ValueError as error:
            return Row(number, {}, InputError(f"{source}, {unit} {number}: {error}"))

    rows = starmap(as_row, entries)
    sample = list(islice(rows, _JSON_SAMPLE_ROWS))
    outer = [key for row in sample for key in row.values]
    inner = [path for row in sample for path in leaves(row.values)]
    return Table(source, list(dict.fromkeys(outer + inner)), chain(sample, rows), unit)


def find_separator(head: list[str], options: ReadOptions) -> str | None:
    """The separator that Excel's hint names, or that gives a header, or that cuts most lines evenly."""
    if hint := _EXCEL_HINT.fullmatch(head[0]):
        return hint[1]
    if in_header := header_separator(head, options):
        return in_header
    shares = evenness(head)
    best = "\t" if shares["\t"] > _EVEN_ENOUGH_FOR_TABS else max(shares, key=shares.__getitem__)
    return best if shares[best] > MAJORITY else None


def sure_separator(lines: list[str], rows_a_class: int) -> str | None:
    """The separator of lines that can't be prose: they have a header, ids, or classes with so many rows each."""
    separator = find_separator(lines, ReadOptions())
    if separator is None or header_separator(lines, ReadOptions()):
        return separator
    cut = [line for line in lines if separator in line]
    rows = [[cell.strip(' "') for cell in line.split(separator)] for line in cut]
    if all(map(str.isidentifier, rows[0])) and named(rows[0], TEXT_NAMES):
        return separator
    is_prose = separator != "\t" and all(f"{separator} " in _QUOTED_CELL.sub("", line) for line in cut)
    if is_prose or evenness(lines)[separator] <= _SURELY_EVEN:
        return None
    for cells in ({row[0] for row in rows}, {row[-1] for row in rows}):
        if rows_a_class * len(cells) <= len(rows) and all(cell.count(" ") < 2 for cell in cells):
            return separator
    has_ids = len(rows) > 1 and all(row[0].isdecimal() for row in rows[1:])
    return separator if has_ids else None


def delimited_table(
    numbered: Iterable[tuple[int, str]],
    head: list[str],
    separator: str | None,
    source: str,
    options: ReadOptions,
) -> Table:
    """CSV or TSV, whose first lines that hold something are `head`."""
    if _EXCEL_HINT.fullmatch(head[0]):
        numbered = (entry for entry in numbered if entry[1] != head[0])
    return _grid_table(split_rows(numbered, separator, head), source, "line", options)


def sheet_table(data: bytes, source: str, options: ReadOptions) -> Table:
    return _grid_table(iter(_sheet_rows(data, source, options)), source, "row", options)


def _sheet_rows(data: bytes, source: str, options: ReadOptions) -> list[Cells]:
    """The rows of the first sheet with a known header, or else of the longest. All have the same width."""
    sheets = binary.read_sheets(data, source)
    if not sheets:
        raise InputError(f"{source} has no sheet with data. Add some rows.")
    with_header = [name for name, rows in sheets.items() if find_header(list(filter(None, rows)), options) is not None]
    name = with_header[0] if with_header else max(sheets, key=lambda name: len(sheets[name]))
    rows = sheets.pop(name)
    if sheets:
        warn(f"{source}: read the sheet {quote(name)}, not {listing(list(sheets))}. Save another in a file of its own.")
    width = max(map(len, rows))
    return [Cells(number, cells + [""] * (width - len(cells))) for number, cells in enumerate(rows, 1)]


def _grid_table(rows: Iterator[Cells], source: str, unit: str, options: ReadOptions) -> Table:
    """Rows of cells as spreadsheets keep them: perhaps a title, perhaps a header, and empty rows anywhere."""
    first_rows, size = [], 0
    for row in islice(rows, SAMPLE_ROWS):
        first_rows.append(row)
        size += sum(map(len, row.cells))
        if size > _SAMPLE_CHARACTERS and len(first_rows) > MOST_TITLE_ROWS:
            break
    sample = [row.cells for row in first_rows if is_filled(row.cells)]
    if not sample:
        return Table(source, [], [], unit)
    top, has_header = _find_top(sample, options)
    origin = Origin(source, [row.number for row in first_rows if is_filled(row.cells)], unit)
    origin.warn(range(top), f"skipped as a title above the table: {quote(' '.join(sample[0]).strip())}.")

    heading = sample[top]
    below = [row for row in sample[top:] if row != heading]
    skipped = [heading] if has_header or _NUMBERED_COLUMNS.fullmatch(",".join(heading)) else []
    skipped += [cells for cells in below[:1] if _RULE.fullmatch("".join(cells))]
    start = origin.numbers[top] if top or skipped else 0
    if has_header:
        header = [cell.strip() for cell in heading[: filled_width(heading)]]
        has_extra_cell = set(map(len, below)) == {len(heading) + 1}
        if has_extra_cell and all(row[0].isdecimal() and row[-1] for row in below):
            header.insert(0, "")  # R writes no name above its row numbers
        names = [name if header.count(name) == 1 else f"column {place}" for place, name in enumerate(header, 1)]
    else:
        widths = [width for width in map(filled_width, sample[top:]) if width > 1]
        header, names = None, numbered_names(mode(widths or [1]))

    def body() -> Iterator[Row]:
        """A row of empty cells is a row too, but a blank line is so only in a single column."""
        for number, cells, problem in chain(first_rows, rows):
            if number < start or cells in skipped:  # files that were joined end to end repeat their header
                continue
            if problem is None and unit == "line" and not fits(cells, len(names)):  # a sheet's cells can't slip
                if len(cells) == 1 and not is_filled(cells):
                    continue
                problem = ragged_message(cells, len(names))
            if problem is None:
                yield Row(number, dict(zip(names, cells, strict=False)))
            else:
                yield Row(number, {}, InputError(f"{source}, line {number}: {problem}"))

    return Table(source, names, body(), unit, header)


def _find_top(sample: Grid, options: ReadOptions) -> tuple[int, bool]:
    """The table's first row after any title, and whether that is a header."""
    if _names_text_column("".join(sample[0]), options):  # any other columns have no name, as pandas' index
        return 0, True
    top = find_header(sample, options)
    if top is not None:
        return top, True
    for top, row in enumerate(sample):
        if sum(bool(cell.strip()) for cell in row) > 1:
            return top, options.has_header or _is_header(row, sample[top + 1 :])
    return 0, options.has_header or plain_name(sample[0][0]) in INPUT_NAMES


def _is_header(first: Sequence[str], others: Grid) -> bool:
    """Whether a first row without the usual names stands apart from those below it."""
    cells = [cell.strip() for cell in first]
    columns = [{row[place].strip() for row in others if len(row) > place} - {""} for place in range(len(cells))]
    for cell, column in zip(cells, columns, strict=True):
        if cell in column or not _NAME.fullmatch(cell) or as_number(cell) is not None or SPAN_TAG.fullmatch(cell):
            return False
    if named(set(cells) - {"pos"}, INPUT_NAMES + LABEL_NAMES):
        return True

    columns = list(filter(None, columns))
    if any(None not in map(as_number, column) for column in columns):
        return True
    # The more rows there are, the less likely it is that only the first has its class.
    has_classes = any(2 * len(column) <= len(others) + 1 for column in columns)
    most_words = 1 if len(others) < _FEW_ROWS else 3
    return len(others) > 1 and has_classes and all(len(cell.split()) <= most_words for cell in cells)


def _names_text_column(cell: str, options: ReadOptions) -> bool:
    asked = str(options.text_column or 0)
    return not asked.isdecimal() and cell.strip(' "').casefold() == asked.casefold()
