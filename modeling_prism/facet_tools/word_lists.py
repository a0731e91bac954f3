"""Files that list words: lexicons, pairs and dictionaries, and WordNet's database as either."""

import json
import os
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from ..core.errors import InputError
from ..core.words import valid_unicode
from ..data.delimited import split_rows
from ..files import streams
from ..files.streams import local_path

StrPath = str | os.PathLike[str]

_HYPERNYM_POINTERS = ("@", "@i")  # to a more general synset, from a kind and from an instance
_WORDNET_FILES = ("data.noun", "data.verb", "data.adj", "data.adv")
_FEWEST_FIELDS = 7  # in a line of WordNet's data or index, which then has one word or sense and no pointer
_JSON_START = re.compile(r'\s*[\[{][\s\[]*"[^"]+"\s*[,:\]]')
_POSITION_MARK = re.compile(r"\((a|p|ip)\)$")  # where an adjective may stand


def read_words(source: StrPath) -> list[str]:
    return [word for _, row in read_rows(source) for word in row]


def read_groups(source: StrPath) -> list[list[str]]:
    """Two or more words on each line. A line that starts with `# ` is a comment."""
    rows = [(place, row) for place, row in read_rows(source) if row[0] != "#"]
    if not rows:
        raise InputError(f"{source} has only comments. Write two or more words on each line, as in `she he`.")
    for place, row in rows:
        if len(set(row)) < 2:
            raise InputError(f"{place}: found only {row[0][:80]!r}. Write two or more different words, as in `she he`.")
    return [row for _, row in rows]


def read_lexicon(source: StrPath) -> dict[str, list[str]]:
    """Each word's neighbours, from lines of `word neighbour...`, or its synonyms from WordNet's folder."""
    if local_path(source).is_dir():
        rows = [[word, *synset.words] for synset in _all_synsets(source) for word in synset.words]
    else:
        rows = [row for _, row in read_rows(source)]
    lexicon: dict[str, list[str]] = {}
    for word, *neighbours in rows:
        others = [other for other in neighbours if other != word]
        if others:
            lexicon.setdefault(word, []).extend(others)
    if not lexicon:
        raise InputError(
            f"{source} gives no word a neighbour. Write on each line a word and then its neighbours, "
            "separated by spaces or tabs, as in `glad happy pleased`."
        )
    return lexicon


def read_definitions(source: StrPath) -> list[tuple[str, str]]:
    """Words and their definitions, from lines of `word<TAB>definition`, or from WordNet's folder."""
    if local_path(source).is_dir():
        return [(word, synset.gloss) for synset in _all_synsets(source) for word in synset.words]
    rows = read_rows(source)
    for place, row in rows:
        if len(row) < 2:
            raise InputError(f"{place}: {row[0][:80]!r} has no definition. Write a word, a tab and its definition.")
    return [(word, " ".join(definition)) for _, (word, *definition) in rows]


def read_lines(source: StrPath, encoding: str | None = None, option: str | None = None) -> list[str]:
    return list(streams.read_lines(source, encoding, option=option))


def read_rows(source: StrPath) -> list[tuple[str, list[str]]]:
    """The rows that are not empty, each with its place. A line that has a tab is split only at tabs."""
    found = read_lines(source)
    if ".json" in Path(source).suffixes or _JSON_START.match("\n".join(found[:3])):
        rows = list(_json_rows("\n".join(found), source))
    else:
        rows = [
            (f"{source}, line {number}", line.split("\t" if "\t" in line.strip() else " "))
            for number, line in enumerate(found, 1)
        ]
    rows = [(place, [word.strip() for word in row if word.strip()]) for place, row in rows]
    rows = [(place, words) for place, words in rows if words]
    if not rows:
        raise InputError(f"{source} is empty. Give a file that lists words.")
    return rows


def _json_rows(content: str, source: StrPath) -> Iterator[tuple[str, list[str]]]:
    forms = 'Write a list of words, a list of lists of words, or an object such as {"glad": ["happy"]}.'
    try:
        parsed = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source} is not valid JSON ({error}). {forms}") from error
    if isinstance(parsed, dict):
        parsed = [[key, *(value if isinstance(value, list) else [value])] for key, value in parsed.items()]
    for number, item in enumerate(parsed if isinstance(parsed, list) else [parsed], 1):
        row = item if isinstance(item, list) else [item]
        if not all(isinstance(word, str) for word in row):
            raise InputError(f"{source}, item {number}: {json.dumps(item)[:80]} is not words alone. {forms}")
        yield f"{source}, item {number}", list(map(valid_unicode, row))


class Synset(NamedTuple):
    """`offset` names it within its file, as do its `hypernyms`. The `gloss` is without its examples."""

    offset: str
    words: list[str]
    hypernyms: list[str]
    gloss: str


def wordnet_folder(source: StrPath) -> Path:
    for folder in (local_path(source), local_path(source) / "dict"):
        if any((folder / name).is_file() for name in _WORDNET_FILES):
            return folder
    raise InputError(
        f"The folder {source} has no data.noun, so it is not WordNet's. Give a file, or WordNet's folder: "
        "on Debian and Ubuntu, `apt install wordnet-base` puts it in /usr/share/wordnet."
    )


def synsets(file: Path) -> Iterator[Synset]:
    """A line has an offset, two more fields, the number of words, two fields for each word, and then its pointers."""
    for number, line in enumerate(read_lines(file), 1):
        if not line or line.startswith(" "):  # the licence
            continue
        head, bar, gloss = line.partition(" | ")
        fields = head.split()
        if not bar or len(fields) < _FEWEST_FIELDS or not re.fullmatch("[0-9a-f]{2}", fields[3]):
            raise InputError(f"{file}, line {number} is not a WordNet synset. Install or download WordNet again.")
        end_of_words = 4 + 2 * int(fields[3], 16)
        words = [_POSITION_MARK.sub("", word) for word in fields[4:end_of_words:2]]
        pointers = pairwise(fields[end_of_words:])
        hypernyms = [offset for symbol, offset in pointers if symbol in _HYPERNYM_POINTERS]
        yield Synset(fields[0], words, hypernyms, gloss.partition('"')[0].strip("; "))


def first_senses(file: Path) -> dict[str, str]:
    """From an index file, the offset of each word's commonest synset."""
    senses = {}
    for number, line in enumerate(read_lines(file), 1):
        if not line or line.startswith(" "):  # the licence
            continue
        fields = line.split()
        # The third field counts the word's synsets. The line ends with them, the commonest first.
        if len(fields) < _FEWEST_FIELDS or not fields[2].isdecimal() or not 0 < int(fields[2]) < len(fields):
            raise InputError(f"{file}, line {number} is damaged. Install or download WordNet again.")
        senses[fields[0]] = fields[-int(fields[2])]
    return senses


def _all_synsets(source: StrPath) -> Iterator[Synset]:
    folder = wordnet_folder(source)
    for name in _WORDNET_FILES:
        if (folder / name).is_file():
            yield from synsets(folder / name)


# Reading a hierarchy: a file of edges, or WordNet's nouns.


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
        found = read_lines(source)
        rows = split_rows(enumerate(found, 1), ",", found[:100])
        placed = [(f"{source}, line {row.number}", [cell.strip() for cell in row.cells]) for row in rows]
        placed = [(place, row) for place, row in placed if any(row) and not row[0].startswith("# ")]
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
