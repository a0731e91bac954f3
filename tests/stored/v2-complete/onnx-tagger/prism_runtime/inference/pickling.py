"""How a `Predictor` travels to other processes and machines, and is loaded once in each.

A model from the Hub travels as its id and commit. A model from a folder travels as its files, since the worker may
have no such folder. Only `multiprocessing`, whose workers share this machine, is sent the path alone.
"""

import hashlib
import mmap
import os
import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from ..core.errors import InputError

MODEL_SUFFIXES = (".json", ".safetensors", ".onnx")
_MOST_LOADED = 4  # more models than one job uses, and few enough that a long-lived worker forgets old jobs

_loaded: dict[tuple[Any, ...], Any] = {}  # this process's unpickled predictors, the last used last
_loading: dict[int, threading.Lock] = {}  # by process id, since a fork may copy a lock while it is held


class FileStamp(NamedTuple):
    size: int
    modified: int

    @classmethod
    def of(cls, file: Path | int) -> "FileStamp":
        status = os.stat(file)  # noqa: PTH116 - also takes a descriptor
        return cls(status.st_size, status.st_mtime_ns)


class ModelOrigin:
    """Where a predictor's model came from, and how to build the same predictor again.

    The files are held open, so the model that travels is the one that was loaded, even after its folder has
    been moved, deleted or saved over.

    Args:
        build: the predictor's class.
        model: the folder or the Hub id that it was given.
        folder: where the files are.
        options: its other keywords.
    """

    def __init__(
        self, build: Callable[..., Any], model: str | os.PathLike[str], folder: Path, options: Mapping[str, Any]
    ) -> None:
        self._build = build
        self._options = dict(options)
        self._folder = folder.absolute()
        self._descriptors: dict[str, int] = {}
        self._hub_id: str | None = None
        if not os.path.isdir(os.path.expanduser(model)):  # noqa: PTH111, PTH112 - these never raise
            self._hub_id = os.fspath(model)
        weakref.finalize(self, _close_all, self._descriptors)
        for path in sorted(folder.iterdir()):
            if path.suffix in MODEL_SUFFIXES and path.is_file():
                self._descriptors[path.name] = os.open(path, os.O_RDONLY)
        self._stamps = {name: FileStamp.of(descriptor) for name, descriptor in self._descriptors.items()}

    def reduce(self, *, same_machine: bool = False) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        """The value for `__reduce__`. It is the same for the same model, so `datasets.map` can cache by it."""
        if self._hub_id is not None:
            commit = self._folder.name  # the Hub's cache names each snapshot after its commit
            return from_hub, (self._build, self._pickled_options, self._hub_id, commit)
        if same_machine and _is_unchanged(self._folder, self._stamps):
            return from_folder, (self._build, self._pickled_options, self._folder, self._stamps)
        return from_files, (self._build, self._pickled_options, self.read_files(), self._digest)

    @cached_property
    def _pickled_options(self) -> bytes:
        """Kept as bytes, so that a worker which has the predictor already doesn't build the rules again."""
        return pickle.dumps(self._options)

    @cached_property
    def _digest(self) -> str:
        digest = hashlib.sha256()
        for name, content in self.read_files().items():
            digest.update(f"{name}\0{len(content)}\0".encode(errors="backslashreplace"))
            digest.update(content)
        return digest.hexdigest()

    def read_files(self) -> dict[str, bytes]:
        """The model's files by name, as they were when it was loaded."""
        files = {}
        for name, descriptor in self._descriptors.items():
            if FileStamp.of(descriptor) != self._stamps[name]:
                raise InputError(f"{self._folder / name} has changed since it was loaded. Make a new Predictor.")
            files[name] = _read_whole(descriptor) if self._stamps[name].size else b""
        return files


def from_hub(build: Callable[..., Any], options: bytes, hub_id: str, commit: str) -> Any:
    def load() -> Any:
        return build(hub_id, revision=commit, **pickle.loads(options))

    return _load_once((build, options, hub_id, commit), load)


def from_folder(build: Callable[..., Any], options: bytes, folder: Path, stamps: dict[str, FileStamp]) -> Any:
    def load() -> Any:
        if not _is_unchanged(folder, stamps):
            raise InputError(f"{folder} changed while its Predictor was on its way to this process. Run the job again.")
        return build(folder, **pickle.loads(options))

    return _load_once((build, options, folder, *stamps.items()), load)


def from_files(build: Callable[..., Any], options: bytes, files: dict[str, bytes], digest: str) -> Any:
    def load() -> Any:
        # The engines have read or mapped the files by the end of this block, so a killed worker leaves nothing behind.
        with tempfile.TemporaryDirectory(prefix="prism-", ignore_cleanup_errors=True) as folder:
            for name, content in files.items():
                Path(folder, name).write_bytes(content)
            return build(folder, **pickle.loads(options))

    return _load_once((build, options, digest), load)


def _load_once(key: tuple[Any, ...], load: Callable[[], Any]) -> Any:
    with _loading.setdefault(os.getpid(), threading.Lock()):
        predictor = _loaded.pop(key) if key in _loaded else load()
        _loaded[key] = predictor
        if len(_loaded) > _MOST_LOADED:
            del _loaded[next(iter(_loaded))]
    return predictor


def _is_unchanged(folder: Path, stamps: Mapping[str, FileStamp]) -> bool:
    try:
        return all(FileStamp.of(folder / name) == stamp for name, stamp in stamps.items())
    except OSError:
        return False


def _read_whole(descriptor: int) -> bytes:
    """A map has no position in the file, which threads and forked processes would share."""
    with mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ) as content:
        return content[:]


def _close_all(descriptors: Mapping[str, int]) -> None:
    for descriptor in descriptors.values():
        os.close(descriptor)
