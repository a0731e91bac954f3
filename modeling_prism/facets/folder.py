"""A folder of files, which for a Hub repository are downloaded only when a reader asks for them."""

import glob
import json
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..files.folders import card_metadata, read_card
from ..files.loading import fetch_folder
from ..files.streams import reporting_damage
from ..files.tables import Table, first_non_finite
from .facet import Facet
from .rows import check_width


@dataclass(frozen=True)
class Folder:
    """`label` names the folder in messages, and `name` its facet. A Hub snapshot's `path` ends in its commit."""

    path: Path
    label: str
    name: str
    repo_id: str | None = None

    def fetch(self, *patterns: str) -> Path:
        if self.repo_id is not None:
            present = [glob.escape(path.name) for path in self.path.glob("*")]  # the client warns if nothing matches
            fetch_folder(self.repo_id, revision=self.path.name, patterns=[*patterns, *present])
        return self.path

    def has(self, name: str) -> bool:
        """Whether the file is there, without downloading it."""
        return (self.path / name).is_file()

    def find(self, name: str) -> Path | None:
        """The file, downloaded if need be."""
        if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts:
            raise InputError(f"{name!r} lies outside {self.label}. Name a file inside it.")
        if not self.has(name):
            self.fetch(glob.escape(name))
        return self.path / name if self.has(name) else None

    def file(self, name: str) -> Path:
        path = self.find(name)
        if path is None:
            raise InputError(f"{self.label} has no {name}. Download or save it again.")
        return path

    def reading(self, name: str) -> AbstractContextManager[None]:
        """Report an error within the block as damage to this file."""
        return reporting_damage(f"{name} in {self.label}")

    def json(self, name: str, kind: type = dict) -> Any:
        with self.reading(name):
            content = json.loads(self.file(name).read_bytes())
            if not isinstance(content, kind):
                raise ValueError(f"it holds a {type(content).__name__}")
        return content

    @property
    def config(self) -> dict[str, Any]:
        """A model's configuration, or nothing."""
        return self.json("config.json") if self.has("config.json") else {}

    def card_license(self) -> dict[str, str]:
        """`{"license": ...}` if the metadata of the model card has one."""
        found = card_metadata(read_card(self.path)).get("license")
        if isinstance(found, list) and found:
            found = found[0]
        return {"license": found} if isinstance(found, str) else {}

    def map_npy(self, name: str) -> np.ndarray:
        with self.reading(name):
            return np.lib.format.open_memmap(self.file(name), mode="c").view(np.ndarray)  # never unpickles

    def table(self, name: str, values: np.ndarray, words: Sequence[str] | None = None) -> Table:
        """The array from the file `name` as a table, once it is known to hold vectors of finite numbers."""
        where = f"{name} in {self.label}"
        if values.ndim != 2 or not len(values) or values.dtype.kind not in "fiu":
            raise InputError(f"{where} holds {values.dtype} of shape {values.shape}, and not rows of numbers.")
        check_width(values.shape[1], where)
        with np.errstate(over="ignore", invalid="ignore"):
            values = np.ascontiguousarray(values, dtype=np.float16 if values.dtype == np.float16 else np.float32)
        row = first_non_finite(values)
        if row is not None:
            place = f"in row {row}" if words is None else f"for the word {words[row]!r}"
            raise InputError(f"{where} has a non-finite value {place}. Train or save it again.")
        return Table(values)


def first_words(facet: Facet, limit: int | None) -> Facet:
    """Cut the facet's word table to its first `limit` words and their rows."""
    listed = facet.word_table
    if limit is None:
        return facet
    if listed is None:
        raise InputError(f"limit= does not apply to {facet.name}, which holds only word pieces. Leave it out.")
    if limit >= len(listed.words):
        return facet
    if listed.rows is None:
        used, rows = np.arange(limit), None
    else:
        used, rows = np.unique(listed.rows[:limit], return_inverse=True)
    table = listed.table.select(used)
    facet.word_table = replace(listed, words=listed.words[:limit], table=table, rows=rows)
    return facet
