"""What every command does about its arguments and its errors. An ONNX export carries this file too."""

import argparse
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from ..core.errors import InputError


class Parser(argparse.ArgumentParser):
    def __init__(self, *args: Any, **keywords: Any) -> None:
        super().__init__(*args, **{"allow_abbrev": False, **keywords})

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}. See `{self.prog} --help`.\n")


def hyphenated(argv: Sequence[str] | None) -> list[str]:
    """The command line, with each `--a_b` as `--a-b`."""
    parts = (word.partition("=") for word in (sys.argv[1:] if argv is None else argv))
    return [(flag.replace("_", "-") if flag.startswith("--") else flag) + equals + rest for flag, equals, rest in parts]


def run_command(run: Callable[[argparse.Namespace], None], args: argparse.Namespace) -> int:
    """The exit status. A user's mistake gives one message and the status 2."""
    usual_format = warnings.formatwarning
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        run(args)
        sys.stdout.flush()
    except BrokenPipeError:  # as in `prism predict ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError) as error:
        print(f"prism: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("prism: interrupted", file=sys.stderr)
        return 130
    finally:
        warnings.formatwarning = usual_format
    return 0
