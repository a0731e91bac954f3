"""What the user is told: notes, warnings, values within them, and tables for a terminal."""

import io
import sys
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType

from ..core.errors import InputError, printable

_UNLIMITED = 1_000_000  # columns of the terminal: a row is never wrapped or cut, so that it can be piped to grep


def say(message: str) -> None:
    """Print a note to standard error."""
    print(message, file=sys.stderr)


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Without transformers' bars for reading and writing weights, and its report on a new head."""
    from transformers.utils import logging  # which the serving install lacks

    level = logging.get_verbosity()
    hook = logging.set_tqdm_hook(lambda make, args, kw: make(*args, **kw | {"disable": True}))
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        logging.set_tqdm_hook(hook)


def warn(message: str) -> None:
    warnings.warn(message, UserWarning, stacklevel=2)


def flag(option: str) -> str:
    return f"--{option.replace('_', '-')}"


def count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def quote(value: object, limit: int = 60) -> str:
    """A value for a message: on one line, and not too long."""
    shown = repr(value[: limit + 1] if isinstance(value, str) else value)
    return shown if len(shown) <= limit else f"{shown[:limit]}..."


def listing(values: Sequence[object], limit: int = 12) -> str:
    shown = ", ".join(map(quote, values[:limit]))
    return shown if len(values) <= limit else f"{shown} and {len(values) - limit:,} more"


def format_table(rows: Iterable[Sequence[object]], *, left: int = 1, indent: int = 0) -> str:
    """Aligned columns, of which the first `left` are flush left and the others flush right. A header is a row.

    Cells may hold users' text: wide and combining characters line up, and control characters are escaped.
    """
    from rich.console import Console  # predicting does without rich
    from rich.table import Table
    from rich.text import Text

    table = Table.grid(padding=(0, 2))
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    for column in table.columns[left:]:
        column.justify = "right"
    output = io.StringIO()
    Console(file=output, width=_UNLIMITED, height=1, color_system=None, force_jupyter=False).print(table)
    lines = [line.rstrip() for line in output.getvalue().splitlines()]
    return textwrap.indent("\n".join(lines), " " * indent)


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import a library that only some users need, or say which extra brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"{purpose} needs {module}, which the `{extra}` extra of word-prisms brings. Run: pip install {module}"
        ) from error
