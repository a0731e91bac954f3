"""Until its users have moved to plan.py."""

from typing import Any

from .plan import load_data


def data_and_pattern(source: Any, recipe: Any) -> Any:
    return load_data(source, recipe), recipe
