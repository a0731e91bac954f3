"""fastText's supervised format: a text a line, with its `__label__name` before or after it."""

import re

from ...core.errors import InputError
from ..base import Examples, Origin, ReadOptions
from ..content import Content
from ..records import labelled_texts
from . import delimited

_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s?")
_QUOTED_LINE = re.compile(r'"__label__(?:[^"]|"")*+"')
_LABEL_ALONE = re.compile(r"(?<!\S)__label__[^\s,;]+(?!\S)")  # not the first cell of a CSV row


def _unquoted(line: str) -> str:
    """A line as it was before pandas saved it as a table's only column."""
    return line[1:-1].replace('""', '"') if _QUOTED_LINE.fullmatch(line) else line


def recognise(content: Content, options: ReadOptions) -> bool:
    lines = [_unquoted(line) for line in content.head if line.strip()]
    labelled = sum(bool(_LABEL_ALONE.search(line)) for line in lines)
    return 2 * labelled >= len(lines) and not delimited.has_header(content.head, options)


def read(content: Content, options: ReadOptions) -> Examples:
    if (options.text_column, options.text_pair_column, options.label_column) != (None, None, None):
        raise InputError(f"{content.source} is in fastText's format, which has no columns. Leave out the column flags.")
    lines = {number: _unquoted(line) for number, line in enumerate(content.lines, 1) if line.strip()}
    labels = [list(dict.fromkeys(_LABEL.findall(line))) for line in lines.values()]
    texts = [_LABEL.sub("", line) for line in lines.values()]
    return labelled_texts({"text": texts}, labels, Origin(content.source, list(lines)))
