"""What every reader is asked for and what it returns."""

import gc
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

from ..core.errors import InputError

Kind = Literal["tagging", "text", "pair"]
KIND_NAMES: dict[str, str] = {"tagging": "tagged tokens", "text": "labelled texts", "pair": "labelled pairs of texts"}


@dataclass(frozen=True)
class Options:
    """The user's choices. A column is a name, or a number from 1."""

    text_column: str | int | None = None
    text_pair_column: str | int | None = None
    label_column: str | int | None = None
    token_pattern: str | None = None


@dataclass(frozen=True)
class Origin:
    """Where each of some rows came from, for messages."""

    source: str
    numbers: Sequence[int]
    unit: str = "line"

    def error(self, row: int, message: str) -> InputError:
        return InputError(f"{self.source}, {self.unit} {self.numbers[row]}: {message}")

    def warn(self, rows: Sequence[int], message: str) -> None:
        """One warning for all these rows, if there are any."""
        if rows:
            shown = ", ".join(str(self.numbers[row]) for row in rows[:5])
            where = f"{self.unit}{'s' * (len(rows) > 1)} {shown}{', ...' * (len(rows) > 5)}"
            warn(f"{self.source}, {where}: {message}")

    def select(self, rows: Sequence[int]) -> "Origin":
        return Origin(self.source, [self.numbers[row] for row in rows], self.unit)


@dataclass(frozen=True)
class Records:
    """Rows under column names, before it is known which column is what.

    Args:
        breaks: the rows that follow an empty row.
        named: false for a file without a header, whose columns are "1", "2", ...
    """

    columns: dict[str, list[Any]]
    origin: Origin
    breaks: Sequence[int] = ()
    named: bool = True


@dataclass(frozen=True)
class Examples:
    """Labelled examples, with their tags still as written.

    Args:
        columns: `tokens` and `tags`, or `text`, perhaps `text_pair`, and `label`.
        chosen: the source's column behind each of the `Options`.
        token_lines: whether a sentence's tokens stand one a line, from the line that `origin` gives.
        document_lines: the lines that mark the start of a document.
        sample: what these are, if they are known to be only part of a benchmark.
    """

    columns: dict[str, list[Any]]
    origin: Origin
    chosen: dict[str, str] = field(default_factory=dict)
    format: str = ""
    token_lines: bool = False
    document_lines: Sequence[int] = ()
    sample: str | None = None

    def __len__(self) -> int:
        return len(self.origin.numbers)

    @property
    def kind(self) -> Kind:
        return "tagging" if "tags" in self.columns else "pair" if "text_pair" in self.columns else "text"


class NoLabelsError(InputError):
    """Rows were found, but none has a label."""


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


def warn(message: str) -> None:
    warnings.warn(message, UserWarning, stacklevel=2)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def quote(value: object, limit: int = 60) -> str:
    """A value for a message: on one line, and not too long."""
    shown = repr(value[: limit + 1] if isinstance(value, str) else value)
    return shown if len(shown) <= limit else f"{shown[:limit]}..."


def listing(values: Sequence[object], limit: int = 12) -> str:
    return ", ".join(map(quote, values[:limit])) + f" and {len(values) - limit:,} more" * (len(values) > limit)
