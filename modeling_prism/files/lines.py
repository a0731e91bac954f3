"""A text file's lines as bytes. Only ASCII's line ends count, since U+0085 and U+2028 are words in real files."""

import codecs
import io
from collections.abc import Iterator

from ..core.errors import InputError
from .streams import Stream

MAX_LINE_BYTES = 4 << 20
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}


def encoding_by_mark(head: bytes) -> str | None:
    return next((encoding for mark, encoding in _MARKS.items() if head.startswith(mark)), None)


def marked_encoding(head: bytes) -> str | None:
    """The encoding that a byte-order mark, or the zero bytes of UTF-16 without one, gives away."""
    if marked := encoding_by_mark(head):
        return marked
    head = head[:256]
    for encoding, high, low in (("utf-16-le", head[1::2], head[::2]), ("utf-16-be", head[::2], head[1::2])):
        if high.count(0) > 0.6 * len(high) and 0 not in low and b" " in low.replace(b"\t", b" "):
            return encoding
    return None


def read_lines(stream: Stream, encoding: str | None) -> tuple[Iterator[tuple[int, bytes]], str]:
    """The numbered lines that are not blank, with their ends, and the encoding that they are now in."""
    encoding = marked_encoding(stream.peek(256)) or encoding or "utf-8"
    blocks: Iterator[bytes] = iter(stream.read, b"")
    if encoding != "utf-8-sig" and " 0.\n".encode(encoding) != b" 0.\n":
        return _split(_as_utf8(blocks, encoding, stream.label), stream.label), "utf-8"
    return _split(blocks, stream.label), encoding.removesuffix("-sig")


def _as_utf8(blocks: Iterator[bytes], encoding: str, label: str) -> Iterator[bytes]:
    lines = 1
    try:
        for text in codecs.iterdecode(blocks, encoding):
            lines += text.count("\n")
            yield text.encode()
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            lines += error.object[: error.start].decode(error.encoding, "replace").count("\n")
        raise InputError(
            f"{label}, line {lines}: this is not {encoding} text. Name its encoding with encoding=, or save it again."
        ) from error


def _split(blocks: Iterator[bytes], label: str) -> Iterator[tuple[int, bytes]]:
    number, rest, only_returns = 1, b"", None
    for block in blocks:
        if only_returns is None:
            block = block.removeprefix(codecs.BOM_UTF8)
            only_returns = b"\n" not in block and b"\r" in block[:-1]
        lines = io.BytesIO(block.replace(b"\r", b"\n") if only_returns else block).readlines() or [b""]
        lines[0] = rest + lines[0]
        if len(lines[0]) > MAX_LINE_BYTES:  # no other line can be, since a block is shorter than the limit
            raise InputError(
                f"{label}, line {number}: the line is longer than the limit of {MAX_LINE_BYTES >> 20} MiB. "
                "A vector file has one word and its numbers on each line; download it again."
            )
        rest = b"" if lines[-1].endswith(b"\n") else lines.pop()
        if not (block.isspace() and lines[:1] and lines[0].isspace()):
            yield from ((place, line) for place, line in enumerate(lines, number) if not line.isspace())
        number += len(lines)
    if rest.strip(b" \t\r\x1a"):  # DOS tools end a file with Ctrl-Z
        yield number, rest
