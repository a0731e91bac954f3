"""A data file's bytes and text, whatever its compression and encoding."""

import codecs
import os
import re
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import dropwhile, islice
from pathlib import Path

from ..core.errors import InputError
from ..files.hub import local_path
from ..files.messages import listing
from ..files.streams import BLOCK_BYTES, Stream, is_documentation, is_hidden, is_zip, open_stream, reporting_damage
from ..files.text import decode_blocks

MAX_LINE_LENGTH = 10_000_000
MAX_ROWS = 100_000_000
_HEAD_LINES, _HEAD_CHARACTERS = 1000, 1_000_000
_LINES_BYTES = 1 << 16  # cut into lines at a time

_OTHER_FILES = {
    rb"\xd0\xcf\x11\xe0": "an old or password-protected Excel file. Save it as .xlsx or CSV",
    rb"\x80[\x02-\x05]": "a pickle, which can run code and is never loaded. Save the data as JSON Lines",
    rb"ARROW1|\xff\xff\xff\xff": "an Arrow file. Save it with the data set's to_parquet()",
    rb"version https://git-lfs": "a Git LFS pointer, not the data. Run `git lfs pull`",
    rb"(?i)\s*<(!doctype html|html)": "a web page. Download the raw file instead",
}


@dataclass(frozen=True)
class Content:
    """Unpacked bytes. `source` names them in messages."""

    source: str
    data: bytes
    encoding: str | None = None

    @cached_property
    def _utf8(self) -> bytes:
        """The text is kept as bytes, since one emoji makes every character of a Python string take four."""
        refuse_other_files(self.data, self.source)
        blocks = (self.data[start : start + BLOCK_BYTES] for start in range(0, len(self.data), BLOCK_BYTES))
        data = b"".join(text.encode(errors="replace") for text in decode_blocks(blocks, self.source, self.encoding))
        if data == self.data:
            data = self.data  # one copy will do
        data = data.replace(b"\n" + codecs.BOM_UTF8, b"\n")  # from files that were joined end to end
        data = data.removeprefix(codecs.BOM_UTF8).removesuffix(b"\x1a")  # DOS tools end a file with Ctrl-Z
        data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n")  # the first is csv.writer's, on Windows
        if data.count(b"\r") > data.count(b"\n"):
            data = data.replace(b"\r", b"\n")
        if data.startswith(b"```") and data.rstrip().endswith(b"\n```"):  # as copied from a chat or a README
            data = data[data.index(b"\n") : data.rindex(b"```")]
        if b"\0" in data:
            line = data.count(b"\n", 0, data.index(b"\0")) + 1
            raise InputError(
                f"{self.source}, line {line}: a zero byte, so this is damaged or not text. "
                "Save it as UTF-8, or set --encoding."
            )
        return data

    @cached_property
    def text(self) -> str:
        """The text, with line feeds as line ends and without byte-order marks."""
        return self._utf8.decode()

    @cached_property
    def start(self) -> str:
        """The start of the text, however long its lines are."""
        return self._utf8[:BLOCK_BYTES].decode(errors="ignore")

    def iter_lines(self) -> Iterator[str]:
        """The lines, of which only a few are in memory at a time."""
        data, start, passed = self._utf8, 0, 0
        while start <= len(data):
            end = data.find(b"\n", start + _LINES_BYTES)
            if end < 0:
                end = len(data)
            lines = data[start:end].decode().split("\n")
            start, passed = end + 1, passed + len(lines)
            if len(lines[-1]) > MAX_LINE_LENGTH:  # the others all lie within the block
                raise InputError(
                    f"{self.source}, line {passed}: longer than the limit of {MAX_LINE_LENGTH:,} characters. "
                    "Put each example or token on a line of its own."
                )
            yield from lines

    @cached_property
    def lines(self) -> list[str]:
        return list(self.iter_lines())

    @cached_property
    def head(self) -> list[str]:
        """The first lines, from the first that holds something. The format is told from them."""
        head = first_lines(dropwhile(lambda line: not line.strip(), self.iter_lines()))
        if not head:
            raise InputError(f"{self.source} is empty. Add some examples.")
        return head


def first_lines(lines: Iterable[str]) -> list[str]:
    """Enough lines to tell a format by."""
    head: list[str] = []
    size = 0
    for line in islice(lines, _HEAD_LINES):
        head.append(line)
        size += len(line)
        if size > _HEAD_CHARACTERS and len(head) > 1:
            break
    return head


def refuse_other_files(start: bytes, source: str) -> None:
    for magic, description in _OTHER_FILES.items():
        if re.match(magic, start):
            raise InputError(f"{source} is {description}.")


def read_content(path: str | os.PathLike[str], encoding: str | None = None, *, size: int | None = None) -> Content:
    """A file's unpacked bytes, or only the first `size` of them."""
    with open_data(path) as stream:
        data = stream.read(size) if size else b"".join(iter(stream.read, b""))
    return Content(os.fspath(path), data, encoding)


@contextmanager
def open_data(path: str | os.PathLike[str]) -> Iterator[Stream]:
    """A file's unpacked bytes as a stream. A workbook, which is a zip, stays packed."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected the path of a file of labelled data, not a {type(path).__name__}.")
    source, file = os.fspath(path), local_path(path)
    with ExitStack() as stack:
        try:
            if file.is_dir():
                raise InputError(f"{source} is a folder. Give a file.")
            names = _zipped_names(file, source)
            if "[Content_Types].xml" in names:
                stream = Stream(stack.enter_context(file.open("rb")), source, file.name)
            else:
                member = _only_member(source, names) if is_zip(file) else None
                stream = stack.enter_context(open_stream(file, source, member))
        except FileNotFoundError as error:
            remedy = "Check the path; a Hub data set goes in --dataset-name."
            raise InputError(f"{source} doesn't exist. {remedy}") from error
        except OSError as error:
            remedy = "Check the path and its permissions."
            raise InputError(f"{source} can't be read ({error.strerror}). {remedy}") from error
        yield stream


def _zipped_names(file: Path, source: str) -> list[str]:
    if not is_zip(file):
        return []
    with reporting_damage(source), zipfile.ZipFile(file) as archive:
        return archive.namelist()


def _only_member(source: str, names: list[str]) -> str:
    if "mimetype" in names:
        raise InputError(f"{source} is an OpenDocument file. Save it as .xlsx or CSV.")
    files = [name for name in names if not name.endswith("/") and not is_hidden(name) and not is_documentation(name)]
    if len(files) != 1:
        raise InputError(f"{source} holds {listing(files) or 'no data'}. Unpack it and give each split its own file.")
    return files[0]
