"""WebAnno TSV 3, which INCEpTION exports: a token a line, and a column for each feature of each layer.

A span of several tokens has its label on each, with a number, as in `PER[1]`. Stacked spans are joined by `|`.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from ...core.errors import InputError
from ...files.messages import count, listing, quote, warn
from ..base import Content, Examples, NoLabelsError, Origin, ReadOptions
from ..schemes import SPAN_TAG
from ..sentences import asked_token_columns
from ..spans import SpanRepairs, place_span

HEADER = "#FORMAT=WebAnno TSV 3"
ROW_IN_A_SPAN = re.compile(r"\d+-\d+\t\d+-\d+\t[^\t]+\t.*\[\d+\]")  # shows a file whose header was cut off
_SPAN_LAYER, _OTHER_LAYERS = "#T_SP=", ("#T_CH=", "#T_RL=")
_TOKEN_ID = re.compile(r"(?P<sentence>\d+)-\d+(?P<part>\.\d+)?")
_STACKED = re.compile(r"(?:\\.|[^\\|])+")
_NUMBERED = re.compile(r"((?:\\.|[^\\])*?)(\[\d+\])?")
_ESCAPE = re.compile(r"\\(.)")
_ENTITIES = "NamedEntity.value"
_OF_EVERY_TOKEN = ("POS.PosValue", "POS.coarseValue")
_BUILT_IN = ("de.tudarmstadt.", "org.dkpro.")


class _Token(NamedTuple):
    """A line. One that is only `part` of a token, which has a line of its own before it, bears a span on that part."""

    line: int
    sentence: str
    is_part: bool
    word: str
    cells: list[str]


def read_webanno(content: Content, options: ReadOptions) -> Examples:
    source = content.source
    names, likely = _columns(content.head)
    if not names and not content.head[0].startswith(HEADER):
        raise InputError(
            f"{source} is WebAnno TSV without its first lines, which name the columns. "
            "Copy those that start with #FORMAT and #T_ from the export."
        )
    tokens = list(_tokens(content, len(names)))
    name = _choose(source, names, likely, tokens, options)
    place, layer = names.index(name), name.partition(".")[0]
    values = {token.cells[place] for token in tokens} - {"_"}
    are_tags = all(map(SPAN_TAG.fullmatch, values)) and not any(value.endswith("]") for value in values)  # B-PER

    columns: dict[str, list[list[str]]] = {"tokens": [], "tags": []}
    lines: list[int] = []
    repairs = SpanRepairs()
    for _, group in groupby(tokens, key=lambda token: token.sentence):
        sentence = list(group)
        words = [token for token in sentence if not token.is_part]
        if not words:
            raise InputError(f"{source}, line {sentence[0].line}: a part of a token comes without it. Export again.")
        if name in _OF_EVERY_TOKEN:
            tags = [_unescaped(token.cells[place]) for token in words]
        elif are_tags:
            tags = ["O" if token.cells[place] == "_" else _unescaped(token.cells[place]) for token in words]
        else:
            tags = _span_tags(sentence, place, layer, repairs, len(lines))
        columns["tokens"].append([token.word for token in words])
        columns["tags"].append(tags)
        lines.append(sentence[0].line)
    origin = Origin(source, lines)
    repairs.warn(origin)
    return Examples(columns, origin, chosen={"text_column": "3", "label_column": name})


def _columns(head: list[str]) -> tuple[list[str], list[str]]:
    """The columns after the token's, named Layer.feature, and those that may hold tags, the likeliest first."""
    names: list[str] = []
    custom: list[str] = []
    for line in dict.fromkeys(head):  # files that were joined end to end repeat their header
        if line.startswith((_SPAN_LAYER, *_OTHER_LAYERS)):
            layer, *features = line.partition("=")[2].rstrip().split("|")
            short = layer.rpartition(".")[2]
            own = [f"{short}.{feature}" if feature else short for feature in features or [""]]
            names += own
            if line.startswith(_SPAN_LAYER) and not layer.startswith(_BUILT_IN):
                # A link to another span takes two columns: ROLE_..., and the other's type, which has dots.
                custom += [name for name in own if ".ROLE_" not in name and name.count(".") < 2]
    return names, [name for name in (_ENTITIES, *custom, *_OF_EVERY_TOKEN) if name in names]


def _tokens(content: Content, width: int) -> Iterator[_Token]:
    document = 0  # files that were joined end to end each number their sentences from 1
    for number, line in content.lines():
        if line.startswith("#FORMAT="):
            document += 1
        if not line.strip() or line.startswith("#"):
            continue
        fields = line.rstrip("\t ").split("\t")
        token_id = _TOKEN_ID.fullmatch(fields[0])
        if token_id is None or len(fields) != 3 + width:
            raise InputError(
                f"{content.source}, line {number}: {count(len(fields), 'column')} where an id, offsets, a token and "
                f"{width} more are expected. Export the file again."
            )
        sentence = f"{document}-{token_id['sentence']}"
        yield _Token(number, sentence, token_id["part"] is not None, _unescaped(fields[2]), fields[3:])


def _choose(source: str, names: list[str], likely: list[str], tokens: list[_Token], options: ReadOptions) -> str:
    if options.label_column is not None and tokens:
        # With the first three columns, so that a number counts as it does in the file.
        asked = asked_token_columns(source, ["#id", "#offsets", "#token", *names], replace(options, text_column=None))
        if asked["label_column"] in names:
            return asked["label_column"]
    values = {name: {token.cells[names.index(name)] for token in tokens} - {"_"} for name in likely}
    labelled = [name for name in likely if any(not value.startswith("*") for value in values[name])]
    filled = labelled or [name for name in likely if values[name]]
    if not filled:
        raise NoLabelsError(f"{source} has no annotated spans. Export a document that has, or set --label-column.")
    if len(filled) > 1:
        warn(
            f"{source}: the tags were read from {quote(filled[0])}, not from {listing(filled[1:])}. "
            "To choose, set --label-column."
        )
    return filled[0]


def _span_tags(sentence: list[_Token], place: int, layer: str, repairs: SpanRepairs, row: int) -> list[str]:
    words: list[str] = []
    spans: dict[tuple[str, str], list[int]] = {}  # the tokens of each label and number
    for token in sentence:
        if not token.is_part:
            words.append(token.word)
        for written in _STACKED.findall(token.cells[place]):
            match = _NUMBERED.fullmatch(written)
            if match is None or written == "_":
                continue
            label = layer if match[1] == "*" else _unescaped(match[1]).strip()  # a star stands for no value
            spans.setdefault((label, match[2] or f"line {token.line}"), []).append(len(words) - 1)
            if token.is_part and words:
                repairs.widened.append((row, f"{quote(token.word)} to {quote(words[-1])}"))

    tags = ["O"] * len(words)
    for (label, _), places in sorted(spans.items(), key=lambda span: span[1][0] - span[1][-1]):  # the longest first
        first, stop = max(0, places[0]), places[-1] + 1
        if not place_span(tags, first, stop, label):
            repairs.dropped.append((row, quote(" ".join(words[first:stop]))))
    return tags


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda escape: {"t": "\t", "n": "\n", "r": "\r"}.get(escape[1], escape[1]), text)
