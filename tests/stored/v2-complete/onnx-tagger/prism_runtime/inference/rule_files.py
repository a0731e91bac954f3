"""Reading rules from a table, or from spaCy's phrase patterns. An ONNX export carries this file too."""

import csv
import json
import os
from collections.abc import Iterable, Iterator
from io import BytesIO
from typing import Any, NamedTuple

from ..core.errors import InputError
from ..files.hub import local_path
from .lines import BINARY_TABLES, COMPRESSED, IN_EXPORT, arrived_lines

_PHRASE_COLUMNS = ("phrase", "pattern", "text", "term", "word", "mention", "name", "entity")
_TYPE_COLUMNS = ("type", "label", "tag", "entity_type", "entity type", "entity_group", "category", "entity")
_NO_TYPE = ("", "o", "none")
_SAMPLE_LINES = 100  # enough to tell the separator from the commas in names

Cells = tuple[str, list[str]]  # a row's place, and its cells


class Rule(NamedTuple):
    place: str
    phrase: str
    entity_type: str  # empty for none


def read_rules(source: str | os.PathLike[str]) -> Iterator[Rule]:
    path = local_path(source)
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Can't read the rules in {source}: {error.strerror}.") from error
    if content.startswith(COMPRESSED):
        raise InputError(f"The rules in {source} are compressed. Unpack them.")
    if content.startswith(BINARY_TABLES):
        return _table_rules(_binary_rows(source))
    lines = [line for block in arrived_lines(BytesIO(content), str(source)) for line in block]
    filled = [(f"{source}, line {number}", line) for number, line in enumerate(lines, 1) if line.strip(" \t,;")]
    if not filled:
        return iter([])
    opening = "".join(line.strip() for _, line in filled[:2])
    if opening.startswith("{"):
        return (_pattern_rule(place, _parse_json(place, line)) for place, line in filled)
    if opening.removeprefix("[").lstrip().startswith("{"):
        patterns = _parse_json(str(source), "\n".join(lines))
        return (_pattern_rule(f"{source}, pattern {number}", each) for number, each in enumerate(patterns, 1))
    return _table_rules(_delimited_rows(filled))


def _rule(place: str, phrase: str, entity_type: str) -> Rule:
    if not phrase.strip():
        raise InputError(f"{place}: the phrase is empty. Fill it in, or delete the row.")
    entity_type = entity_type.strip()
    return Rule(place, " ".join(phrase.split()), "" if entity_type.lower() in _NO_TYPE else entity_type)


def _parse_json(place: str, text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{place}: not valid JSON ({error}).") from None


def _pattern_rule(place: str, record: Any) -> Rule:
    keys = record if isinstance(record, dict) else {}
    columns = _find_columns(list(keys))
    if columns is None:
        raise InputError(f'{place}: expected an object such as {{"label": "ORG", "pattern": "Acme Bank"}}.')
    values = list(keys.values())
    phrase, entity_type = values[columns[0]], values[columns[1]]
    if isinstance(phrase, list):
        raise InputError(f'{place}: this is a token pattern, and only phrases are read, as in "pattern": "Acme Bank".')
    if not isinstance(phrase, str) or not isinstance(entity_type, str | None):
        raise InputError(f"{place}: the phrase and its type must be strings.")
    return _rule(place, phrase, entity_type or "")


def _find_columns(header: list[str]) -> tuple[int, int] | None:
    """Where the phrase and the type are, if this row names both."""
    names = [name.strip().lower() for name in header]
    phrases = [names.index(name) for name in _PHRASE_COLUMNS if name in names]
    types = [names.index(name) for name in _TYPE_COLUMNS if name in names]
    return next(((phrase, kind) for phrase in phrases for kind in types if phrase != kind), None)


def _table_rules(rows: Iterable[Cells]) -> Iterator[Rule]:
    phrase_column, type_column, width = 0, 1, 2
    for number, (place, cells) in enumerate(rows):
        named = _find_columns(cells) if number == 0 else None
        if named is not None:
            phrase_column, type_column = named
            width = len(cells)
            continue
        if any(cell.strip() for cell in cells[width:]):
            raise InputError(
                f'{place}: {len(cells)} fields where {width} are expected. Put "double quotes" around a phrase that '
                "holds the separator. A table with more columns needs a header that names `phrase` and `type`."
            )
        cells = cells + [""] * (width - len(cells))  # editors drop the tab before an empty type
        yield _rule(place, cells[phrase_column], cells[type_column])


def _delimited_rows(lines: list[tuple[str, str]]) -> Iterator[Cells]:
    sample = [line for _, line in lines[:_SAMPLE_LINES]]
    lines_with = {separator: sum(separator in line for line in sample) for separator in ";,"}
    if any("\t" in line for line in sample):
        separator = "\t"
    elif any(lines_with.values()):
        separator = ";" if lines_with[";"] >= lines_with[","] else ","  # names hold commas, but seldom semicolons
    else:
        raise InputError(f"{lines[0][0]}: expected a phrase and its type (or `none`), separated by a tab or a comma.")
    for place, line in lines:
        yield place, _cells(place, line, separator)


def _cells(place: str, line: str, separator: str) -> list[str]:
    if '"' not in line:
        return line.split(separator)
    try:
        return next(csv.reader([line], delimiter=separator, strict=True, skipinitialspace=True))
    except csv.Error as error:
        if separator == "\t":  # such files often have no quoting, and then a quote is a part of the phrase
            return line.split(separator)
        raise InputError(f'{place}: bad quotes ({error}). Close them, and double any inside them ("").') from None


def _binary_rows(source: str | os.PathLike[str]) -> Iterator[Cells]:
    if IN_EXPORT:
        raise InputError(f"{source} is xlsx or Parquet, which an export's predict.py can't read. Save it as CSV.")
    from ..data.rows import open_table

    with open_table(source) as table:
        yield f"{source}, first row", table.columns
        for row in table:
            if row.error is not None:
                raise row.error
            cells = ["" if cell is None else str(cell) for cell in row.values.values()]
            if any(cell.strip() for cell in cells):
                yield f"{source}, {table.unit} {row.number}", cells
