"""`prism predict --output-file F.parquet`: the input's columns, and those of `Predictor.predict_arrow`."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from types import NoneType
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..core.errors import InputError
from .predictor import Predictor
from .streaming import Rows, passed_names, text_of_cells, to_json

_GROUP_BYTES = 8 << 20  # of the input, for each row group. Threads wait for one another at its end
_NO_COMMON_TYPE = (pa.ArrowException, OverflowError, UnicodeError)


def parquet_rows(predictor: Predictor, table: Any, columns: list[str]) -> Iterator[Rows]:
    """The rows of an open Parquet table. Its columns stay in Arrow, with their types."""
    first_row = 1
    for group in _row_groups(table.batches, table.schema):
        flat = group
        while not set(columns) <= set(flat.column_names) and any(map(pa.types.is_struct, flat.schema.types)):
            flat = flat.flatten()  # for a column such as "data.text"
        cells = [flat.column(flat.column_names.index(column)).to_pylist() for column in columns]
        rows = Rows(group, cells[0], [None] * len(group))
        if len(cells) > 1 or set(map(type, cells[0])) - {str, NoneType}:
            for row, own_cells in enumerate(zip(*cells, strict=True)):
                try:
                    rows.texts[row] = text_of_cells(predictor, columns, own_cells)
                except InputError as error:
                    rows.texts[row] = ""
                    rows.errors[row] = f"{table.source}, row {first_row + row}: {error}"
        first_row += len(group)
        yield rows


def _row_groups(batches: Iterable[Any], schema: Any) -> Iterator[Any]:
    group: list[Any] = []
    size = 0
    for batch in batches:
        if size >= _GROUP_BYTES:
            yield pa.Table.from_batches(group)
            group, size = [], 0
        group.append(batch)
        size += batch.nbytes + 100 * len(batch)  # about what a row's string and answer take
    yield pa.Table.from_batches(group) if group else schema.empty_table()


def with_column_types(batches: Iterable[Rows]) -> Iterator[Rows]:
    """The same rows with their records as Arrow tables of one schema. A column of mixed types becomes text.

    A later row may bring a new key or type, so all rows first go to a temporary file.
    """
    types: dict[str, Any] = {}  # None where the types are mixed
    with tempfile.TemporaryFile() as spool:
        count = 0
        for rows in batches:
            for name in dict.fromkeys(name for record in rows.records for name in record):
                cells = [record.get(name) for record in rows.records]
                types[name] = _common_type(types.get(name, pa.null()), cells)
            pickle.dump(rows, spool)
            count += 1
        spool.seek(0)
        for rows in (pickle.load(spool) for _ in range(count)) if count else [Rows()]:
            columns = {name: _column([record.get(name) for record in rows.records], types[name]) for name in types}
            yield replace(rows, records=pa.table(columns))


def _common_type(known: Any, cells: list[Any]) -> Any:
    if known is None or {bool, float} <= set(map(type, cells)):  # Arrow would make 1.0 of true
        return None
    try:
        schemas = [pa.schema({"column": each}) for each in (known, pa.array(cells).type)]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except _NO_COMMON_TYPE:
        return None


def _column(cells: list[Any], column_type: Any) -> Any:
    if column_type is not None and "struct<>" not in str(column_type):  # Parquet has no empty objects
        return pa.array(cells, column_type)
    texts = (cell if cell is None or isinstance(cell, str) else to_json(cell) for cell in cells)
    return pa.array([text and text.encode(errors="backslashreplace") for text in texts], pa.string())


def write_parquet(
    predictor: Predictor, batches: Iterable[Rows], sink: IO[bytes], options: dict[str, Any], *, skip_errors: bool
) -> int:
    """Write at least one batch whose records are Arrow tables. Give the number of bad rows, whose answers are null."""
    writer, bad_rows = None, 0
    try:
        for rows in batches:
            answers = predictor.predict_arrow(rows.texts, **options)
            errors = list(filter(None, rows.errors))
            if errors and not skip_errors:
                raise InputError(errors[0])
            if errors:
                is_bad = np.array([error is not None for error in rows.errors])
                answers = answers.take(pa.array(np.arange(len(is_bad)), mask=is_bad))
                bad_rows += len(errors)
            if skip_errors:
                answers = answers.append_column("error", pa.array(rows.errors, pa.string()))
            names = passed_names(rows.records.column_names, answers.column_names) + answers.column_names
            table = pa.Table.from_arrays(rows.records.columns + answers.columns, names)
            writer = writer or pq.ParquetWriter(sink, table.schema)
            writer.write_table(table)
    except _NO_COMMON_TYPE as error:
        raise InputError(f"Parquet cannot hold these rows ({error}). Write JSON Lines instead.") from error
    finally:
        if writer is not None:
            writer.close()
    return bad_rows
