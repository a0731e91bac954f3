"""What every reader is given, and what it returns."""

import gc
import io
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, dropwhile, islice
from typing import Any, Literal

from ..core.errors import InputError
from ..files.messages import count, quote, warn
from ..files.streams import Stream, decoded, lines, open_input
from .cells import first_filled
from .delimited import MAX_LINE_LENGTH

SINGLE_LABEL = "single_label_classification"
MULTI_LABEL = "multi_label_classification"
REGRESSION = "regression"
TOKEN_CLASSIFICATION = "token_classification"

MAJORITY = 0.5  # the share of rows over which a guess about a file goes their way
NEARLY_ALL = 0.8  # a column holds one sort of value, with some slips, if this share of its cells does
SAMPLE_ROWS = 2000  # enough to tell what a column holds
MAX_KEYS = 1000  # different ones, in a JSON file
_HEAD_LINES, _HEAD_CHARACTERS = 1000, 1_000_000  # enough to tell a format by
_BLOCK_CHARACTERS = 1 << 16  # cut into lines at a time
_ROWS_SHOWN = 5  # in a warning

# A comment or a Markdown fence on top is not JSON, but the message should say that rather than find ragged CSV.
_JSON_START = re.compile(r'\s*+(?:(?://|```).*\s*+)?(\{\s*["}\']|\[\s*[\[{\]"])')
_LIST_IN_A_CELL = re.compile(r"\[[^\t\n]*\]\t\S")
_TAGGED_TOKEN = re.compile(r".*[ \t](?:O|[BISU]-[\w-]+)[ \t]*\n")  # no line of JSON ends so

Object = dict[str, Any]  # of JSON, or a row with its columns' names
Column = list[Any]
Columns = dict[str, Column]
Grid = Sequence[Sequence[str]]  # rows of cells
Kind = Literal["tagging", "text", "pair"]
KIND_NAMES: dict[str, str] = {"tagging": "tagged tokens", "text": "labelled texts", "pair": "labelled pairs of texts"}


@dataclass(frozen=True)
class ReadOptions:
    """The user's choices. A column is a name, or a number from 1."""

    text_column: str | int | None = None
    text_pair_column: str | int | None = None
    label_column: str | int | None = None
    token_pattern: str | None = None
    problem_type: str | None = None
    encoding: str | None = None
    has_header: bool = False  # whether CSV, TSV or a sheet surely has one


@dataclass(frozen=True)
class Content:
    """A file's unpacked bytes, and how to read them. `source` names them in messages."""

    source: str
    data: bytes
    options: ReadOptions = ReadOptions()

    @cached_property
    def _blocks(self) -> list[str]:
        """The text in small pieces, since one emoji makes every character of a Python string take four bytes."""
        stream = Stream(io.BytesIO(self.data), self.source, self.source)
        blocks = [
            block[start : start + _BLOCK_CHARACTERS]
            for block in decoded(stream, self.options.encoding)
            for start in range(0, len(block), _BLOCK_CHARACTERS)
        ]
        if blocks and blocks[0].startswith("```"):  # as copied from a chat or a README
            text = "".join(blocks).rstrip()
            return [text[text.index("\n") : -len("```")]] if text.endswith("\n```") else blocks
        return blocks

    @cached_property
    def text(self) -> str:
        """The text, with line feeds as line ends and without byte-order marks."""
        return "".join(self._blocks).removesuffix("\x1a")

    @cached_property
    def is_json(self) -> bool:
        return is_json("".join(self._blocks[:2]))

    def lines(self) -> Iterator[tuple[int, str]]:
        """Each line with its number."""
        for number, line in enumerate(lines(self._blocks), 1):
            if len(line) > MAX_LINE_LENGTH and not self.is_json:
                raise InputError(
                    f"{self.source}, line {number}: longer than the limit of {MAX_LINE_LENGTH:,} characters. "
                    "Put each example or token on a line of its own."
                )
            yield number, line

    def filled_lines(self) -> tuple[list[str], "Origin"]:
        """The lines that hold something, and their numbers."""
        filled = {number: line for number, line in self.lines() if line.strip()}
        return list(filled.values()), Origin(self.source, list(filled))

    @cached_property
    def head(self) -> list[str]:
        """The first lines, from the first that holds something. The format is told from them."""
        head = first_lines(dropwhile(lambda line: not line.strip(), (line for _, line in self.lines())))
        if not head:
            raise InputError(f"{self.source} is empty. Add some examples.")
        return head

    @property
    def filled_head(self) -> list[str]:
        return list(filter(str.strip, self.head))


def read_content(path: str | os.PathLike[str], *, size: int | None = None) -> Content:
    """A file's unpacked bytes, or only the first `size` of them."""
    with open_input(path) as stream:
        data = stream.read(size) if size else b"".join(iter(stream.read, b""))
    return Content(os.fspath(path), data)


def is_json(start: str) -> bool:
    """Whether a text that starts so is meant as JSON."""
    opening = _JSON_START.match(start)
    if opening is None or _LIST_IN_A_CELL.match(start):
        return False
    return not _TAGGED_TOKEN.match(start, opening.start(1))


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


