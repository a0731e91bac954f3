"""Reading a corpus from files, folders and Hub data sets, as a stream of passages with marks between them."""

import hashlib
import os
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from ..core.errors import InputError
from ..core.words import valid_unicode
from ..data.base import ReadOptions
from ..data.tables import Row, read_table
from ..files.messages import warn
from ..files.saving import FACET_FILES
from ..files.streams import Stream, decoded, is_hidden, is_zip, lines, local_path, open_stream, reporting_damage
from .settings import Settings
from .word_lists import StrPath

# The marks that follow a line and a document. Windows stay within a line, and the end of a document also ends one.
LINE_END, DOCUMENT_END = -2, -3

# A long line comes in passages of up to 8,192 characters, which end with a sentence, else at a space, else anywhere.
_PASSAGE = re.compile(r".{1,8192}+\Z|.{1,8190}\. |.{1,8191}\s|.{8192}", re.DOTALL)
_PACKED = re.compile(r"(\.(gz|bz2|xz))+$")
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_TABLE_SUFFIXES = {".jsonl", ".ndjson", ".json", ".csv", ".parquet", ".xlsx"}  # a .tsv is read whole, as plain text
_FILE_SUFFIXES = {*_TABLE_SUFFIXES, ".conllu", ".txt", ".tsv", ".gz", ".bz2", ".xz", ".zip"}
_LABELLED_SUFFIXES = {".conll", ".iob", ".iob2", ".bio"}


class Tree(NamedTuple):
    """Words, and an arc for each that has a governor: its own place in `words`, its governor's, and a label."""

    words: list[str]
    arcs: list[tuple[int, int, str]]


Passage = str | Tree | int  # raw text, parsed text, or a mark


class Files(NamedTuple):
    """A file, or the files of a folder in the order of their names. `name` is never a local path."""

    name: str
    paths: list[Path]

    def digest(self) -> str:
        """A string that changes when the text does."""
        whole = hashlib.sha256()
        for path in self.paths:
            with path.open("rb") as stream:
                whole.update(hashlib.file_digest(stream, "sha256").digest())
            whole.update(os.fsencode(_suffix(path.name)))
        return whole.hexdigest()

    def passages(self, settings: Settings) -> Iterator[Passage]:
        for path in self.paths:
            for member in _members(path):
                with open_stream(path, str(path), member) as stream:
                    yield from self._read(stream, settings)

    def _read(self, stream: Stream, settings: Settings) -> Iterator[Passage]:
        suffix = _suffix(stream.name)
        if suffix in _TABLE_SUFFIXES:
            table = read_table(stream, ReadOptions(settings.text_column), settings.encoding)
            return _read_rows(table, table.text_column or settings.text_column, f"{stream.label}, {table.unit}")
        blocks = decoded(stream, settings.encoding)
        if suffix == ".conllu":
            return _read_conllu(blocks, stream.label)
        if suffix in _LABELLED_SUFFIXES:
            warn(
                f"{self.name}: a {suffix} file is read as plain text, so its tags count as words and no window "
                "reaches past a line. Save its sentences one on a line, without the tags."
            )
        elif settings.text_column != Settings.text_column:
            warn(
                f"{self.name}: a {suffix or 'plain'} file is read whole, as plain text, so --text-column has no "
                "effect on it. To read one field, save it as .csv, .jsonl or .parquet."
            )
        return read_text(blocks)


class HubDataset(NamedTuple):
    """One split of a data set on the Hub, streamed from the commit that was current when the run began."""

    name: str
    repo_id: str
    commit: str
    config: str | None = None
    split: str = "train"

    def digest(self) -> str:
        """A string that changes when the text does."""
        return f"{self.commit} {self.config} {self.split}"

    def passages(self, settings: Settings) -> Iterator[Passage]:
        from datasets import load_dataset
        from huggingface_hub.errors import HTTPError
        from pyarrow import ArrowException

        column = settings.text_column
        try:
            dataset = load_dataset(self.repo_id, self.config, split=self.split, revision=self.commit, streaming=True)
            if column in (dataset.column_names or ()):
                dataset = dataset.select_columns(column)  # the others may be images, which would be decoded
            rows = (Row(number, values) for number, values in enumerate(dataset, 1))
            yield from _read_rows(rows, column, f"{self.name}, row")
        except InputError:
            raise
        except (HTTPError, OSError, ValueError, RuntimeError, ArrowException) as error:
            raise InputError(
                f"The data set {self.name} could not be read ({error!s:.500}). If the connection failed, run the "
                f"same command again to go on. Otherwise choose a part, as in {self.repo_id},config=NAME,split=NAME"
            ) from error


def find_source(source: StrPath, output_dir: Path) -> Files | HubDataset:
    """What a CORPUS argument names. Hidden files, saved facets and the run's own output are no part of a folder."""
    name, path = os.fspath(source), local_path(source)
    if name and path.is_dir():
        return Files(path.resolve().name, _walk(path, {output_dir.resolve()}))
    if path.is_file():
        return Files(path.name, [path])

    # A pipe will not do, since a killed run could not go on.
    repo_id, *options = name.split(",")
    if not _HUB_ID.fullmatch(repo_id) or Path(repo_id).suffix in _FILE_SUFFIXES:
        raise InputError(
            f"{name!r} does not exist, or is a pipe. Give a file, a folder, or a Hub data set as OWNER/NAME."
        )
    return _find_on_hub(name, repo_id, options)


