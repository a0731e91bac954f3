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
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from filelock import FileLock, Timeout

from ..files.messages import warn
from ..files.streams import local_path
from .rows import Parsed

MIN_CACHED_BYTES = 1 << 20
_VERSION = 5  # raise it when a reader changes what it gives
_OURS = re.compile(r"facet-[0-9a-f]{32}\.(?:table|partial|lock)")
_TRAILER = struct.Struct("<QI")
_SAMPLE_BYTES = 1 << 16

Parser = Callable[[BinaryIO], Parsed]


class CacheEntry(NamedTuple):
    """`source` is None for what a killed run left."""

    path: Path
    size: int
    source: str | None
    options: dict[str, Any]


def cache_folder() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return local_path(os.environ.get("PRISM_CACHE") or f"{caches}/word-prisms")


def parse_once(source: Path, options: dict[str, Any], parse: Parser) -> tuple[Parsed, np.ndarray]:
    """What `parse` returns and the table that it writes, from the cache unless `source` is small or has changed."""
    if source.is_file() and source.stat().st_size >= MIN_CACHED_BYTES:
        stamp = {"version": _VERSION, "source": str(source.resolve()), "options": options, "state": _state(source)}
        identity = json.dumps([stamp["source"], options], sort_keys=True)
        key = hashlib.sha256(identity.encode()).hexdigest()
        entry = cache_folder() / f"facet-{key[:32]}.table"
        try:
            found = _read(entry, stamp) or _fill(entry, stamp, parse)
            if found:
                return found
        except OSError as error:
            warn(
                f"{source.name} cannot be cached in {entry.parent} ({error}), so it is parsed into memory each time. "
                "Set PRISM_CACHE to a folder with room that you can write to."
            )
    sink = io.BytesIO()
    parsed = parse(sink)
    return parsed, np.frombuffer(sink.getbuffer(), dtype="<f4").reshape(-1, parsed.dim)


def cache_entries() -> list[CacheEntry]:
    entries = []
    for path in _our_files():
        if path.suffix != ".lock":
            with suppress(FileNotFoundError), path.open("rb") as stream:
                stamp = _read_metadata(stream).get("stamp", {})
                entries.append(CacheEntry(path, path.stat().st_size, stamp.get("source"), stamp.get("options", {})))
    return entries


def clear_cache() -> int:
    """Delete our entries, but for those being written, and return the bytes freed. Other files stay."""
    freed = 0
    for path in _our_files():
        lock = path.with_suffix(".lock")
        with suppress(Timeout, FileNotFoundError), FileLock(lock, timeout=0):
            if path != lock:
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
        return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, zlib.crc32(stream.read(_SAMPLE_BYTES))]


def _fill(entry: Path, stamp: dict[str, Any], parse: Parser) -> tuple[Parsed, np.ndarray] | None:
    entry.parent.mkdir(parents=True, exist_ok=True)
    partial = entry.with_suffix(".partial")
    with FileLock(entry.with_suffix(".lock")):
        found = _read(entry, stamp)
        if found:  # another process parsed it while this one waited
            return found
        try:
            with partial.open("wb") as sink:
                parsed = parse(sink)
                metadata = json.dumps({"stamp": stamp, "parsed": vars(parsed), "table_bytes": sink.tell()}).encode()
                sink.write(metadata)
                sink.write(_TRAILER.pack(len(metadata), zlib.crc32(metadata)))
                sink.flush()
                os.fsync(sink.fileno())
            del parsed, metadata  # reading makes them again, and they may hold millions of words
            partial.replace(entry)
        finally:
            partial.unlink(missing_ok=True)
        return _read(entry, stamp)


def _read(entry: Path, stamp: dict[str, Any]) -> tuple[Parsed, np.ndarray] | None:
    with suppress(FileNotFoundError), entry.open("rb") as stream:
        metadata = _read_metadata(stream)
        if metadata.get("stamp") == stamp:
            parsed = Parsed(**metadata["parsed"])
            values = np.memmap(stream, dtype="<f4", mode="c", shape=metadata["table_bytes"] // 4)
            return parsed, values.reshape(-1, parsed.dim).view(np.ndarray)
    return None


def _read_metadata(stream: BinaryIO) -> dict[str, Any]:
    """An entry's JSON, or nothing if the entry is damaged."""
    end = stream.seek(0, os.SEEK_END) - _TRAILER.size
    if end < 0:
        return {}
    stream.seek(end)
    length, checksum = _TRAILER.unpack(stream.read())
    if not 0 < length <= end:
        return {}
    start = stream.seek(end - length)
    data = stream.read(length)
    metadata = json.loads(data) if zlib.crc32(data) == checksum else {}
    return metadata if metadata.get("table_bytes", start) == start else {}
