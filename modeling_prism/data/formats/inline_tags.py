"""A sentence a line, with each word's tags joined to it: `word/TAG`, `word_TAG` or `word|POS|tag`."""

import sys
from array import array
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from ...core.errors import InputError
from ...files.messages import quote
from ..base import Examples, Origin, ReadOptions
from ..content import Content
from ..schemes import are_parts_of_speech, marks_spans
from ..sentences import group_tokens
from ..token_columns import choose_token_columns
from . import delimited

_JOINERS = "|/_\\:"
_USUAL_JOINERS = "|/"  # with the others, the tags must be of a known kind
# This share of the words must have a tag. The others are then reported.
_MOSTLY_TAGGED = 0.8
_FEWEST_WORDS_A_LINE = 2  # on average. A file with fewer has a word a line


class _Form(NamedTuple):
    joiner: str
    tags_each: int
    word_a_line: bool


def recognise(content: Content, options: ReadOptions) -> bool:
    return _find_form(content.head) is not None and not delimited.has_header(content.head, options)


def _words(line: str) -> list[str]:
    """Only tabs and plain spaces separate them, since a word may hold other white space."""
    return [word for word in line.replace("\t", " ").split(" ") if word]


def _is_comment(line: str) -> bool:
    return line.startswith("# ")


def _find_form(head: list[str]) -> _Form | None:
    lines = [_words(line) for line in head if line.strip() and not _is_comment(line)]
    items = [item for line in lines for item in line]
    word_a_line = len(items) == len(lines)
    if not items or (not word_a_line and len(items) < _FEWEST_WORDS_A_LINE * len(lines)):
        return None
    for joiner in "/" if word_a_line else _JOINERS:  # with "|", such a file is a table
        joined = [item for item in items if joiner in item[1:-1]]
        if len(joined) < _MOSTLY_TAGGED * len(items):
            continue
        is_usual = joiner in _USUAL_JOINERS
        tags_each = Counter(item.count(joiner) for item in joined).most_common(1)[0][0] if is_usual else 1
        tags = [item.rpartition(joiner)[2] for item in joined]
        are_known = marks_spans(tags) or are_parts_of_speech(map(str.upper, tags)) or "O" in tags
        recur = len(set(tags)) < len(tags)
        is_ragged = len(set(map(len, lines))) > 1  # a table's rows are even
        if are_known or (is_usual and recur and is_ragged):
            return _Form(joiner, tags_each, word_a_line)
    return None


def read(content: Content, options: ReadOptions) -> Examples:
    form = _find_form(content.head)
    assert form is not None
    joiner, tags_each, word_a_line = form
    cells: list[str] = []
    numbers = array("I")
    starts: list[int] = []
    between = True  # sentences
    for number, line in enumerate(content.iter_lines(), 1):
        if not line.strip() or _is_comment(line):
            between = True
            continue
        if between:
            starts.append(len(numbers))
        between = not word_a_line
        for item in _words(line):
            word, *tags = item.rsplit(joiner, tags_each)  # from the right, since the word may hold the joiner
            if len(tags) < tags_each or not word or not tags[-1]:
                example = joiner.join(["word", *["TAG"] * tags_each])
                raise InputError(
                    f"{content.source}, line {number}: {quote(item)} is not of the form {example}, as the others are. "
                    "Give it its tag."
                )
            word = word.replace("\\/", "/")  # the Penn Treebank escapes a slash
            cells += map(sys.intern, [word, *tags])  # equal cells are one object
            numbers.append(number)

    width = 1 + tags_each
    columns = {str(place + 1): cells[place::width] for place in range(width)}
    cells.clear()
    options = replace(options, text_column=options.text_column or 1)
    chosen = choose_token_columns(content.source, columns, starts, options)
    tokens, tags = columns[chosen["text_column"]], columns[chosen["label_column"]]
    examples = group_tokens(tokens, tags, starts, Origin(content.source, numbers))
    return replace(examples, chosen=chosen, token_lines=False)
