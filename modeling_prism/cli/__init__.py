"""The `prism` command.

To add a command, write a module with `add_arguments(parser)` and `run(args)` and list it in `COMMANDS`. The module
imports torch and transformers only inside `run`, so that `--help` answers at once.
"""

import argparse
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NoReturn

from .. import __version__
from ..errors import InputError

COMMANDS = {
    "demo": "train, score and try a tagger on the sample that ships in the package",
    "train": "train a tagger or a classifier",
    "eval": "score a model on labelled data",
    "predict": "tag or classify texts, one a line",
    "inspect": "show what a facet, a data file or a model holds",
    "facets train": "train facets from your own text",
    "facets eval": "score facets on word similarity and analogies",
    "export": "write a model in a smaller or another format",
    "push": "upload a model or a facet to the Hub",
    "cache": "show or clear the cache of parsed facets",
}


class _Parser(argparse.ArgumentParser):
    def __init__(self, *args: Any, **keywords: Any) -> None:
        super().__init__(*args, **{"allow_abbrev": False, **keywords})

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}. See `{self.prog} --help`.\n")


def _parse(words: list[str]) -> tuple[Any, argparse.Namespace]:
    """The module of the command that `words` start with, and its arguments. Only that module is imported."""
    parser = _Parser(prog="prism", description="Fast taggers and classifiers on combined word embeddings.")
    parser.add_argument("--version", action="version", version=f"word-prisms {__version__}")
    groups = {"": parser.add_subparsers(metavar="COMMAND", required=True)}
    module = None
    for command, summary in COMMANDS.items():
        group, _, name = command.rpartition(" ")
        if group not in groups:
            verbs = ", ".join(other.split()[1] for other in COMMANDS if other.startswith(f"{group} "))
            group_parser = groups[""].add_parser(group, help=f"{verbs}: see `prism {group} --help`")
            groups[group] = group_parser.add_subparsers(metavar="COMMAND", required=True)
        command_parser = groups[group].add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        if words[: len(command.split())] == command.split():
            module = import_module(f".{command.replace(' ', '_')}", __name__)
            module.add_arguments(command_parser)
    args, others = parser.parse_known_args(words)
    if hasattr(args, "other_flags"):  # a command sets this default to parse the remaining flags itself
        args.other_flags = others
    elif others:
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    return module, args


def _hyphenate(word: str) -> str:
    flag, equals, value = word.partition("=")
    return flag.replace("_", "-") + equals + value if word.startswith("--") else word


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. A user's mistake gives one message and the status 2."""
    module, args = _parse([_hyphenate(word) for word in (sys.argv[1:] if argv is None else argv)])
    usual_format = warnings.formatwarning
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"  # type: ignore[assignment]
    try:
        module.run(args)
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
