"""Parquet and Arrow, with the class names that `datasets` stores in them, and Excel workbooks."""

import io
import json
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from ...core.errors import InputError
from ...files.messages import import_extra
from ...files.streams import check_expansion
from ..base import Origin, Records
from ..delimited import filled_width

if TYPE_CHECKING:
    import pyarrow as pa

MAX_ROWS = 100_000_000
_BATCH_ROWS = 1024
_BUFFER_BYTES = 1 << 20


def read_parquet_batches(file: Any, source: str) -> tuple["pa.Schema", list[str], Iterator["pa.RecordBatch"]]:
    """A file's schema, its columns with the nested ones, and its batches, after the last of which it is closed."""
    if find_spec("pyarrow") is None:  # as in the install for serving
        raise InputError(f"Reading {source} needs pyarrow. Run: pip install pyarrow")
    import pyarrow.parquet as pq

    with _reporting_damage(source):
        parquet = pq.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        schema = parquet.schema_arrow
        inner = [column.path for column in parquet.schema if column.max_repetition_level == 0]

    def batches() -> Iterator["pa.RecordBatch"]:
        with file, _reporting_damage(source):
            for group in range(parquet.num_row_groups):  # one reader for them all would keep what it has read
                for batch in parquet.iter_batches(_BATCH_ROWS, row_groups=[group], use_threads=False):
                    batch.validate(full=True)
                    yield batch

    return schema, list(dict.fromkeys(schema.names + inner)), batches()


def read_parquet(data: bytes, source: str) -> Records:
    """A whole file's columns."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    with _reporting_damage(source):
        file = pq.ParquetFile(pa.BufferReader(data))
        groups = [file.metadata.row_group(number) for number in range(file.metadata.num_row_groups)]
        check_expansion(source, sum(group.total_byte_size for group in groups), len(data))
        rows = sum(group.num_rows for group in groups)
        if rows > MAX_ROWS:
            raise InputError(f"{source} has {rows:,} rows, and the limit is {MAX_ROWS:,}. Give a sample.")
        table = file.read(use_threads=False)
        table.validate(full=True)
        stored = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}"))
        return _arrow_records(table, stored.get("info", {}).get("features") or {}, source)


def dataset_records(dataset: Any, source: str) -> Records:
    """The columns of a `datasets.Dataset`."""
    return _arrow_records(dataset.with_format("arrow")[:], dataset.features.to_dict(), source)


def _arrow_records(table: "pa.Table", features: dict[str, Any], source: str) -> Records:
    """An Arrow table's columns, with class names for class numbers. The number -1 means that there is no label."""
    columns = to_python(table, source).to_pydict()
    columns = {name: _with_class_names(values, features.get(name)) for name, values in columns.items()}
    return Records(columns, Origin(source, range(1, len(table) + 1), "row"))


def _with_class_names(values: list[Any], feature: Any) -> list[Any]:
    match feature:
        case {"_type": "ClassLabel", "names": list(names)}:
            return list(map(dict(enumerate(names)).get, values))
        case {"feature": {"_type": "ClassLabel"} as inner} | [{"_type": "ClassLabel"} as inner]:
            by_number = dict(enumerate(inner["names"]))
            return [list(map(by_number.get, numbers or ())) for numbers in values]
    return values


def to_python(table: Any, source: str) -> Any:
    """A table or a batch with only types that Python has. Times in nanoseconds, which it lacks, become strings."""
    import pyarrow as pa
    import pyarrow.compute as pc

    with _reporting_damage(source):
        for place, field in enumerate(table.schema):
            if "[ns" in str(field.type):
                column = table.column(place).cast(_without_nanoseconds(field.type))
                if pa.types.is_timestamp(field.type):  # in ISO's form, as other times are written
                    column = pc.replace_substring(pc.replace_substring(column, " ", "T"), ".000000000", "")
                table = table.set_column(place, field.name, column)
    return table


def _without_nanoseconds(kind: "pa.DataType") -> "pa.DataType":
    import pyarrow as pa

    if "[ns" not in str(kind):
        return kind
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_without_nanoseconds(field.type)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(_without_nanoseconds(kind.key_type), _without_nanoseconds(kind.item_type))
    if pa.types.is_nested(kind):
        return pa.large_list(_without_nanoseconds(kind.value_type))
    return pa.string()


@contextmanager
def _reporting_damage(source: str) -> Iterator[None]:
    import pyarrow as pa

    try:
        yield
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
        raise InputError(f"{source} is a damaged Parquet file ({error}). Download or save it again.") from error


def read_sheets(data: bytes, source: str) -> dict[str, list[list[str]]]:
    """The rows of each visible sheet that holds something."""
    openpyxl = import_extra("openpyxl", "xlsx", f"Reading {source}")
    from openpyxl.utils.escape import unescape

    sheets = {}
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            check_expansion(source, sum(entry.file_size for entry in archive.infolist()), len(data))
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which hold no data
            workbook = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            for sheet in workbook.worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # some writers state a wrong size, which would cut the rows short
                    rows = ([unescape(_cell(cell)) for cell in row] for row in sheet.iter_rows())
                    sheets[sheet.title] = [row[: filled_width(row)] for row in rows]
                    while sheets[sheet.title] and not sheets[sheet.title][-1]:
                        sheets[sheet.title].pop()
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise InputError(f"{source} is damaged, or not a workbook ({error}). Save it again, or as CSV.") from error
    return {name: rows for name, rows in sheets.items() if rows}


def _cell(cell: Any) -> str:
    value = cell.value
    if value is None or cell.data_type == "e":
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
