"""A text a line, whose first word is its label, as in TREC's questions. Or else its last word."""

import re
from collections import Counter
from dataclasses import replace

from ...core.errors import InputError
from ...files.messages import listing, warn
from ..base import MAJORITY, Examples, Origin, ReadOptions
from ..columns import LABEL_NAMES, SAMPLE_ROWS, TEXT_NAMES, plain_name
from ..content import Content
from ..records import labelled_texts
from . import delimited

_LABEL = re.compile(r"""[^,;|"]*[^\W_][^,;|"]*(?<![.!?])""")
# What the words of prose don't look like: "1", "-1", "SPAM", "LOC:city", "card_lost", "[spam]".
_PLAINLY_A_LABEL = re.compile(r"[-+]?[\d.]+|[^a-z]*[A-Z]{2}[^a-z]*|.+[:_].*|\[.+\]")
_SEPARATOR_IN_A_WORD = re.compile(r'[,;]\S|[|"]')
# Sentences without labels may start with few different words too.
_OPENERS = frozenset({"the", "a", "an", "i", "we", "it", "this", "what", "how", "who", "where", "why", "is", "can"})
# Lines that a separator cuts this evenly are likely a table.
_EVEN_AS_A_TABLE = 0.9
_MOSTLY_FITTING = 0.9
_REPEATS_OF_A_LABEL = 1.5  # lines, on average. Ids look like labels, but have one
_MOST_RARE_LABELS = 0.05  # the share of lines whose label no other has. Of prose's first words, it is over a tenth


def recognise(content: Content, options: ReadOptions) -> bool:
    return _label_side(content, options) is not None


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


def _label_side(content: Content, options: ReadOptions) -> int | None:
    """1 if the labels come first, and 2 if they come last."""
    head = content.head
    if options.text_pair_column is not None or delimited.has_header(head, options):
        return None
    shares = delimited.evenness(head)
    if shares["\t"] > MAJORITY:
        return None
    evenness = max(shares.values())
    has_only_prose_marks = not any(map(_SEPARATOR_IN_A_WORD.search, head))
    if evenness >= _EVEN_AS_A_TABLE and not has_only_prose_marks:
        return None

    filled = [line for line in content.lines if line.strip()]
    sample = filled[:: 1 + len(filled) // SAMPLE_ROWS]  # from all over the file, which may be sorted by label
    candidates = {}
    for side in (1, 2):
        if _is_header(filled[0], side):
            return side
        rows = [_cut(line, side) for line in sample]
        words = [label for label, text in rows if text and _LABEL.fullmatch(label)]
        if len(words) >= _MOSTLY_FITTING * len(sample):
            candidates[side] = Counter(words)
    if evenness >= _EVEN_AS_A_TABLE:  # "good film, 1" is a table's row, and "1 good, long film" is not
        return 1 if 1 in candidates and _are_plainly_labels(candidates[1]) and options.label_column is None else None
    if options.label_column is not None:
        return next((side for side in candidates if str(side) == str(options.label_column)), None)

    plain = [side for side, words in candidates.items() if _are_plainly_labels(words)]
    if plain or evenness > MAJORITY:
        return next(iter(plain), None)
    return next((side for side, words in candidates.items() if _could_be_labels(words)), None)


def _are_plainly_labels(words: Counter[str]) -> bool:
    could_be_ids = any(character.isdigit() for word in words for character in word)
    recur = words.total() >= _REPEATS_OF_A_LABEL * len(words) if could_be_ids else words.total() > len(words)
    return len(words) > 1 and recur and all(map(_PLAINLY_A_LABEL.fullmatch, words))


def _could_be_labels(words: Counter[str]) -> bool:
    once = sum(times == 1 for times in words.values())
    is_prose = len(_OPENERS.intersection(map(str.lower, words))) > 1  # one may be a label, as in "a", "b", "c"
    return len(words) > 1 and once <= _MOST_RARE_LABELS * words.total() and not is_prose


def read(content: Content, options: ReadOptions) -> Examples:
    side = _label_side(content, options)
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
