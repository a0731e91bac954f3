"""A text a line, whose first word is its label, as in TREC's questions. Or else its last word."""

import re
from dataclasses import replace

from ...core.errors import InputError
from ..columns import LABEL_NAMES, TEXT_NAMES, plain_name
from ..content import Content
from ..examples import Examples, Origin, ReadOptions, listing, warn
from ..records import labelled_texts
from . import delimited

_LABEL = re.compile(r"""[^,;|"]*[^\W_][^,;|"]*(?<![.!?])""")
# What the words of prose don't look like: "1", "-1", "SPAM", "LOC:city", "card_lost", "[spam]".
_PLAINLY_A_LABEL = re.compile(r"[-+]?[\d.]+|[^a-z]*[A-Z]{2}[^a-z]*|.+[:_].*|\[.+\]")
# Lines that a separator cuts this evenly are a table, whatever their first words are.
_EVEN_AS_A_TABLE = 0.9
_MOSTLY_FITTING = 0.9
# How many lines each label must have on average: if it plainly is one, and if it is a word like any other.
_REPEATS_OF_A_LABEL, _REPEATS_OF_A_WORD = 1.5, 3


def recognise(content: Content, options: ReadOptions) -> bool:
    return _label_side(content.head, options) is not None


def _cut(line: str, side: int) -> tuple[str, str]:
    """The label and the text. `side` is the label's column: 1 or 2."""
    if side == 1:
        label, *text = line.split(maxsplit=1)
    else:
        *text, label = line.rsplit(maxsplit=1)
    return label, "".join(text)


def _is_header(line: str, side: int) -> bool:
    label, text = _cut(line, side)
    return plain_name(label) in LABEL_NAMES and plain_name(text) in TEXT_NAMES


def _label_side(head: list[str], options: ReadOptions) -> int | None:
    """1 if the labels come first, and 2 if they come last."""
    if options.text_pair_column is not None or delimited.has_header(head, options):
        return None
    shares = delimited.evenness(head)
    if shares["\t"] > 0.5 or max(shares.values()) >= _EVEN_AS_A_TABLE:
        return None
    lines = [line for line in head if line.strip()]
    is_table = max(shares.values()) > 0.5
    for side in (1, 2):
        if _is_header(lines[0], side):
            return side
        rows = [_cut(line, side) for line in lines]
        rows = [(label, text) for label, text in rows if text and _LABEL.fullmatch(label)]
        if len(rows) < _MOSTLY_FITTING * len(lines):
            continue
        if options.label_column is not None:
            if str(options.label_column) == str(side):
                return side
        elif _are_labels([label for label, _ in rows], words_too=not is_table):
            return side
    return None


def _are_labels(words: list[str], *, words_too: bool) -> bool:
    distinct = set(words)
    if len(distinct) < 2:
        return False
    if all(map(_PLAINLY_A_LABEL.fullmatch, distinct)):
        return len(words) >= _REPEATS_OF_A_LABEL * len(distinct)
    # Sentences without labels may start with few different words too, but those have a capital: "What", "How".
    words_too = words_too and not any(map(str.istitle, distinct))
    return words_too and len(words) >= _REPEATS_OF_A_WORD * len(distinct) and min(map(words.count, distinct)) > 1


def read(content: Content, options: ReadOptions) -> Examples:
    side = _label_side(content.head, options)
    assert side is not None
    lines = {number: line for number, line in enumerate(content.iter_lines(), 1) if line.strip()}
    has_header = _is_header(content.head[0], side)
    if has_header:
        del lines[min(lines)]
    if not lines:
        raise InputError(f"{content.source} has no rows of data. Add some examples.")
    labels, texts = zip(*(_cut(line, side) for line in lines.values()), strict=True)

    is_sure = has_header or options.label_column is not None or all(map(_PLAINLY_A_LABEL.fullmatch, set(labels)))
    if not is_sure:
        warn(
            f"{content.source}: the {'first' if side == 1 else 'last'} word of each line was read as its label "
            f"({listing(list(dict.fromkeys(labels)), 5)}). Set --label-column {side} to be sure."
        )
    examples = labelled_texts({"text": list(texts)}, list(labels), Origin(content.source, list(lines)))
    return replace(examples, chosen={"label_column": str(side), "text_column": "2" if side == 1 else "1"})
