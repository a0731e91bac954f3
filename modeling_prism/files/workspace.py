"""The one way to lock an output folder and to resume the work in it. `core.saving.staged_folder` writes the result."""

import json
import os
import shutil
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Literal

from filelock import FileLock, Timeout

from ..core.errors import InputError
from .hub import local_path
from .saving import LOCK_FILE

WORK_FOLDER = ".prism-work"
RUN_FILE = "unfinished_run.json"

_held: set[tuple[int, int, Path]] = set()  # the process, the thread and the folder of each lock


def is_main_process() -> bool:
    """False in all but the first of torchrun's processes, which alone locks and writes."""
    return "LOCAL_RANK" not in os.environ or os.environ.get("RANK", "0") == "0"


@contextmanager
def locked(output_dir: str | os.PathLike[str]) -> Iterator[Path]:
    """Make the folder and refuse other writers until the block ends. A thread may lock its own folder again.

    The lock is the operating system's, so it ends with a killed process. A new folder that stays empty is removed.
    """
    folder = local_path(output_dir)
    missing = check_writable(folder)
    holder = (os.getpid(), threading.get_ident(), folder.resolve())
    if holder in _held or not is_main_process():
        yield folder
        return

    folder.mkdir(parents=True, exist_ok=True)
    lock_file = folder.resolve() / LOCK_FILE
    lock = FileLock(lock_file)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"Another run is writing to {folder}. Wait for it to end, or choose another --output-dir."
        ) from None
    _held.add(holder)
    try:
        yield folder
    finally:
        _held.remove(holder)
        with suppress(OSError):  # before the release, or it might be the next writer's; on Windows, releasing does it
            lock_file.unlink()
        lock.release()
        with suppress(OSError):
            for made in missing:
                made.rmdir()


def check_writable(folder: Path) -> list[Path]:
    """Refuse a place where no folder can be written. Returns the folders yet to be made, the deepest first."""
    ancestry = [folder.absolute(), *folder.absolute().parents]
    nearest = next(each for each in ancestry if each.exists())
    if not nearest.is_dir():
        raise InputError(f"{nearest} is a file. Give a folder as --output-dir.")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest} is not writable. Choose another --output-dir.")
    return ancestry[: ancestry.index(nearest)]


@contextmanager
def work_folder(output_dir: str | os.PathLike[str]) -> Iterator[Path]:
    """Lock the folder, and yield a hidden one in it for finished steps. That one stays only if the block fails."""
    with locked(output_dir) as folder:
        work = folder / WORK_FOLDER
        work.mkdir(parents=True, exist_ok=True)
        try:
            yield work
        except BaseException:
            with suppress(OSError):
                work.rmdir()  # only if no step has begun
            raise
        if is_main_process():
            shutil.rmtree(work, ignore_errors=True)


def resume(
    folder: Path,
    settings: Mapping[str, Any],
    *,
    if_changed: Literal["refuse", "warn", "restart"],
    work: Iterable[Path] | None = None,
    record: str = RUN_FILE,
) -> bool:
    """Whether `folder` was begun with these settings, so that its work can go on. If not, it is begun anew.

    Under torchrun, call it in the main process first. The others only read.

    Args:
        settings: all that decides the work, as JSON values.
        if_changed: what to do about work that was made with other settings, before it is deleted.
        work: the entries of `folder` that are work. By default all are.
        record: the file in `folder` that keeps the settings.
    """
    earlier = read_json(folder / record)
    changed = differences(earlier, settings) if isinstance(earlier, dict) else None
    if changed == []:
        return True
    if work is None:
        work = (entry for entry in folder.glob("*") if entry.name not in (record, LOCK_FILE))
    work = list(work)
    reason = f" (it differs in: {', '.join(changed)})" if changed else ""
    if work and if_changed == "refuse":
        raise InputError(
            f"{folder} holds the checkpoints of another run{reason}. Repeat its command to finish it, "
            "choose another --output-dir, or pass --overwrite-output-dir."
        )
    if not is_main_process():
        return False
    if changed and if_changed == "warn":
        warnings.warn(
            f"The {folder.name} that an unfinished run left cannot be used, because of changes to: "
            f"{', '.join(changed)}. That step starts again.",
            stacklevel=2,
        )
    (folder / record).unlink(missing_ok=True)  # first, so that work which a kill left half deleted is nobody's
    for entry in work:
        if entry.is_dir() and not entry.is_symlink():
            shutil.rmtree(entry)
        else:
            entry.unlink(missing_ok=True)
    folder.mkdir(parents=True, exist_ok=True)
    write_json(folder / record, settings, indent=2)
    return False


def differences(saved: Mapping[str, Any], wanted: Mapping[str, Any]) -> list[str]:
    """The names whose values differ between what was read from JSON and what would be written."""
    wanted = json.loads(json.dumps(wanted, default=str))
    return [name for name in {**wanted, **saved} if saved.get(name) != wanted.get(name)]


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A stream whose content appears at `path` whole or not at all."""
    partial = path.with_name(f"partial-{path.name}")
    try:
        with partial.open("wb") as stream:
            yield stream
            flush(stream)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def flush(stream: IO[bytes]) -> None:
    stream.flush()
    os.fsync(stream.fileno())


def write_json(path: Path, value: Any, indent: int | None = None) -> None:
    with replacing(path) as stream:
        stream.write(f"{json.dumps(value, indent=indent, default=str)}\n".encode())


def read_json(path: Path) -> Any:
    """None for a file that is missing or damaged."""
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
