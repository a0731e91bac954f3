"""Bytes to text, and text to lines, for files and pipes alike. An ONNX export carries this file too."""

import codecs
import os
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from ..core.errors import InputError
from .messages import warn
from .streams import Stream, open_input

IN_EXPORT = not __name__.startswith("modeling_prism.")  # where there is no chardet, and text is UTF-8 by default
_OPTION = "--encoding"
_SHIFT = b"\x1b$B"  # to Japanese in ISO-2022-JP, whose bytes are all ASCII's
_BEYOND_ASCII = re.compile(rb"[\x80-\xff]|" + re.escape(_SHIFT))
_UNDECODED = "\ufffd"
_LONGEST_CHARACTER = 4  # bytes, in UTF-8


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
