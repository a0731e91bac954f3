"""Where a corpus comes from: files, folders and Hub data sets."""

import hashlib
import os
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Protocol

from ...core.errors import InputError, for_caller
from ...files.hub import local_path
from ...files.names import FACET_FILES
from ...files.streams import is_hidden, is_zip, open_stream, reporting_damage
from ...files.text import decoded
from .passages import FORMATS, Passage, read_records, read_text
from .settings import Settings

_PACKED = re.compile(r"(\.(gz|bz2|xz))+$", re.IGNORECASE)
_HUB_SPEC = re.compile(r"(?P<id>\w[\w.-]*/\w[\w.-]*)(?P<options>(,[^,]*)*)", re.ASCII)
_FILE_SUFFIXES = {*FORMATS, ".txt", ".tsv", ".parquet", ".gz", ".bz2", ".xz", ".zip"}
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
        if settings.text_column != Settings.text_column and suffixes.isdisjoint({*FORMATS, ".parquet", ".zip"}):
            warnings.warn(
                for_caller(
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
            if _suffix(path.name) == ".parquet":
                yield from read_records(enumerate(_parquet(path, settings), 1), str(path), settings.text_column, "row")
                continue
            for member in _members(path):
                with open_stream(path, str(path), member) as stream:
                    blocks = decoded(stream, settings.encoding)
                    yield from FORMATS.get(_suffix(stream.name), read_text)(blocks, stream.label, settings.text_column)


def _suffix(name: str) -> str:
    return PurePosixPath(_PACKED.sub("", name)).suffix.lower()


def _members(path: Path) -> Sequence[str | None]:
    if not is_zip(path):
        return [None]
    with reporting_damage(str(path)), zipfile.ZipFile(path) as archive:
        return sorted(name for name in archive.namelist() if not name.endswith("/") and not is_hidden(name))


def _parquet(path: Path, settings: Settings) -> Iterator[dict[str, object]]:
    from pyarrow import parquet

    with reporting_damage(str(path)), parquet.ParquetFile(path) as file:
        columns = [settings.text_column] if settings.text_column in file.schema_arrow.names else None
        for batch in file.iter_batches(256, columns=columns):
            yield from batch.to_pylist()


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
