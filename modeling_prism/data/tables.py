"""The one reader of tables: CSV, TSV, JSON, JSON Lines, Parquet and xlsx, a row at a time.

CSV, TSV, JSON Lines and Parquet take constant memory. Only Parquet needs pyarrow, and nothing here needs torch.
"""

import os
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import chain, count, islice
from typing import TYPE_CHECKING, Any, NamedTuple

from ..core.errors import InputError
from ..files.messages import quote, warn
from ..files.streams import PARQUET_START, Stream, decoded, lines, local_path, open_input
from .base import MAJORITY, SAMPLE_ROWS, Origin, ReadOptions, first_lines, is_json
from .columns import (
    INPUT_NAMES,
    LABEL_NAMES,
    MOST_TITLE_ROWS,
    TEXT_NAMES,
    TOKEN_NAMES,
    asked_columns,
    find_header,
    header_separator,
    named,
    plain_name,
)
from .delimited import (
    Cells,
    evenness,
    filled_width,
    fits,
    is_filled,
    ragged_message,
    split_rows,
)
from .formats import binary
from .json_values import as_object, leaves, parse_json, read_values
from .schemes import SPAN_TAG

if TYPE_CHECKING:
    import pyarrow as pa

_EXCEL_HINT = re.compile(r'"?sep=([\t;,|])"?[\t;, ]*', re.IGNORECASE)
_EVEN_ENOUGH_FOR_TABS = 0.8  # texts hold commas but seldom tabs, so tabs win if they cut this share of the rows evenly
_LONGEST_NAME, _MOST_WORDS_IN_NAME = 40, 4  # beyond these, a first row's cell is a text
_FEW_ROWS = 20
_RULE = re.compile(r"\s*:?-{3,}:?\s*")  # under the header of a Markdown table
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")
_BAD_BYTES = re.compile("[\0\udc80-\udcff]")  # the latter are what "surrogateescape" makes of a byte
_JSON_SAMPLE_ROWS = 100


class Row(NamedTuple):
    """`number` is its line, row or record. A row that can't be read has an `error`, which says where."""

    number: int
    values: dict[str, Any]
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
        file = stack.enter_context(local_path(path).open("rb")) if is_plain_file and stream.is_binary_table() else None
        yield read_table(stream, ReadOptions(text_column, text_pair_column), encoding, errors=errors, file=file)


def read_table(
    stream: Stream, options: ReadOptions, encoding: str | None = None, *, errors: str = "strict", file: Any = None
) -> Table:
    """As `open_table`, for a stream that is open. Parquet is copied to a temporary file unless its `file` is given."""
    source, has_header = stream.label, not str(options.text_column).isdecimal()
    if stream.start().startswith(PARQUET_START):
        table = _parquet_table(file or _temporary_copy(stream), source)
    elif stream.is_binary_table():
        table = sheet_table(b"".join(iter(stream.read, b"")), source, options, has_header=has_header)
    else:
        table = _text_table(lines(decoded(stream, encoding, errors=errors)), source, options, has_header=has_header)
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
    if stream.start().startswith(PARQUET_START):
        table = read_table(stream, ReadOptions())
        rows = ([("" if cell is None else str(cell)) for cell in row.values.values()] for row in table)
        return [Cells(number, cells) for number, cells in enumerate(chain([table.columns], rows))]
    sheet = _choose_sheet(b"".join(iter(stream.read, b"")), stream.label, ReadOptions())
    width = max(map(len, sheet))
    return [Cells(number, cells + [""] * (width - len(cells))) for number, cells in enumerate(sheet, 1)]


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


def _text_table(all_lines: Iterator[str], source: str, options: ReadOptions, *, has_header: bool) -> Table:
    numbered = enumerate(all_lines, 1)
    first = next(((number, line) for number, line in numbered if line.strip()), None)
    if first is None:
        return Table(source, [], [])
    head = first_lines(chain([first[1]], (line for _, line in numbered)))
    numbered_lines = chain(enumerate(head, first[0]), numbered)

    if _are_json_lines(head):
        return _object_table(source, (_json_row(source, *line) for line in numbered_lines if line[1].strip()), "line")
    if not is_json("\n".join(head[:3])):
        is_one_column = _names_text_column(head[0], options)
        separator = None if is_one_column else find_separator(head, options)
        return delimited_table(numbered_lines, head, separator, source, options, has_header=has_header)
    text = "\n" * (first[0] - 1) + "\n".join(line for _, line in numbered_lines)
    try:
        values, origin = read_values(source, text, options)
    except InputError as error:
        if head[0].startswith("{") and not any(map(str.strip, head[1:])):  # JSON Lines, of one line
            return Table(source, [], [Row(first[0], {}, error)])
        raise
    return _object_table(source, (_object_row(value, origin, row) for row, value in enumerate(values)), origin.unit)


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


def _json_row(source: str, number: int, line: str) -> Row:
    try:
        return _object_row(parse_json(line, f"{source}, line {number}"), Origin(source, [number]), 0)
    except InputError as error:
        return Row(number, {}, error)


def _object_row(value: Any, origin: Origin, row: int) -> Row:
    try:
        return Row(origin.numbers[row], value if isinstance(value, dict) else as_object(value, origin, row) or {})
    except InputError as error:
        return Row(origin.numbers[row], {}, error)


def _object_table(source: str, rows: Iterator[Row], unit: str) -> Table:
    """A table whose columns are the keys that its first rows have."""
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


