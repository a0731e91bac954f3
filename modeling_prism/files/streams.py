"""Reading a file or a pipe, plain or packed, as bytes, text or lines. An ONNX export carries this file too."""

import bz2
import codecs
import errno
import gzip
import io
import lzma
import os
import re
import sys
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any

from ..core.errors import InputError
from .messages import listing, warn

MAX_EXPANSION = 200  # times the packed size. Real text and vectors stay far below it, and a zip bomb is far above
FREE_EXPANSION_BYTES = 32 << 20  # an archive may always unpack to this much
BLOCK_BYTES = 1 << 20
_COMPRESSIONS = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P\x90)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
}
_MAX_LAYERS = 3  # of compression: a server may gzip a .gz file again
_START_BYTES = 265  # tar's mark ends there
_UNREAD_ARCHIVES = {
    rb"(?s).{256}\x00ustar[\x00 ]": "tar",
    rb"\x28\xb5\x2f\xfd": "Zstandard",
    rb"7z\xbc\xaf": "7-Zip",
    rb"Rar!\x1a": "RAR",
}
_NOT_TEXT = {
    rb"\xd0\xcf\x11\xe0": "an old or password-protected Excel file. Save it as .xlsx or CSV",
    rb"\x80[\x02-\x05]": "a pickle, which can run code and is never loaded. Save the data as JSON Lines",
    rb"ARROW1|\xff\xff\xff\xff": "an Arrow file. Give the folder that save_to_disk() wrote, or save it as Parquet",
    rb"version https://git-lfs": "a Git LFS pointer, not the data. Run `git lfs pull`",
    rb"%PDF-": "a PDF. Save its text first",
}
PARQUET_START, ZIP_START = b"PAR1\x15", b"PK\x03\x04"
_DOCUMENTATION = re.compile(r"(readme|licen[cs]e|copying|notice|changelog).*|.*\.(md|pdf|html?)", re.IGNORECASE)

IN_EXPORT = not __name__.startswith("modeling_prism.")  # where there is no chardet, and text is UTF-8 by default
_OPTION = "--encoding"
_SHIFT = b"\x1b$B"  # to Japanese in ISO-2022-JP, whose bytes are all ASCII's
_BEYOND_ASCII = re.compile(rb"[\x80-\xff]|" + re.escape(_SHIFT))
_UNDECODED = "\ufffd"
_LONGEST_CHARACTER = 4  # bytes, in UTF-8


class Stream:
    """Reads forward only, so that pipes work, and reports damage as an InputError.

    `label` names the bytes in messages. `packed_bytes` tells how many bytes they have been unpacked from.
    """

    def __init__(self, source: Any, label: str, name: str, packed_bytes: Callable[[], int] | None = None) -> None:
        self._source = source
        self._packed_bytes = packed_bytes
        self._ahead = io.BytesIO()  # what has been read from the source, but not yet by the caller
        self._failure: InputError | None = None
        self.label = label
        self.name = name
        self.position = 0
        self.has_checksum = packed_bytes is not None
        self.on_read: Callable[[int], object] | None = None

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
        return b"".join(filter(None, parts))  # a single part is not copied

    def read1(self, size: int = BLOCK_BYTES) -> bytes:
        """What has arrived, and at most `size` bytes. Only at the end is that nothing."""
        if self._packed_bytes is not None or self._failure is not None:
            return self.read(size)
        return self._ahead.read(size) or self._read_source(size)

    def _read_source(self, size: int) -> bytes:
        with reporting_damage(self.label):
            fresh: bytes = self._source.read1(size)
        self.position += len(fresh)
        if self.on_read is not None:
            self.on_read(len(fresh))
        if self._packed_bytes is not None:
            check_expansion(self.label, self.position, self._packed_bytes())
        return fresh

    def unread(self, data: bytes) -> None:
        self._ahead = io.BytesIO(data + self._ahead.read())

    def peek(self, size: int) -> bytes:
        data = self.read(size)
        self.unread(data)
        return data

    def start(self) -> bytes:
        """The first bytes, to tell a format by. Unlike `peek`, this doesn't wait for a pipe to bring more."""
        data = self.read1()
        self.unread(data)
        return data[:_START_BYTES]

    def is_binary_table(self) -> bool:
        """Whether this is Parquet or a workbook."""
        return self.start().startswith((PARQUET_START, ZIP_START))


