"""Reading a hierarchy: a file of edges, or WordNet's nouns."""

import re
from typing import NamedTuple

from ..core.errors import InputError
from ..files.hub import local_path
from .word_lists import StrPath, read_groups, read_lines, synsets, wordnet_folder

_SYNSET_NAME = re.compile(r"(?P<word>.+)\.[nvasr]\.\d\d")  # as NLTK writes them: dog.n.01


class Hierarchy(NamedTuple):
    """The `parents` of each node that has some, and the node that each word stands for."""

    parents: dict[str, list[str]]
    nodes: dict[str, str]


def read_hierarchy(source: StrPath) -> Hierarchy:
    """From lines of a node and its parents, or from WordNet's folder. A word stands for its first sense."""
    if local_path(source).is_dir():
        return _wordnet_nouns(source)
    rows = read_groups(source, example="otter mammal")
    parents: dict[str, list[str]] = {}
    for node, *others in rows:
        parents.setdefault(node, []).extend(others)
    nodes = {node: node for row in rows for node in row}
    for node in sorted(nodes):
        match = _SYNSET_NAME.fullmatch(node)
        if match:
            nodes.setdefault(match["word"], node)
    return Hierarchy(parents, nodes)


def _wordnet_nouns(source: StrPath) -> Hierarchy:
    folder = wordnet_folder(source)
    parents = {synset.offset: synset.hypernyms for synset in synsets(folder / "data.noun")}
    nodes = {}
    for number, line in enumerate(read_lines(folder / "index.noun"), 1):
        if line and not line.startswith(" "):  # the licence
            fields = line.split()
            if len(fields) < 7 or not fields[2].isdecimal() or not 0 < int(fields[2]) < len(fields):
                raise InputError(f"{folder / 'index.noun'}, line {number} is damaged. Install WordNet again.")
            senses = fields[-int(fields[2]) :]  # the line ends with them, the most common first
            nodes[fields[0]] = senses[0]
    return Hierarchy(parents, nodes)
