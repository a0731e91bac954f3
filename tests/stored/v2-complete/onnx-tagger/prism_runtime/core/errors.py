"""The one error that a user's mistake raises, how messages are shown, and the checks that several parts share."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType

_FLAG = re.compile(
    r"""
      `[^`\n]*` | (?<!\w)'[^'\n]*' | (?<!\w)"[^"\n]*"            # code and users' text stay as they are,
    | (?<!\S)(?:Run|run|Train\ one):\ [^\n]* | \bprism\ [a-z]+(?:\ \S+)?\ --[^\n]*  # and so do commands to type
    | (?<![^\s(])--(?!help\b)(?P<name>[a-z][a-z0-9]*(?:-[a-z0-9]+)*)(?![\w/-])
    """,
    re.VERBOSE,
)
# Control characters, line separators, the marks that reorder a line, and halves of surrogate pairs.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

_running_commands: list[object] = []  # not a context variable, which a command's other threads would not see


class InputError(ValueError):
    """Bad input. The message names the file and the line, where there is one, and the remedy.

    Write an option as its flag, --output-dir. A Python caller reads it as the keyword, `output_dir`.
    """

    def __str__(self) -> str:
        return for_caller(super().__str__())


def for_caller(message: str) -> str:
    """The message as it is within a command, and otherwise with each flag as its keyword."""
    if _running_commands:
        return message
    return _FLAG.sub(lambda match: f"`{match['name'].replace('-', '_')}`" if match["name"] else match[0], message)


@contextmanager
def naming_flags() -> Iterator[None]:
    """Within this block, the caller is the command line."""
    _running_commands.append(None)
    try:
        yield
    finally:
        _running_commands.pop()


def printable(text: object) -> str:
    """A user's text on one line, with what a terminal would obey written out as escapes."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), str(text))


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
