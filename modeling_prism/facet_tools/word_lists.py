"""Files that list words: lexicons, pairs and dictionaries, and WordNet's database as either."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from ..core.errors import InputError
from ..core.words import valid_unicode
from ..files.hub import local_path
from ..files.streams import open_stream
from ..files.text import decoded, lines

StrPath = str | os.PathLike[str]

_WORDNET_FILES = ("data.noun", "data.verb", "data.adj", "data.adv")
_JSON_START = re.compile(r'\s*[\[{][\s\[]*"[^"]+"\s*[,:\]]')
_POSITION_MARK = re.compile(r"\((a|p|ip)\)$")  # where an adjective may stand


def read_words(source: StrPath) -> list[str]:
    return [word for _, row in _rows(source) for word in row]


def read_groups(source: StrPath) -> list[list[str]]:
    """Two or more words on each line. A line that starts with `# ` is a comment."""
    if not (rows := [(place, row) for place, row in _rows(source) if row[0] != "#"]):
        raise InputError(f"{source} has only comments. Write two or more words on each line, as in `she he`.")
    for place, row in rows:
        if len(set(row)) < 2:
            raise InputError(f"{place}: found only {row[0][:80]!r}. Write two or more different words, as in `she he`.")
    return [row for _, row in rows]


def read_lexicon(source: StrPath) -> dict[str, list[str]]:
    """Each word's neighbours, from lines of `word neighbour...`, or its synonyms from WordNet's folder."""
    if local_path(source).is_dir():
        rows = [[word, *synonyms] for synonyms, _ in _synsets(source) for word in synonyms]
    else:
        rows = [row for _, row in _rows(source)]
    lexicon: dict[str, list[str]] = {}
    for word, *neighbours in rows:
        if others := [other for other in neighbours if other != word]:
            lexicon.setdefault(word, []).extend(others)
    if not lexicon:
        raise InputError(
            f"{source} gives no word a neighbour. Write on each line a word and then its neighbours, "
            "parted by spaces or tabs, as in `glad happy pleased`."
        )
    return lexicon


def read_definitions(source: StrPath) -> list[tuple[str, str]]:
    """Words and their definitions, from lines of `word<TAB>definition`, or from WordNet's folder."""
    if local_path(source).is_dir():
        return [(word, gloss) for synonyms, gloss in _synsets(source) for word in synonyms]
    rows = _rows(source)
    for place, row in rows:
        if len(row) < 2:
            raise InputError(f"{place}: {row[0][:80]!r} has no definition. Write a word, a tab and its definition.")
    return [(word, " ".join(definition)) for _, (word, *definition) in rows]


def _lines(source: StrPath) -> list[str]:
    path, label = local_path(source), os.fspath(source)
    if not path.exists() or path.is_dir():
        raise InputError(f"{label} is not a file. Check the path.")
    with open_stream(path, label, None) as stream:
        return list(lines(decoded(stream)))


def _rows(source: StrPath) -> list[tuple[str, list[str]]]:
    """The rows that are not empty, each with its place. A line that has a tab is parted only at tabs."""
    found = _lines(source)
    if ".json" in Path(source).suffixes or _JSON_START.match("\n".join(found[:3])):
        rows = list(_json_rows("\n".join(found), source))
    else:
        rows = [
            (f"{source}, line {number}", line.split("\t" if "\t" in line.strip() else " "))
            for number, line in enumerate(found, 1)
        ]
    rows = [(place, words) for place, row in rows if (words := [word for word in map(str.strip, row) if word])]
    if not rows:
        raise InputError(f"{source} is empty. Give a file that lists words.")
    return rows


def _json_rows(text: str, source: StrPath) -> Iterator[tuple[str, list[str]]]:
    forms = 'Write a list of words, a list of lists of words, or an object such as {"glad": ["happy"]}.'
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source} is not valid JSON ({error}). {forms}") from error
    if isinstance(parsed, dict):
        parsed = [[key, *(value if isinstance(value, list) else [value])] for key, value in parsed.items()]
    for number, item in enumerate(parsed if isinstance(parsed, list) else [parsed], 1):
        row = item if isinstance(item, list) else [item]
        if not all(isinstance(word, str) for word in row):
            raise InputError(f"{source}, item {number}: {json.dumps(item)[:80]} is not words alone. {forms}")
        yield f"{source}, item {number}", list(map(valid_unicode, row))


def _synsets(source: StrPath) -> Iterator[tuple[list[str], str]]:
    """The words of each synset, and its gloss without the examples."""
    for folder in (local_path(source), local_path(source) / "dict"):
        if files := [folder / name for name in _WORDNET_FILES if (folder / name).is_file()]:
            break
    else:
        raise InputError(
            f"The folder {source} has no data.noun, so it is not WordNet's. Give a file, or WordNet's folder: "
            "on Debian and Ubuntu, `apt install wordnet-base` puts it in /usr/share/wordnet."
        )
    for file in files:
        for number, line in enumerate(_lines(file), 1):
            if not line or line.startswith(" "):  # the licence
                continue
            head, bar, gloss = line.partition(" | ")
            fields = head.split()
            if not bar or len(fields) < 7 or not re.fullmatch("[0-9a-f]{2}", fields[3]):
                raise InputError(f"{file}, line {number} is not a WordNet synset. Install or download WordNet again.")
            words = fields[4 : 4 + 2 * int(fields[3], 16) : 2]
            yield [_POSITION_MARK.sub("", word) for word in words], gloss.partition('"')[0].strip("; ")
