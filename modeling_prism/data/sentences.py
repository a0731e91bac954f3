"""Grouping a run of tagged tokens into sentences."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise
from statistics import median

from ..core.errors import InputError
from ..files.messages import count, quote, warn
from .base import Examples, NoLabelsError, Origin

DOCUMENT_START = "-DOCSTART-"
_LONG_SENTENCE = 1000  # tokens: a file of one such sentence has lost its empty lines
# Files of tagged tokens keep within these, and files of short texts with classes seldom do.
_LONGEST_USUAL_TOKEN = 12
_LONGEST_USUAL_SENTENCE = 200
_MOSTLY_UNSPACED = 0.9
_LONGEST_COUNTER = 18  # digits. A longer number is a key


def are_sentences(columns: Sequence[Sequence[str]], blocks: int) -> bool:
    """Whether rows that empty lines divide into so many blocks are tokens, rather than short texts with classes."""
    rows = len(columns[0])
    unspaced = sum(not any(" " in cell for cell in row) for row in zip(*columns, strict=True))
    short = all(median(map(len, column)) <= _LONGEST_USUAL_TOKEN for column in columns[:2])
    return short and unspaced >= _MOSTLY_UNSPACED * rows and 1 < blocks < rows <= _LONGEST_USUAL_SENTENCE * blocks


def token_lines(lines: Iterable[str]) -> Iterator[tuple[int, str, bool]]:
    """The lines that are neither empty nor comments, each with its number and whether it opens a sentence."""
    opens = True
    for number, line in enumerate(lines, 1):
        if not line.strip():
            opens = True
        elif not line.startswith("#"):
            yield number, line, opens
            opens = False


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