@contextmanager
def reporting_damage(label: str) -> Iterator[None]:
    """Turn an error within the block into an InputError that calls `label` damaged, unless it shows another cause."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # damaged JSON can hold any type, and some libraries raise a bare Exception
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):  # a damaged zip seeks anywhere
            problem = f"cannot be read ({error}). Check the files, their permissions and the disk."
        elif isinstance(error, NotImplementedError) or "password required" in str(error):  # as zipfile refuses
            problem = f"cannot be unpacked here ({error}). Unpack it with another tool, and give what is inside."
        else:
            problem = f"is damaged or cut short ({type(error).__name__}: {error}). Download or save it again."
        raise InputError(f"{label} {problem}") from error


def check_expansion(label: str, unpacked: int, packed: int) -> None:
    if unpacked > max(FREE_EXPANSION_BYTES, MAX_EXPANSION * packed):
        raise InputError(
            f"{label} unpacks to over {MAX_EXPANSION} times its size, which is the limit. "
            "If you trust it, unpack it yourself and give the file inside."
        )


def local_path(source: str | os.PathLike[str]) -> Path:
    """The path with `~` expanded, which the shell leaves alone in `--flag=~/file`."""
    return Path(os.path.expanduser(source))  # noqa: PTH111 - Path.expanduser raises for an unknown user


def is_zip(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return stream.read(4) in (ZIP_START, b"PK\x05\x06")


def is_hidden(name: str) -> bool:
    """Whether this is one of the files that macOS and Windows add to a folder."""
    parts = PurePosixPath(name).parts
    return any(part.startswith((".", "__MACOSX")) or part.lower() in ("thumbs.db", "desktop.ini") for part in parts)


def is_documentation(name: str) -> bool:
    return bool(_DOCUMENTATION.fullmatch(PurePosixPath(name).name))


@contextmanager
def open_input(path: str | os.PathLike[str]) -> Iterator[Stream]:
    """The unpacked bytes of a user's text or table, or of standard input for "-". A workbook stays a zip."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected the path of a file, not a {type(path).__name__}.")
    label, file = os.fspath(path), local_path(path)
    with ExitStack() as stack:
        try:
            if label == "-":
                stream = _decompressed(Stream(sys.stdin.buffer, "standard input", "standard input"), 0, stack)
            elif file.is_dir():
                raise InputError(f"{label} is a folder. Give a file.")
            else:
                member = _only_member(file, label) if is_zip(file) else None
                stream = stack.enter_context(open_stream(file, label, member, progress=False))
        except FileNotFoundError as error:
            raise InputError(f"{label} does not exist. Check the path.") from error
        except OSError as error:
            raise InputError(
                f"{label} can't be read ({error.strerror}). Check the path and its permissions."
            ) from error
        description = _by_start(stream, _NOT_TEXT)
        if description:
            raise InputError(f"{label} is {description}.")
        yield stream


def _only_member(file: Path, label: str) -> str | None:
    """The one file of data in a zip, or None if the zip is a workbook."""
    with reporting_damage(label), zipfile.ZipFile(file) as archive:
        names = archive.namelist()
    if "[Content_Types].xml" in names:
        return None
    if "mimetype" in names:
        raise InputError(f"{label} is an OpenDocument file. Save it as .xlsx or CSV.")
    files = [name for name in names if not name.endswith("/") and not is_hidden(name) and not is_documentation(name)]
    if len(files) != 1:
        raise InputError(f"{label} holds {listing(files) or 'no data'}. Unpack it, and give a file or the folder.")
    return files[0]


@contextmanager
def open_stream(path: Path, label: str, member: str | None, *, progress: bool = True) -> Iterator[Stream]:
    """The unpacked bytes of a file or of a zip's `member`. A terminal shows the `progress` of a long read."""
    name = Path(label).name
    with ExitStack() as stack:
        source: Any = stack.enter_context(path.open("rb"))
        size = file_size = path.stat().st_size
        if member is not None:
            with reporting_damage(label):
                archive = stack.enter_context(zipfile.ZipFile(source))
                entry = archive.getinfo(member)
                check_expansion(label, entry.file_size, file_size)
                source = stack.enter_context(archive.open(entry))
            label = f"{member} in {label}"
            name = PurePosixPath(member).name
            size = entry.file_size
        packed = Stream(source, label, name)
        packed.has_checksum = member is not None
        if progress:
            from tqdm import tqdm

            bar = tqdm(total=size or None, desc=name, unit="B", unit_scale=True, delay=2, leave=False, disable=None)
            packed.on_read = stack.enter_context(bar).update
        yield _decompressed(packed, file_size, stack)


