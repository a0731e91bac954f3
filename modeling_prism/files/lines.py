"""A text file's lines as bytes. Only ASCII's line ends count, since U+0085 and U+2028 are words in real files."""

import codecs
import io
from collections.abc import Iterator

from ..core.errors import InputError
from .streams import Stream
from .text import decode_blocks, detect_encoding

MAX_LINE_BYTES = 4 << 20
_SAMPLE_BYTES = 256
_OPTION = "encoding="


def marked_encoding(head: bytes) -> str | None:
    """The encoding of a file that starts with a byte-order mark, or that is in UTF-16 or UTF-32 without one."""
    head = head[:_SAMPLE_BYTES]
    if head[:1].isascii() and b"\0" not in head:
        return None  # the usual case, which is spared the import of chardet
    found = detect_encoding(head) or ""
    return found.removesuffix("-sig") if found.startswith(("utf-8-sig", "utf-16", "utf-32")) else None


def read_lines(stream: Stream, encoding: str | None) -> tuple[Iterator[tuple[int, bytes]], str]:
    """The numbered lines that are not blank, with their ends, and the encoding that they are now in.

    Where the encoding writes numbers as ASCII does, the bytes stay as they are: only the words need decoding.
    """
    encoding = (marked_encoding(stream.peek(_SAMPLE_BYTES)) or encoding or "utf-8").removesuffix("-sig")
    blocks: Iterator[bytes] = iter(stream.read, b"")
    if " 0.\n".encode(encoding) != b" 0.\n":
        texts = decode_blocks(blocks, stream.label, encoding, option=_OPTION)
        blocks, encoding = (text.encode() for text in texts), "utf-8"
    return _split(blocks, stream.label), encoding


def _split(blocks: Iterator[bytes], label: str) -> Iterator[tuple[int, bytes]]:
    number, rest = 1, b""  # `rest` is the start of a line that the next block ends
    only_returns = None  # whether lines end in CR alone, which the first block shows
    for block in blocks:
        if only_returns is None:
            block = block.removeprefix(codecs.BOM_UTF8)
            only_returns = b"\n" not in block and b"\r" in block[:-1]
        if only_returns:
            block = block.replace(b"\r", b"\n")
        lines = io.BytesIO(block).readlines() or [b""]
        lines[0] = rest + lines[0]
        if len(lines[0]) > MAX_LINE_BYTES:  # no other line can be, since a block is shorter than the limit
            raise InputError(
                f"{label}, line {number}: the line is longer than the limit of {MAX_LINE_BYTES >> 20} MiB. "
                "A vector file has one word and its numbers on each line; download it again."
            )
        rest = b"" if lines[-1].endswith(b"\n") else lines.pop()
        all_blank = block.isspace() and lines and lines[0].isspace()  # a million of them are skipped at once
        if not all_blank:
            yield from ((place, line) for place, line in enumerate(lines, number) if not line.isspace())
        number += len(lines)
    if rest.strip(b" \t\r\x1a"):  # DOS tools end a file with Ctrl-Z
        yield number, rest
