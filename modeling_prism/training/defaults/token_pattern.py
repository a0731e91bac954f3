"""The token pattern that cuts raw text as the training data was cut."""

from ...data.splits import Splits


def choose_pattern(splits: Splits, pattern: str) -> str:
    return pattern
