"""The bytes of a file, whether it is plain or in gz, bz2, xz or zip."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

from tqdm import tqdm

from ..core.errors import InputError

MAX_EXPANSION = 200  # times the packed size. Real text and vectors stay far below it, and a zip bomb is far above
FREE_EXPANSION_BYTES = 32 << 20  # an archive may always unpack to this much
BLOCK_BYTES = 1 << 20
COMPRESSIONS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P\x90)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
}
_MAX_LAYERS = 3  # of compression: a server may gzip a .gz file again
_LISTED_MEMBERS = 20
_DAMAGE = (OSError, EOFError, ValueError, OverflowError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_UNREAD_ARCHIVES = {
    rb"(?s).{256}\x00ustar[\x00 ]": "tar",
    rb"\x28\xb5\x2f\xfd": "Zstandard",
    rb"7z\xbc\xaf": "7-Zip",
    rb"Rar!\x1a": "RAR",
}
_DOCUMENTATION = re.compile(r"(readme|licen[cs]e|copying|notice|changelog).*|.*\.(md|pdf|html?)", re.IGNORECASE)


class Stream:
    """Reads forward only, so that pipes work, and reports damage as an InputError.

    `label` names the bytes in messages. `packed_bytes` tells how many bytes they have been unpacked from.
    """

    def __init__(self, source: Any, label: str, name: str, packed_bytes: Callable[[], int] | None = None) -> None:
        self._source, self._packed_bytes = source, packed_bytes
        self._ahead = io.BytesIO()  # what has been read from the source, but not yet by the caller
        self._failure: InputError | None = None
        self.label, self.name, self.position = label, name, 0
        self.has_checksum = packed_bytes is not None

    def read(self, size: int = BLOCK_BYTES) -> bytes:
        """`size` bytes, or fewer at the end. Damage is raised only once the bytes before it have been read."""
        parts = [self._ahead.read(size)]
        missing = size - len(parts[0])
        try:
            while missing and self._failure is None:
                fresh = self._read_source(missing)
                if not fresh:
                    break
                parts.append(fresh)
                missing -= len(fresh)
        except InputError as error:
            self._failure = error
        if self._failure is not None and not any(parts):
            raise self._failure
        if not missing and len(parts) > 1:
            self._read_ahead()
        return b"".join(filter(None, parts))  # a single part is not copied

    def _read_ahead(self) -> None:
        """Unpack on while the expansion is too great, so as to refuse it without first parsing all that is allowed."""
        ahead = []
        while self._packed_bytes is not None and self.position > max(BLOCK_BYTES, MAX_EXPANSION * self._packed_bytes()):
            fresh = self._read_source(BLOCK_BYTES)
            if not fresh:
                break
            ahead.append(fresh)
        self._ahead = io.BytesIO(b"".join(ahead))

    def _read_source(self, size: int) -> bytes:
        with reporting_damage(self.label):
            fresh = self._source.read(size) if self._packed_bytes is None else self._source.read1(size)
        self.position += len(fresh)
        if self._packed_bytes is not None:
            check_expansion(self.label, self.position, self._packed_bytes())
        return fresh

    def verify(self) -> None:
        """Read an archive to its end, where its checksum is."""
        while self.has_checksum and self.read():
            pass

    def unread(self, data: bytes) -> None:
        self._ahead = io.BytesIO(data + self._ahead.read())

    def peek(self, size: int) -> bytes:
        data = self.read(size)
        self.unread(data)
        return data


@contextmanager
def reporting_damage(label: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except _DAMAGE as error:
        if "password" in str(error):
            raise InputError(f"{label} is locked with a password. Unpack it and give the file inside.") from error
        if isinstance(error, NotImplementedError):
            raise InputError(f"{label} cannot be unpacked here ({error}). Unpack it with another tool.") from error
        raise InputError(f"{label} is damaged or cut short ({error}). Download it again.") from error


def check_expansion(label: str, unpacked: int, packed: int) -> None:
    if unpacked > max(FREE_EXPANSION_BYTES, MAX_EXPANSION * packed):
        raise InputError(
            f"{label} unpacks to over {MAX_EXPANSION} times its size, which is the limit. "
            "If you trust it, unpack it yourself and give the file inside."
        )


def is_zip(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return stream.read(4) in (b"PK\x03\x04", b"PK\x05\x06")


def is_hidden(name: str) -> bool:
    """Whether this is one of the files that macOS and Windows add to a folder."""
    parts = PurePosixPath(name).parts
    return any(part.startswith((".", "__MACOSX")) or part.lower() in ("thumbs.db", "desktop.ini") for part in parts)


def is_documentation(name: str) -> bool:
    return bool(_DOCUMENTATION.fullmatch(PurePosixPath(name).name))


def choose_member(label: str, names: Sequence[str], member: str | None) -> str:
    """The one file of an archive or a folder that was asked for, or that can hold vectors."""
    names = sorted(name for name in names if not name.endswith("/") and not is_hidden(name))
    likely = [name for name in names if not is_documentation(name) and not name.lower().endswith(".json")]
    if member in names:
        return str(member)
    chosen = likely if member is None else [name for name in names if PurePosixPath(name).name == member]
    if len(chosen) == 1:
        return chosen[0]
    if "[Content_Types].xml" in names:
        raise InputError(f"{label} is an Excel or other Office file. Save its table as text with tabs.")
    if not likely:
        raise InputError(f"{label} holds no vector file, facet, spaCy pipeline or model. Check that it is complete.")
    shown = chosen or likely
    listing = ", ".join(shown[:_LISTED_MEMBERS])
    if len(shown) > _LISTED_MEMBERS:
        listing += f" and {len(shown) - _LISTED_MEMBERS:,} more"
    problem = "holds several files" if chosen else f"has no file {member!r}, only"
    raise InputError(f"{label} {problem}: {listing}. Choose one with member=, as in {label},member={shown[0]}")


@contextmanager
def open_stream(path: Path, label: str, member: str | None) -> Iterator[Stream]:
    """The unpacked bytes of a file, with a progress bar on a terminal if reading them takes a while."""
    name = Path(label).name
    with ExitStack() as stack:
        source: Any = stack.enter_context(path.open("rb"))
        size = file_size = path.stat().st_size
        if is_zip(path):
            with reporting_damage(label):
                archive = stack.enter_context(zipfile.ZipFile(source))
                entry = archive.getinfo(choose_member(label, archive.namelist(), member))
                check_expansion(label, entry.file_size, file_size)
                source = stack.enter_context(archive.open(entry))
            label, name, size = f"{entry.filename} in {label}", PurePosixPath(entry.filename).name, entry.file_size
        elif member is not None:
            raise InputError(f"member= chooses a file in a zip or a folder, and {label} is neither. Leave it out.")
        watched = tqdm.wrapattr(source, "read", total=size or None, desc=name, delay=2, leave=False, disable=None)
        stream = packed = Stream(stack.enter_context(watched), label, name)
        packed.has_checksum = is_zip(path)

        def packed_bytes() -> int:
            return min(packed.position, file_size or packed.position)

        for _ in range(_MAX_LAYERS):
            head = stream.peek(16)
            opener = next((opener for magic, opener in COMPRESSIONS.items() if re.match(magic, head)), None)
            if opener is None:
                break
            stream = Stream(stack.enter_context(opener(stream)), label, name, packed_bytes)
        for magic, kind in _UNREAD_ARCHIVES.items():
            if re.match(magic, stream.peek(265)):  # tar's mark ends there
                raise InputError(f"{label} is a {kind} archive. Unpack it first, and give what is inside.")
        yield stream
