"""Until its users have moved to plan.py."""

from typing import Any

from .plan import Flags
from .plan import default_arguments as default_arguments


def sort_keywords(keywords: dict[str, Any], own: list[str]) -> Any:
    flags = Flags.from_keywords(**keywords, other_names=own)
    return None, flags.config, flags.arguments
