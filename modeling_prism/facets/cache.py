"""The cache of parsed vector files.

An entry is one file: the table as float32, then JSON, then the JSON's length and checksum. It is written under another
name and renamed, so a kill leaves no half entry, and a process that has mapped an older one keeps it.
"""

import hashlib
import io
import json
import os
import re
import struct
import warnings
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from filelock import FileLock, Timeout

from ..files.hub import local_path
from .rows import Parsed

MIN_CACHED_BYTES = 1 << 20
_VERSION = 3  # raise it when a reader changes what it gives
_OURS = re.compile(r"facet-[0-9a-f]{32}\.(?:table|partial|lock)")
_TRAILER = struct.Struct("<QI")
_SAMPLE_BYTES = 1 << 16


class CacheEntry(NamedTuple):
    """`source` is None for what a killed run left."""

    path: Path
    size: int
    source: str | None
    options: dict[str, Any]


def cache_folder() -> Path:
    if os.environ.get("PRISM_CACHE"):
        return local_path(os.environ["PRISM_CACHE"])
    return local_path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "word-prisms"


def parse_once(source: Path, options: dict[str, Any], parse: Callable[[BinaryIO], Parsed]) -> tuple[Parsed, np.ndarray]:
    """What `parse` returns and the table that it writes, from the cache unless `source` is small or has changed."""
    if source.is_file() and source.stat().st_size >= MIN_CACHED_BYTES:
        stamp = {"version": _VERSION, "source": str(source.resolve()), "options": options}
        key = hashlib.sha256(json.dumps([stamp["source"], options], sort_keys=True).encode()).hexdigest()[:32]
        entry = cache_folder() / f"facet-{key}.table"
        stamp["state"] = _state(source)
        try:
            found = _read(entry, stamp) or _fill(entry, stamp, parse)
            if found:
                return found
        except OSError as error:
            warnings.warn(
                f"{source.name} cannot be cached in {entry.parent} ({error}), so it is parsed into memory each time. "
                "Set PRISM_CACHE to a folder with room that you can write to.",
                stacklevel=2,
            )
    sink = io.BytesIO()
    parsed = parse(sink)
    return parsed, np.frombuffer(sink.getbuffer(), dtype="<f4").reshape(parsed.shape)


def cache_entries() -> list[CacheEntry]:
    entries = []
    for path in _our_files():
        if path.suffix != ".lock":
            with suppress(FileNotFoundError), path.open("rb") as stream:
                stamp = (_read_about(stream) or {}).get("stamp", {})
                entries.append(CacheEntry(path, path.stat().st_size, stamp.get("source"), stamp.get("options", {})))
    return entries


def clear_cache() -> int:
    """Delete our entries, but for those being written, and return the bytes freed. Other files stay."""
    freed = 0
    for lock in {path.with_suffix(".lock") for path in _our_files()}:
        with suppress(Timeout), FileLock(lock, timeout=0):
            for path in (lock.with_suffix(".table"), lock.with_suffix(".partial")):
                with suppress(FileNotFoundError):
                    size = path.stat().st_size
                    path.unlink()
                    freed += size
            with suppress(OSError):  # Windows keeps a file that is open
                lock.unlink()
    return freed


def _our_files() -> list[Path]:
    return sorted(path for path in cache_folder().glob("facet-*") if _OURS.fullmatch(path.name) and path.is_file())


def _state(source: Path) -> list[int]:
    """Changes with the file. The change time catches an edit that kept the size and the modification time."""
    status = source.stat()
    with source.open("rb") as stream:
        start = stream.read(_SAMPLE_BYTES)
        stream.seek(max(0, status.st_size - _SAMPLE_BYTES))
        return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, zlib.crc32(start + stream.read(_SAMPLE_BYTES))]


def _fill(entry: Path, stamp: dict[str, Any], parse: Callable[[BinaryIO], Parsed]) -> tuple[Parsed, np.ndarray] | None:
    entry.parent.mkdir(parents=True, exist_ok=True)
    partial = entry.with_suffix(".partial")
    with FileLock(entry.with_suffix(".lock")):
        found = _read(entry, stamp)
        if found:  # another process parsed it while this one waited
            return found
        try:
            with partial.open("wb") as sink:
                about = json.dumps({"stamp": stamp, "parsed": vars(parse(sink))}).encode()
                sink.write(about)
                sink.write(_TRAILER.pack(len(about), zlib.crc32(about)))
                del about
                sink.flush()
                os.fsync(sink.fileno())
            partial.replace(entry)
        finally:
            partial.unlink(missing_ok=True)
        return _read(entry, stamp)


def _read(entry: Path, stamp: dict[str, Any]) -> tuple[Parsed, np.ndarray] | None:
    with suppress(FileNotFoundError), entry.open("rb") as stream:
        about = _read_about(stream)
        if about is not None and about["stamp"] == stamp:
            parsed = Parsed(**about["parsed"])
            if about["table_bytes"] == 4 * parsed.shape[0] * parsed.dim:
                return parsed, np.memmap(stream, dtype="<f4", mode="c", shape=parsed.shape).view(np.ndarray)
    return None


def _read_about(stream: BinaryIO) -> dict[str, Any] | None:
    end = stream.seek(0, os.SEEK_END) - _TRAILER.size
    if end < 0:
        return None
    stream.seek(end)
    length, checksum = _TRAILER.unpack(stream.read(_TRAILER.size))
    if not 0 < length <= end:
        return None
    stream.seek(end - length)
    about = stream.read(length)
    return {**json.loads(about), "table_bytes": end - length} if zlib.crc32(about) == checksum else None
