"""Reading a corpus as a stream of passages, from files, folders and Hub data sets."""

import hashlib
import os
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, Protocol

from ..core.errors import InputError
from ..core.words import valid_unicode
from ..data.base import ReadOptions
from ..data.tables import read_table
from ..files.saving import FACET_FILES
from ..files.streams import Stream, decoded, is_hidden, is_zip, lines, local_path, open_stream, reporting_damage
from .settings import Settings
from .word_lists import StrPath, read_lines

_LONGEST = 8192  # characters in a passage: a longer line comes in several
_LAST_SPACE = re.compile(r".*\s", re.DOTALL)


class Tree(NamedTuple):
    """Words, each with the signed distance to its governor (0 for a root) and the label of that arc."""

    words: list[str]
    heads: list[int]
    labels: list[str]


_NO_WORDS = Tree([], [], [])


class End(IntEnum):
    """What follows a passage. Windows stay within a line. The end of a document also ends a line."""

    LINE = -1
    DOCUMENT = -2


class Passage(NamedTuple):
    content: str | Tree
    end: End | None  # None where the line goes on


def _cut(text: str) -> Iterator[str]:
    """Pieces that end with a sentence, else at white space, else anywhere. The last may be empty."""
    start = 0
    while len(text) - start > _LONGEST:
        full_stop = text.rfind(". ", start, start + _LONGEST)
        if full_stop >= 0:
            stop = full_stop + len(". ")
        else:
            space = _LAST_SPACE.match(text, start, start + _LONGEST)
            stop = space.end() if space else start + _LONGEST
        yield text[start:stop]
        start = stop
    yield text[start:]


def _line(text: str) -> Iterator[Passage]:
    *pieces, last = _cut(text)
    yield from (Passage(piece, None) for piece in pieces)
    yield Passage(last, End.LINE)


def read_text(blocks: Iterable[str]) -> Iterator[Passage]:
    """An empty line ends a document. No line is ever held whole."""
    rest, in_line, in_document = "", False, False
    for block in blocks:
        *whole, rest = (rest + block).split("\n")
        for line in whole:
            if in_line or line.strip():
                yield from _line(line)
                in_line, in_document = False, True
            elif in_document:
                yield Passage("", End.DOCUMENT)
                in_document = False
        *pieces, rest = _cut(rest)
        yield from (Passage(piece, None) for piece in pieces)
        in_line = in_line or bool(pieces)
    if in_document or in_line or rest.strip():
        yield Passage(rest, End.DOCUMENT)


def read_records(records: Iterable[tuple[int, Any]], label: str, column: str, unit: str = "line") -> Iterator[Passage]:
    """Each numbered record is a document."""
    nulls = 0
    for number, record in records:
        if not isinstance(record, Mapping) or column not in record:
            found = f"It has: {', '.join(map(str, record))}" if isinstance(record, Mapping) else "It is not an object"
            raise InputError(
                f"{label}, {unit} {number} has no field {column!r}. {found}. Name the text's field with --text-column."
            )
        text = record[column]
        if text is None:
            nulls += 1
        elif not isinstance(text, str):
            raise InputError(
                f"{label}, {unit} {number}: {column!r} holds a {type(text).__name__}, not a string. "
                "Name the text's field with --text-column."
            )
        elif text.strip():
            for line in filter(str.strip, valid_unicode(text).split("\n")):
                yield from _line(line)
            yield Passage("", End.DOCUMENT)
    if nulls:
        warnings.warn(f"{label}: {column!r} is null in {nulls:,} of the records, which are left out.", stacklevel=2)


def _read_table(stream: Stream, settings: Settings) -> Iterator[Passage]:
    table = read_table(stream, ReadOptions(settings.text_column), settings.encoding)

    def records() -> Iterator[tuple[int, Any]]:
        for row in table:
            if row.error is not None:
                raise row.error
            yield row.number, row.values

    return read_records(records(), stream.label, table.text_column or settings.text_column, table.unit)


def read_conllu(blocks: Iterable[str], label: str) -> Iterator[Passage]:
    """A sentence is a line, and `# newdoc` starts a document. Multiword ranges and empty nodes are not words."""
    rows: list[tuple[int, list[str]]] = []
    in_document = False
    for number, line in enumerate(lines(blocks), 1):
        fields = line.split("\t")
        if line.startswith("#") or not line.strip():
            if rows and not line.strip():
                yield Passage(_tree(rows, label), End.LINE)
                rows, in_document = [], True
            if in_document and line.startswith("# newdoc"):
                yield Passage(_NO_WORDS, End.DOCUMENT)
                in_document = False
        elif len(fields) != 10:
            raise InputError(f"{label}, line {number} has {len(fields)} fields. CoNLL-U has 10, separated by tabs.")
        elif "-" not in fields[0] and "." not in fields[0]:
            rows.append((number, fields))
    if rows or in_document:
        yield Passage(_tree(rows, label), End.DOCUMENT)


