"""Bytes to text, for whole files and for streams. An ONNX export carries this file too."""

import codecs
import io
import re
import warnings
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING

from ..core.errors import InputError

if TYPE_CHECKING:
    from .streams import Stream

# Among all the encodings that chardet knows, it often takes a short Western file for another script's.
_CANDIDATES = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be", "cp1252")
_MARKED = ("utf-8-sig", "utf-16", "utf-32")  # chardet's names for a file that starts with a byte-order mark
# UTF-8's byte-order mark, or as far as the second line beyond ASCII: one line of cp1252 may be valid UTF-8 by chance.
_SAMPLE = re.compile(rb"\xef\xbb\xbf|(?:[\x00-\x7f]*[^\r\n]*[\r\n]?){2}")
_LONGEST_CHARACTER = 4  # bytes, in UTF-8
_OPTION = "--encoding"


def detect_encoding(data: bytes, given: str | None = None) -> str:
    """One of the UTFs or cp1252. Only a byte-order mark overrules `given`, which may be meant for several files.

    The start of the data decides, so a stray byte later on is the fault of its own line.
    """
    import chardet

    sample = data if b"\0" in data else next(_SAMPLE.finditer(data))[0]  # UTF-16 can't be cut at any byte
    verdict = chardet.detect(
        sample, include_encodings=_CANDIDATES, no_match_encoding="cp1252", compat_names=False, max_bytes=len(data) + 1
    )
    found = verdict["encoding"] or "cp1252"  # it has none for text with control characters
    return found if found in _MARKED or given is None else given


def decode(data: bytes, label: str, encoding: str | None = None, *, option: str | None = _OPTION) -> str:
    """A whole file's text, with its own line ends. The arguments are those of `decode_blocks`."""
    return "".join(decode_blocks([data], label, encoding, option=option))


def decode_blocks(
    blocks: Iterable[bytes],
    label: str,
    encoding: str | None = None,
    *,
    option: str | None = _OPTION,
    detect: bool = True,
    errors: str = "strict",
) -> Iterator[str]:
    """Text as its bytes arrive, without a byte-order mark. The text before a fault is yielded before the error.

    An encoding that is not Unicode gets a warning.

    Args:
        label: names the bytes in messages.
        encoding: the one that the user gave, if any.
        option: how the user gives one, for messages. None if there is no way.
        detect: if false, chardet is not needed, and the default is UTF-8.
        errors: as for `bytes.decode`.
    """
    check_encoding(encoding)
    blocks, head, line = iter(blocks), b"", 1
    for block in blocks:
        head += block
        if encoding is None and head.isascii() and b"\0" not in head:
            line += head.count(b"\n")
            yield head.decode("ascii")
            head = b""
        elif head[-1:].isascii() or not head[: 1 - _LONGEST_CHARACTER].isascii():
            break  # otherwise the block may end within its only character beyond ASCII
    if not head and encoding is None:
        return

    chosen = detect_encoding(head, encoding) if detect else encoding or "utf-8"
    if chosen == "cp1252" and encoding is None and head.isascii():  # but for a zero byte
        chosen = "utf-8"
    elif chosen == "cp1252" and encoding is None:
        before = head.decode("utf-8", "replace").partition("\ufffd")[0]
        warnings.warn(
            f"{label}, line {line + _line_ends(before)}: this is not UTF-8, so the text was read as Windows-1252 "
            f"(cp1252). If that is wrong, fix that line, or {_remedy(option)}.",
            stacklevel=2,
        )
    yield from _decode_as(chosen, chain([head], blocks), label, line, option, errors)


def _decode_as(
    encoding: str, blocks: Iterable[bytes], label: str, line: int, option: str | None, errors: str
) -> Iterator[str]:
    decoder = codecs.getincrementaldecoder(encoding)(errors)
    at_start = line == 1
    for block in chain(filter(None, blocks), [b""]):
        failure = None
        try:
            text = decoder.decode(block, final=not block)
        except UnicodeDecodeError as error:
            failure = error
            text = error.object[: error.start].decode(encoding, "ignore")
        except UnicodeError as error:  # UTF-16 that lacks its byte-order mark
            raise InputError(f"{label} is not {encoding} text ({error}). To read it, {_remedy(option)}.") from error
        if text:
            yield text.removeprefix("\ufeff") if at_start else text
            at_start = False
        line += _line_ends(text)
        if failure is not None:
            raise InputError(
                f"{label}, line {line}: this is not {encoding.removesuffix('-sig')} text. "
                f"Fix that line, or {_remedy(option)}."
            ) from failure


def _remedy(option: str | None) -> str:
    if option is None:
        return "save the file as UTF-8"
    return f"name the file's encoding, such as cp1251 or gbk, with {option}"


def _line_ends(text: str) -> int:
    return text.count("\n") or text.count("\r")


def check_encoding(encoding: str | None) -> None:
    """Refuse a name that is not that of a text encoding."""
    try:
        "a".encode("utf-8" if encoding is None else encoding)
    except (LookupError, ValueError, TypeError) as error:
        raise InputError(f"Unknown encoding {encoding!r}. Try utf-8, cp1252 or latin-1.") from error


def decoded(
    stream: "Stream", encoding: str | None = None, option: str | None = _OPTION, errors: str = "strict"
) -> Iterator[str]:
    """A file's text in blocks, in which every line ends in a line feed alone. If strict, a zero byte is refused."""
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    line = 1
    for block in decode_blocks(iter(stream.read, b""), stream.label, encoding, option=option, errors=errors):
        text = newlines.decode(block)
        if errors == "strict" and "\0" in text:
            yield text[: text.index("\0")]
            line += text.count("\n", 0, text.index("\0"))
            raise InputError(
                f"{stream.label}, line {line}: a zero byte, so this is damaged or not text. "
                f"If it is text, {_remedy(option)}."
            )
        line += text.count("\n")
        yield text
    yield newlines.decode("", final=True)


def lines(blocks: Iterable[str]) -> Iterator[str]:
    """Whole lines, without their line feeds."""
    pending: list[str] = []
    for block in blocks:
        *whole, rest = block.split("\n")
        for line in whole:
            yield "".join([*pending, line]) if pending else line
            pending = []
        pending.append(rest)
    if any(pending):
        yield "".join(pending)
