"""The inputs of `prism predict` in batches of rows, and their answers as JSON Lines, in constant memory."""

import base64
import datetime
import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from ..core.errors import InputError
from ..files.streams import read_line_batches, read_text
from .predictor import Predictor, Text

# A batch ends at either. These fill several of the engine's own batches, and keep some megabytes in memory.
_BATCH_ROWS = 1024
_BATCH_CHARACTERS = 1 << 19
_DEEPEST = 100  # levels of JSON within JSON. Python cannot write every depth that it can read

# JSON allows these raw, but a terminal obeys the control characters, and some readers of lines split at the others.
_CONTROLS = re.compile("[\x80-\x9f\u2028\u2029]")
_UNDECODED = re.compile("[\udc80-\udcff]")  # what the error handler "surrogateescape" makes of a bad byte


@dataclass
class Rows:
    """A batch of lines, files or a table's rows.

    Attributes:
        records: what each row passes through: a list of objects, or from Parquet an Arrow table.
        texts: an empty one for a bad row.
        errors: for each bad row, a message that names the file and the line. None for the others.
    """

    records: Any = field(default_factory=list)
    texts: list[Text] = field(default_factory=list)
    errors: list[str | None] = field(default_factory=list)
    characters: int = 0

    def add(self, record: dict[str, Any], text: Text = "", error: str | None = None) -> None:
        self.records.append(record)
        self.texts.append(text)
        self.errors.append(error)
        self.characters += len(text) if isinstance(text, str) else sum(map(len, text))

    @property
    def is_full(self) -> bool:
        return len(self.texts) >= _BATCH_ROWS or self.characters >= _BATCH_CHARACTERS


def line_rows(
    predictor: Predictor, path: str, encoding: str | None, *, jsonl: bool, skip_errors: bool, keep_text: bool
) -> Iterator[Rows]:
    """The lines that have arrived, each time that some have. With `keep_text`, a line passes through as `text`."""
    name, number = "standard input" if path == "-" else path, 0
    for lines in read_line_batches(path, encoding, errors="surrogateescape" if skip_errors else "strict"):
        rows = Rows()
        for line in lines:
            number += 1
            if jsonl and not line.strip():
                continue
            record: dict[str, Any] = {}
            try:
                if skip_errors and _UNDECODED.search(line):
                    raise InputError("this line is not in the encoding of the others. Fix it, or give --encoding.")
                text: Text = line
                if jsonl:
                    record = _parse_object(line)
                    text = _text_of_object(predictor, record)
                elif keep_text:
                    record = {"text": line}
                predictor.check(text)
                rows.add(record, text)
            except InputError as error:
                rows.add(record, error=f"{name}, line {number}: {error}")
        yield rows


def _parse_object(line: str) -> dict[str, Any]:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid JSON ({error}). Give one object a line, or leave --jsonl out.") from None
    if not isinstance(record, dict):
        raise InputError('expected an object with a string under "text".')
    _check_depth(record)
    return record


def _check_depth(record: dict[str, Any]) -> None:
    level: list[Any] = [record]
    for _ in range(_DEEPEST):
        inner = (each for value in level for each in (value.values() if isinstance(value, dict) else value))
        level = [each for each in inner if isinstance(each, dict | list)]
        if not level:
            return
    raise InputError(f"its values are nested more than {_DEEPEST} levels deep.")


def _text_of_object(predictor: Predictor, record: dict[str, Any]) -> Text:
    takes_words = predictor.task.per_word
    if takes_words and "text" not in record and isinstance(record.get("tokens"), list):
        return record["tokens"]
    if not isinstance(record.get("text"), str):
        wanted = 'a string under "text", or a list under "tokens"' if takes_words else 'a string under "text"'
        raise InputError(f"expected an object with {wanted}. For another key, give --text-column.")
    if predictor.spec.takes_pairs and "text_pair" in record:
        return record["text"], record["text_pair"]
    return record["text"]


def file_rows(predictor: Predictor, folder: Path, encoding: str | None, output: Path | None) -> Iterator[Rows]:
    """Each file in a folder and below it as one text, in order of name. Hidden files and `output` are passed over."""

    def refuse(error: OSError) -> None:
        raise error

    rows = Rows()
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            path = Path(parent, name)
            if name.startswith(".") or (output is not None and name == output.name and path.resolve() == output):
                continue
            record = {"path": os.fsencode(path).decode(errors="backslashreplace")}
            try:
                if not path.is_file():
                    raise InputError("this is not an ordinary file.")
                text = read_text(path, encoding)
                predictor.check(text)
                rows.add(record, text)
            except (InputError, OSError) as error:
                rows.add(record, error=str(error) if name in str(error) else f"{record['path']}: {error}")
            if rows.is_full:
                yield rows
                rows = Rows()
    yield rows