def _decompressed(packed: Stream, file_size: int, stack: ExitStack) -> Stream:
    """The stream within any layers of gz, bz2 and xz. `file_size` is 0 for a pipe."""

    def packed_bytes() -> int:
        return min(packed.position, file_size or packed.position)

    stream = packed
    for _ in range(_MAX_LAYERS):
        opener = _by_start(stream, _COMPRESSIONS)
        if opener is None:
            break
        stream = Stream(stack.enter_context(opener(stream)), packed.label, packed.name, packed_bytes)
    kind = _by_start(stream, _UNREAD_ARCHIVES)
    if kind:
        raise InputError(f"{packed.label} is a {kind} archive. Unpack it first, and give what is inside.")
    return stream


def _by_start(stream: Stream, patterns: dict[bytes, Any]) -> Any:
    """The value of the pattern that the stream's first bytes match, or None."""
    start = stream.start()
    return next((value for pattern, value in patterns.items() if re.match(pattern, start)), None)


def read_lines(
    path: str | os.PathLike[str], encoding: str | None = None, *, option: str | None = _OPTION, errors: str = "strict"
) -> Iterator[str]:
    """The lines of a file, or of standard input for "-", without their ends. See `decode_blocks` for the arguments."""
    for batch in read_line_batches(path, encoding, option=option, errors=errors):
        yield from batch


def read_line_batches(
    path: str | os.PathLike[str], encoding: str | None = None, *, option: str | None = _OPTION, errors: str = "strict"
) -> Iterator[list[str]]:
    """As `read_lines`, in batches: the whole lines that each read brings, so that a pipe never waits for more."""
    with open_input(path) as stream:
        if stream.is_binary_table():
            raise InputError(f"{stream.label} is a table, and not lines of text. Name its texts with --text-column.")
        yield from _line_batches(decoded(stream, encoding, option, errors))


def read_text(path: str | os.PathLike[str], encoding: str | None = None) -> str:
    """A whole file's text, with its own line ends, so that offsets into it hold for the file."""
    with open_input(path) as stream:
        is_table = stream.is_binary_table()
        text = "" if is_table else "".join(decode_blocks(iter(stream.read, b""), stream.label, encoding))
    if is_table or "\0" in text:
        raise InputError(f"{stream.label} is not a text file. Save its text, or move it away.")
    return text


def lines(blocks: Iterable[str]) -> Iterator[str]:
    """The lines in the blocks that `decoded` gives."""
    return chain.from_iterable(_line_batches(blocks))


def _line_batches(blocks: Iterable[str]) -> Iterator[list[str]]:
    unfinished: list[str] = []
    for block in blocks:
        *whole, rest = block.split("\n")  # not `splitlines`, since U+0085 and U+2028 are words in real files
        if whole:
            whole[0] = "".join([*unfinished, whole[0]])
            unfinished = []
            yield whole
        unfinished.append(rest)
    last = "".join(unfinished).removesuffix("\x1a")  # DOS tools end a file with Ctrl-Z
    if last:
        yield [last]


def decoded(
    stream: Stream, encoding: str | None = None, option: str | None = _OPTION, errors: str = "strict"
) -> Iterator[str]:
    """A stream's text in blocks, in which every line ends in a line feed alone. If strict, a zero byte is refused."""
    line = 1
    returns = ""  # at the end of the last block. They end its line at once, whether or not a line feed follows
    for block in decode_blocks(iter(stream.read1, b""), stream.label, encoding, option=option, errors=errors):
        whole = returns + block
        body = whole.rstrip("\r")
        text = body.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")  # the first is csv.writer's
        if len(body) < len(whole):
            text += "\n"
        if returns:
            text = text[1:]
        returns = whole[len(body) :]
        text = text.replace("\n\ufeff", "\n")  # from files that were joined end to end

        text, zero, _ = text.partition("\0") if errors == "strict" else (text, "", "")
        line += text.count("\n")
        yield text
        if zero:
            raise InputError(
                f"{stream.label}, line {line}: a zero byte, so this is damaged or not text. "
                f"If it is text, {_remedy(option)}."
            )


