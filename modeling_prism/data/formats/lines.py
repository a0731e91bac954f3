"""Formats with an example on each line: fastText's, a label and its text, tagged words, and inline entities."""

import re
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from ...core.errors import InputError
from ...files.messages import listing, quote, warn
from ..base import MAJORITY, SAMPLE_ROWS, Content, Examples, Origin, ReadOptions, Records
from ..columns import LABEL_NAMES, TEXT_NAMES, header_separator, named, plain_name
from ..delimited import evenness, split_rows
from ..entities import inline_types
from ..records import examples_from, labelled_texts
from ..schemes import are_parts_of_speech, marks_spans
from ..sentences import TokenRows, choose_token_columns, group_tokens

_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s?")
_QUOTED_LINE = re.compile(r'"__label__(?:[^"]|"")*+"')
_LABEL_ALONE = re.compile(r"(?<!\S)__label__[^\s,;]+(?!\S)")  # not the first cell of a CSV row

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

_JOINERS = "|/_\\:"
_USUAL_JOINERS = "|/"  # with the others, the tags must be of a known kind
# This share of the words must have a tag. The others are then reported.
_MOSTLY_TAGGED = 0.8
_FEWEST_WORDS_A_LINE = 2  # on average. A file with fewer has a word a line


# fastText's supervised format: a text with its `__label__name` before or after it.


def _unquoted(line: str) -> str:
    """A line as it was before pandas saved it as a table's only column."""
    return line[1:-1].replace('""', '"') if _QUOTED_LINE.fullmatch(line) else line


def is_fasttext(content: Content, options: ReadOptions) -> bool:
    lines = [_unquoted(line) for line in content.head if line.strip()]
    labelled = sum(bool(_LABEL_ALONE.search(line)) for line in lines)
    return 2 * labelled >= len(lines) and not header_separator(content.head, options)


def read_fasttext(content: Content, options: ReadOptions) -> Examples:
    if (options.text_column, options.text_pair_column, options.label_column) != (None, None, None):
        raise InputError(f"{content.source} is in fastText's format, which has no columns. Leave out the column flags.")
    lines = {number: _unquoted(line) for number, line in content.lines() if line.strip()}
    labels = [list(dict.fromkeys(_FASTTEXT_LABEL.findall(line))) for line in lines.values()]
    texts = [_FASTTEXT_LABEL.sub("", line) for line in lines.values()]
    return labelled_texts({"text": texts}, labels, Origin(content.source, list(lines)))


# A text whose first word is its label, as in TREC's questions. Or else its last word.


def is_label_and_text(content: Content, options: ReadOptions) -> bool:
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
    if options.text_pair_column is not None or header_separator(head, options):
        return None
    shares = evenness(head)
    if shares["\t"] > MAJORITY:
        return None
    best_share = max(shares.values())
    has_only_prose_marks = not any(map(_SEPARATOR_IN_A_WORD.search, head))
    if best_share >= _EVEN_AS_A_TABLE and not has_only_prose_marks:
        return None

    filled = [line for _, line in content.lines() if line.strip()]
    sample = filled[:: 1 + len(filled) // SAMPLE_ROWS]  # from all over the file, which may be sorted by label
    candidates = {}
    for side in (1, 2):
        if _is_header(filled[0], side):
            return side
        rows = [_cut(line, side) for line in sample]
        words = [label for label, text in rows if text and _LABEL.fullmatch(label)]
        if len(words) >= _MOSTLY_FITTING * len(sample):
            candidates[side] = Counter(words)
    if best_share >= _EVEN_AS_A_TABLE:  # "good film, 1" is a table's row, and "1 good, long film" is not
        return 1 if 1 in candidates and _are_plainly_labels(candidates[1]) and options.label_column is None else None
    if options.label_column is not None:
        return next((side for side in candidates if str(side) == str(options.label_column)), None)

    plain = [side for side, words in candidates.items() if _are_plainly_labels(words)]
    if plain or best_share > MAJORITY:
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


def read_label_and_text(content: Content, options: ReadOptions) -> Examples:
    side = _label_side(content, options)
    assert side is not None
    lines = {number: line for number, line in content.lines() if line.strip()}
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


# A sentence with each word's tags joined to it: `word/TAG`, `word_TAG` or `word|POS|tag`.


class _Form(NamedTuple):
    joiner: str
    tags_each: int
    word_a_line: bool


def is_tagged_words(content: Content, options: ReadOptions) -> bool:
    return _find_form(content.head) is not None and not header_separator(content.head, options)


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


def read_tagged_words(content: Content, options: ReadOptions) -> Examples:
    form = _find_form(content.head)
    assert form is not None
    joiner, tags_each, word_a_line = form
    rows = TokenRows(content.source)
    for number, line in rows.filled(content.lines()):
        if _is_comment(line) or not word_a_line:
            rows.in_sentence = False
        if _is_comment(line):
            continue
        for item in _words(line):
            word, *tags = item.rsplit(joiner, tags_each)  # from the right, since the word may hold the joiner
            if len(tags) < tags_each or not word or not tags[-1]:
                example = joiner.join(["word", *["TAG"] * tags_each])
                raise InputError(
                    f"{content.source}, line {number}: {quote(item)} is not of the form {example}, as the others are. "
                    "Give it its tag."
                )
            rows.add(number, [word.replace("\\/", "/"), *tags])  # the Penn Treebank escapes a slash

    columns = rows.take_columns([str(place + 1) for place in range(1 + tags_each)])
    options = replace(options, text_column=options.text_column or 1)
    chosen = choose_token_columns(content.source, columns, rows.starts, options)
    tokens, tags = columns[chosen["text_column"]], columns[chosen["label_column"]]
    examples = group_tokens(tokens, tags, rows.starts, rows.origin)
    return replace(examples, chosen=chosen, token_lines=False)


# A text with its entities marked, as in "<PER>Ana</PER> left".


def is_inline_entities(content: Content, options: ReadOptions) -> bool:
    lines = [line for line in content.head if line.strip()]
    if 10 * sum("</" in line and bool(inline_types([line])) for line in lines) < len(lines) or header_separator(
        lines, options
    ):
        return False
    shares = evenness(lines)
    for separator in (mark for mark in shares if shares[mark] >= _EVEN_AS_A_TABLE):
        rows = [line.split(separator) for line in lines]
        has_classes = any(2 * len({row[side] for row in rows}) <= len(rows) for side in (0, -1))
        if separator == "\t" or has_classes or named(rows[0], TEXT_NAMES):
            return False
    return True


def read_inline_entities(content: Content, options: ReadOptions) -> Examples:
    lines = {number: line for number, line in content.lines() if line.strip()}
    if plain_name(content.head[0]) in TEXT_NAMES:  # a table of one column
        lines = {row.number: "".join(row.cells) for row in list(split_rows(lines.items(), None, content.head))[1:]}
    return examples_from(Records({"text": list(lines.values())}, Origin(content.source, list(lines))), options)
