"""Files that list words: lexicons, pairs, dictionaries, hierarchies and translations, and WordNet's database."""

import csv
import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ..core.errors import InputError
from ..core.words import valid_unicode
from ..files.messages import quote
from ..files.streams import local_path, read_lines

StrPath = str | os.PathLike[str]
Rows = dict[str, list[str]]  # the words of each line or item, by its place for messages

_JSON_START = re.compile(r'\s*[\[{][\s\[]*"[^"]+"\s*[,:\]]')
_SYNSET_NAME = re.compile(r"\.[nvasr]\.\d\d$")  # after the word, as NLTK writes them: dog.n.01
# What a header may call the columns of a hierarchy. Nickel and Kiela's files have id1, id2 and weight.
_CHILD_NAMES = {"child", "hyponym", "word", "node", "id1", "source"}
_PARENT_NAMES = {"parent", "hypernym", "id2", "target"}
_WEIGHT = re.compile(r"\d+(\.\d+)?")
_ALIGNMENT = re.compile(r"\s*(\d+-\d+\s*)*")

_WORDNET_FILES = ("data.noun", "data.verb", "data.adj", "data.adv")
# An offset, three fields, each word with a digit, the number of pointers, the pointers, and a gloss with its examples.
_SYNSET = re.compile(r'(\d+) \d+ \w \w\w ((?:\S+ \w )+)\d{3} ([^|]*)\| ([^"]*).*')
_SYNSET_WORD = re.compile(r"(\S+?)(?:\((?:a|p|ip)\))? \w ")  # a mark says where an adjective may stand
_HYPERNYM = re.compile(r"@i? (\d+)")  # the pointer to a more general synset, from a kind or from an instance
# A word, three fields, its kinds of pointers, two counts, and its synsets' offsets, the commonest first.
_INDEX_ENTRY = re.compile(r"(\S+) \w \d+ \d+ (?:[^\d ]+ )*\d+ \d+ (\d+).*")


def read_rows(source: StrPath, *, keep_empty_cells: bool = False) -> Rows:
    """The rows of a JSON or CSV file, or of lines of words, without empty ones. A line with a tab is split at tabs."""
    is_csv = ".csv" in Path(source).suffixes
    lines = list(read_lines(source, option=None))
    if ".json" in Path(source).suffixes or _JSON_START.match("".join(lines[:3])):
        rows = _json_rows("\n".join(lines), source)
    else:
        rows = {f"{source}, line {number}": _fields(line.strip(), is_csv) for number, line in enumerate(lines, 1)}
    found = {}
    for place, row in rows.items():
        cells = list(map(str.strip, row))
        if any(cells):
            found[place] = cells if is_csv and keep_empty_cells else list(filter(None, cells))
    if not found:
        raise InputError(f"{source} is empty. Give a file that lists words.")
    return found


def _fields(line: str, is_csv: bool) -> list[str]:
    if "\t" in line:
        return line.split("\t")
    if is_csv and "," in line and not line.startswith("# "):
        return next(csv.reader([line], skipinitialspace=True))
    return line.split(" ")


def _json_rows(content: str, source: StrPath) -> Rows:
    forms = 'Write a list of words, a list of lists of words, or an object such as {"glad": ["happy"]}.'
    try:
        parsed = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source} is not valid JSON ({error}). {forms}") from error
    if isinstance(parsed, dict):
        parsed = [[key, *_as_list(value)] for key, value in parsed.items()]
    rows = {}
    for number, row in enumerate(map(_as_list, _as_list(parsed)), 1):
        if not all(isinstance(word, str) for word in row):
            raise InputError(f"{source}, item {number}: {quote(row)} is not words alone. {forms}")
        rows[f"{source}, item {number}"] = list(map(valid_unicode, row))
    return rows


def _as_list(value: object) -> list:
    return value if isinstance(value, list) else [value]


def read_words(source: StrPath) -> list[str]:
    return [word for row in read_rows(source).values() for word in row]


def read_groups(source: StrPath) -> list[list[str]]:
    """Two or more words on each line. A line that starts with `# ` is a comment."""
    rows = {place: row for place, row in read_rows(source).items() if row[0] != "#"}
    if not rows:
        raise InputError(f"{source} has only comments. Write two or more words on each line, as in `she he`.")
    for place, row in rows.items():
        if len(set(row)) < 2:
            raise InputError(f"{place}: found only {quote(row[0])}. Write two or more different words, as in `she he`.")
    return list(rows.values())


def read_lexicon(source: StrPath) -> dict[str, list[str]]:
    """Each word's neighbours, from lines of `word neighbour...`, or its synonyms from WordNet's folder."""
    if local_path(source).is_dir():
        rows = [[word, *synset.words] for synset in _synsets(source) for word in synset.words]
    else:
        rows = list(read_rows(source).values())
    lexicon = _links(rows)
    if not lexicon:
        raise InputError(
            f"{source} gives no word a neighbour. Write on each line a word and then its neighbours, "
            "separated by spaces or tabs, as in `glad happy pleased`."
        )
    return lexicon


def _links(rows: list[list[str]]) -> dict[str, list[str]]:
    """For each word that starts a row, the other words of its rows."""
    links: dict[str, list[str]] = {}
    for word, *others in rows:
        for other in others:
            if other and other != word:
                links.setdefault(word, []).append(other)
    return links


