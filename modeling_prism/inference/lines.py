"""The lines of a file or a pipe, as they arrive. An ONNX export carries this file too."""

from collections.abc import Iterator
from io import BufferedIOBase

from ..core.errors import InputError
from ..files.names import RUNTIME_FOLDER
from ..files.text import decode_blocks

IN_EXPORT = __name__.startswith(f"{RUNTIME_FOLDER}.")  # where there is no chardet, and no reader of tables
_BLOCK_BYTES = 1 << 18
COMPRESSED = (b"\x1f\x8b", b"BZh91AY", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")  # how gzip, bzip2, xz and Zstandard start
BINARY_TABLES = (b"PK\x03\x04", b"PAR1\x15")  # how xlsx and Parquet start


def arrived_lines(
    source: BufferedIOBase, name: str, encoding: str | None = None, errors: str = "strict"
) -> Iterator[list[str]]:
    """The whole lines that each read brings, without their ends, which may be LF, CRLF or CR."""
    blocks = _blocks(source, name)
    unfinished: list[str] = []
    after_return = False
    for text in decode_blocks(blocks, name, encoding, errors=errors):
        # A CR ends its line at once: to see whether an LF follows, as io's decoder does, would hold the answer back.
        if after_return:
            text = text.removeprefix("\n")
        after_return = text.endswith("\r")
        *lines, rest = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        if lines:
            lines[0] = "".join([*unfinished, lines[0]])
            unfinished = []
            yield lines
        unfinished.append(rest)
    if any(unfinished):
        yield ["".join(unfinished)]


def _blocks(source: BufferedIOBase, name: str) -> Iterator[bytes]:
    block = source.read1(_BLOCK_BYTES)
    if block.startswith(COMPRESSED + BINARY_TABLES):  # which might pass for Windows-1252
        raise InputError(f"{name} is compressed, or a binary table. Unpack it, or for a table give --text-column.")
    while block:
        yield block
        block = source.read1(_BLOCK_BYTES)
