"""Numbers as the terminal and the report both show them."""


def points(value: float, *, signed: bool = False) -> str:
    """A fraction as percentage points."""
    return f"{100 * value:{'+' * signed}.2f}"


def size_text(size: float) -> str:
    unit, scale = next((each for each in (("GB", 1e9), ("MB", 1e6)) if size >= each[1]), ("kB", 1e3))
    return f"{size / scale:.{int(size < 100 * scale)}f} {unit}"


def speed_text(speed: float) -> str:
    """To two digits, since timings vary by more than the third."""
    return f"{float(f'{speed:.2g}'):,.0f}"