def read_definitions(source: StrPath) -> list[tuple[str, str]]:
    """Words and their definitions, from lines of `word<TAB>definition`, or from WordNet's folder."""
    if local_path(source).is_dir():
        return [(word, synset.gloss) for synset in _synsets(source) for word in synset.words]
    definitions = []
    for place, (word, *definition) in read_rows(source).items():
        if not definition:
            raise InputError(f"{place}: {quote(word)} has no definition. Write a word, a tab and its definition.")
        definitions.append((word, " ".join(definition)))
    return definitions


def read_hierarchy(source: StrPath) -> tuple[dict[str, list[str]], dict[str, str]]:
    """The parents of each node, and the node that each word stands for, which is its first sense.

    The source has lines of a node and its parent, or is WordNet's folder, of which the nouns are read.
    """
    if local_path(source).is_dir():
        parents = {synset.offset: synset.hypernyms for synset in _synsets(source, ["data.noun"])}
        return parents, dict(_wordnet_lines(source, ["index.noun"], _INDEX_ENTRY))

    form = "Write a word and its parent on each line, separated by a tab or a space, or by a comma in a .csv file."
    placed = {place: row for place, row in read_rows(source, keep_empty_cells=True).items() if row[0] != "#"}
    for place, row in placed.items():
        if len(row) < 2:
            raise InputError(f"{place}: found only {quote(row[0])}. {form}")
    rows = [row for row in _edges(list(placed.values())) if all(row[:2])]  # a root's parent may be left empty
    parents = _links(rows)
    if not parents:
        raise InputError(f"{source} has no edge. {form}")
    nodes = {node: node for row in rows for node in row if node}
    for node in sorted(nodes):
        nodes.setdefault(_SYNSET_NAME.sub("", node), node)
    return parents, nodes


def _edges(rows: list[list[str]]) -> list[list[str]]:
    """Each node and then its parents, without a header and without weights, which the fit does not use."""
    if not rows:
        return rows
    first, second = map(str.lower, rows[0][:2])
    if first in _CHILD_NAMES and second in _PARENT_NAMES:
        return [row[:2] for row in rows[1:]]
    if first in _PARENT_NAMES and second in _CHILD_NAMES:
        return [[child, parent] for parent, child, *_ in rows[1:]]
    if all(len(row) == 3 and _WEIGHT.fullmatch(row[2]) for row in rows):
        return [row[:2] for row in rows]
    return rows


def read_translations(source: StrPath, corpus: Sequence[StrPath], encoding: str | None = None) -> list[tuple[str, str]]:
    """Pairs of sentences, in either order of their languages, from one of three layouts.

    A line holds a sentence, a tab and its translation. Or three lines hold the two and an alignment of their words, as
    in NLTK's comtrans. Or the file translates the corpus, line by line.
    """
    lines = _lines([source], encoding)
    if any(lines[2::3]) and all(map(_ALIGNMENT.fullmatch, lines[2::3])):
        pairs = list(zip(lines[::3], lines[1::3], strict=False))
    elif 2 * sum("\t" in line for line in lines) > sum(map(bool, lines)):
        pairs = []
        for number, line in enumerate(lines, 1):
            first, tab, rest = line.partition("\t")
            if line.strip() and not tab:
                raise InputError(f"{source}, line {number} has no tab. Write a sentence, a tab and its translation.")
            pairs.append((first, rest.partition("\t")[0]))  # later columns are such as Tatoeba's credits
    else:
        originals = _lines([each for each in corpus if local_path(each).is_file()], encoding)
        if len(originals) != len(lines):
            raise InputError(
                f"{source} has {len(lines):,} lines and the corpus's files have {len(originals):,}, so it does not "
                "translate them line by line. Fix that, or write a sentence, a tab and its translation on each line."
            )
        pairs = list(zip(originals, lines, strict=True))
    return [pair for pair in pairs if all(map(str.strip, pair))]


def _lines(files: Sequence[StrPath], encoding: str | None) -> list[str]:
    """The lines of these files, without the empty ones at the end."""
    lines = [line for file in files for line in read_lines(file, encoding)]
    while lines and not lines[-1].strip():
        lines.pop()
    return lines


class Synset(NamedTuple):
    """`offset` names it within its file, as do its `hypernyms`. The `gloss` is without its examples."""

    offset: str
    words: list[str]
    hypernyms: list[str]
    gloss: str


def _synsets(source: StrPath, names: Sequence[str] = _WORDNET_FILES) -> Iterator[Synset]:
    for offset, words, pointers, gloss in _wordnet_lines(source, names, _SYNSET):
        yield Synset(offset, _SYNSET_WORD.findall(words), _HYPERNYM.findall(pointers), gloss.strip("; "))


def _wordnet_lines(source: StrPath, names: Sequence[str], pattern: re.Pattern[str]) -> Iterator[tuple]:
    """The groups of `pattern` in each line of these files of WordNet's folder."""
    folder = local_path(source)
    if (folder / "dict").is_dir():
        folder /= "dict"
    files = [folder / name for name in names if (folder / name).is_file()]
    if not files:
        raise InputError(
            f"The folder {source} has no {names[0]}, so it is not WordNet's. Give a file, or WordNet's folder: "
            "on Debian and Ubuntu, `apt install wordnet-base` puts it in /usr/share/wordnet."
        )
    for file in files:
        for number, line in enumerate(read_lines(file, option=None), 1):
            if match := pattern.fullmatch(line):
                yield match.groups()
            elif line[:1].strip():  # the licence's lines start with a space
                raise InputError(f"{file}, line {number} is not a WordNet synset. Install or download WordNet again.")
