"""Joining tagged sentences into the documents that their file marks."""

from bisect import bisect
from dataclasses import replace

from ..core.words import LINE_BREAK
from ..files.messages import warn
from .base import Examples
from .sentences import DOCUMENT_START

MOST_WORDS = 2000  # a longer document goes on as a new one, so that a training step stays small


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
        if firsts and numbers[row] == numbers[firsts[-1]] and len(tokens[-1]) + len(words) < MOST_WORDS:
            tokens[-1] += [LINE_BREAK, *words]
            tags[-1] += ["O", *labels]
        else:
            tokens.append(list(words))
            tags.append(list(labels))
            firsts.append(row)
    columns = {"tokens": tokens, "tags": tags}
    return replace(examples, columns=columns, origin=examples.origin.select(firsts), token_lines=False)
