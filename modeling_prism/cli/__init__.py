"""The `prism` command.

A command has `add_NAME_arguments(parser)` and `run_NAME(args)` in the module that `COMMANDS` names. The modules import
torch and transformers only inside functions, so that `--help` answers at once.
"""

import argparse
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

from .. import __version__
from .running import Parser, hyphenated, run_command

COMMANDS = {
    "demo": ("train", "train, score and try a tagger on the sample that ships in the package"),
    "train": ("train", "train a tagger or a classifier"),
    "init": ("train", "save a base checkpoint, for fine-tuning with transformers"),
    "review": ("eval", "list the labels most in doubt, or the texts most worth labelling"),
    "eval": ("eval", "score a model on labelled data"),
    "predict": ("predict", "tag or classify texts: one a line, or a column of a table"),
    "serve": ("export", "answer over HTTP, with a page to try the model"),
    "inspect": ("eval", "show what a facet, a data file or a model holds"),
    "compare": ("research", "compare methods and facets over several seeds, and write a report"),
    "facets train": ("research", "train facets from your own text"),
    "facets refine": ("research", "make a better facet from others: lexicons, debiasing, unknown words, merging"),
    "facets eval": ("research", "score facets on word similarity and analogies"),
    "export": ("export", "write a model in a smaller or another format"),
    "push": ("export", "upload a model or a facet to the Hub"),
    "cache": ("research", "show or clear the cache of parsed facets"),
}


def _parse(words: list[str]) -> tuple[Callable[[argparse.Namespace], None], argparse.Namespace]:
    """The function of the command that `words` start with, and its arguments. Only its module is imported."""
    parser = Parser(prog="prism", description="Fast taggers and classifiers on combined word embeddings.")
    parser.add_argument("--version", action="version", version=f"word-prisms {__version__}")
    groups = {"": parser.add_subparsers(metavar="COMMAND", required=True)}
    run: Any = None
    for command, (module_name, summary) in COMMANDS.items():
        group, _, name = command.rpartition(" ")
        if group not in groups:
            verbs = ", ".join(other.split()[1] for other in COMMANDS if other.startswith(f"{group} "))
            group_parser = groups[""].add_parser(group, help=f"{verbs}: see `prism {group} --help`")
            groups[group] = group_parser.add_subparsers(metavar="COMMAND", required=True)
        command_parser = groups[group].add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if words[: len(command.split())] == command.split():
            module = import_module(f".{module_name}", __name__)
            stem = command.replace(" ", "_")
            getattr(module, f"add_{stem}_arguments")(command_parser)
            run = getattr(module, f"run_{stem}")
    args, others = parser.parse_known_args(words)
    if getattr(args, "file", None) == "-" and len(others) == 1 and not others[0].startswith("-"):
        args.file = others.pop()  # argparse gives up on an optional FILE once it has met a flag
    if hasattr(args, "other_flags"):  # a command sets this default to parse the remaining flags itself
        args.other_flags = others
    elif others:
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    return run, args


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    return run_command(*_parse(hyphenated(argv)))
