"""Where a `Predictor`'s model came from, and how it travels to other processes and machines.

A model from the Hub travels as its id and commit. A model from a folder travels as its files, since the worker may
have no such folder. Only `multiprocessing`, whose workers share this machine, is sent the path alone.
"""

import hashlib
import os
import pickle
import tempfile
import uuid
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from ..core.errors import InputError
from ..files.loading import fetch_model, read_model_files
from ..files.streams import local_path

_MOST_KEPT = 4  # more models than one job uses, and few enough that a long-lived worker forgets old jobs

_unpickled: dict[tuple[Any, ...], Any] = {}  # this process's unpickled predictors, the last used last
_originals: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()  # which a forked worker inherits


@dataclass
class ModelSource:
    """A model's files, or in a worker the way to get them again.

    Attributes:
        name: for messages, and for a model from the Hub its id.
        stamps: each file's size and time of change in `folder`, when it was read.
    """

    name: str
    commit: str | None = None
    folder: Path | None = None
    stamps: dict[str, tuple[int, int]] | None = None
    _files: dict[str, bytes] | None = None
    _digest: str | None = None

    @classmethod
    def read(cls, model: str | os.PathLike[str], revision: str | None) -> Self:
        folder = fetch_model(model, revision=revision)
        if folder != local_path(model):  # the Hub's cache names each snapshot after its commit
            return cls(os.fspath(model), commit=folder.name, _files=read_model_files(folder))
        stamps = _stamps(folder.iterdir())  # before reading, so that a change meanwhile is noticed
        files = read_model_files(folder)
        own_stamps = {name: stamps.get(name, (0, 0)) for name in files}
        return cls(os.fspath(model), folder=folder.absolute(), stamps=own_stamps, _files=files)

    @property
    def files(self) -> dict[str, bytes]:
        if self._files is not None:
            return self._files
        if self.folder is None:
            files = read_model_files(fetch_model(self.name, revision=self.commit))
        else:
            files = read_model_files(self.folder) if self.is_unchanged() else {}
            if _digest(files) != self._digest:
                raise InputError(f"{self.folder} changed while its Predictor was on its way. Run the job again.")
        self._files = files
        return files

    @property
    def digest(self) -> str:
        self._digest = self._digest or _digest(self.files)
        return self._digest

    def is_unchanged(self) -> bool:
        """Whether the model is from a folder that still holds it."""
        if self.folder is None or self.stamps is None:
            return False
        return self.stamps == _stamps(self.folder / name for name in self.stamps)

    def for_travel(self, same_machine: bool) -> "ModelSource":
        if self.commit is not None:
            return ModelSource(self.name, commit=self.commit, _digest=f"{self.name}@{self.commit}")
        if same_machine and self.is_unchanged():
            return ModelSource(self.name, folder=self.folder, stamps=self.stamps, _digest=self.digest)
        # Without its folder's name, so that equal models give equal bytes, by which `datasets.map` caches.
        return ModelSource("the pickled model", _files=self.files, _digest=self.digest)

    @contextmanager
    def private_copy(self) -> Iterator[Path]:
        """A folder for a library that maps its files. The maps outlive it, and no one else can write to them."""
        with tempfile.TemporaryDirectory(prefix="prism-", ignore_cleanup_errors=True) as folder:
            for name, content in self.files.items():
                Path(folder, name).write_bytes(content)
            yield Path(folder)


def _stamps(paths: Iterable[Path]) -> dict[str, tuple[int, int]]:
    stamps = {}
    for path in paths:
        with suppress(OSError):  # a broken link, or a file that has gone
            status = path.stat()
            stamps[path.name] = status.st_size, status.st_ctime_ns
    return stamps


def _digest(files: dict[str, bytes]) -> str:
    digest = hashlib.sha256()
    for name, content in sorted(files.items()):
        digest.update(f"{name}\0{len(content)}\0".encode())
        digest.update(content)
    return digest.hexdigest()


def share_with_forks(predictor: Any) -> str:
    """A key by which a worker that is forked from now on finds its own copy of this predictor, already loaded."""
    key = uuid.uuid4().hex
    _originals[key] = predictor
    return key


def restore_predictor(cls: Any, source: ModelSource, settings: bytes, original_key: str | None) -> Any:
    """The predictor that this process has for these settings, or one that will load its model when first used."""
    if original_key is not None and (original := _originals.get(original_key)) is not None:
        return original
    key = cls, source.digest, settings
    predictor = _unpickled.pop(key, None)
    if predictor is None:
        predictor = cls.__new__(cls)
        vars(predictor).update(pickle.loads(settings))
    if predictor._loaded is None:  # the folder may have changed since an earlier task, and the files come now
        predictor._source = source
    _unpickled[key] = predictor
    for old in list(_unpickled)[:-_MOST_KEPT]:
        _unpickled.pop(old, None)
    return predictor
