"""Parquet, with the class names that `datasets` stores in it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ...core.errors import InputError
from ...files.streams import check_expansion
from ..base import Examples, Origin, ReadOptions, Records
from ..content import MAX_ROWS, Content
from ..records import examples_from

# What pyarrow and `datasets` raise on damaged bytes or metadata.
_DAMAGE = (pa.ArrowException, OSError, ValueError, LookupError, TypeError, AttributeError, OverflowError)


def recognise(content: Content, options: ReadOptions) -> bool:
    return content.data.startswith(b"PAR1\x15") or content.data[:4] == content.data[-4:] == b"PAR1"


def read(content: Content, options: ReadOptions) -> Examples:
    from datasets import Features

    with reporting_parquet_damage(content.source):
        file = pq.ParquetFile(pa.BufferReader(content.data))
        groups = [file.metadata.row_group(number) for number in range(file.metadata.num_row_groups)]
        check_expansion(content.source, sum(group.total_byte_size for group in groups), len(content.data))
        rows = sum(group.num_rows for group in groups)
        if rows > MAX_ROWS:
            raise InputError(f"{content.source} has {rows:,} rows, and the limit is {MAX_ROWS:,}. Give a sample.")
        table = file.read(use_threads=False)
        table.validate(full=True)
        records = table_records(table, Features.from_arrow_schema(table.schema), content.source)
    return examples_from(records, options)


@contextmanager
def reporting_parquet_damage(source: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"{source} is a damaged Parquet file ({error}). Download or save it again.") from error


def table_records(table: pa.Table, features: Mapping[str, Any], source: str) -> Records:
    """An Arrow table's columns, with class names for class numbers. The number -1 means that there is no label."""
    columns = {name: _with_names(table[name].to_pylist(), features[name]) for name in table.column_names}
    return Records(columns, Origin(source, range(1, len(table) + 1), "row"))


def _with_names(values: list[Any], feature: Any) -> list[Any]:
    from datasets import ClassLabel

    inner = getattr(feature, "feature", None)
    if isinstance(feature, ClassLabel):
        return list(map(dict(enumerate(feature.names)).get, values))
    if isinstance(inner, ClassLabel):
        names = dict(enumerate(inner.names))
        return [list(map(names.get, numbers or ())) for numbers in values]
    return values