def _tree(rows: list[tuple[int, list[str]]], label: str) -> Tree:
    heads = []
    for position, (number, fields) in enumerate(rows, 1):
        if fields[0] != str(position):
            raise InputError(
                f"{label}, line {number}: word {fields[0]!r} stands where word {position} should. "
                "Number each sentence's words from 1, and end it with an empty line."
            )
        head = "0" if fields[6] == "_" else fields[6]
        if not head.isdecimal() or int(head) > len(rows):
            raise InputError(
                f"{label}, line {number}: the head {head!r} is not in a sentence of {len(rows)} words. "
                "Give the governor's number, or 0 for the root."
            )
        heads.append(int(head) - position if int(head) else 0)
    return Tree([fields[1] for _, fields in rows], heads, [fields[7] for _, fields in rows])


# Where a corpus comes from: files, folders and Hub data sets.


_PACKED = re.compile(r"(\.(gz|bz2|xz))+$", re.IGNORECASE)
_HUB_SPEC = re.compile(r"(?P<id>\w[\w.-]*/\w[\w.-]*)(?P<options>(,[^,]*)*)", re.ASCII)
_TABLE_SUFFIXES = {".jsonl", ".ndjson", ".json", ".csv", ".parquet", ".xlsx"}  # a .tsv is read whole, as plain text
_FILE_SUFFIXES = {*_TABLE_SUFFIXES, ".conllu", ".txt", ".tsv", ".gz", ".bz2", ".xz", ".zip"}
_LABELLED_SUFFIXES = {".conll", ".iob", ".iob2", ".bio"}


class Source(Protocol):
    @property
    def name(self) -> str:
        """For the facet's origin: never a local path."""

    def digest(self) -> str:
        """Changes when the text does."""

    def passages(self, settings: Settings) -> Iterator[Passage]: ...


@dataclass(frozen=True)
class Files:
    """A file, or the files of a folder in the order of their names."""

    name: str
    paths: list[Path]

    def digest(self) -> str:
        whole = hashlib.sha256()
        for path in self.paths:
            with path.open("rb") as stream:
                whole.update(hashlib.file_digest(stream, "sha256").digest() + os.fsencode(_suffix(path.name)))
        return whole.hexdigest()

    def passages(self, settings: Settings) -> Iterator[Passage]:
        suffixes = {_suffix(path.name) for path in self.paths}
        if settings.text_column != Settings.text_column and suffixes.isdisjoint({*_TABLE_SUFFIXES, ".conllu", ".zip"}):
            warnings.warn(
                (
                    f"{self.name} is read whole, as plain text, so --text-column has no effect on it. "
                    "To read one field, save it as .csv, .jsonl or .parquet."
                ),
                stacklevel=2,
            )
        labelled = sorted(suffixes & _LABELLED_SUFFIXES)
        if labelled:
            warnings.warn(
                f"{self.name}: a {labelled[0]} file is read as plain text, so its tags count as words and no window "
                "reaches past a line. Save its sentences one on a line, without the tags.",
                stacklevel=2,
            )
        for path in self.paths:
            for member in _members(path):
                with open_stream(path, str(path), member) as stream:
                    if _suffix(stream.name) in _TABLE_SUFFIXES:
                        yield from _read_table(stream, settings)
                    elif _suffix(stream.name) == ".conllu":
                        yield from read_conllu(decoded(stream, settings.encoding), stream.label)
                    else:
                        yield from read_text(decoded(stream, settings.encoding))


def _suffix(name: str) -> str:
    return PurePosixPath(_PACKED.sub("", name)).suffix.lower()


def _members(path: Path) -> Sequence[str | None]:
    if not is_zip(path) or _suffix(path.name) == ".xlsx":
        return [None]
    with reporting_damage(str(path)), zipfile.ZipFile(path) as archive:
        return sorted(name for name in archive.namelist() if not name.endswith("/") and not is_hidden(name))


