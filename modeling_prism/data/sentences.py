"""Data with a tag for each token: choosing its columns, and grouping its tokens into sentences and documents."""

import re
import sys
from array import array
from bisect import bisect
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import median

from ..core.errors import InputError
from ..core.words import LINE_BREAK
from ..files.messages import count, quote, warn
from .base import SAMPLE_ROWS, Columns, Content, Examples, Grid, NoLabelsError, Origin, Records, rows_where
from .columns import TEXT_NAMES, TOKEN_NAMES, asked_columns, first_of, named, named_labels, without
from .schemes import are_chunks, are_parts_of_speech, marks_spans

DOCUMENT_START = "-DOCSTART-"
MAX_DOCUMENT_WORDS = 2000  # a longer document goes on as a new one, so that a training step stays small
_LONG_SENTENCE = 1000  # tokens: a file of one such sentence has lost its empty lines
# Files of tagged tokens keep within these, and files of short texts with classes seldom do.
_LONGEST_USUAL_TOKEN = 12
_LONGEST_USUAL_SENTENCE = 200
_MOSTLY_UNSPACED = 0.9
_COUNTER = re.compile(r"\d{1,18}")  # a longer number is a key
_NUMBERING = re.compile(r"\d+(?:-\d+(?:\.\d+)?)?")  # "7", or a sentence and a token, or two offsets: "2-7"


def unspaced_share(rows: Grid) -> float:
    """The share of the rows in whose cells there is no space."""
    return sum(" " not in "".join(row) for row in rows) / len(rows)


def are_sentences(rows: Grid, blocks: int) -> bool:
    """Whether rows that empty lines divide into so many blocks are tokens, rather than short texts with classes."""
    if not 1 < blocks < len(rows) <= _LONGEST_USUAL_SENTENCE * blocks:
        return False
    usual_length = median(max(map(len, row[:2])) for row in rows)
    return usual_length <= _LONGEST_USUAL_TOKEN and unspaced_share(rows) >= _MOSTLY_UNSPACED


def token_records(content: Content, rows: Iterable[tuple[int, Sequence[str]]], names: Sequence[str]) -> Records:
    """The columns of numbered rows that each hold a token. A row without fields ends a sentence."""
    source, width = content.source, len(names)
    cells: list[str] = []
    lines = array("I")
    starts = array("I")
    in_sentence = False
    for number, fields in rows:
        if fields and len(fields) != width:
            raise InputError(
                f"{source}, line {number}: {count(len(fields), 'column')} where {width} are expected. Give each token "
                "all its columns, with tabs between them if it holds a space, and put an empty line between sentences."
            )
        if fields:
            if not in_sentence:
                starts.append(len(lines))
            lines.append(number)
            cells += map(sys.intern, fields)  # equal cells become one object, which saves most of the memory
        in_sentence = bool(fields)
    if not cells:
        raise InputError(f"{source} has no tokens. Add some tagged sentences.")
    columns = {name: cells[place::width] for place, name in enumerate(names)}
    return Records(columns, Origin(source, lines), content.options, starts)


def read_tokens(records: Records) -> Examples:
    """The sentences in `token_records`. Unless a column is named, the tokens are in the first one of words."""
    source, columns, options = records.source, records.columns, records.options
    if options.text_pair_column is not None:
        raise InputError(f"{source} holds tagged tokens, not pairs of texts. Leave out --text-pair-column.")
    chosen = asked_columns(source, columns, options)
    for name in named(without(columns, *chosen.values()), TOKEN_NAMES + TEXT_NAMES):
        chosen.setdefault("text_column", name)
    if "label_column" not in chosen:
        free = {name: columns[name] for name in without(columns, *chosen.values())}
        chosen["label_column"] = named_labels(source, free) or _tag_column(source, free)
    if "text_column" not in chosen:
        *earlier, last = without(columns, *chosen.values())
        with_words = (name for name in earlier if not _is_index(records, name))
        chosen["text_column"] = next(with_words, last)

    starts = records.starts
    first = next(iter(columns))
    if len(starts) == 1 and first not in chosen.values():  # without empty lines, a column may number the sentences
        starts = starts_by_id(columns[first]) or starts
    examples = group_tokens(columns[chosen["text_column"]], columns[chosen["label_column"]], starts, records.origin)
    return replace(examples, chosen=chosen)


