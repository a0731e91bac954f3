"""Files of word pairs, analogies and multiple choices, told apart by what they hold."""

import math
import os
import re
from collections.abc import Callable
from dataclasses import dataclass

from ..core.errors import InputError
from ..files.hub import local_path
from ..files.streams import open_stream
from ..files.text import decoded, lines

_SCORE_COLUMNS = ("simlex999", "human (mean)", "score", "similarity", "sim", "mean")
_QUOTED = re.compile(r'^"(.*)"$')
_FORMS = {
    "pairs": "two words and a score, as in `cat dog 7.5`",
    "analogies": "four words, as in `Athens Greece Oslo Norway`",
    "choices": "a word, its synonym and the wrong choices, as in `big | large | red | slow`",
}


@dataclass(frozen=True)
class Questions:
    """`kind` is pairs, analogies or choices. `items` are the words of each; only pairs have `scores`."""

    name: str
    kind: str
    items: list[list[str]]
    scores: list[float]


def read_questions(source: str | os.PathLike[str]) -> Questions:
    path, label = local_path(source), os.fspath(source)
    if not path.exists() or path.is_dir():
        raise InputError(f"{label} is not a file. Give a file of word pairs, analogies or choices.")
    with open_stream(path, label, None) as stream:
        numbered = [(number, line.strip()) for number, line in enumerate(lines(decoded(stream)), 1)]
    rows = [(number, _fields(line)) for number, line in numbered if line and not line.startswith(("#", ": "))]
    if not rows:
        raise InputError(f"{label} is empty. Write on each line {_FORMS['pairs']}.")
    second = rows[min(1, len(rows) - 1)]  # the first may be a header
    scored = all(len(fields) == 3 and _is_number(fields[2]) for _, fields in (second, *rows[1:]))
    if "|" in numbered[second[0] - 1][1] and not scored:
        kind = "choices"
    elif len(second[1]) == 4 and not any(_is_number(field) for field in second[1][2:]):
        kind = "analogies"
    else:
        kind, rows = "pairs", _without_row_numbers(rows)
    column = 2
    if kind == "pairs" and len(header := rows[0][1]) > 2 and len(rows) > 1 and not any(map(_is_number, header[2:])):
        names = [name.lower() for name in header]
        column = next((names.index(name, 2) for name in _SCORE_COLUMNS if name in names[2:]), column)
        rows = rows[1:]
    fits: dict[str, Callable[[list[str]], bool]] = {
        "pairs": lambda fields: len(fields) > column and all(fields[:2]) and _is_number(fields[column]),
        "analogies": lambda fields: len(fields) == 4 and all(fields),
        "choices": lambda fields: len(fields) >= 3 and all(fields),
    }
    for number, fields in rows:
        if not fits[kind](fields):
            raise InputError(f"{label}, line {number}: found {numbered[number - 1][1][:80]!r}. Write {_FORMS[kind]}.")
    if kind == "pairs":
        return Questions(path.name, kind, [row[:2] for _, row in rows], [float(row[column]) for _, row in rows])
    return Questions(path.name, kind, [row for _, row in rows], [])


def _fields(line: str) -> list[str]:
    for separator in "|\t,;":
        if line.count(separator) >= (1 if separator == "|" else 2):
            fields = line.split(separator)
            break
    else:
        fields = re.split(r"[ \t]+", line)
    return [_QUOTED.sub(r"\1", field.strip()) for field in fields]


def _without_row_numbers(rows: list[tuple[int, list[str]]]) -> list[tuple[int, list[str]]]:
    """pandas and R number the rows, and may give that column no place in the header."""
    body = [fields for _, fields in rows[1:] or rows]
    if not all(len(fields) > 3 and fields[0].isdecimal() for fields in body) or all(_is_number(f[2]) for f in body):
        return rows
    short_header = len(rows[0][1]) < len(body[0])
    return rows[:short_header] + [(number, fields[1:]) for number, fields in rows[short_header:]]


def _is_number(text: str) -> bool:
    try:
        return any(map(str.isdigit, text)) and math.isfinite(float(text))
    except ValueError:
        return False