@dataclass(frozen=True)
class Origin:
    """Where each of some rows came from: the number of its line, row or record, or the name of its file."""

    source: str
    numbers: Sequence[Any]
    unit: str = "line"

    def error(self, row: int, message: str, kind: type[InputError] = InputError) -> InputError:
        return kind(f"{self.source}, {self.unit} {self.numbers[row]}: {message}")

    def map(self, convert: Callable[..., Any], *columns: Iterable[Any]) -> list[Any]:
        """Convert each row's cells. A ValueError becomes an InputError that says which row it is about."""
        results = []
        try:
            for result in map(convert, *columns):
                results.append(result)
        except UnicodeEncodeError as error:
            problem = f"{quote(error.object[error.start])} is half of a character, cut from its other half. Delete it."
            raise self.error(len(results), problem) from error
        except ValueError as error:
            raise self.error(len(results), str(error)) from error
        return results

    def warn(self, rows: Sequence[int], message: str, noun: str | None = None) -> None:
        """One warning for all these rows, if there are any. Their count, with `noun`, goes into the message's {}."""
        if not rows:
            return
        if noun:
            message = message.replace("{}", count(len(rows), noun), 1)
        shown = ", ".join(str(self.numbers[row]) for row in rows[:_ROWS_SHOWN])
        if len(rows) > _ROWS_SHOWN:
            shown += ", ..."
        plural = "s" if len(rows) > 1 else ""
        warn(f"{self.source}, {self.unit}{plural} {shown}: {message}")

    def skip(self, rows: Sequence[int], lack: str) -> None:
        """Warn that these rows, which have `lack`, are left out. If no others are left, refuse the file."""
        if len(rows) == len(self.numbers):
            raise NoLabelsError(f"{self.source}: every row has {lack}. Give labelled data, or set --label-column.")
        self.warn(rows, f"{{}} with {lack} {'was' if len(rows) == 1 else 'were'} skipped.", "row")

    def select(self, rows: Sequence[int]) -> "Origin":
        return Origin(self.source, [self.numbers[row] for row in rows], self.unit)


@dataclass(frozen=True)
class Records:
    """Rows under column names, before it is known which column is what.

    Args:
        starts: the first row, and each that follows an empty one.
        named: false for a file without a header, whose columns are "1", "2", ...
        reviewed: whether each row is known to have been annotated, so that one without spans has none.
    """

    columns: Columns
    origin: Origin
    options: ReadOptions
    starts: Sequence[int] = (0,)
    named: bool = True
    reviewed: bool = False

    @classmethod
    def from_rows(cls, rows: list[Object], origin: Origin, options: ReadOptions, reviewed: bool = False) -> "Records":
        keys = dict.fromkeys(chain.from_iterable(rows))
        if len(keys) > MAX_KEYS:
            raise InputError(f"{origin.source} has {len(keys):,} different keys. Give each example the same few keys.")
        columns = {key: [row.get(key) for row in rows] for key in keys}
        return cls(columns, origin, options, named=not all(map(str.isdecimal, keys)), reviewed=reviewed)

    def __getitem__(self, name: str) -> Column:
        return self.columns[name]

    @property
    def source(self) -> str:
        return self.origin.source

    def with_defaults(self, label: str | None, text: str | None = None) -> "Records":
        """The records with a format's own columns as the ones to read, where the user chose none."""
        options = self.options
        chosen = replace(options, text_column=options.text_column or text, label_column=options.label_column or label)
        return replace(self, options=chosen)

    def first(self, name: str) -> Any:
        """A column's first value that is not empty."""
        return first_filled(self[name])

    def __len__(self) -> int:
        return len(self.origin.numbers)

    def rows(self) -> Iterator[Object]:
        """The values that each row has."""
        for cells in zip(*self.columns.values(), strict=True):
            yield {name: cell for name, cell in zip(self.columns, cells, strict=True) if cell is not None}

    def sample(self, name: str) -> list[Any]:
        """Enough of a column to tell what it holds."""
        return self[name][:SAMPLE_ROWS]

    def select(self, rows: Sequence[int]) -> "Records":
        return replace(self, columns=select(self.columns, rows), origin=self.origin.select(rows), starts=[0])


@dataclass(frozen=True)
class Examples:
    """Labelled examples, with their tags or labels still as written.

    Args:
        columns: `tokens` and `tags`, or `text`, perhaps `text_pair`, `label` and perhaps `probabilities`.
        chosen: the source's column behind each of the `ReadOptions`.
        token_lines: whether a sentence's tokens stand one a line, from the line that `origin` gives.
        document_lines: the lines that mark the start of a document.
        label_per_column: whether each label was marked 0 or 1, so that a row without any is labelled all the same.
        sample: what these are, if they are known to be only part of a benchmark.
        texts: what the tokens were cut from by the token pattern, if the file gave texts and spans.
    """

    columns: Columns
    origin: Origin
    chosen: dict[str, str] = field(default_factory=dict)
    format: str = ""
    token_lines: bool = False
    document_lines: Sequence[int] = ()
    label_per_column: bool = False
    sample: str | None = None
    texts: list[str] | None = None

    def __len__(self) -> int:
        return len(self.origin.numbers)

    @property
    def per_word(self) -> bool:
        """Whether each word has a label, rather than each text."""
        return "tags" in self.columns

    @property
    def kind(self) -> Kind:
        if self.per_word:
            return "tagging"
        return "pair" if "text_pair" in self.columns else "text"


class NoLabelsError(InputError):
    """Rows were found, but none has a label."""


def rows_where(condition: Callable[[Any], object], column: Iterable[Any]) -> list[int]:
    """The numbers of the rows whose cells meet a condition."""
    return [row for row, cell in enumerate(column) if condition(cell)]


def share(condition: Callable[[Any], object], values: Sequence[Any]) -> float:
    """The share of the values that meet a condition, or 0 if there are none."""
    return len(rows_where(condition, values)) / max(1, len(values))


def numbered_names(width: int) -> list[str]:
    """The names of the columns in a file without a header."""
    return [str(place + 1) for place in range(width)]


def select(columns: Columns, rows: Sequence[int]) -> Columns:
    """These rows of each column."""
    return {name: [column[row] for row in rows] for name, column in columns.items()}


@contextmanager
def collector_paused() -> Iterator[None]:
    """Rows hold no cycles, and searching millions of them for some doubles the time that a large file takes."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
