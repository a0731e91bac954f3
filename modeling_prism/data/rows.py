"""A table's rows one at a time, with no need of labels. CSV, TSV, JSON Lines and Parquet take constant memory.

This imports neither torch nor datasets, since predicting reads its input with it.
"""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import chain, count, islice
from typing import Any

from ..core.errors import InputError
from ..files.hub import local_path
from ..files.streams import Stream
from ..files.text import decoded, lines
from .base import Origin, ReadOptions
from .columns import asked_columns
from .content import Content, first_lines, open_data, refuse_other_files
from .formats import json_records
from .grid_rows import Row, RowStream, delimited_table, sheet_table
from .nested import leaves

_JSON_SAMPLE_ROWS = 100
_FEWEST_WHOLE_OBJECTS = 1 / 3  # of the lines. One indented object has none
_PARQUET_BATCH_ROWS = 1024
_PARQUET_BUFFER_BYTES = 1 << 20


@contextmanager
def open_table(
    path: str | os.PathLike[str],
    *,
    encoding: str | None = None,
    text_column: str | int | None = None,
    text_pair_column: str | int | None = None,
    errors: str = "strict",
) -> Iterator[RowStream]:
    """The rows of a file, or of standard input for "-". Without `text_column`, the first row is the header.

    `errors` is as for `bytes.decode`. Unless it is "strict", zero bytes are let through too.
    """
    options = ReadOptions(text_column, text_pair_column)
    with ExitStack() as stack:
        if path == "-":
            stream = Stream(sys.stdin.buffer, "standard input", "standard input")
        else:
            stream = stack.enter_context(open_data(path))
        start = stream.peek(64)
        if start.startswith(b"PAR1\x15"):
            table = _parquet_table(_seekable(path, stream, stack), stream.label)
        elif start.startswith(b"PK\x03\x04"):
            table = sheet_table(Content(stream.label, b"".join(iter(stream.read, b""))), options)
        else:
            refuse_other_files(start, stream.label)
            table = _text_table(lines(decoded(stream, encoding, errors=errors)), stream.label, options)

        chosen = asked_columns(stream.label, table.columns, options) if table.columns else {}
        nested = [name for name in chosen.values() if "." in name]
        yield replace(
            table,
            rows=_with_nested(table.rows, nested) if nested else table.rows,
            text_column=chosen.get("text_column"),
            text_pair_column=chosen.get("text_pair_column"),
        )


def _with_nested(rows: Iterable[Row], paths: list[str]) -> Iterator[Row]:
    """The rows with what lies at these paths, such as "data.text", under that name too."""
    for row in rows:
        inner = leaves(row.values)
        yield row._replace(values=row.values | {path: inner[path] for path in paths if path in inner})


def _seekable(path: str | os.PathLike[str], stream: Stream, stack: ExitStack) -> Any:
    """The file itself, or a temporary copy of what comes from a pipe or an archive."""
    if path != "-" and local_path(path).is_file() and not stream.has_checksum:
        return stack.enter_context(local_path(path).open("rb"))
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    return copy


def _parquet_table(file: Any, source: str) -> RowStream:
    import pyarrow.parquet as pq

    from .formats.parquet import reporting_parquet_damage

    with reporting_parquet_damage(source):
        parquet = pq.ParquetFile(file, buffer_size=_PARQUET_BUFFER_BYTES, pre_buffer=False)
        names = parquet.schema_arrow.names
        inner = [column.path for column in parquet.schema if column.max_repetition_level == 0]

    def rows() -> Iterator[Row]:
        numbers = count(1)
        with reporting_parquet_damage(source):
            for group in range(parquet.num_row_groups):  # one reader for them all would keep what it has read
                for batch in parquet.iter_batches(_PARQUET_BATCH_ROWS, row_groups=[group], use_threads=False):
                    batch.validate(full=True)
                    for values in batch.to_pylist():
                        yield Row(next(numbers), values)

    return RowStream(list(dict.fromkeys(names + inner)), rows(), "row")


def _text_table(all_lines: Iterator[str], source: str, options: ReadOptions) -> RowStream:
    numbered = enumerate((line.removeprefix("\ufeff") for line in all_lines), 1)
    first = next(((number, line) for number, line in numbered if line.strip()), None)
    if first is None:
        return RowStream([], [])
    head = first_lines(chain([first[1]], (line for _, line in numbered)))
    numbered_lines = chain(enumerate(head, first[0]), numbered)

    if _are_json_lines(head):
        rows = (_json_row(source, number, line) for number, line in numbered_lines if line.strip())
        return _object_table(rows, "line")
    if not json_records.is_json("\n".join(head[:3])):
        return delimited_table(head, numbered_lines, source, options)
    text = "\n" * (first[0] - 1) + "\n".join(line for _, line in numbered_lines)
    values, origin = json_records.read_values(source, text)
    return _object_table((_object_row(value, origin, row) for row, value in enumerate(values)), origin.unit)


def _are_json_lines(head: list[str]) -> bool:
    """Whether each line is an object of its own, though some may be broken."""
    filled = [line for line in head if line.strip()]
    first = filled[0].strip()
    if len(filled) == 1 or first == "{" or first.startswith("["):  # one value, which may have a line for each row
        return False
    whole = sum(line.startswith("{") and line.rstrip().endswith("}") for line in filled)
    if json_records.is_json(first):
        return whole >= _FEWEST_WHOLE_OBJECTS * len(filled)
    # A header above cells that hold JSON is one word.
    return whole == len(filled) - 1 and not first.strip('"').isidentifier()


def _json_row(source: str, number: int, line: str) -> Row:
    try:
        value = json.loads(line)
    except (ValueError, RecursionError) as error:
        return Row(number, {}, json_records.invalid_json(f"{source}, line {number}", error))
    return _object_row(value, Origin(source, [number]), 0)


def _object_row(value: Any, origin: Origin, row: int) -> Row:
    try:
        return Row(origin.numbers[row], json_records.as_object(value, origin, row) or {})
    except InputError as error:
        return Row(origin.numbers[row], {}, error)


def _object_table(rows: Iterator[Row], unit: str) -> RowStream:
    """Its columns are the keys that the first rows have."""
    sample = list(islice(rows, _JSON_SAMPLE_ROWS))
    outer = [key for row in sample for key in row.values]
    inner = [path for row in sample for path in leaves(row.values)]
    return RowStream(list(dict.fromkeys(outer + inner)), chain(sample, rows), unit)
