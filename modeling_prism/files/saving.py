"""Writing a folder so that a kill or a full disk loses nothing, and the checksums that show damage. Needs no torch."""

import io
import json
import os
import re
import shutil
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, BinaryIO

from ..core.errors import CHECKSUMS_FILE, CODE_FILES, CODE_MARK, PIECES_FILE, InputError

# What we write beside the files of a model. docs/formats.md describes it.
CARD_FILE = "README.md"
RESULTS_FILE = "all_results.json"
VECTORS_FILE = "vectors.txt"

MODEL_TYPE = "prism"  # in config.json
CARD_TAG = "word-prisms"  # among the tags of every card that we write

# A facet.
FACET_FILE = "facet.json"
VOCABULARY_FILE = "facet_vocabulary.json"
TABLES_FILE = "facet.safetensors"
FACET_FILES = (FACET_FILE, VOCABULARY_FILE, TABLES_FILE)

# An ONNX export, which is also a facet.
GRAPH_FILE = "model.onnx"
TASK_FILE = "predictor.json"
RUNTIME_FOLDER = "prism_runtime"

LOCK_FILE = ".prism-lock"
WEIGHT_FILES = ("model.safetensors", "model.safetensors.index.json", "model-?????-of-?????.safetensors")
TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", PIECES_FILE)
MODEL_FILES: tuple[str, ...] = ("config.json", *WEIGHT_FILES, *TOKENIZER_FILES)
EXPORT_FILES: tuple[str, ...] = (TASK_FILE, GRAPH_FILE, *FACET_FILES)

# A loader starts from these. Users may edit them, and git may change their line ends, so they have no checksums.
SETTINGS_FILES = ("config.json", "tokenizer_config.json", "model.safetensors.index.json", FACET_FILE, TASK_FILE)
_STAGING = ".prism-staging"
_READY = "ready.json"  # in the staging folder, once all is written: the names that the save removes
_BLOCK_BYTES = 4 << 20


@contextmanager
def staged_folder(folder: str | os.PathLike[str], *, stale: Sequence[str] = ()) -> Iterator[Path]:
    """Yield an empty folder, whose entries move into `folder` once the block ends without an error.

    Other entries of `folder` stay, but for those that match a glob in `stale`. A model or a facet gets its checksums.
    If the process is killed while the entries move, the next load or save finishes moving them.
    """
    target = Path(folder).resolve()
    if target.exists() and not target.is_dir():
        raise InputError(f"{folder} is a file. Give a folder to save into.")
    target.mkdir(parents=True, exist_ok=True)
    with _staging_area(target) as area:
        staging = area / "new"
        staging.mkdir(parents=True)
        yield staging
        dropped = {entry.name for entry in visible_entries(target) if matches(entry.name, stale)}
        _record_checksums(staging, target, dropped)
        mode = staging.stat().st_mode & 0o666  # what the umask allows: safetensors writes its files as 0600
        for file in filter(Path.is_file, staging.rglob("*")):
            file.chmod(mode)
            with file.open("rb+") as stream:
                os.fsync(stream.fileno())
        (area / _READY).write_text(json.dumps(dict.fromkeys(dropped - entry_names(staging))))
        _move_in(target)


def finish_save(folder: str | os.PathLike[str]) -> None:
    """Wait for a save that is moving its files into the folder, or finish one that was killed at it."""
    if Path(folder, _STAGING, _READY).exists() and os.access(folder, os.W_OK):
        with _staging_area(Path(folder).resolve()):
            pass


@contextmanager
def _staging_area(target: Path) -> Iterator[Path]:
    """Wait for other writers, deal with what a killed one left, and yield the place for new files."""
    from filelock import FileLock

    area, lock_file = target / _STAGING, target / f"{_STAGING}.lock"
    with FileLock(lock_file):
        if (area / _READY).exists() and all(path.resolve() == path for path in (area / "new", area / "old")):
            _move_in(target)
        shutil.rmtree(area, ignore_errors=True)
        try:
            yield area
        finally:
            shutil.rmtree(area, ignore_errors=True)
            with suppress(OSError):  # on Windows, releasing the lock does it
                lock_file.unlink()


