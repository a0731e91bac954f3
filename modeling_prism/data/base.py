"""What every reader is asked for and what it returns."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from ..core.errors import InputError
from ..files.messages import count, warn

SINGLE_LABEL = "single_label_classification"
MULTI_LABEL = "multi_label_classification"
REGRESSION = "regression"
TOKEN_CLASSIFICATION = "token_classification"

MAJORITY = 0.5  # the share of rows over which a guess about a file goes their way
_ROWS_SHOWN = 5  # in a warning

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

    def without_labels(self) -> "ReadOptions":
        return replace(self, label_column=None)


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
            shown = ", ".join(str(self.numbers[row]) for row in rows[:_ROWS_SHOWN])
            if len(rows) > _ROWS_SHOWN:
                shown += ", ..."
            unit = self.unit if len(rows) == 1 else f"{self.unit}s"
            warn(f"{self.source}, {unit} {shown}: {message}")

    def skip(self, rows: Sequence[int], lack: str) -> None:
        """Warn that these rows, which have `lack`, are left out. If no others are left, refuse the file."""
        if len(rows) == len(self.numbers):
            raise NoLabelsError(f"{self.source}: every row has {lack}. Give labelled data, or set --label-column.")
        self.warn(rows, f"{count(len(rows), 'row')} with {lack} {'was' if len(rows) == 1 else 'were'} skipped.")

    def select(self, rows: Sequence[int]) -> "Origin":
        return Origin(self.source, [self.numbers[row] for row in rows], self.unit)


@dataclass(frozen=True)
class Records:
    """Rows under column names, before it is known which column is what.

    Args:
        breaks: the rows that follow an empty row.
        named: false for a file without a header, whose columns are "1", "2", ...
        reviewed: whether each row is known to have been annotated, so that one without spans has none.
    """

    columns: dict[str, list[Any]]
    origin: Origin
    breaks: Sequence[int] = ()
    named: bool = True
    reviewed: bool = False

    def select(self, rows: Sequence[int]) -> "Records":
        columns = {name: [column[row] for row in rows] for name, column in self.columns.items()}
        return Records(columns, self.origin.select(rows), (), self.named, self.reviewed)


@dataclass(frozen=True)
class Examples:
    """Labelled examples, with their tags or labels still as written.

    Args:
        columns: `tokens` and `tags`, or `text`, perhaps `text_pair`, and `label`.
        chosen: the source's column behind each of the `ReadOptions`.
        token_lines: whether a sentence's tokens stand one a line, from the line that `origin` gives.
        document_lines: the lines that mark the start of a document.
        label_per_column: whether each label was marked 0 or 1, so that a row without any is labelled all the same.
        sample: what these are, if they are known to be only part of a benchmark.
        cut_by_pattern: whether the tokens are a token pattern's, because the spans came as character offsets.
    """

    columns: dict[str, list[Any]]
    origin: Origin
    chosen: dict[str, str] = field(default_factory=dict)
    format: str = ""
    token_lines: bool = False
    document_lines: Sequence[int] = ()
    label_per_column: bool = False
    sample: str | None = None
    cut_by_pattern: bool = False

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
