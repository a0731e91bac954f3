"""The one error that a user's mistake raises, and the checks that several parts share."""

from collections.abc import Collection
from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """Bad input. The message names the file and the line, where there is one, and the remedy."""


def check_choice(what: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"Unknown {what} {value!r}. Choose one of: {', '.join(choices)}.")


def check_format_version(what: str, found: object, newest: int) -> None:
    if not isinstance(found, int) or found < 1:
        raise InputError(f"{what} has no valid format version (found {found!r}). Download or save it again.")
    if found > newest:
        raise InputError(
            f"{what} has format version {found}, which is newer than this release of word-prisms reads "
            f"(up to {newest}). Upgrade word-prisms."
        )


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import a library that only some users need, or say which extra brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"{purpose} needs {module}, which the `{extra}` extra of word-prisms brings. Run: pip install {module}"
        ) from error
