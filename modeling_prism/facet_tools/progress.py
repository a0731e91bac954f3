"""Notes on a command's progress."""

import sys

from ..core.errors import printable


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)
