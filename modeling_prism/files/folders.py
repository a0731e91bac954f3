"""Output folders: which files in them are ours, replacing those and no others, locking, and resuming work."""

import json
import os
import shutil
import threading
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Literal

from filelock import FileLock, Timeout

from ..core.errors import CHECKSUMS_FILE, CODE_FILES, InputError
from .saving import (
    CARD_FILE,
    CARD_TAG,
    EXPORT_FILES,
    FACET_FILE,
    FACET_FILES,
    LOCK_FILE,
    MODEL_FILES,
    RESULTS_FILE,
    RUNTIME_FOLDER,
    TASK_FILE,
    VECTORS_FILE,
    entry_names,
    read_json,
    read_object,
    saved_files,
    staged_folder,
    visible_entries,
)
from .streams import local_path

WORK_FOLDER = ".prism-work"
RUN_FILE = "unfinished_run.json"
MODEL_RESULT = (*MODEL_FILES, *CODE_FILES, RESULTS_FILE)  # what `prism train` writes beside a card

# For folders whose checksums don't list every file. What our card stands for, by the library that it names:
_BESIDE_THE_CARD = {
    "gensim": (VECTORS_FILE,),
    "sentence-transformers": ("config.json", "model.safetensors", "tokenizer.json", "modules.json"),
}
# What a settings file stands for, if it has these keys:
_BESIDE_THE_SETTINGS = {
    FACET_FILE: ({"format_version", "origin"}, FACET_FILES),
    TASK_FILE: ({"token_pattern", "labels"}, (*EXPORT_FILES, "predict.py", RUNTIME_FOLDER)),
}

_held: set[tuple[int, int, Path]] = set()  # the process, the thread and the folder of each lock


def read_card(folder: Path) -> str:
    """The text of the folder's README, which is empty if it has none."""
    path = folder / CARD_FILE
    return path.read_text("utf-8-sig", "replace") if path.is_file() else ""


def card_metadata(card: str) -> dict[str, Any]:
    """The YAML at the head of a README, or nothing if it has none that can be read."""
    import yaml
    from huggingface_hub import RepoCard

    if not card.lstrip().startswith("---"):
        return {}  # the library would log a warning
    try:
        return dict(RepoCard(card).data.to_dict())
    except (ValueError, TypeError, yaml.YAMLError):
        return {}


def is_our_card(card: str) -> bool:
    tags = card_metadata(card).get("tags")
    return isinstance(tags, list) and CARD_TAG in tags


def own_files(folder: Path) -> list[str]:
    """The entries of the model, export or facet in `folder`. A name alone makes no file ours: users have such too."""
    names = set(saved_files(folder))
    lists_every_file = CARD_FILE in names
    names.discard(CARD_FILE)  # the user may have put their own in its place
    for name, (keys, others) in _BESIDE_THE_SETTINGS.items():
        if keys <= set(read_object(folder / name)):
            names.update(others)
    card = read_card(folder)
    if is_our_card(card):
        names.update(_BESIDE_THE_CARD.get(str(card_metadata(card).get("library_name")), ()))
        if not lists_every_file and names & {"config.json", TASK_FILE}:
            names.add(RESULTS_FILE)
        names.add(CARD_FILE)
    return [entry.name for entry in visible_entries(folder) if entry.name in names]


def own_paths(folder: Path) -> list[Path]:
    """The files to share or to measure: `own_files`, the code in their sub-folder, and the card, whoever wrote it."""
    names = set(own_files(folder))
    if names <= {CARD_FILE, CHECKSUMS_FILE}:
        return []
    files = []
    for entry in visible_entries(folder):
        if entry.name in {*names, CARD_FILE}:
            files += sorted(entry.rglob("*.py")) if entry.is_dir() else [entry]
    return files


def folder_size(folder: Path) -> int:
    """The bytes of what is ours in it, or of the vectors that have no card yet."""
    return sum(file.stat().st_size for file in own_paths(folder) or folder.glob(VECTORS_FILE))


@contextmanager
def output_folder(
    output_dir: str | os.PathLike[str],
    *,
    overwrite: bool,
    inputs: Iterable[object] = (),
    also_writes: Collection[str] = (),
) -> Iterator[Path]:
    """Lock and yield the folder in which a command writes a model, an export or a facet.

    It refuses, before any work, a folder that `staged_result` would refuse after it, or that has a result or an input.

    Args:
        overwrite: whether an earlier result may be replaced.
        inputs: the sources of the result.
        also_writes: the names that the result has beside its card.
    """
    with locked(output_dir) as folder:
        ours = own_files(folder)
        replaced = {(folder / name).resolve() for name in (".", *ours, *also_writes)}
        for source in inputs:
            if not isinstance(source, str | os.PathLike):
                continue
            for path in (source, os.fspath(source).partition(",")[0]):  # a facet's options follow a comma
                if path and local_path(path).resolve() in replaced:
                    raise InputError(
                        f"The result would replace {source}, which it is made from. Choose another --output-dir."
                    )
        _refuse_foreign(folder, [CARD_FILE, *also_writes], ours)
        if ours and not overwrite:
            raise InputError(
                f"{folder} already holds a result ({', '.join(ours[:3])}). "
                "Choose another --output-dir, or pass --overwrite-output-dir."
            )
        yield folder


@contextmanager
def staged_result(folder: Path, *, stale: Sequence[str] = ()) -> Iterator[Path]:
    """`staged_folder` for a result that takes the place of our earlier one and of `stale`, and of nothing else."""
    ours = [*own_files(folder), *stale]
    with staged_folder(folder, stale=ours) as staging:
        yield staging
        _refuse_foreign(folder, entry_names(staging), ours)


def _refuse_foreign(folder: Path, names: Iterable[str], ours: Collection[str]) -> None:
    for name in sorted(names):
        if os.path.lexists(folder / name) and name not in ours:  # also a name in another case, where that is the same
            raise InputError(
                f"The result would replace {folder / name}, which no prism command wrote. "
                "Choose another --output-dir, or move that file."
            )


def is_main_process() -> bool:
    """False in all but the first of torchrun's processes, which alone locks and writes."""
    return "LOCAL_RANK" not in os.environ or os.environ.get("RANK", "0") == "0"


@contextmanager
def locked(output_dir: str | os.PathLike[str]) -> Iterator[Path]:
    """Make the folder and refuse other writers until the block ends. A thread may lock its own folder again.

    The lock is the operating system's, so it ends with a killed process. A new folder that stays empty is removed.
    """
    folder = local_path(output_dir)
    missing = _check_writable(folder)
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


def _check_writable(folder: Path) -> list[Path]:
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
