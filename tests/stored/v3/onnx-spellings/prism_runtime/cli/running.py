"""What every command does about its arguments and its errors. An ONNX export carries this file too."""

import argparse
import codecs
import gc
import io
import json
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from ..core.errors import InputError, printable

# At the usual 700, searching the objects of torch and transformers for cycles takes a twentieth of a training run.
_OBJECTS_A_COLLECTION = 50_000


class Parser(argparse.ArgumentParser):
    def __init__(self, *args: Any, **keywords: Any) -> None:
        super().__init__(*args, **{"allow_abbrev": False, **keywords})

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}. See `{self.prog} --help`.\n")


def hyphenated(argv: Sequence[str] | None) -> list[str]:
    """The command line, with each `--a_b` as `--a-b`."""
    words = []
    for word in sys.argv[1:] if argv is None else argv:
        flag, equals, value = word.partition("=")
        words.append(flag.replace("_", "-") + equals + value if flag.startswith("--") else word)
    return words


def run_command(run: Callable[[argparse.Namespace], None], args: argparse.Namespace) -> int:
    """The exit status. A user's mistake gives one message and the status 2."""
    usual_format, usual_thresholds = warnings.formatwarning, gc.get_threshold()
    gc.set_threshold(_OBJECTS_A_COLLECTION)
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {_printable_lines(message)}\n"
    _never_fail_to_encode()
    try:
        run(args)
        sys.stdout.flush()
    except BrokenPipeError:  # as in `prism predict ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError) as error:
        print(f"prism: error: {_printable_lines(error)}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("prism: interrupted", file=sys.stderr)
        return 130
    finally:
        warnings.formatwarning = usual_format
        gc.set_threshold(*usual_thresholds)
    return 0


def _printable_lines(message: object) -> str:
    return "\n".join(printable(line) for line in str(message).split("\n"))


def _never_fail_to_encode() -> None:
    """What the console's encoding lacks is printed as JSON escapes it, so that printed JSON stays valid."""

    def escape(error: UnicodeError) -> tuple[str, int]:
        assert isinstance(error, UnicodeEncodeError)
        return json.dumps(error.object[error.start : error.end]).strip('"'), error.end

    codecs.register_error("json-escape", escape)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="json-escape")
