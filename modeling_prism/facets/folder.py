"""A folder of files, which for a Hub repository are downloaded only when a reader asks for them."""

import glob
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..files.hub import card_metadata, fetch_folder
from ..files.names import CARD_FILE
from ..files.tables import Table, WordTable, chunks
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

    def json(self, name: str, kind: type = dict) -> Any:
        try:
            content = json.loads(self.file(name).read_bytes())
        except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
            raise self.damaged(name, error) from error
        if not isinstance(content, kind):
            raise self.damaged(name, f"it holds a {type(content).__name__}")
        return content

    def card_license(self) -> dict[str, str]:
        """`{"license": ...}` if the metadata of the model card has one."""
        if not self.has(CARD_FILE):
            return {}
        found = card_metadata((self.path / CARD_FILE).read_text("utf-8-sig", "replace")).get("license")
        if isinstance(found, list) and found:
            found = found[0]
        return {"license": found} if isinstance(found, str) else {}

    def damaged(self, name: str, cause: object) -> InputError:
        return InputError(f"{name} in {self.label} is damaged or cut short ({cause}). Download or save it again.")

    def map_npy(self, name: str) -> np.ndarray:
        path = self.file(name)
        try:
            return np.lib.format.open_memmap(path, mode="c").view(np.ndarray)  # never unpickles
        except Exception as error:  # NumPy parses the header as Python, which can fail in many ways
            raise self.damaged(name, error) from error

    def table(self, name: str, values: np.ndarray, words: Sequence[str] | None = None) -> Table:
        """The array from the file `name` as a table, once it is known to hold vectors of finite numbers."""
        if values.ndim != 2 or not len(values) or values.dtype.kind not in "fiu":
            raise self.damaged(name, f"it holds {values.dtype} of shape {values.shape}, not rows of numbers")
        check_width(values.shape[1], f"{name} in {self.label}")
        with np.errstate(over="ignore", invalid="ignore"):
            values = np.ascontiguousarray(values, dtype=np.float16 if values.dtype == np.float16 else np.float32)
        for part in chunks(len(values), 1024):
            finite = np.isfinite(values[part])
            if not finite.all():
                row = part.start + int(finite.all(axis=1).argmin())
                place = f"in row {row}" if words is None else f"for the word {words[row]!r}"
                raise InputError(f"{name} in {self.label} has a non-finite value {place}. Train or save it again.")
        return Table(values)


def first_words(listed: WordTable, limit: int | None) -> WordTable:
    """The table cut to its first `limit` words and their rows."""
    if limit is None or limit >= len(listed.words):
        return listed
    if listed.rows is None:
        used, rows = np.arange(limit), None
    else:
        used, rows = np.unique(listed.rows[:limit], return_inverse=True)
    return WordTable(listed.words[:limit], listed.table.select(used), rows, listed.default, listed.fallbacks)