def _find_on_hub(spec: str, repo_id: str, options: list[str]) -> HubDataset:
    from huggingface_hub import dataset_info
    from huggingface_hub.errors import HTTPError

    if not all(re.fullmatch("(config|split|revision)=.+", option) for option in options):
        raise InputError(f"{spec}: a Hub data set takes config=, split= and revision=, as in {repo_id},split=train")
    given = dict(option.split("=", 1) for option in options)
    try:
        commit = dataset_info(repo_id, revision=given.pop("revision", None)).sha
    except (HTTPError, OSError, ValueError) as error:
        raise InputError(
            f"{spec} is not a local path, and the Hub did not serve a data set of that name ({error!s:.200}). "
            "Check the name and your connection. For a private or gated one, run: hf auth login"
        ) from error
    return HubDataset(spec, repo_id, str(commit), **given)


def _walk(folder: Path, skipped: set[Path]) -> list[Path]:
    """The files under a folder. Those above it are `skipped` too, since a link may lead back up."""
    if folder.resolve() in skipped:
        return []
    paths = []
    for entry in sorted(folder.iterdir()):
        is_facet = all((entry / name).exists() for name in FACET_FILES)
        if is_facet or is_hidden(entry.name):
            continue
        paths += _walk(entry, {*skipped, folder.resolve()}) if entry.is_dir() else [entry]
    return paths


def _suffix(name: str) -> str:
    """The ending that says what a file holds, before any that says how it is compressed."""
    return Path(_PACKED.sub("", name.lower())).suffix


def _members(path: Path) -> Sequence[str | None]:
    """The files in a zip, or None alone for any other file."""
    if not is_zip(path) or _suffix(path.name) == ".xlsx":
        return [None]
    with reporting_damage(str(path)), zipfile.ZipFile(path) as archive:
        return sorted(name for name in archive.namelist() if not name.endswith("/") and not is_hidden(name))


def read_text(blocks: Iterable[str]) -> Iterator[Passage]:
    """Plain text, in which an empty line ends a document. No line is ever held whole."""
    rest = ""
    for block in chain(blocks, ["\n\n"]):
        *whole, unfinished = (rest + block).split("\n")
        for line in whole:
            yield from _PASSAGE.findall(line)
            yield LINE_END if line.strip() else DOCUMENT_END
        *passages, rest = _PASSAGE.findall(unfinished) or [""]
        yield from passages


def _read_rows(rows: Iterable[Row], column: str, place: str) -> Iterator[Passage]:
    """A table, in which each row is a document. In messages, a row's number follows `place`."""
    nulls = 0
    for number, values, error in rows:
        if error is not None:
            raise error
        if column not in values:
            raise InputError(f"{place} {number} has no field {column!r}. Give --text-column: {', '.join(values)}.")
        text: Any = values[column]
        if text is None:
            nulls += 1
            continue
        if not isinstance(text, str):
            raise InputError(
                f"{place} {number}: {column!r} holds a {type(text).__name__}, not a string. "
                "Name the text's field with --text-column."
            )
        for line in valid_unicode(text).split("\n"):
            yield from _PASSAGE.findall(line)
            yield LINE_END
        yield DOCUMENT_END
    if nulls:
        warn(f"{place}s: {column!r} is null in {nulls:,} of the records, which are left out.")


def _read_conllu(blocks: Iterable[str], label: str) -> Iterator[Passage]:
    """CoNLL-U, in which a sentence is a line and `# newdoc` starts a document."""
    sentence: list[tuple[int, list[str]]] = []
    for number, line in enumerate(chain(lines(blocks), ["", "# newdoc"]), 1):
        fields = line.split("\t")
        if line.startswith("#"):
            if line.startswith("# newdoc"):
                yield DOCUMENT_END
        elif not line.strip():
            yield _tree(sentence, label)
            yield LINE_END
            sentence = []
        elif len(fields) != 10:
            raise InputError(f"{label}, line {number} has {len(fields)} fields. CoNLL-U has 10, separated by tabs.")
        elif "-" not in fields[0] and "." not in fields[0]:  # multiword ranges and empty nodes are not words
            sentence.append((number, fields))


def _tree(sentence: list[tuple[int, list[str]]], label: str) -> Tree:
    """The tree of a sentence's numbered lines of CoNLL-U."""
    tree = Tree([], [])
    for position, (number, (own, word, *_, head, relation, _, _)) in enumerate(sentence, 1):
        if own != str(position):
            raise InputError(
                f"{label}, line {number}: word {own!r} stands where word {position} should. "
                "Number each sentence's words from 1, and end it with an empty line."
            )
        tree.words.append(word)
        if head in ("_", "0", own):
            continue
        if not head.isdecimal() or not 0 < int(head) <= len(sentence):
            raise InputError(
                f"{label}, line {number}: the head {head!r} is not in a sentence of {len(sentence)} words. "
                "Give the governor's number, or 0 for the root."
            )
        tree.arcs.append((position - 1, int(head) - 1, relation))
    return tree
