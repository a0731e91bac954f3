"""CoNLL-U, the format of Universal Dependencies. The tag is UPOS unless another column is asked for."""

import re
import sys
from array import array
from dataclasses import replace

from ...core.errors import InputError
from ...files.messages import count, quote, warn
from ..base import MAJORITY, Examples, NoLabelsError, Origin, ReadOptions
from ..columns import asked_token_columns
from ..content import Content
from ..sentences import group_tokens, token_lines

_NAMES = ["id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc"]
_DECLARATION = "# global.columns ="
_ENTITY = re.compile(r"(?:^|\|)(?:name|ner?|ner_?tag)=([^|]+)", re.IGNORECASE)
_ID = re.compile(r"\d+([-.]\d+)?")


def _names(content: Content) -> list[str]:
    first = content.head[0]
    return first.removeprefix(_DECLARATION).lower().split() if first.startswith(_DECLARATION) else _NAMES


def _separator(content: Content) -> str | None:
    """A tab, or any white space in a file whose tabs an editor has replaced."""
    return "\t" if any("\t" in line for line in content.head) else None


def recognise(content: Content, options: ReadOptions) -> bool:
    names, separator = _names(content), _separator(content)
    rows = [line.rstrip().split(separator) for line in content.head if line.strip() and not line.startswith("#")]
    if names is not _NAMES:
        return names[:2] == ["id", "form"]
    fitting = list(filter(_is_word_row, rows))
    return len(fitting) >= MAJORITY * len(rows) and any("_" in row for row in fitting)


def _is_word_row(row: list[str]) -> bool:
    if len(row) != len(_NAMES):
        return False
    head = row[_NAMES.index("head")]
    return bool(_ID.fullmatch(row[0])) and (head == "_" or head.isdigit())


def read(content: Content, options: ReadOptions) -> Examples:
    source, names = content.source, _names(content)
    asked, separator = asked_token_columns(source, names, options), _separator(content)
    cells: list[str] = []
    numbers = array("I")
    starts: list[int] = []
    opening = False
    for number, line, opens in token_lines(content.iter_lines()):
        fields = line.rstrip().split(separator)
        if len(fields) != len(names):
            raise InputError(
                f"{source}, line {number}: {count(len(fields), 'column')} where {len(names)} are expected. "
                "CoNLL-U separates them with tabs, and writes an empty one as _."
            )
        if not _ID.fullmatch(fields[0]):
            raise InputError(f"{source}, line {number}: {quote(fields[0])} is not a word's number. Fix that line.")
        opening |= opens
        if fields[0].isdecimal():  # neither a range (2-3) nor an empty node (1.1) is a word
            if opening:
                starts.append(len(numbers))
                opening = False
            cells += map(sys.intern, fields)  # equal cells are one object
            numbers.append(number)

    columns = {name: cells[place :: len(names)] for place, name in enumerate(names)}
    cells.clear()
    candidates = [asked["label_column"]] if "label_column" in asked else [n for n in ("upos", "xpos") if n in names]
    filled = [name for name in candidates if set(columns[name]) - {"_"}]
    if not filled:
        raise NoLabelsError(f"{source} has no tags in {' or '.join(candidates) or 'upos'}. Set --label-column.")
    if filled[0] != candidates[0]:
        warn(f"{source} has no UPOS tags, so its XPOS tags were read. To choose, set --label-column.")
    chosen = {"text_column": asked.get("text_column", "form"), "label_column": filled[0]}
    origin, tags = Origin(source, numbers), [tag.strip() for tag in columns[filled[0]]]
    if filled[0] == "misc":
        tags = _entity_tags(tags)
    if filled[0] == "upos":
        gaps = [row for row, tag in enumerate(tags) if tag == "_"]
        origin.warn(gaps, f"{count(len(gaps), 'word')} without a UPOS tag, kept with the tag '_'.")
    return replace(group_tokens(columns[chosen["text_column"]], tags, starts, origin), chosen=chosen)


def _entity_tags(misc: list[str]) -> list[str]:
    """The entity tags that some treebanks keep among MISC's other attributes, as in "name=B-PER|SpaceAfter=No"."""
    found = list(map(_ENTITY.search, misc))
    return [entity[1] if entity else "O" for entity in found] if any(found) else misc
