"""A data file's bytes and text, whatever its compression and encoding."""

import os
import re
import zipfile
from dataclasses import dataclass
from functools import cached_property

from ..core.errors import InputError
from ..files.hub import local_path
from ..files.lines import encoding_by_mark
from ..files.streams import is_documentation, is_hidden, is_zip, open_stream, reporting_damage
from .examples import listing, warn

MAX_LINE_LENGTH = 10_000_000
MAX_ROWS = 100_000_000
_HEAD_LINES, _HEAD_CHARACTERS = 1000, 1_000_000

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
    def text(self) -> str:
        """The text, with line feeds as line ends and without byte-order marks."""
        for magic, description in _OTHER_FILES.items():
            if re.match(magic, self.data):
                raise InputError(f"{self.source} is {description}.")
        text = self._decode().replace("\n\ufeff", "\n").lstrip("\ufeff").removesuffix("\x1a")
        if "\r" in text:  # csv.writer on Windows ends a line in \r\r\n, and old Macs in \r
            text = text.replace("\r\r\n", "\n").replace("\r\n", "\n")
            text = text.replace("\r", "\n") if text.count("\r") > text.count("\n") else text
        if (place := text.find("\0")) >= 0:
            line = text.count("\n", 0, place) + 1
            raise InputError(
                f"{self.source}, line {line}: a zero byte, so this is damaged or not text. "
                "Save it as UTF-8, or set --encoding."
            )
        if not text.strip():
            raise InputError(f"{self.source} is empty. Add some examples.")
        return text

    @cached_property
    def lines(self) -> list[str]:
        lines = self.text.split("\n")
        if max(map(len, lines)) > MAX_LINE_LENGTH:
            number = next(number for number, line in enumerate(lines, 1) if len(line) > MAX_LINE_LENGTH)
            raise InputError(
                f"{self.source}, line {number}: longer than the limit of {MAX_LINE_LENGTH:,} characters. "
                "Put each example or token on a line of its own."
            )
        return lines

    @cached_property
    def head(self) -> list[str]:
        """The first lines, from which the format is told."""
        start = next(number for number, line in enumerate(self.lines) if line.strip())
        head, size = [], 0
        for line in self.lines[start : start + _HEAD_LINES]:
            head.append(line)
            if (size := size + len(line)) > _HEAD_CHARACTERS and len(head) > 1:
                break
        return head

    def _decode(self) -> str:
        marked = encoding_by_mark(self.data)
        encoding = marked or self.encoding or _unmarked_encoding(self.data)
        try:
            return self.data.decode(encoding)
        except UnicodeDecodeError as error:
            before = self.data[: error.start].decode(encoding, "ignore")
            line = (before.count("\n") or before.count("\r")) + 1
            if encoding != "utf-8" or marked or self.encoding or not _is_western(self.data):
                raise InputError(
                    f"{self.source}, line {line}: this is not {encoding} text. Mend that line, save the file as "
                    "UTF-8, or set --encoding (such as cp1252, cp1250, cp1251, gbk or cp932)."
                ) from error
        except (LookupError, ValueError) as error:
            raise InputError(f"Can't read {self.source} as {encoding!r}. Set --encoding to one like cp1252.") from error
        warn(
            f"{self.source}, line {line}: not UTF-8, so it was read as Windows-1252. If that is wrong, set --encoding."
        )
        return self.data.decode("cp1252")


def _unmarked_encoding(data: bytes) -> str:
    """UTF-16 shows in the zero byte beside each ASCII character."""
    even, odd = data[0:4000:2].count(0), data[1:4000:2].count(0)
    if 10 * max(even, odd) > min(len(data), 4000) and max(even, odd) > 4 * min(even, odd):
        return "utf-16-le" if odd > even else "utf-16-be"
    return "utf-8"


def _is_western(data: bytes) -> bool:
    """Whether bytes that are not UTF-8 could be Windows-1252, rather than damaged UTF-8 or another script."""
    if re.search(rb"[\x00\x81\x8d\x8f\x90\x9d]", data):
        return False
    runs = re.findall(rb"[\x80-\xff]+", data)
    if 4 * sum(len(run) for run in runs if len(run) > 3) > sum(map(len, runs)):
        return False
    return 2 * sum("\ufffd" not in run.decode("utf-8", "replace") for run in runs) < len(runs)


def read_content(path: str | os.PathLike[str], encoding: str | None = None, *, size: int | None = None) -> Content:
    """A file's unpacked bytes, or only the first `size` of them."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected the path of a file of labelled data, not a {type(path).__name__}.")
    source, file = os.fspath(path), local_path(path)
    try:
        if file.is_dir():
            raise InputError(f"{source} is a folder. Give a file.")
        member = None
        if is_zip(file):
            with reporting_damage(source), zipfile.ZipFile(file) as archive:
                names = archive.namelist()
            if "[Content_Types].xml" in names:
                return Content(source, file.read_bytes())
            member = _only_member(source, names)
        with open_stream(file, source, member) as stream:
            return Content(source, stream.read(size) if size else b"".join(iter(stream.read, b"")), encoding)
    except FileNotFoundError as error:
        raise InputError(f"{source} doesn't exist. Check the path; a Hub data set goes in --dataset-name.") from error
    except OSError as error:
        raise InputError(f"{source} can't be read ({error.strerror}). Check the path and its permissions.") from error


def _only_member(source: str, names: list[str]) -> str:
    if "mimetype" in names:
        raise InputError(f"{source} is an OpenDocument file. Save it as .xlsx or CSV.")
    files = [name for name in names if not name.endswith("/") and not is_hidden(name) and not is_documentation(name)]
    if len(files) != 1:
        raise InputError(f"{source} holds {listing(files) or 'no data'}. Unpack it and give each split its own file.")
    return files[0]
