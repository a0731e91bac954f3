"""Writing a folder so that a kill or a full disk leaves what was there, and the code that is saved with a model."""

import ctypes
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from .checksums import record_checksums
from .errors import InputError

LOCK_FILE = ".prism-lock"
_STAGING = ".prism-staging-"
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


@contextmanager
def staged_folder(folder: str | os.PathLike[str], *, stale: Sequence[str] = ()) -> Iterator[Path]:
    """Yield an empty folder, whose entries move into `folder` once the block ends without an error.

    Other entries of `folder` stay, but for those that match a glob in `stale`. On Linux, a folder without
    other sub-folders changes in one step. Otherwise each file is renamed into place after all are written,
    and put back if one of them fails. A model's or a facet's files get their checksums.
    """
    target = Path(folder).resolve()
    if target.exists() and not target.is_dir():
        raise InputError(f"{folder} is a file. Give a folder to save into.")
    target.mkdir(parents=True, exist_ok=True)
    _clear_abandoned(target)
    holder = Path(tempfile.mkdtemp(prefix=f"{_STAGING}{os.getpid()}-", dir=target))
    staging = holder / "new"
    try:
        staging.mkdir()
        yield staging
        dropped = {entry.name for pattern in stale for entry in target.glob(pattern)}
        record_checksums(staging, target, dropped)
        _flush(staging)
        written = {entry.name for entry in staging.iterdir()}
        dropped -= {*written, holder.name, LOCK_FILE}
        if not _exchange(staging, target, written, dropped):
            _rename_each(staging, target, written, dropped)
    finally:
        shutil.rmtree(holder, ignore_errors=True)


def visible_entries(folder: Path) -> list[Path]:
    """What a folder holds, less its lock and what a killed write left there."""
    return sorted(entry for entry in folder.glob("*") if not entry.name.startswith((_STAGING, LOCK_FILE)))


def _clear_abandoned(target: Path) -> None:
    if os.name != "posix":
        return
    for holder in target.glob(f"{_STAGING}*-*"):
        try:
            os.kill(int(holder.name.removeprefix(_STAGING).split("-")[0]), 0)  # signal 0 only asks if it runs
        except ProcessLookupError:
            shutil.rmtree(holder, ignore_errors=True)
        except (PermissionError, ValueError):
            continue


def _flush(staging: Path) -> None:
    mode = staging.stat().st_mode & 0o666  # what the umask allows: safetensors writes its files as 0600
    for file in staging.rglob("*"):
        if file.is_file():
            file.chmod(mode)
            with file.open("rb+") as stream:
                os.fsync(stream.fileno())


def _exchange(staging: Path, target: Path, written: set[str], dropped: set[str]) -> bool:
    """Swap the two folders in one system call, where there is something to protect and that can be done."""
    present = {entry.name: entry for entry in target.iterdir() if entry != staging.parent}
    others = [entry for name, entry in present.items() if name not in written | dropped]
    if sys.platform != "linux" or len(written & set(present)) < 2:  # one file is replaced in one step anyway
        return False
    if any(entry.is_dir() for entry in others):  # a folder cannot be linked into the new one
        return False
    if Path.cwd().is_relative_to(target) or target.stat().st_uid != os.getuid():  # it would move, or change owner
        return False
    beside = target.with_name(staging.parent.name)  # a folder cannot be swapped with its own descendant
    try:
        renameat2 = ctypes.CDLL(None).renameat2
        for entry in others:
            os.link(entry, staging / entry.name, follow_symlinks=False)
        shutil.copymode(target, staging)
        staging.rename(beside)
    except (AttributeError, OSError):
        return False
    if renameat2(_AT_FDCWD, os.fsencode(beside), _AT_FDCWD, os.fsencode(target), _RENAME_EXCHANGE):
        beside.rename(staging)
        return False
    shutil.rmtree(beside, ignore_errors=True)
    return True


def _rename_each(staging: Path, target: Path, written: set[str], dropped: set[str]) -> None:
    old = staging.with_name("old")
    old.mkdir()
    begun = []
    try:
        for name in [*sorted(written), *sorted(dropped)]:
            _set_aside(target / name, old / name, stays=name in written)
            begun.append(name)
            if name in written:
                (staging / name).replace(target / name)
    except BaseException as error:
        for each in reversed(begun):
            if each in written and not os.path.lexists(staging / each):
                (target / each).rename(staging / each)
            if os.path.lexists(old / each) and not os.path.lexists(target / each):
                (old / each).rename(target / each)
        if isinstance(error, OSError):
            raise type(error)(
                f"{target / name} cannot be replaced ({error.strerror or error}), so nothing was saved and the folder "
                "is as it was. Close the programs that have it open, or save to another folder."
            ) from error
        raise


def _set_aside(entry: Path, backup: Path, *, stays: bool) -> None:
    """Keep an entry for putting back. Where it can, a file `stays` in place, so that no reader finds it missing."""
    if stays and os.name == "posix":  # Windows could not delete the second link to a file in use
        with suppress(OSError):
            os.link(entry, backup, follow_symlinks=False)
            return
    if os.path.lexists(entry):
        entry.rename(backup)


PACKAGE = Path(__file__).parent
_ENTRIES = ("modeling_prism.py", "tokenization_prism.py")


@cache
def code_files() -> frozenset[str]:
    """The files that travel with a model: those that its classes' own files reach."""
    found, waiting = set(), [name for name in _ENTRIES if (PACKAGE / name).exists()]
    while waiting:
        name = waiting.pop()
        if name not in found:
            found.add(name)
            imported = re.findall(r"^from \.(\w+) import", (PACKAGE / name).read_text(encoding="utf-8"), re.MULTILINE)
            waiting += [f"{module}.py" for module in imported]
    return frozenset(found)


def refuse_foreign_code(folder: str | os.PathLike[str]) -> None:
    """Our files have common names, such as errors.py. Never save them over somebody's own."""
    present = sorted(name for name in code_files() if Path(folder, name).exists())
    if present and not set(_ENTRIES) & set(present):
        raise InputError(
            f"Saving would replace {Path(folder, present[0])} with a prism's code. Use a folder of its own."
        )
