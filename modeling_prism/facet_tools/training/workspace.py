"""The hidden folder that holds a run's finished steps, so that a killed run can go on."""

import json
import os
import shutil
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from filelock import FileLock, Timeout

from ...core.errors import InputError

WORK_FOLDER = ".prism-work"
CHECKPOINT_SECONDS = 60.0  # how often reading and gradient descent save where they are
_KEY_FILE = "made_with.json"


@contextmanager
def workspace(output_dir: Path) -> Iterator[Path]:
    """Hold the work folder against other runs. It is removed once the block ends without an error."""
    folder = output_dir / WORK_FOLDER
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / "lock")
    try:
        lock.acquire(blocking=False)
    except Timeout as error:
        raise InputError(
            f"Another run is writing to {output_dir}. Wait for it to end, or give another --output-dir."
        ) from error
    try:
        yield folder
    finally:
        lock.release()
    shutil.rmtree(folder)


def stage(folder: Path, key: Mapping[str, Any]) -> Path:
    """A folder for work that `key` decides. What was made there with another key is dropped, with a warning."""
    key_file = folder / _KEY_FILE
    if key_file.exists():
        changed = differences(json.loads(key_file.read_bytes()), key)
        if not changed:
            return folder
        warnings.warn(
            f"The {folder.name} that an unfinished run left cannot be used, because of changes to: "
            f"{', '.join(changed)}. That step starts again.",
            stacklevel=2,
        )
        key_file.unlink()
    if folder.exists():
        shutil.rmtree(folder)
    folder.mkdir(parents=True)
    write_json(key_file, key)
    return folder


def differences(saved: Mapping[str, Any], wanted: Mapping[str, Any]) -> list[str]:
    """The names whose values differ between what was read from JSON and what would be written."""
    wanted = json.loads(json.dumps(wanted))
    return [name for name in {**wanted, **saved} if saved.get(name) != wanted.get(name)]


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A stream whose content appears at `path` whole or not at all."""
    partial = path.with_name(f"partial-{path.name}")
    with partial.open("wb") as stream:
        yield stream
        flush(stream)
    partial.replace(path)


def flush(stream: IO[bytes]) -> None:
    stream.flush()
    os.fsync(stream.fileno())


def write_json(path: Path, value: Any) -> None:
    with replacing(path) as stream:
        stream.write(json.dumps(value).encode())