def text_columns(predictor: Predictor, table: Any, text_column: str, text_pair_column: str | None) -> list[str]:
    """The names of an open table's one or two columns of texts."""
    if predictor.spec.takes_pairs and text_pair_column is None:
        raise InputError("This model takes pairs. Name the column of the second texts with --text-pair-column.")
    if text_pair_column is None:
        return [table.text_column or text_column]  # a table of empty objects has no columns to match
    if not predictor.spec.takes_pairs:
        raise InputError("This model takes single texts. Leave --text-pair-column out.")
    return [table.text_column or text_column, table.text_pair_column or text_pair_column]


def table_rows(predictor: Predictor, table: Any, columns: list[str]) -> Iterator[Rows]:
    """The rows of an open table, whose texts are in these `columns`."""
    rows = Rows()
    try:
        for row in table:
            record = row.values
            try:
                if row.error is not None:
                    rows.add(record, error=str(row.error))
                elif missing := [column for column in columns if column not in record]:
                    raise InputError(f"this row has no {missing[0]!r}.")
                else:
                    rows.add(record, text_of_cells(predictor, columns, [record[column] for column in columns]))
            except InputError as error:
                rows.add(record, error=f"{table.source}, {table.unit} {row.number}: {error}")
            if rows.is_full:
                yield rows
                rows = Rows()
    except InputError:
        yield rows  # those before the damage
        raise
    yield rows


def text_of_cells(predictor: Predictor, columns: list[str], cells: Iterable[Any]) -> Text:
    """A row's text, words or pair, from its cells in these `columns`. A null is an empty text."""
    texts = []
    for column, cell in zip(columns, cells, strict=True):
        if cell is None or cell == [] or cell != cell:  # NaN is how pandas marks an empty cell
            cell = ""
        if isinstance(cell, list) and predictor.task.per_word:
            predictor.check(cell)
            return cell
        if isinstance(cell, list | dict | bytes):
            raise InputError(f"{column!r} holds {cell!r:.60}, which is not a text.")
        texts.append(str(cell))  # a sheet makes a number of a text such as 1984
    return texts if len(texts) > 1 else texts[0]


def write_json_lines(
    predictor: Predictor, batches: Iterable[Rows], sink: IO[bytes], options: dict[str, Any], *, skip_errors: bool
) -> int:
    """Answer each batch before reading the next, up to a bad row unless `skip_errors`. Give the number of those."""
    reserved = [*predictor("", **options), "error"] if skip_errors else list(predictor("", **options))
    bad_rows = 0
    for rows in batches:
        answers = predictor(rows.texts, **options)
        try:
            for record, answer, error in zip(rows.records, answers, rows.errors, strict=True):
                if error is not None and not skip_errors:
                    raise InputError(error)
                if error is not None:
                    answer = {"error": error}
                    bad_rows += 1
                sink.write(_json_line(_merged(record, answer, reserved) if record else answer))
        finally:
            sink.flush()
    return bad_rows


def _merged(record: dict[str, Any], answer: dict[str, Any], reserved: list[str]) -> dict[str, Any]:
    if "tokens" in answer and record.get("tokens") == answer["tokens"]:
        reserved = [key for key in reserved if key != "tokens"]
    if record.keys().isdisjoint(reserved):
        return record | answer
    return dict(zip(passed_names(list(record), reserved), record.values(), strict=True)) | answer


def passed_names(names: list[str], reserved: list[str]) -> list[str]:
    """An input key that answers may have, such as a gold `label`, is kept as `input_label`, in a bad row too."""
    passed = list(names)
    for place, name in enumerate(names):
        while name in reserved or (name != names[place] and name in passed):
            name = f"input_{name}"
        passed[place] = name
    return passed


def _json_line(result: dict[str, Any]) -> bytes:
    line = to_json(result)
    if not line.isascii():
        line = _CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", line)
    return f"{line}\n".encode(errors="backslashreplace")


def to_json(value: Any) -> str:
    """NaN and the infinities become null, as JSON has no such numbers."""
    try:
        return _encode(value)
    except ValueError:
        return _encode(json.loads(json.dumps(value, default=_as_text), parse_constant=lambda _: None))


def _as_text(value: object) -> str:
    """A cell of a type that JSON lacks."""
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return str(value)


_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, check_circular=False, default=_as_text).encode
