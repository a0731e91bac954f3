"""Formats with a row for each token: choosing their columns, and grouping the tokens into sentences and documents."""

import re
import sys
from array import array
from bisect import bisect
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, pairwise
from statistics import median

from ..core.errors import InputError
from ..core.words import LINE_BREAK
from ..files.messages import count, quote, warn
from .base import SAMPLE_ROWS, Examples, NoLabelsError, Origin, ReadOptions
from .columns import TEXT_NAMES, TOKEN_NAMES, asked_columns, named, named_labels
from .schemes import are_chunks, are_parts_of_speech, marks_spans

DOCUMENT_START = "-DOCSTART-"
_LONG_SENTENCE = 1000  # tokens: a file of one such sentence has lost its empty lines
# Files of tagged tokens keep within these, and files of short texts with classes seldom do.
_LONGEST_USUAL_TOKEN = 12
_LONGEST_USUAL_SENTENCE = 200
_MOSTLY_UNSPACED = 0.9
_LONGEST_COUNTER = 18  # digits. A longer number is a key
_NUMBERING = re.compile(r"\d+(?:-\d+(?:\.\d+)?)?")  # "7", or a sentence and a token, or two offsets: "2-7"
MAX_DOCUMENT_WORDS = 2000  # a longer document goes on as a new one, so that a training step stays small


def are_sentences(columns: Sequence[Sequence[str]], blocks: int) -> bool:
    """Whether rows that empty lines divide into so many blocks are tokens, rather than short texts with classes."""
    rows = len(columns[0])
    unspaced = sum(not any(" " in cell for cell in row) for row in zip(*columns, strict=True))
    short = all(median(map(len, column)) <= _LONGEST_USUAL_TOKEN for column in columns[:2])
    return short and unspaced >= _MOSTLY_UNSPACED * rows and 1 < blocks < rows <= _LONGEST_USUAL_SENTENCE * blocks


class TokenRows:
    """The cells of a file with a row for each token, as they are read."""

    def __init__(self, source: str) -> None:
        self.cells: list[str] = []  # one row after another. Equal ones are one object, which saves most of the memory
        self.starts = array("I")  # each sentence's first token
        self._lines = array("I")
        self.origin = Origin(source, self._lines)
        self.in_sentence = False

    def add(self, line: int, cells: Iterable[str]) -> None:
        if not self.in_sentence:
            self.starts.append(len(self._lines))
            self.in_sentence = True
        self._lines.append(line)
        self.cells += map(sys.intern, cells)

    def filled(self, lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str]]:
        """The lines that hold something. An empty one ends the sentence."""
        for number, line in lines:
            if line.strip():
                yield number, line
            else:
                self.in_sentence = False

    def take_columns(self, names: Sequence[str]) -> dict[str, list[str]]:
        if not self.cells:
            raise InputError(f"{self.origin.source} has no tokens. Add some tagged sentences.")
        cells, self.cells = self.cells, []
        return {name: cells[place :: len(names)] for place, name in enumerate(names)}


def starts_by_id(ids: Sequence[str]) -> list[int]:
    """The rows where sentences start, given each token's sentence number (or a blank for "the same") or its place."""
    if all(value.isdecimal() and len(value) <= _LONGEST_COUNTER for value in ids):
        steps = [int(after) - int(before) for before, after in pairwise(ids)]
        if steps.count(1) > steps.count(0) and min(steps) < 0:
            return [0, *(row for row, step in enumerate(steps, 1) if step != 1)]
    starts, current = [0], ids[0]
    for row, value in enumerate(ids):
        if value and value != current:
            starts.append(row)
            current = value
    return starts


def group_tokens(tokens: list[str], tags: list[str], starts: Sequence[int], origin: Origin) -> Examples:
    """`origin` has an entry for each token, and `starts` the first token of each sentence."""
    if tokens and not any(tags):
        raise NoLabelsError(f"{origin.source}: no token has a tag. Give tagged data, or set --label-column.")
    # A token may be white space, but is not padded with it.
    trimmed = {token: token.strip(" ") for token in set(tokens) if token.strip(" ") not in (token, "")}
    if trimmed:
        tokens = [trimmed.get(token, token) for token in tokens]
    dropped: set[int] = set()
    if "" in tokens or DOCUMENT_START in tokens:
        dropped = {row for row, token in enumerate(tokens) if token in ("", DOCUMENT_START)}
    empty = sorted(row for row in dropped if not tokens[row])
    origin.warn(empty, f"skipped {count(len(empty), 'empty token')}.")
    if "" in tags:
        for row, tag in enumerate(tags):
            if not tag and row not in dropped:
                raise origin.error(row, f"the token {quote(tokens[row])} has no tag. Give it one.")

    columns: dict[str, list[list[str]]] = {"tokens": [], "tags": []}
    firsts = array("L")
    for start, end in pairwise(chain(starts, [len(tokens)])):
        if dropped and not dropped.isdisjoint(range(start, end)):
            rows = [row for row in range(start, end) if row not in dropped]
            words, labels = [tokens[row] for row in rows], [tags[row] for row in rows]
            start = min(rows, default=start)
        else:
            words, labels = tokens[start:end], tags[start:end]
        if words:
            columns["tokens"].append(words)
            columns["tags"].append(labels)
            firsts.append(start)
    if not firsts:
        raise InputError(f"{origin.source} has no tokens. Add some tagged sentences.")
    if len(firsts) == 1 and len(tokens) > _LONG_SENTENCE:
        warn(f"{origin.source} is one sentence of {len(tokens):,} tokens. Put an empty line between sentences.")
    return Examples(columns, origin.select(firsts), token_lines=True)