def delimited_table(
    numbered_lines: Iterable[tuple[int, str]],
    head: list[str],
    separator: str | None,
    source: str,
    options: ReadOptions,
    *,
    has_header: bool = False,
) -> Table:
    """CSV or TSV, whose first lines that hold something are `head`. `has_header` says that it surely has one."""
    if _EXCEL_HINT.fullmatch(head[0]):
        numbered_lines = (line for line in numbered_lines if line[1] != head[0])
    return _grid_table(split_rows(numbered_lines, separator, head), source, "line", options, has_header=has_header)


def sheet_table(data: bytes, source: str, options: ReadOptions, *, has_header: bool = False) -> Table:
    sheet = _choose_sheet(data, source, options)
    return _grid_table(map(Cells, count(1), sheet), source, "row", options, has_header=has_header)


def _choose_sheet(data: bytes, source: str, options: ReadOptions) -> list[list[str]]:
    """The rows of the first sheet with a known header, or else of the longest."""
    sheets = binary.read_sheets(data, source)
    if not sheets:
        raise InputError(f"{source} has no sheet with data. Add some rows.")
    with_header = [name for name, rows in sheets.items() if find_header(list(filter(None, rows)), options) is not None]
    name = with_header[0] if with_header else max(sheets, key=lambda name: len(sheets[name]))
    if len(sheets) > 1:
        others = ", ".join(quote(other) for other in sheets if other != name)
        warn(f"{source}: read the sheet {quote(name)}, not {others}. To read another, save it in a file of its own.")
    return sheets[name]


def _grid_table(rows: Iterator[Cells], source: str, unit: str, options: ReadOptions, *, has_header: bool) -> Table:
    """Rows of cells as spreadsheets keep them: perhaps a title, perhaps a header, and empty rows anywhere."""
    first_rows, size = [], 0
    for row in rows:
        first_rows.append(row)
        size += sum(map(len, row.cells))
        if len(first_rows) >= SAMPLE_ROWS or (size > 1 << 20 and len(first_rows) > MOST_TITLE_ROWS):
            break
    filled = [row for row in first_rows if is_filled(row.cells)]
    if not filled:
        return Table(source, [], [], unit)
    layout = _find_layout([row.cells for row in filled], options, has_header=has_header)
    title = Origin(source, [row.number for row in filled[: layout.title_rows]], unit)
    title.warn(
        range(layout.title_rows), f"skipped as a title above the table: {quote(' '.join(filled[0].cells).strip())}."
    )
    above = filled[layout.first_row - 1].number if layout.first_row else 0
    repeats = Counter(layout.names)
    names = [name if repeats[name] == 1 else f"column {place}" for place, name in enumerate(layout.names, 1)]

    def body() -> Iterator[Row]:
        """A row of empty cells is a row too, but a blank line is so only in a single column."""
        for number, cells, problem in chain(first_rows, rows):
            if number <= above or cells == layout.header:  # files that were joined end to end repeat their header
                continue
            if unit == "row":  # a sheet's cells can't slip into the next column
                cells = cells + [""] * (len(names) - len(cells))
            elif problem is None and not fits(cells, len(names)):
                if len(cells) == 1 and not is_filled(cells):
                    continue
                problem = ragged_message(cells, len(names))
            if problem is None:
                yield Row(number, dict(zip(names, cells, strict=False)))
            else:
                yield Row(number, {}, InputError(f"{source}, line {number}: {problem}"))

    return Table(source, names, body(), unit, header=layout.header and layout.names)


class _Layout(NamedTuple):
    """Where a table lies among the rows that hold something. Without a header, the `names` are "1", "2", ..."""

    title_rows: int
    first_row: int
    header: list[str] | None
    names: list[str]


def _find_layout(sample: list[list[str]], options: ReadOptions, *, has_header: bool) -> _Layout:
    first = sample[0]
    if sum(map(bool, first)) == 1 and _names_text_column(first[filled_width(first) - 1], options):
        return _Layout(0, 1, first, [cell.strip() for cell in first])  # the others have no name, as pandas' index
    top = find_header(sample, options)
    if top is not None:
        has_header = True
    else:
        top = next((place for place, row in enumerate(sample) if sum(bool(cell.strip()) for cell in row) > 1), None)
        if top is None and (has_header or plain_name(first[0]) in INPUT_NAMES):
            return _Layout(0, 1, None, [first[0].strip()])
        if top is None:
            return _Layout(0, 0, None, ["1"])
        has_header = has_header or _is_header(sample[top], sample[top + 1 :])

    cells = [cell.strip() for cell in sample[top]]
    first_row = top + 1 if has_header or _numbers_columns(cells) else top
    if first_row < len(sample) and all(_RULE.fullmatch(cell) for cell in sample[first_row] if cell):
        first_row += 1
    if not has_header:
        widths = Counter(width for width in map(filled_width, sample[top:]) if width > 1)
        width = widths.most_common(1)[0][0]
        return _Layout(top, first_row, None, [str(number) for number in range(1, width + 1)])

    names = cells[: filled_width(cells)]
    body = [row for row in sample[first_row:] if row != sample[top]]
    has_extra_cell = all(len(row) == len(cells) + 1 and row[-1] for row in body)
    if body and has_extra_cell and all(row[0].isdecimal() for row in body):
        names.insert(0, "")  # R writes no name above its row numbers
    return _Layout(top, first_row, sample[top], names)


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


def _names_text_column(cell: str, options: ReadOptions) -> bool:
    asked = str(options.text_column or 0)
    return not asked.isdecimal() and cell.strip(' "').casefold() == asked.casefold()