def decode(data: bytes, label: str, encoding: str | None = None, *, option: str | None = _OPTION) -> str:
    """A whole file's text, with its own line ends. See `decode_blocks` for the arguments."""
    return "".join(decode_blocks([data], label, encoding, option=option))


def decode_blocks(
    blocks: Iterable[bytes],
    label: str,
    encoding: str | None = None,
    *,
    option: str | None = _OPTION,
    errors: str = "strict",
) -> Iterator[str]:
    """Text as its bytes arrive, without a byte-order mark. The text before a fault is yielded before the error.

    Args:
        label: names the bytes in messages.
        encoding: if None, it is detected, and a warning names it unless it is Unicode.
        option: how the user gives an encoding, for messages. None if there is no way.
        errors: as for `bytes.decode`.
    """
    check_encoding(encoding)
    blocks = iter(blocks)
    head = b""
    line = 1
    if encoding is None and not IN_EXPORT:
        # Lines of ASCII read alike in any encoding, and are passed on. UTF-16 looks like them, but for its zero bytes.
        for block in blocks:
            head += block
            if b"\0" in head[:64]:
                break
            beyond = None if head.isascii() and _SHIFT not in head else _BEYOND_ASCII.search(head)
            end = len(head) if beyond is None else head.rfind(b"\n", 0, beyond.start()) + 1
            if end:
                line += head.count(b"\n", 0, end)
                yield head[:end].decode("ascii")
                head = head[end:]
            if head and (head[-1:].isascii() or not head[:-_LONGEST_CHARACTER].isascii()):
                break  # otherwise the block may end within its only character beyond ASCII
        if not head:
            return
        encoding = _choose_encoding(head, label, line, option)

    encoding = encoding or "utf-8"
    decoder = codecs.getincrementaldecoder(encoding)(errors)
    at_start = True
    for block in chain(filter(None, chain([head], blocks)), [b""]):
        failure: UnicodeError | None = None
        try:
            text = decoder.decode(block, final=not block)
        except UnicodeDecodeError as error:
            failure, text = error, error.object[: error.start].decode(encoding, "ignore")
        except UnicodeError as error:  # UTF-16 that lacks its byte-order mark
            failure, text = error, ""
        if text:
            yield text.removeprefix("\ufeff") if at_start else text
            at_start = False
        line += _count_line_ends(text)
        if failure is not None:
            name = encoding.removesuffix("-sig")
            message = f"{label}, line {line}: this is not {name} text. Fix that line, or {_remedy(option)}."
            raise InputError(message) from failure


def _choose_encoding(head: bytes, label: str, line: int, option: str | None) -> str | None:
    """The encoding of the text that starts so at `line`. A warning names it unless it is Unicode."""
    encoding = detect_encoding(head)
    if encoding is None or encoding.startswith("utf"):
        return encoding
    as_utf8 = head.decode("utf-8", "replace")
    beyond_ascii = len(as_utf8) - len(as_utf8.encode("ascii", "ignore"))
    if head.startswith(codecs.BOM_UTF8) or beyond_ascii >= max(1, 2 * as_utf8.count(_UNDECODED)):
        return "utf-8"  # with a stray byte, which is the fault of its own line
    line += _count_line_ends(as_utf8[: max(0, as_utf8.find(_UNDECODED))])
    warn(
        f"{label}, line {line}: this is not UTF-8, so the text was read as {encoding}. "
        f"If that is wrong, {_remedy(option)}."
    )
    return encoding


def detect_encoding(data: bytes) -> str | None:
    """The likeliest of the web's encodings, or None for what is not text."""
    import chardet

    era = chardet.EncodingEra.MODERN_WEB
    found = chardet.detect(data, encoding_era=era, prefer_superset=True, compat_names=False, max_bytes=len(data) + 1)
    return found["encoding"]


def check_encoding(encoding: str | None) -> None:
    """Refuse a name that is not that of a text encoding."""
    try:
        "a".encode("utf-8" if encoding is None else encoding)
    except (LookupError, ValueError, TypeError) as error:
        raise InputError(f"Unknown encoding {encoding!r}. Try utf-8, cp1252 or latin-1.") from error


def _remedy(option: str | None) -> str:
    return "save the file as UTF-8" if option is None else f"name the file's encoding with {option}"


def _count_line_ends(text: str) -> int:
    return text.count("\n") or text.count("\r")
