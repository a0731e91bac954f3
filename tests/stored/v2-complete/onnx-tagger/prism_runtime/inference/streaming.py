"""`prism predict`, and an ONNX export's predict.py: texts in, JSON lines out, in constant memory."""

import base64
import datetime
import json
import re
import warnings
from collections.abc import Iterable, Iterator
from io import BufferedIOBase
from typing import IO, Any, NamedTuple

from ..core.errors import InputError
from ..core.spans import SplitText
from ..core.task_kind import Answer, AnswerOptions
from .lines import arrived_lines
from .runner import Runner, Text

# JSON allows these raw, but a terminal obeys the control characters, and some readers of lines split at the others.
_CONTROLS = re.compile("[\x80-\x9f\u2028\u2029]")
UNDECODED = re.compile("[\udc80-\udcff]")  # what the error handler "surrogateescape" makes of a bad byte


class InputRow(NamedTuple):
    """A line, or a table's row."""

    record: dict[str, Any]  # what is passed through
    text: SplitText | None = None  # None for an empty cell, or a bad row
    error: str | None = None  # names the file and the line


def write_answers(
    runner: Runner, batches: Iterable[list[InputRow]], sink: IO[bytes], options: AnswerOptions, *, skip_errors: bool
) -> None:
    """Answer each batch before reading the next. The rows before a bad one are answered too."""
    empty_answer = _empty_answer(runner, options)
    reserved = [*empty_answer, "error"] if skip_errors else list(empty_answer)
    errors = 0
    for rows in batches:
        answers = iter(runner.answers([row.text for row in rows if row.text is not None], options))
        try:
            for row in rows:
                if row.error is None:
                    answer = empty_answer if row.text is None else next(answers)
                elif skip_errors:
                    answer = {"error": row.error}
                    errors += 1
                else:
                    raise InputError(row.error)
                sink.write(_json_line(_merged(row.record, answer, reserved)))
        finally:
            sink.flush()
    if errors:
        warnings.warn(f'{errors:,} of the rows got an "error" in place of an answer.', stacklevel=2)


def _empty_answer(runner: Runner, options: AnswerOptions) -> Answer:
    """The usual keys, each with an empty list or null."""
    # Not an empty text, on which ONNX Runtime before 1.28 crashes with a classifier that release 0.1 exported.
    second = ["a"] if runner.spec.takes_pairs else []
    usual = runner.answer(SplitText("a", ["a"], second, None), options)
    return {key: [] if isinstance(value, list) else None for key, value in usual.items()}


def line_rows(
    runner: Runner,
    source: BufferedIOBase,
    name: str,
    *,
    encoding: str | None,
    jsonl: bool,
    pretokenized: bool,
    skip_errors: bool,
) -> Iterator[list[InputRow]]:
    """The lines that have arrived, each time that some have."""
    number = 0
    for lines in arrived_lines(source, name, encoding, "surrogateescape" if skip_errors else "strict"):
        rows = []
        for line in lines:
            number += 1
            if jsonl and not line.strip():
                continue
            record: dict[str, Any] = {}
            try:
                if skip_errors and UNDECODED.search(line):
                    raise InputError("this line is not in the encoding of the others. Fix it, or give --encoding.")
                text: Text = line
                if jsonl:
                    record = _parse_object(line)
                    text = _text_of(record, runner)
                rows.append(InputRow(record, runner.split(text, pretokenized)))
            except InputError as error:
                rows.append(InputRow(record, error=f"{name}, line {number}: {error}"))
        yield rows


def _parse_object(line: str) -> dict[str, Any]:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid JSON ({error}). Give one object a line, or leave --jsonl out.") from None
    if not isinstance(record, dict):
        raise InputError('expected an object with a string under "text".')
    return record


def _text_of(record: dict[str, Any], runner: Runner) -> Text:
    takes_words = runner.kind.per_word
    if takes_words and "text" not in record and isinstance(record.get("tokens"), list):
        return record["tokens"]
    if not isinstance(record.get("text"), str):
        wanted = 'a string under "text", or a list under "tokens"' if takes_words else 'a string under "text"'
        raise InputError(f"expected an object with {wanted}. For another key, give --text-column.")
    if runner.spec.takes_pairs and "text_pair" in record:
        return record["text"], record["text_pair"]
    return record["text"]


def _json_line(result: dict[str, Any]) -> bytes:
    line = _encode(result)
    if not line.isascii():
        line = _CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", line)
    return f"{line}\n".encode(errors="backslashreplace")


def _merged(record: dict[str, Any], answer: Answer, reserved: list[str]) -> dict[str, Any]:
    """An input key that answers may have, such as a gold `label`, is kept as `input_label`, in a bad row too."""
    if not record:
        return answer
    kept = dict(record)
    for key in reserved:
        if key not in record or (key == "tokens" and record[key] == answer.get(key)):
            continue
        name = key
        while name in kept:
            name = f"input_{name}"
        kept[name] = kept.pop(key)
    return kept | answer


def _as_text(value: object) -> str:
    """A cell of a type that JSON lacks."""
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return str(value)


_encode = json.JSONEncoder(ensure_ascii=False, default=_as_text).encode
