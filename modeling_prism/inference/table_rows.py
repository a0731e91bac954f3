"""A table's rows as the inputs of `prism predict --text-column`."""

import math
from collections.abc import Iterator
from typing import Any

from ..core.errors import InputError
from ..core.spans import SplitText
from ..data.rows import open_table
from .runner import Runner
from .streaming import UNDECODED, InputRow

# A batch ends at either. These fill the engine's own batches, and keep a few megabytes in memory.
_BATCH_ROWS = 1024
_BATCH_WORDS = 32768


def table_rows(
    runner: Runner,
    path: str,
    name: str,
    *,
    encoding: str | None,
    text_column: str,
    text_pair_column: str | None,
    pretokenized: bool,
    skip_errors: bool,
) -> Iterator[list[InputRow]]:
    if runner.spec.takes_pairs and text_pair_column is None:
        raise InputError("This model takes pairs. Name the column of the second texts with --text-pair-column.")
    if text_pair_column is not None and not runner.spec.takes_pairs:
        raise InputError("This model takes single texts. Leave --text-pair-column out.")
    batch: list[InputRow] = []
    words = 0
    errors = "surrogateescape" if skip_errors else "strict"
    with open_table(
        path, encoding=encoding, text_column=text_column, text_pair_column=text_pair_column, errors=errors
    ) as table:
        may_hold_bad_bytes = skip_errors and table.unit != "row"  # Parquet and xlsx, which count rows, are not decoded
        columns = [table.text_column or str(text_column)]  # a table of empty objects has no columns to match
        if runner.spec.takes_pairs:
            columns.append(table.text_pair_column or str(text_pair_column))
        try:
            for row in table:
                record = _without_nan(row.values)
                if row.error is not None:
                    batch.append(InputRow(record, error=str(row.error)))
                else:
                    try:
                        if may_hold_bad_bytes:
                            _refuse_bad_bytes(record)
                        text = _text_of(record, columns, runner, pretokenized)
                        batch.append(InputRow(record, text))
                        words += 0 if text is None else len(text.words) + len(text.second)
                    except InputError as error:
                        batch.append(InputRow(record, error=f"{name}, {table.unit} {row.number}: {error}"))
                if len(batch) >= _BATCH_ROWS or words >= _BATCH_WORDS:
                    yield batch
                    batch, words = [], 0
        except InputError:
            yield batch  # the rows before the damage
            raise
    yield batch


def _refuse_bad_bytes(record: dict[str, Any]) -> None:
    """Raise `InputError` if any cell has a zero byte or an undecodable one, and take those cells out of `record`."""
    damaged = [column for column, cell in record.items() if _has_bad_bytes(cell)]
    for column in damaged:
        del record[column]
    if damaged:
        raise InputError(f"{damaged[0]!r} holds bytes that are not text. Fix them, or give --encoding.")


def _has_bad_bytes(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(_has_bad_bytes, value.items()))
    if isinstance(value, list | tuple):
        return any(map(_has_bad_bytes, value))
    return isinstance(value, str) and ("\0" in value or UNDECODED.search(value) is not None)


def _text_of(record: dict[str, Any], columns: list[str], runner: Runner, pretokenized: bool) -> SplitText | None:
    """None if a cell is empty."""
    cells = []
    for column in columns:
        if column not in record:
            raise InputError(f"this row has no {column!r}.")
        cell = record[column]
        if cell is None or cell == []:
            return None
        if isinstance(cell, list | dict | bytes):
            if isinstance(cell, list) and runner.kind.per_word:
                return runner.split(cell)
            raise InputError(f"{column!r} holds {cell!r:.60}, which is not a text.")
        cells.append(str(cell))  # a sheet makes a number of a text such as 1984
        if not cells[-1].strip():
            return None
    return runner.split(cells if runner.spec.takes_pairs else cells[0], pretokenized)


def _without_nan(value: Any) -> Any:
    """NaN, which is how pandas marks an empty cell, and the infinities become None, as JSON has no such numbers."""
    if isinstance(value, dict):
        return {key: _without_nan(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_without_nan(each) for each in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value
