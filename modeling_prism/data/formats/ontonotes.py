"""OntoNotes in the columns of CoNLL-2012, whose entities are in brackets: "(ORG*", "*", "*)"."""

import re
import sys
from dataclasses import replace

from ...core.errors import InputError
from ...files.messages import quote
from ..base import Examples, Origin, ReadOptions
from ..columns import asked_token_columns
from ..content import Content
from ..sentences import group_tokens, token_lines

_NAMES = ["document", "part", "number", "word", "pos", "parse", "lemma", "frameset", "sense", "speaker", "ner"]
_ENTITY = re.compile(r"\([^()*]+(?:\*\)?|\))|\*\)?")


def _is_row(fields: list[str]) -> bool:
    return len(fields) >= len(_NAMES) and fields[2].isdecimal() and bool(_ENTITY.fullmatch(fields[len(_NAMES) - 1]))


def recognise(content: Content, options: ReadOptions) -> bool:
    rows = [line.split() for line in content.head if line.strip() and not line.startswith("#")]
    return 2 * sum(map(_is_row, rows)) > len(rows)


def read(content: Content, options: ReadOptions) -> Examples:
    source = content.source
    chosen = {"text_column": "word", "label_column": "ner", **asked_token_columns(source, _NAMES, options)}
    rows: list[list[str]] = []
    numbers, starts = [], []
    for number, line, opens in token_lines(content.iter_lines()):
        fields = line.split()
        if not _is_row(fields):
            raise InputError(f"{source}, line {number}: its 11th column is not an entity's bracket or *. Fix it.")
        if opens:
            starts.append(len(rows))
        rows.append(list(map(sys.intern, fields[: len(_NAMES)])))  # equal cells are one object
        numbers.append(number)

    origin = Origin(source, numbers)
    tokens, tags = ([row[_NAMES.index(chosen[role])] for row in rows] for role in ("text_column", "label_column"))
    if set(tokens) == {"[WORD]"}:
        raise InputError(f"{source} is a skeleton file, without its words. Give the *_gold_conll file made from it.")
    if chosen["label_column"] == "ner":
        tags = _span_tags(tags, {*starts, len(rows)}, origin)
    return replace(group_tokens(tokens, tags, starts, origin), chosen=chosen)


def _span_tags(brackets: list[str], ends: set[int], origin: Origin) -> list[str]:
    tags, inside = [], ""
    for row, bracket in enumerate(brackets):
        opened, closes = bracket.strip("(*)"), bracket.endswith(")")
        if opened:
            tags.append(f"B-{opened}")
        else:
            tags.append(f"I-{inside}" if inside else "O")
        unpaired = (opened and inside) or (closes and tags[-1] == "O")
        inside = "" if closes else opened or inside
        if unpaired or (inside and row + 1 in ends):
            raise origin.error(row, f"the brackets don't pair up at {quote(bracket)}. Close each entity once.")
    return tags