@dataclass(frozen=True)
class HubDataset:
    """One split of a data set on the Hub, streamed from the commit that was current when the run began."""

    name: str
    repo_id: str
    commit: str
    config: str | None = None
    split: str = "train"

    @classmethod
    def find(cls, spec: str, repo_id: str, options: Sequence[str]) -> "HubDataset":
        from huggingface_hub import dataset_info, errors

        given = {key: value for key, _, value in (option.partition("=") for option in options)}
        if given.keys() - {"config", "split", "revision"} or not all(given.values()):
            raise InputError(f"{spec}: a Hub data set takes config=, split= and revision=, as in {repo_id},split=train")
        try:
            commit = str(dataset_info(repo_id, revision=given.pop("revision", None)).sha)
        except (errors.HTTPError, OSError, ValueError) as error:
            raise InputError(
                f"{spec} is not a local path, and the Hub did not serve a data set of that name ({_brief(error)}). "
                "Check the name and your connection. For a private or gated one, run: hf auth login"
            ) from error
        return cls(spec, repo_id, commit, **given)

    def digest(self) -> str:
        return f"{self.commit} {self.config} {self.split}"

    def passages(self, settings: Settings) -> Iterator[Passage]:
        from datasets import load_dataset
        from huggingface_hub import errors
        from pyarrow import ArrowException

        try:
            rows = load_dataset(self.repo_id, self.config, split=self.split, revision=self.commit, streaming=True)
        except (OSError, ValueError, RuntimeError) as error:
            raise InputError(
                f"The data set {self.name} did not load ({' '.join(str(error).split())[:500]}). "
                f"Choose a part of it as in {self.repo_id},config=NAME,split=NAME"
            ) from error
        if settings.text_column in (rows.column_names or ()):
            rows = rows.select_columns(settings.text_column)
        try:
            yield from read_records(enumerate(rows, 1), self.name, settings.text_column, "row")
        except (errors.HTTPError, OSError, ArrowException) as error:
            raise InputError(
                f"The data set {self.name} broke off ({_brief(error)}). "
                "If the connection failed, run the same command again to go on."
            ) from error


def _brief(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def find_source(source: str | os.PathLike[str], output_dir: Path) -> Source:
    """What a CORPUS argument names. Hidden files, saved facets and the run's own output are no part of a folder."""
    name, path = os.fspath(source), local_path(source)
    if name and path.is_dir():
        paths = _walk(path, output_dir.resolve())
        if not paths:
            raise InputError(f"The folder {name} holds no files outside --output-dir. Give one that holds your text.")
        return Files(path.resolve().name, paths)
    if path.is_file():
        return Files(path.name, [path])
    if name and path.exists():
        raise InputError(f"{name} is not a regular file, so a killed run could not go on. Save the text to a file.")
    match = _HUB_SPEC.fullmatch(name)
    if match is None or Path(match["id"]).suffix in _FILE_SUFFIXES:
        raise InputError(
            f"{name or repr(name)} does not exist. Give a file, a folder, or a Hub data set as OWNER/NAME."
        )
    return HubDataset.find(name, match["id"], match["options"].split(",")[1:])


def _walk(folder: Path, skipped: Path, above: tuple[Path, ...] = ()) -> list[Path]:
    real = folder.resolve()
    if real == skipped or real in above:  # a link may lead back up
        return []
    paths = []
    for entry in sorted(folder.iterdir()):
        if not is_hidden(entry.name) and not all((entry / name).exists() for name in FACET_FILES):
            paths += _walk(entry, skipped, (*above, real)) if entry.is_dir() else [entry]
    return paths


# Reading sentences with their translations.


_ALIGNMENT = re.compile(r"\s*(\d+-\d+\s*)*")


def read_translations(source: StrPath, corpus: Sequence[StrPath], settings: Settings) -> list[tuple[str, str]]:
    """Pairs of sentences, in either order of their languages, from one of three layouts.

    A line holds a sentence, a tab and its translation. Or three lines hold the two and an alignment of their words, as
    in NLTK's comtrans. Or the file translates the corpus, line by line.
    """
    lines = read_lines(source, settings.encoding, "--encoding")
    third_lines = lines[2::3]
    if any(map(str.strip, third_lines)) and all(map(_ALIGNMENT.fullmatch, third_lines)):
        pairs = list(zip(lines[::3], lines[1::3], strict=False))
    elif 2 * sum("\t" in line for line in lines) > sum(bool(line.strip()) for line in lines):
        pairs = [_pair(line, f"{source}, line {number}") for number, line in enumerate(lines, 1) if line.strip()]
    else:
        files = [each for each in corpus if local_path(each).is_file()]
        originals = [line for each in files for line in read_lines(each, settings.encoding, "--encoding")]
        if len(_without_empty_end(originals)) != len(_without_empty_end(lines)):
            raise InputError(
                f"{os.fspath(source)} has {len(lines):,} lines and the corpus's files have {len(originals):,}, so it "
                "does not translate them line by line. Fix that, or write a sentence, a tab and its translation on "
                "each line."
            )
        pairs = list(zip(originals, lines, strict=False))
    return [(first, second) for first, second in pairs if first.strip() and second.strip()]


def _pair(line: str, place: str) -> tuple[str, str]:
    """Later columns, such as Tatoeba's credits, are left out."""
    first, *others = line.split("\t")
    if not others:
        raise InputError(f"{place} has no tab. Write a sentence, a tab and its translation.")
    return first, others[0]


def _without_empty_end(lines: list[str]) -> list[str]:
    end = len(lines)
    while end and not lines[end - 1].strip():
        end -= 1
    return lines[:end]
