"""What a run tells the user while it works."""

import sys

from ..core.errors import for_caller


def say(message: str) -> None:
    print(for_caller(message), file=sys.stderr)