def _move_in(target: Path) -> None:
    """Move the old entries out, and then the staged ones in. If one cannot be moved, move all back."""
    new, old, ready = (target / _STAGING / name for name in ("new", "old", _READY))
    dropped = read_json(ready)
    if dropped is None:  # the writer was killed before it moved anything
        return
    old.mkdir(exist_ok=True)
    # The settings leave first and arrive last, so that no loader can take old and new files for one model.
    arriving = sorted(entry_names(new), key=lambda name: (name in SETTINGS_FILES, name))
    leaving = [name for name in entry_names(target) if name in arriving or name in dropped]
    leaving.sort(key=lambda name: name not in SETTINGS_FILES)
    moves = [(target / name, old / name) for name in leaving]
    moves += [(new / name, target / name) for name in arriving]
    for number, (source, destination) in enumerate(moves):
        try:
            source.replace(destination)
        except BaseException as error:
            for origin, moved in reversed(moves[: number + 1]):
                if not os.path.lexists(origin):
                    moved.rename(origin)
            if not isinstance(error, OSError):
                raise
            raise type(error)(
                f"{target / source.name} cannot be replaced ({error.strerror or error}), so nothing was saved and the "
                "folder is as it was. Close the programs that have it open, or save to another folder."
            ) from error
    ready.unlink()


def visible_entries(folder: Path) -> list[Path]:
    """What a folder holds, less its locks and what a killed write left there."""
    return sorted(entry for entry in folder.glob("*") if not entry.name.startswith((_STAGING, LOCK_FILE)))


def entry_names(folder: Path) -> set[str]:
    return {entry.name for entry in folder.iterdir()}


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def saved_files(folder: Path) -> list[str]:
    """The names of the entries that our saves wrote in a folder. All others are the user's."""
    finish_save(folder)
    patterns = [CHECKSUMS_FILE]
    if read_object(folder / "config.json").get("model_type") == MODEL_TYPE:
        patterns += ["config.json", *WEIGHT_FILES]
    if read_object(folder / "tokenizer_config.json").get("tokenizer_class") == "PrismTokenizer":
        patterns += TOKENIZER_FILES
    # Code is known by its content, and config.json too: they have names that users give to files of their own.
    listed = set(read_object(folder / CHECKSUMS_FILE)) - {*CODE_FILES, "config.json"}
    listed |= saved_code(folder)
    return [entry.name for entry in visible_entries(folder) if entry.name in listed or matches(entry.name, patterns)]


def saved_code(folder: Path) -> set[str]:
    """The names of the code that was saved with a model: by its first line or, before version 3, by its imports."""

    def content(name: str) -> bytes:
        return (folder / name).read_bytes() if (folder / name).is_file() else b""

    found = {name for name in CODE_FILES if content(name).startswith(CODE_MARK)}
    settings = content("config.json") + content("tokenizer_config.json")  # whose auto_map names the first files
    waiting = re.findall(rb'"((?:modeling|tokenization)_prism)\.Prism', settings)
    while waiting:
        name = f"{waiting.pop().decode()}.py"
        if name not in found:
            found.add(name)
            waiting += re.findall(rb"(?m)^from \.(\w+) import", content(name))
    return found


def read_json(path: Path) -> Any:
    """A file's JSON, or None if it is missing or damaged."""
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return None


def read_object(path: Path) -> dict[str, Any]:
    """The JSON object in a file, which is empty if there is none."""
    found = read_json(path)
    return found if isinstance(found, dict) else {}