def _tag_column(source: str, columns: Columns) -> str:
    """The fullest column of span tags but for chunks, since others hold nested spans. Else the last that is filled."""
    counts = {name: Counter(map(str.strip, columns[name])) for name in reversed(columns)}
    spans = [name for name, tags in counts.items() if marks_spans(tags) or set(tags) == {"O"}]
    if spans:
        spans = [name for name in spans if not are_chunks(counts[name])] or spans
        best, *others = sorted(spans, key=lambda name: counts[name]["O"])
        return first_of(source, [best, *(name for name in others if set(counts[name]) != {"O"})])
    filled = [name for name, tags in counts.items() if set(tags) - {"_", "-", ""}]
    last, *others = filled if len(filled) > 1 else counts
    return first_of(source, [last, *(name for name in others if are_parts_of_speech(counts[name]))])


def _is_index(records: Records, name: str) -> bool:
    """Whether a column numbers the tokens, or names their sentence."""
    if all(map(_NUMBERING.fullmatch, records[name])):
        return True
    starts = starts_by_id(records.sample(name))
    has_sentences = 1 < len(records.starts) < len(records) / 2
    return has_sentences and bool(starts) and set(starts) <= set(records.starts[:SAMPLE_ROWS])


def starts_by_id(ids: Sequence[str]) -> list[int]:
    """The rows where sentences start, given each token's sentence number (or a blank for "the same") or its place.

    There are none if each row has an id of its own.
    """
    if all(map(_COUNTER.fullmatch, ids)):
        steps = [after - before for before, after in pairwise(map(int, ids))]
        if steps.count(1) > steps.count(0) and min(steps) < 0:
            return [0, *(row for row, step in enumerate(steps, 1) if step != 1)]
    starts = [0]
    for row, value in enumerate(ids):
        if value and value != ids[starts[-1]]:
            starts.append(row)
    return starts if len(starts) < len(ids) else []


def group_tokens(tokens: list[str], tags: list[str], starts: Sequence[int], origin: Origin) -> Examples:
    """`origin` has an entry for each token, and `starts` the first token of each sentence."""
    origin.warn(rows_where("".__eq__, tokens), "skipped {}.", "empty token")
    if not any(map(str.strip, tags)):
        raise NoLabelsError(f"{origin.source}: no token has a tag. Give tagged data, or set --label-column.")
    all_words, all_tags = [], []
    firsts = array("I")
    for start, end in pairwise([*starts, len(tokens)]):
        rows = [row for row in range(start, end) if tokens[row] not in ("", DOCUMENT_START)]
        labels = [tags[row].strip() for row in rows]
        if "" in labels:
            row = rows[labels.index("")]
            raise origin.error(row, f"the token {quote(tokens[row])} has no tag. Give it one.")
        if rows:
            all_words.append([tokens[row].strip(" ") or tokens[row] for row in rows])  # a token may be white space
            all_tags.append(labels)
            firsts.append(rows[0])
    if not firsts:
        raise InputError(f"{origin.source} has no tokens. Add some tagged sentences.")
    if len(firsts) == 1 and len(tokens) > _LONG_SENTENCE:
        warn(f"{origin.source} is one sentence of {len(tokens):,} tokens. Put an empty line between sentences.")
    return Examples({"tokens": all_words, "tags": all_tags}, origin.select(firsts), token_lines=True)


def join_documents(examples: Examples, *, spans: bool) -> Examples:
    """One example for each document, with a line break between its sentences. `spans` says that the tags are IOB2."""
    origin, sentences = examples.origin, examples.columns["tokens"]
    if not (spans and examples.document_lines):
        if not any(LINE_BREAK in words for words in sentences):
            warn(
                f"{origin.source}: each example counts as a document. Sentences are joined only in a CoNLL "
                f"file with span tags and {DOCUMENT_START} lines."
            )
        return examples
    tokens: list[list[str]] = []
    tags: list[list[str]] = []
    firsts = []
    previous = None
    for row, (words, labels) in enumerate(zip(sentences, examples.columns["tags"], strict=True)):
        document = bisect(examples.document_lines, origin.numbers[row])
        if document == previous and len(tokens[-1]) + len(words) < MAX_DOCUMENT_WORDS:
            tokens[-1] += [LINE_BREAK, *words]
            tags[-1] += ["O", *labels]
        else:
            tokens.append(words.copy())
            tags.append(labels.copy())
            firsts.append(row)
        previous = document
    columns = {"tokens": tokens, "tags": tags}
    return replace(examples, columns=columns, origin=origin.select(firsts), token_lines=False)
