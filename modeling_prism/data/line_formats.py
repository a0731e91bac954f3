"""Formats with an example on each line: fastText's, a label and its text, tagged words, inline entities and Rasa's."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from statistics import mode

from ..core.errors import InputError
from ..files.messages import listing, quote, warn
from .base import (
    MAJORITY,
    NEARLY_ALL,
    SAMPLE_ROWS,
    Content,
    Examples,
    Origin,
    Records,
    numbered_names,
    share,
)
from .binary import explaining_failure
from .columns import LABEL_NAMES, TEXT_NAMES, plain_name
from .conll import FIELD
from .delimited import evenness, split_rows
from .records import examples_from, labelled_texts
from .schemes import are_parts_of_speech, marks_spans
from .sentences import read_tokens, token_records
from .span_forms import inline_types
from .tables import sure_separator

_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s?")
_QUOTED_LINE = re.compile(r'"__label__(?:[^"]|"")*+"')
_LABEL_ALONE = re.compile(r'(?:^"|(?<!\S))__label__[^\s,;]+(?!\S)')  # not the first cell of a CSV row

_LABEL = re.compile(r"""[^,;|"]*[^\W_][^,;|"]*(?<![.!?])""")
# What the words of prose don't look like: "1", "-1", "SPAM", "LOC:city", "card_lost", "[spam]".
_PLAINLY_A_LABEL = re.compile(r"[-+]?[\d.]+|[^a-z]*[A-Z]{2}[^a-z]*|.+[:_].*|\[.+\]")
_SEPARATOR_IN_A_WORD = re.compile(r'[,;]\S|[|"]')
_EVEN_AS_A_TABLE = 0.9  # lines that a separator cuts this evenly are likely a table
_MOSTLY_FITTING = 0.9
_REPEATS_OF_A_LABEL = 1.5  # lines, on average. Ids look like labels, but have one
_MOST_RARE_LABELS = 0.05  # the share of lines whose label no other has. Of prose's first words, it is over a tenth
_OPENERS = frozenset({"the", "a", "an", "i", "we", "it", "this", "what", "how", "who", "where", "why", "is", "can"})

_JOINERS = "|/_\\:"
_USUAL_JOINERS = "|/"  # with the others, the tags must be of a known kind
_FEWEST_MARKED = 0.1  # of the lines, in a file of inline entities

_RASA_SECTION = re.compile(r"nlu:\s*(#.*)?")
# [Oslo](city), [Oslo]{"entity": "city"}, or a list of such objects.
_RASA_ENTITY = re.compile(
    r"\[([^\[\]]+)\](?:\(([^):]+)[^)]*\)|\[?\{[^\]]*?\"entity\"\s*:\s*\"([^\"]+)\"[^}]*\}(?:,\s*\{[^}]*\})*\]?)"
)


# fastText's supervised format: a text with its `__label__name` before or after it.


def is_fasttext(content: Content) -> bool:
    return share(_LABEL_ALONE.search, content.filled_head) >= MAJORITY


def read_fasttext(content: Content) -> Examples:
    options = content.options
    if options.text_column or options.text_pair_column or options.label_column:
        raise InputError(f"{content.source} is in fastText's format, which has no columns. Leave out the column flags.")
    lines, origin = content.filled_lines()
    texts, labels = [], []
    for line in lines:
        if _QUOTED_LINE.fullmatch(line):  # pandas saved it as a table's only column
            line = line[1:-1].replace('""', '"')
        texts.append(_FASTTEXT_LABEL.sub("", line))
        labels.append(_FASTTEXT_LABEL.findall(line))
    return labelled_texts({"text": texts}, labels, origin)


# A text whose first word is its label, as in TREC's questions. Or else its last word.


def is_label_and_text(content: Content) -> bool:
    return _label_side(content) is not None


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


def _label_side(content: Content) -> int | None:
    """1 if the labels come first, and 2 if they come last. Labels that look like prose must be asked for."""
    options = content.options
    shares = evenness(content.head)
    if options.text_pair_column is not None or shares["\t"] > MAJORITY:
        return None
    sides = [1, 2]
    if max(shares.values()) >= _EVEN_AS_A_TABLE:
        if options.label_column is not None or any(map(_SEPARATOR_IN_A_WORD.search, content.head)):
            return None
        sides = [1]  # "good film, 1" is a table's row, and "1 good, long film" is not

    lines, _ = content.filled_lines()
    sample = lines[:: 1 + len(lines) // SAMPLE_ROWS]  # from all over the file, which may be sorted by label
    possible = []
    for side in sides:
        if _is_header(lines[0], side):
            return side
        rows = (_cut(line, side) for line in sample)
        words = [label for label, text in rows if text and _LABEL.fullmatch(label)]
        if len(words) < _MOSTLY_FITTING * len(sample) or str(options.label_column or side) != str(side):
            continue
        if options.label_column or _are_plainly_labels(words):
            return side
        if max(shares.values()) <= MAJORITY and _recur_as_labels(words):
            possible.append(side)
    return possible[0] if len(possible) == 1 else None


def _are_plainly_labels(words: list[str]) -> bool:
    labels = set(words)
    could_be_ids = re.search(r"\d", "".join(labels))
    if could_be_ids and len(words) < _REPEATS_OF_A_LABEL * len(labels):
        return False
    return 1 < len(labels) < len(words) and all(map(_PLAINLY_A_LABEL.fullmatch, labels))


def _recur_as_labels(words: list[str]) -> bool:
    """Whether words such as "ham" and "spam" are too few, and too unusual, to begin or end the lines of prose."""
    counts = Counter(words)
    once = list(counts.values()).count(1)
    openers = _OPENERS.intersection(map(str.lower, counts))  # one may be a label, as in "a", "b", "c"
    return len(counts) > 1 and once <= _MOST_RARE_LABELS * len(words) and len(openers) < 2


def read_label_and_text(content: Content) -> Examples:
    side = _label_side(content)
    assert side is not None
    lines, origin = content.filled_lines()
    labels, texts = map(list, zip(*(_cut(line, side) for line in lines), strict=True))
    if _is_header(lines[0], side):
        del labels[0], texts[0]
        origin = replace(origin, numbers=origin.numbers[1:])
    elif content.options.label_column is None and not all(map(_PLAINLY_A_LABEL.fullmatch, set(labels))):
        warn(
            f"{content.source}: the {'first' if side == 1 else 'last'} word of each line was read as its label "
            f"({listing(sorted(set(labels)), 5)}). Set --label-column {side} to be sure."
        )
    examples = labelled_texts({"text": texts}, labels, origin)
    return replace(examples, chosen={"label_column": str(side), "text_column": str(3 - side)})


# A sentence with each word's tags joined to it: `word/TAG`, `word_TAG` or `word|POS|tag`.


def is_tagged_words(content: Content) -> bool:
    return _find_form(content) is not None


def _find_form(content: Content) -> tuple[str, int, bool] | None:
    """What joins a word to its tags, how many it has, and whether each word has a line of its own."""
    lines = [FIELD.findall(line) for line in content.filled_head if not line.startswith("# ")]
    items = [item for line in lines for item in line]
    word_a_line = len(items) == len(lines)
    is_ragged = len(set(map(len, lines))) > 1  # a table's rows are even
    if not word_a_line and len(items) < 2 * len(lines):
        return None
    for joiner in "/" if word_a_line else _JOINERS:  # with "|", such a file is a table
        joined = [item for item in items if joiner in item[1:-1]]
        if not joined or len(joined) < NEARLY_ALL * len(items):  # the others are reported later
            continue
        is_usual = joiner in _USUAL_JOINERS
        tags = [item.rpartition(joiner)[2] for item in joined]
        are_known = "O" in tags or marks_spans(tags) or are_parts_of_speech(map(str.upper, tags))
        if are_known or (is_usual and is_ragged and len(set(tags)) < len(tags)):
            tags_each = mode(item.count(joiner) for item in joined) if is_usual else 1
            return joiner, tags_each, word_a_line
    return None


def read_tagged_words(content: Content) -> Examples:
    form = _find_form(content)
    assert form is not None
    joiner, tags_each, word_a_line = form

    def rows() -> Iterator[tuple[int, list[str]]]:
        for number, line in content.lines():
            items = [] if line.startswith("# ") else FIELD.findall(line)
            for item in items:
                word, *tags = item.rsplit(joiner, tags_each)  # from the right, since the word may hold the joiner
                if len(tags) < tags_each or not word:
                    raise InputError(
                        f"{content.source}, line {number}: {quote(item)} is not of the form "
                        f"word{f'{joiner}TAG' * tags_each}, as the others are. Give it its tag."
                    )
                yield number, [word.replace("\\/", "/"), *tags]  # the Penn Treebank escapes a slash
            if not (word_a_line and items):
                yield number, []

    records = token_records(content, rows(), numbered_names(1 + tags_each))
    return replace(read_tokens(records.with_defaults(None, "1")), token_lines=False)


# A text with its entities marked, as in "<PER>Ana</PER> left".


def is_inline_entities(content: Content) -> bool:
    lines = content.filled_head
    if share(lambda line: "</" in line and inline_types([line]), lines) < _FEWEST_MARKED:
        return False
    return evenness(lines)["\t"] < _EVEN_AS_A_TABLE and not sure_separator(lines, rows_a_class=2)


def read_inline_entities(content: Content) -> Examples:
    texts, origin = content.filled_lines()
    if plain_name(texts[0]) in TEXT_NAMES:  # a table of one column
        _, *rows = split_rows(zip(origin.numbers, texts, strict=True), None, content.head)
        texts = ["".join(row.cells) for row in rows]
        origin = replace(origin, numbers=[row.number for row in rows])
    return examples_from(Records({"text": texts}, origin, content.options))


# Rasa's YAML, in which each intent lists its examples. Synonyms, regular expressions and look-ups are no examples.


def is_rasa(content: Content) -> bool:
    return any(map(_RASA_SECTION.fullmatch, content.head))


def read_rasa(content: Content) -> Examples:
    import yaml

    rows = []
    with explaining_failure(content.source, "not YAML as Rasa writes it ({}). Fix it there."):
        for item in yaml.load(content.text, yaml.BaseLoader)["nlu"]:  # which keeps the intent `no` a string
            examples = item.get("examples", []) if "intent" in item else []
            if isinstance(examples, str):
                examples = re.findall(r"(?m)^\s*-(.*)", examples)
            for example in examples:  # as objects, they may have metadata
                marked = example if isinstance(example, str) else example["text"]
                text = _RASA_ENTITY.sub(r"\1", marked.strip())
                inline = _RASA_ENTITY.sub(r'<entity type="\2\3">\1</entity>', marked)
                rows.append({"text": text, "intent": [item["intent"]], "entities": inline})
    origin = Origin(content.source, range(1, len(rows) + 1), "example")
    records = Records.from_rows(rows, origin, content.options)
    return examples_from(records.with_defaults("intent"))
