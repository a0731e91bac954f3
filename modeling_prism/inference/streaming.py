"""`prism predict`, and an ONNX export's predict.py: lines in, JSON lines out, in constant memory."""

import argparse
import json
import re
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from io import BufferedIOBase
from pathlib import Path
from typing import IO, Any, cast

from ..core.errors import InputError
from .predictor import Predictor, Text

_BLOCK_BYTES = 1 << 18
_LINE_BREAKS = re.compile("[\x85\u2028\u2029]")  # JSON allows them, but some readers of lines split there


def predict_stream(
    predictor: Predictor, source: BufferedIOBase, sink: IO[bytes], *, name: str, pretokenized: bool, jsonl: bool
) -> None:
    """Answer the lines that have arrived, and wait for more. The lines before a bad one are answered too."""
    number = 0
    for lines in _arrived_lines(source):
        texts, records = [], []
        try:
            for line in lines:
                number += 1
                if not jsonl or line.strip():
                    text, record = _parse(line, predictor._task.kind, jsonl=jsonl, first=number == 1)
                    texts.append(predictor._split(text, pretokenized))
                    records.append(record)
        except InputError as error:
            raise InputError(f"{name}, line {number}: {error}") from None
        finally:
            results = (result for batch in predictor._batches(texts) for result in predictor._predict(batch))
            sink.writelines(_json_line(record, result) for record, result in zip(records, results, strict=True))
            sink.flush()


def _arrived_lines(source: BufferedIOBase) -> Iterator[list[bytes]]:
    unfinished: list[bytes] = []
    while block := source.read1(_BLOCK_BYTES):
        *lines, rest = block.split(b"\n")
        if lines:
            yield [b"".join([*unfinished, lines[0]]), *lines[1:]]
            unfinished = []
        unfinished.append(rest)
    if any(unfinished):
        yield [b"".join(unfinished)]


def _parse(line: bytes, kind: str, *, jsonl: bool, first: bool) -> tuple[Text, dict[str, Any]]:
    """A line's text, and the keys to pass through."""
    try:
        text = line.removesuffix(b"\r").decode("utf-8-sig" if first else "utf-8")
    except UnicodeDecodeError:
        found = "is UTF-16" if line.startswith((b"\xff\xfe", b"\xfe\xff")) else "is not UTF-8"
        raise InputError(f"the text {found}. Save it as UTF-8, uncompressed.") from None
    if not jsonl:
        return text, {}
    try:
        record = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid JSON ({error}). Give one object a line, or leave --jsonl out.") from None
    keys = record if isinstance(record, dict) else {}
    if kind == "tagging" and "text" not in keys and isinstance(keys.get("tokens"), list):
        return keys["tokens"], record
    if not isinstance(keys.get("text"), str):
        raise InputError('expected an object with a string under "text"' + ', or "tokens"' * (kind == "tagging") + ".")
    return (keys["text"], keys["text_pair"]) if kind == "pair" and "text_pair" in keys else keys["text"], record


def _json_line(record: dict[str, Any], result: dict[str, Any]) -> bytes:
    """An input key that the result also has, such as a gold `label`, is kept as `input_label`."""
    kept = dict(record)
    for key in result:
        if key in record and (key != "tokens" or record[key] != result[key]):
            name = key
            while name in kept:
                name = f"input_{name}"
            kept[name] = kept.pop(key)
    line = json.dumps(kept | result, ensure_ascii=False)
    if not line.isascii():
        line = _LINE_BREAKS.sub(lambda match: f"\\u{ord(match[0]):04x}", line)
    return f"{line}\n".encode(errors="backslashreplace")


def predict_file(args: argparse.Namespace) -> None:
    from_input = args.file == "-"
    if not from_input and not Path(args.file).exists():
        raise InputError(f"{args.file} does not exist. Give a file with one text a line, or pipe the texts in.")
    with nullcontext(sys.stdin.buffer) if from_input else Path(args.file).open("rb") as source:
        predict_stream(
            Predictor(args.model, batch_size=args.batch_size, threads=args.threads),
            cast(BufferedIOBase, source),
            sys.stdout.buffer,
            name="standard input" if from_input else args.file,
            pretokenized=args.pretokenized,
            jsonl=args.jsonl,
        )
