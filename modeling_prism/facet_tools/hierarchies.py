"""Reading a hierarchy: a file of edges, or WordNet's nouns."""

import csv
import re
from pathlib import Path
from typing import NamedTuple

from ..core.errors import InputError
from ..files.hub import local_path
from .word_lists import StrPath, first_senses, read_lines, read_rows, synsets, wordnet_folder

_SYNSET_NAME = re.compile(r"(?P<word>.+)\.[nvasr]\.\d\d")  # as NLTK writes them: dog.n.01
_NUMBER = re.compile(r"\d+(\.\d+)?")
# The names that a header may give to the two columns. Nickel and Kiela's files have id1 and id2.
_CHILD_COLUMNS = {"child", "hyponym", "word", "node", "id1", "source"}
_PARENT_COLUMNS = {"parent", "hypernym", "id2", "target"}
_FORM = "Write a word and its parent on each line, separated by a tab or a space, or by a comma in a .csv file."


class Hierarchy(NamedTuple):
    """The `parents` of each node that has some, and the node that each word stands for."""

    parents: dict[str, list[str]]
    nodes: dict[str, str]


def read_hierarchy(source: StrPath) -> Hierarchy:
    """From lines of a node and its parents, or from WordNet's folder. A word stands for its first sense."""
    if local_path(source).is_dir():
        return _wordnet_nouns(source)
    rows = _without_weights(_without_header(_edge_rows(source)))
    parents: dict[str, list[str]] = {}
    for node, *others in rows:
        for parent in others:
            if node and parent and parent != node:  # a transitive closure often joins each node to itself
                parents.setdefault(node, []).append(parent)
    if not parents:
        raise InputError(f"{source} has no edge. {_FORM}")
    nodes = {node: node for row in rows for node in row if node}
    for node in sorted(nodes):
        match = _SYNSET_NAME.fullmatch(node)
        if match:
            nodes.setdefault(match["word"], node)
    return Hierarchy(parents, nodes)


def _edge_rows(source: StrPath) -> list[list[str]]:
    """Without comments. In a .csv file, a root's parent may be left empty."""
    if ".csv" in Path(source).suffixes:
        placed = []
        for number, line in enumerate(read_lines(source), 1):
            if line.strip() and not line.startswith("# "):
                fields = next(csv.reader([line], skipinitialspace=True))
                placed.append((f"{source}, line {number}", [field.strip() for field in fields]))
    else:
        placed = [(place, row) for place, row in read_rows(source) if row[0] != "#"]
    for place, row in placed:
        if len(row) < 2:
            raise InputError(f"{place}: found only {row[0][:80]!r}. {_FORM}")
    return [row for _, row in placed]


def _without_header(rows: list[list[str]]) -> list[list[str]]:
    """Each row with its child first. Under a header, the columns after the two are not parents."""
    if not rows:
        return rows
    first, second = (name.lower() for name in rows[0][:2])
    if first in _CHILD_COLUMNS and second in _PARENT_COLUMNS:
        return [row[:2] for row in rows[1:]]
    if first in _PARENT_COLUMNS and second in _CHILD_COLUMNS:
        return [row[:2][::-1] for row in rows[1:]]
    return rows


def _without_weights(rows: list[list[str]]) -> list[list[str]]:
    """A number after the two nodes of every line is the edge's weight, which the fit does not use."""
    weighted = all(len(row) == 3 and _NUMBER.fullmatch(row[2]) for row in rows)
    return [row[:2] for row in rows] if weighted else rows


def _wordnet_nouns(source: StrPath) -> Hierarchy:
    folder = wordnet_folder(source)
    parents = {synset.offset: synset.hypernyms for synset in synsets(folder / "data.noun")}
    return Hierarchy(parents, first_senses(folder / "index.noun"))
