"""When a long step saves its place."""

import time

SECONDS = 60.0


class CheckpointTimer:
    def __init__(self) -> None:
        self._last = time.monotonic()

    def is_due(self) -> bool:
        """True once in `SECONDS`."""
        if time.monotonic() - self._last < SECONDS:
            return False
        self._last = time.monotonic()
        return True
