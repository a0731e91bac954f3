"""A reader for each format of corpus. To add one, write a function and list it in `FORMATS`."""

import csv
import json
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import IntEnum
from typing import Any, NamedTuple

from ...core.errors import InputError
from ...core.words import valid_unicode
from ...files.text import lines
from .parsing import Tree

_LONGEST = 8192  # characters in a passage: a longer line comes in several
_LAST_SPACE = re.compile(r".*\s", re.DOTALL)
_NO_WORDS = Tree([], [], [])


class End(IntEnum):
    """What follows a passage. Windows stay within a line. The end of a document also ends a line."""

    LINE = -1
    DOCUMENT = -2


class Passage(NamedTuple):
    content: str | Tree
    end: End | None  # None where the line goes on


def _cut(text: str) -> Iterator[str]:
    """Pieces that end with a sentence, else at white space, else anywhere. The last may be empty."""
    start = 0
    while len(text) - start > _LONGEST:
        full_stop = text.rfind(". ", start, start + _LONGEST)
        if full_stop >= 0:
            stop = full_stop + len(". ")
        else:
            space = _LAST_SPACE.match(text, start, start + _LONGEST)
            stop = space.end() if space else start + _LONGEST
        yield text[start:stop]
        start = stop
    yield text[start:]


def _line(text: str) -> Iterator[Passage]:
    *pieces, last = _cut(text)
    yield from (Passage(piece, None) for piece in pieces)
    yield Passage(last, End.LINE)


def read_text(blocks: Iterable[str], label: str, column: str) -> Iterator[Passage]:
    """An empty line ends a document. No line is ever held whole."""
    rest, in_line, in_document = "", False, False
    for block in blocks:
        *whole, rest = (rest + block).split("\n")
        for line in whole:
            if in_line or line.strip():
                yield from _line(line)
                in_line, in_document = False, True
            elif in_document:
                yield Passage("", End.DOCUMENT)
                in_document = False
        *pieces, rest = _cut(rest)
        yield from (Passage(piece, None) for piece in pieces)
        in_line = in_line or bool(pieces)
    if in_document or in_line or rest.strip():
        yield Passage(rest, End.DOCUMENT)


def read_records(records: Iterable[tuple[int, Any]], label: str, column: str, unit: str = "line") -> Iterator[Passage]:
    """Each numbered record is a document."""
    nulls = 0
    for number, record in records:
        if not isinstance(record, Mapping) or column not in record:
            found = f"It has: {', '.join(map(str, record))}" if isinstance(record, Mapping) else "It is not an object"
            raise InputError(
                f"{label}, {unit} {number} has no field {column!r}. {found}. Name the text's field with --text-column."
            )
        text = record[column]
        if text is None:
            nulls += 1
        elif not isinstance(text, str):
            raise InputError(
                f"{label}, {unit} {number}: {column!r} holds a {type(text).__name__}, not a string. "
                "Name the text's field with --text-column."
            )
        elif text.strip():
            for line in filter(str.strip, valid_unicode(text).split("\n")):
                yield from _line(line)
            yield Passage("", End.DOCUMENT)
    if nulls:
        warnings.warn(f"{label}: {column!r} is null in {nulls:,} of the records, which are left out.", stacklevel=2)


def read_json_lines(blocks: Iterable[str], label: str, column: str) -> Iterator[Passage]:
    def records() -> Iterator[tuple[int, Any]]:
        for number, line in enumerate(lines(blocks), 1):
            if not line.strip():
                continue
            try:
                record = json.loads(line)
            except (ValueError, RecursionError) as error:
                raise InputError(
                    f"{label}, line {number} is not valid JSON ({getattr(error, 'msg', error)}). "
                    f'Write one object on each line, as in {{"{column}": "..."}}.'
                ) from error
            yield number, record

    return read_records(records(), label, column)


def read_csv(blocks: Iterable[str], label: str, column: str) -> Iterator[Passage]:
    def records() -> Iterator[tuple[int, Any]]:
        reader = csv.reader((f"{line}\n" for line in lines(blocks)), strict=True)
        usual_limit = csv.field_size_limit(2**31 - 1)
        try:
            names = next(reader, [])
            for row in filter(None, reader):
                if len(row) != len(names):
                    raise csv.Error(f"{len(row)} fields under a header of {len(names)}")
                yield reader.line_num, dict(zip(names, row, strict=True))
        except csv.Error as error:
            raise InputError(
                f"{label}, line {reader.line_num} is not valid CSV ({error}). Check its quotes."
            ) from error
        finally:
            csv.field_size_limit(usual_limit)

    return read_records(records(), label, column)


def read_conllu(blocks: Iterable[str], label: str, column: str) -> Iterator[Passage]:
    """A sentence is a line, and `# newdoc` starts a document. Multiword ranges and empty nodes are not words."""
    rows: list[tuple[int, list[str]]] = []
    in_document = False
    for number, line in enumerate(lines(blocks), 1):
        fields = line.split("\t")
        if line.startswith("#") or not line.strip():
            if rows and not line.strip():
                yield Passage(_tree(rows, label), End.LINE)
                rows, in_document = [], True
            if in_document and line.startswith("# newdoc"):
                yield Passage(_NO_WORDS, End.DOCUMENT)
                in_document = False
        elif len(fields) != 10:
            raise InputError(f"{label}, line {number} has {len(fields)} fields. CoNLL-U has 10, separated by tabs.")
        elif "-" not in fields[0] and "." not in fields[0]:
            rows.append((number, fields))
    if rows or in_document:
        yield Passage(_tree(rows, label), End.DOCUMENT)


def _tree(rows: list[tuple[int, list[str]]], label: str) -> Tree:
    heads = []
    for position, (number, fields) in enumerate(rows, 1):
        if fields[0] != str(position):
            raise InputError(
                f"{label}, line {number}: word {fields[0]!r} stands where word {position} should. "
                "Number each sentence's words from 1, and end it with an empty line."
            )
        head = "0" if fields[6] == "_" else fields[6]
        if not head.isdecimal() or int(head) > len(rows):
            raise InputError(
                f"{label}, line {number}: the head {head!r} is not in a sentence of {len(rows)} words. "
                "Give the governor's number, or 0 for the root."
            )
        heads.append(int(head) - position if int(head) else 0)
    return Tree([fields[1] for _, fields in rows], heads, [fields[7] for _, fields in rows])


# By the file's suffix. Any other file is plain text.
FORMATS: dict[str, Callable[[Iterable[str], str, str], Iterator[Passage]]] = {
    ".jsonl": read_json_lines,
    ".ndjson": read_json_lines,
    ".json": read_json_lines,
    ".csv": read_csv,
    ".conllu": read_conllu,
}
