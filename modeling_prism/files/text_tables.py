"""Tables for a terminal."""

import io
import textwrap
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..core.errors import printable

_UNLIMITED = 1_000_000  # columns of the terminal: a row is never wrapped or cut, so that it can be piped to grep


def format_table(rows: Iterable[Sequence[object]], *, left: int = 1, indent: int = 0) -> str:
    """Aligned columns, of which the first `left` are flush left and the others flush right. A header is a row.

    Cells may hold users' text: wide and combining characters line up, and control characters are escaped.
    """
    table = Table.grid(padding=(0, 2))
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    for column in table.columns[left:]:
        column.justify = "right"
    output = io.StringIO()
    Console(file=output, width=_UNLIMITED, height=1, color_system=None, force_jupyter=False).print(table)
    lines = [line.rstrip() for line in output.getvalue().splitlines()]
    return textwrap.indent("\n".join(lines), " " * indent)