def join_documents(examples: Examples, *, spans: bool) -> Examples:
    """One example for each document, with a line break between its sentences. `spans` says that the tags are IOB2."""
    if not (spans and examples.document_lines):
        if not any(LINE_BREAK in words for words in examples.columns["tokens"]):
            warn(
                f"{examples.origin.source}: each example counts as a document. Sentences are joined only in a CoNLL "
                f"file with span tags and {DOCUMENT_START} lines."
            )
        return examples
    numbers = [bisect(examples.document_lines, line) for line in examples.origin.numbers]
    tokens: list[list[str]] = []
    tags: list[list[str]] = []
    firsts: list[int] = []
    for row, (words, labels) in enumerate(zip(examples.columns["tokens"], examples.columns["tags"], strict=True)):
        if firsts and numbers[row] == numbers[firsts[-1]] and len(tokens[-1]) + len(words) < MAX_DOCUMENT_WORDS:
            tokens[-1] += [LINE_BREAK, *words]
            tags[-1] += ["O", *labels]
        else:
            tokens.append(list(words))
            tags.append(list(labels))
            firsts.append(row)
    columns = {"tokens": tokens, "tags": tags}
    return replace(examples, columns=columns, origin=examples.origin.select(firsts), token_lines=False)


def asked_token_columns(source: str, names: Sequence[str], options: ReadOptions) -> dict[str, str]:
    """The column for each option that the user set."""
    if options.text_pair_column is not None:
        raise InputError(f"{source} holds tagged tokens, not pairs of texts. Leave out --text-pair-column.")
    return asked_columns(source, names, options)


def choose_token_columns(
    source: str, columns: dict[str, list[str]], starts: Sequence[int], options: ReadOptions
) -> dict[str, str]:
    """The columns that were asked for or have the usual names. Else the tokens are in the first column of words."""
    chosen = asked_token_columns(source, list(columns), options)
    found = named((name for name in columns if name not in chosen.values()), TOKEN_NAMES + TEXT_NAMES)
    if found:
        chosen.setdefault("text_column", found[0])
    if "label_column" not in chosen:
        free = {name: column for name, column in columns.items() if name not in chosen.values()}
        chosen["label_column"] = named_labels(source, free) or _tag_column(source, free)
    if "text_column" not in chosen:
        others = [name for name in columns if name not in chosen.values()]
        if not others:
            raise InputError(f"{source} has no column left for the tokens. Check --label-column.")
        chosen["text_column"] = next((name for name in others if not _is_index(columns[name], starts)), others[-1])
    return chosen


def _tag_column(source: str, columns: dict[str, list[str]]) -> str:
    """The fullest column of span tags but for chunks, since others hold nested spans. Else the last that is filled."""
    counts = {name: Counter(map(str.strip, column)) for name, column in columns.items()}
    spans = [name for name in columns if set(counts[name]) == {"O"} or marks_spans(counts[name])]
    spans = [name for name in spans if not are_chunks(counts[name])] or spans
    filled = [name for name in columns if not set(counts[name]) <= {"_", "-", ""}]
    if spans:
        chosen = min(reversed(spans), key=lambda name: counts[name]["O"])
        others = [name for name in spans if name != chosen and set(counts[name]) != {"O"}]
    else:
        *earlier, chosen = filled if len(filled) > 1 else columns
        others = [name for name in earlier if are_parts_of_speech(counts[name])]
    if others:
        passed_over = " or ".join(others)
        warn(f"{source}: the tags were read from column {chosen}, not {passed_over}. To choose, set --label-column.")
    return chosen


def _is_index(column: list[str], starts: Sequence[int]) -> bool:
    """Whether a column numbers the tokens, or names their sentence."""
    if all(map(_NUMBERING.fullmatch, column)):
        return True
    has_sentences = len(starts) > 1 and len(column) > 2 * len(starts)
    # In a column of words nearly every row is a new id, and listing them all would take many times the file's size.
    return has_sentences and set(starts_by_id(column[:SAMPLE_ROWS])) <= set(starts[:SAMPLE_ROWS])
