"""Files of word pairs, analogies and multiple choices, told apart by what they hold."""

import math
import os
import re
from collections.abc import Callable
from dataclasses import dataclass

from ..core.errors import InputError
from ..files.hub import local_path
from .word_lists import read_lines

_SCORE_COLUMNS = ("simlex999", "human (mean)", "score", "similarity", "sim", "mean")
_USUAL_COLUMN = 2  # of a pair's score, after its two words
_QUOTED = re.compile(r'^"(.*)"$')
_FORMS = {
    "pairs": "two words and a score, as in `cat dog 7.5`",
    "analogies": "four words, as in `Athens Greece Oslo Norway`",
    "choices": "a word, its synonym and the wrong choices, as in `big | large | red | slow`",
}

Rows = list[tuple[int, list[str]]]  # the number of each line, and its fields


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
    lines = dict(enumerate(map(str.strip, read_lines(source)), 1))
    rows = [(number, _fields(line)) for number, line in lines.items() if line and not line.startswith(("#", ": "))]
    if not rows:
        raise InputError(f"{label} is empty. Write on each line {_FORMS['pairs']}.")
    kind, column = _kind(rows, lines), _USUAL_COLUMN
    if kind == "pairs":
        rows, column = _without_header(_without_row_numbers(rows))
    fits: dict[str, Callable[[list[str]], bool]] = {
        "pairs": lambda fields: len(fields) > column and all(fields[:2]) and _is_number(fields[column]),
        "analogies": lambda fields: len(fields) == 4 and all(fields),
        "choices": lambda fields: len(fields) >= 3 and all(fields),
    }
    for number, fields in rows:
        if not fits[kind](fields):
            raise InputError(f"{label}, line {number}: found {lines[number][:80]!r}. Write {_FORMS[kind]}.")
    if kind == "pairs":
        return Questions(path.name, kind, [row[:2] for _, row in rows], [float(row[column]) for _, row in rows])
    return Questions(path.name, kind, [row for _, row in rows], [])


def _kind(rows: Rows, lines: dict[int, str]) -> str:
    body = rows[1:] or rows  # the first row may be a header
    number, first = body[0]
    scored = all(len(fields) == 3 and _is_number(fields[2]) for _, fields in body)
    if "|" in lines[number] and not scored:
        return "choices"
    if len(first) == 4 and not any(map(_is_number, first[2:])):
        return "analogies"
    return "pairs"


def _without_header(rows: Rows) -> tuple[Rows, int]:
    """The rows of pairs, and the column of their scores, which a header may name."""
    after_words = [name.lower() for name in rows[0][1][_USUAL_COLUMN:]]
    if len(rows) == 1 or not after_words or any(map(_is_number, after_words)):
        return rows, _USUAL_COLUMN
    for name in _SCORE_COLUMNS:
        if name in after_words:
            return rows[1:], _USUAL_COLUMN + after_words.index(name)
    return rows[1:], _USUAL_COLUMN


def _fields(line: str) -> list[str]:
    for separator in "|\t,;":
        if line.count(separator) >= (1 if separator == "|" else 2):
            fields = line.split(separator)
            break
    else:
        fields = re.split(r"[ \t]+", line)
    return [_QUOTED.sub(r"\1", field.strip()) for field in fields]


def _without_row_numbers(rows: Rows) -> Rows:
    """pandas and R number the rows, and may give that column no place in the header."""
    body = [fields for _, fields in rows[1:] or rows]
    starts_with_number = all(len(fields) > _USUAL_COLUMN + 1 and fields[0].isdecimal() for fields in body)
    if not starts_with_number:
        return rows
    if all(_is_number(fields[_USUAL_COLUMN]) for fields in body):  # so the numbers are the pairs' first words
        return rows
    shortened = [(number, fields[1:]) for number, fields in rows]
    if len(rows[0][1]) < len(body[0]):
        shortened[0] = rows[0]
    return shortened


def _is_number(text: str) -> bool:
    try:
        return any(map(str.isdigit, text)) and math.isfinite(float(text))
    except ValueError:
        return False
