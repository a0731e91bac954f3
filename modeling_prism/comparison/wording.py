"""Numbers as the terminal and the report both show them."""

from ..evaluation.bootstrap import Difference
from ..evaluation.measures import Measure


def interval_text(difference: Difference, measure: Measure) -> str:
    return f"{measure.text(difference.low, signed=True)} to {measure.text(difference.high, signed=True)}"


def size_text(size: float) -> str:
    if size >= 1e9:
        amount, unit = size / 1e9, "GB"
    elif size >= 1e6:
        amount, unit = size / 1e6, "MB"
    else:
        amount, unit = size / 1e3, "kB"
    decimals = 1 if amount < 100 else 0
    return f"{amount:.{decimals}f} {unit}"


def speed_text(speed: float) -> str:
    """To two digits, since timings vary by more than the third."""
    rounded = float(f"{speed:.2g}")
    return f"{rounded:,.0f}"
