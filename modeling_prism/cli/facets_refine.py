"""`prism facets refine`."""

import argparse
from typing import Any

from ..facet_tools.refine import REFINEMENTS, refine
from ..files.messages import say
from .train import add_output_arguments

_FLAGS: dict[str, dict[str, Any]] = {
    "lexicon": {
        "metavar": "F",
        "help": "retrofit, charagram: lines of a word and its neighbours, or WordNet's folder",
    },
    "pairs": {"metavar": "F", "help": "debias: lines such as `she he`, which define the direction"},
    "keep": {"metavar": "F", "help": "debias: words that rightly have the direction, such as `aunt`"},
    "equalize": {"metavar": "F", "help": "debias: pairs that should differ in that direction alone"},
    "soft": {
        "metavar": "WEIGHT",
        "type": float,
        "help": "debias: shrink the direction with a linear map instead, more for a higher weight; try 1",
    },
    "text": {
        "metavar": "CORPUS",
        "nargs": "+",
        "action": "extend",
        "help": "mimick, nonce, backoff: text whose unknown words are added, in any form that `facets train` reads",
    },
    "min_count": {"metavar": "N", "type": int, "help": "leave out the rarer words of --text (default: 1)"},
    "token_pattern": {"metavar": "REGEX", "help": "matches one word of --text, as in `prism train`"},
    "text_column": {"metavar": "NAME", "help": "the field of --text's records (default: text)"},
    "encoding": {"metavar": "NAME", "help": "of --text (default: detected)"},
    "dim": {"metavar": "N", "type": int, "help": "svd, cca: the width (default: the widest facet's, up to 300)"},
    "epochs": {"metavar": "N", "type": int, "help": "mimick (default: 8), charagram with --lexicon (default: 1)"},
    "seed": {"metavar": "N", "type": int, "help": "mimick, nonce, charagram (default: 0)"},
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("method", metavar="METHOD", help="one of the methods below")
    parser.add_argument(
        "specs", nargs="+", metavar="SPEC", help="a file, folder, Hub id or spacy:NAME, with optional ,key=value"
    )
    add_output_arguments(parser)
    for name, keywords in _FLAGS.items():
        parser.add_argument(f"--{name.replace('_', '-')}", **keywords)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.epilog = "\n".join(["methods:", *(f"  {name:11}{each.summary}" for name, each in REFINEMENTS.items())])


def run(args: argparse.Namespace) -> None:
    from ..export.cards import command_line, write_facet_card
    from ..files.folders import folder_size, output_folder, staged_result

    with output_folder(args.output_dir, overwrite=args.overwrite_output_dir, inputs=args.specs) as folder:
        facet = refine(args.method, args.specs, **{name: getattr(args, name) for name in _FLAGS})
        flags = {name: value for name, value in facet.origin["refinement"].items() if name != "method"}
        command = command_line(f"facets refine {args.method}", *args.specs, **flags, output_dir=folder)
        with staged_result(folder) as staging:
            facet.save(staging)
            write_facet_card(staging, facet, name=folder.resolve().name, size=folder_size(staging), commands=[command])
    say(f"{facet.name}: {len(facet.words):,} words, {facet.dim} wide")
    print(folder)
