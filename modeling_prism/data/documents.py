"""Joining tagged sentences into the documents that their file marks."""

from bisect import bisect
from dataclasses import replace

from ..words import LINE_BREAK
from .examples import Examples, warn
from .sentences import DOCUMENT_START

MOST_WORDS = 2000  # a longer document goes on as a new one, so that a training step stays small


def join_documents(examples: Examples) -> Examples:
    """One example for each document, with a line break between its sentences. The tags must be IOB2."""
    numbers = [bisect(examples.document_lines, line) for line in examples.origin.numbers]
    if numbers[0] == numbers[-1]:
        if examples.token_lines:
            source = examples.origin.source
            warn(f"{source} has no {DOCUMENT_START} lines between its sentences, so each counts as a document.")
        return examples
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
