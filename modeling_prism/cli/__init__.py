"""The `prism` command.

To add a command, write a module with `add_arguments(parser)` and `run(args)` and list it in `COMMANDS`. The module
imports torch and transformers only inside `run`, so that `--help` answers at once.
"""

import argparse
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from .. import __version__
from .running import Parser, hyphenated, run_command

COMMANDS = {
    "demo": "train, score and try a tagger on the sample that ships in the package",
    "train": "train a tagger or a classifier",
    "init": "save a base checkpoint, for fine-tuning with transformers",
    "review": "list the labels most in doubt, or the texts most worth labelling",
    "eval": "score a model on labelled data",
    "predict": "tag or classify texts: one a line, or a column of a table",
    "serve": "answer over HTTP, with a page to try the model",
    "inspect": "show what a facet, a data file or a model holds",
    "compare": "compare methods and facets over several seeds, and write a report",
    "facets train": "train facets from your own text",
    "facets refine": "make a better facet from others: lexicons, debiasing, unknown words, merging",
    "facets eval": "score facets on word similarity and analogies",
    "export": "write a model in a smaller or another format",
    "push": "upload a model or a facet to the Hub",
    "cache": "show or clear the cache of parsed facets",
}


def _parse(words: list[str]) -> tuple[Any, argparse.Namespace]:
    """The module of the command that `words` start with, and its arguments. Only that module is imported."""
    parser = Parser(prog="prism", description="Fast taggers and classifiers on combined word embeddings.")
    parser.add_argument("--version", action="version", version=f"word-prisms {__version__}")
    groups = {"": parser.add_subparsers(metavar="COMMAND", required=True)}
    module = None
    for command, summary in COMMANDS.items():
        group, _, name = command.rpartition(" ")
        if group not in groups:
            verbs = ", ".join(other.split()[1] for other in COMMANDS if other.startswith(f"{group} "))
            group_parser = groups[""].add_parser(group, help=f"{verbs}: see `prism {group} --help`")
            groups[group] = group_parser.add_subparsers(metavar="COMMAND", required=True)
        command_parser = groups[group].add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if words[: len(command.split())] == command.split():
            module = import_module(f".{command.replace(' ', '_')}", __name__)
            module.add_arguments(command_parser)
    args, others = parser.parse_known_args(words)
    if getattr(args, "file", None) == "-" and len(others) == 1 and not others[0].startswith("-"):
        args.file = others.pop()  # argparse gives up on an optional FILE once it has met a flag
    if hasattr(args, "other_flags"):  # a command sets this default to parse the remaining flags itself
        args.other_flags = others
    elif others:
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    return module, args


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    module, args = _parse(hyphenated(argv))
    return run_command(module.run, args)
