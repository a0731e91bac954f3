"""The text of a file that may be compressed, as a stream."""

import codecs
import io
from collections.abc import Iterable, Iterator

from ..core.errors import InputError
from .lines import encoding_by_mark
from .streams import Stream


def decoded(stream: Stream, encoding: str = "utf-8", remedy: str = "Save it as UTF-8.") -> Iterator[str]:
    """Blocks of text in which every line ends in a line feed alone, without a byte-order mark."""
    encoding = encoding_by_mark(stream.peek(4)) or encoding
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True)
    line, first = 1, True
    while True:
        data = stream.read()
        try:
            text = decoder.decode(data, final=not data)
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                line += error.object.count(b"\n", 0, error.start)
            raise InputError(f"{stream.label}, line {line}: this is not {encoding} text. {remedy}") from error
        if (at := text.find("\0")) >= 0:
            line += text.count("\n", 0, at)
            raise InputError(f"{stream.label}, line {line}: a zero byte, so this is not {encoding} text. {remedy}")
        yield text.removeprefix("\ufeff") if first else text
        if not data:
            return
        line, first = line + text.count("\n"), False


def lines(blocks: Iterable[str]) -> Iterator[str]:
    """Whole lines, without their line feeds."""
    pending: list[str] = []
    for block in blocks:
        *whole, rest = block.split("\n")
        for line in whole:
            yield "".join([*pending, line]) if pending else line
            pending = []
        pending.append(rest)
    if last := "".join(pending):
        yield last