def _record_checksums(staging: Path, target: Path, dropped: set[str]) -> None:
    """List in `staging` every entry of this save, and those of earlier saves that will stay in `target`."""
    fresh: dict[str, str | None] = dict.fromkeys(entry_names(staging) - {CHECKSUMS_FILE})
    for name in fresh:
        if matches(name, (*MODEL_FILES, *EXPORT_FILES)) and name not in SETTINGS_FILES:
            with (staging / name).open("rb") as file:
                fresh[name] = _checksum(file)
    if not any(fresh.values()) and not (staging / CHECKSUMS_FILE).exists():
        return

    # Trainer copies a checkpoint's weights and configuration over an earlier model's, and no other file.
    config = read_object(staging / "config.json")
    weights = {name: checksum for name, checksum in fresh.items() if matches(name, WEIGHT_FILES)}
    if weights and config.get("model_type") == MODEL_TYPE and "auto_map" in config:
        write_settings(staging / "config.json", config | {"checksums": weights})

    staying = entry_names(target) - dropped
    earlier = {name: checksum for name, checksum in read_object(target / CHECKSUMS_FILE).items() if name in staying}
    write_settings(staging / CHECKSUMS_FILE, earlier | fresh)


def write_settings(path: Path, settings: object) -> None:
    path.write_text(json.dumps(settings, indent=2, sort_keys=True) + "\n", encoding="utf-8")


def check_saved(folder: str | Path, patterns: Sequence[str] = ("*",), read: Mapping[str, bytes] | None = None) -> None:
    """Refuse a folder in which a file that matches one of the globs is no longer what was saved.

    A folder without checksums is not checked. `read` has the files by their names, if they have been read already.
    """
    folder = Path(folder)
    finish_save(folder)

    def open_file(name: str) -> BinaryIO:
        return (folder / name).open("rb") if read is None else io.BytesIO(read[name])

    try:
        with open_file(CHECKSUMS_FILE) as file:
            recorded = dict(json.load(file))
    except (FileNotFoundError, NotADirectoryError, KeyError):
        return
    except (ValueError, TypeError):
        raise InputError(f"{folder / CHECKSUMS_FILE} is damaged. Download or save the folder again.") from None
    with suppress(OSError, ValueError, LookupError, TypeError), open_file("config.json") as file:
        weights = dict(json.load(file)["checksums"])  # they go before the folder's
        recorded = {name: checksum for name, checksum in recorded.items() if not matches(name, WEIGHT_FILES)} | weights

    for name, checksum in recorded.items():
        if not matches(name, patterns) or not matches(name, (*MODEL_FILES, *EXPORT_FILES)):
            continue
        try:
            with open_file(name) as file:
                is_whole = checksum is None or checksum == _checksum(file) or checksum == _sampled_checksum(file)
        except (FileNotFoundError, IsADirectoryError, KeyError):
            raise InputError(f"{folder} lacks {name}, which was saved with it. Download or save it again.") from None
        if not is_whole:
            raise InputError(
                f"{folder / name} is damaged, or belongs to another model: it is not the file that was saved. "
                f"Download or save it again. If you changed it on purpose, delete {CHECKSUMS_FILE}."
            )


def _checksum(file: BinaryIO) -> str:
    """The file's size and CRC-32."""
    crc = 0
    while block := file.read(_BLOCK_BYTES):
        crc = zlib.crc32(block, crc)
    return f"{file.tell()}-{crc:08x}"


def _sampled_checksum(file: BinaryIO) -> str | None:
    """That of a safetensors file before version 3: of its header, its small tensors, and 64 samples of large ones."""
    with suppress(ValueError, LookupError, TypeError, AttributeError, OverflowError, OSError):  # the header is damaged
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        prefix = file.read(8)
        header = file.read(min(size, int.from_bytes(prefix, "little")))
        data_start = file.tell()
        crc = zlib.crc32(prefix + header)
        tensors = json.loads(header)
        tensors.pop("__metadata__", None)
        for tensor in tensors.values():
            start, end = tensor["data_offsets"]
            is_small = end - start <= _BLOCK_BYTES
            length = end - start if is_small else 4096
            for sample in range(1 if is_small else 64):
                file.seek(data_start + start + (end - start - length) * sample // 63)
                crc = zlib.crc32(file.read(length), crc)
        return f"{size}-{crc:08x}"
    return None
