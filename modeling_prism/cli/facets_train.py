"""`prism facets train`."""

import argparse
from dataclasses import fields
from pathlib import Path

from ..facet_tools.settings import DEFAULT_MEMORY_GB, OWN_INPUTS, Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    usual = Settings()
    add = parser.add_argument
    add(
        "corpus",
        nargs="*",
        metavar="CORPUS",
        help="a file (text with a paragraph a line, .jsonl, .csv, .parquet or .conllu; may be compressed), a folder, "
        "or a Hub data set as OWNER/NAME[,config=C][,split=S][,revision=R]. Only poincare can do without one",
    )
    add("--output-dir", required=True, metavar="D", help="a facet goes in D/<context>; a killed run goes on from here")
    add(
        "--contexts",
        nargs="+",
        metavar="CONTEXT",
        help="any of w1 w2 w5 w10 w20 left right far (the default), deps, deps-labeled, document, substitutes, "
        "and other windows such as w3, left2, right10 or far5-15",
    )
    add(
        "--objective",
        default=usual.objective,
        help="on the counts of any context, ppmi-svd, hilbert-mle, sgns, glove or dict2vec; on symmetric windows, "
        "bernoulli, poisson, context-selection, gaussian or gaussian-mixture; the networks char-lm and cove; "
        "with gensim, cbow, hierarchical-softmax, fasttext, lda or poincare (default: %(default)s)",
    )
    add(
        "--definitions",
        metavar="F",
        help="for dict2vec: lines of a word, a tab and its definition, or WordNet's folder",
    )
    add(
        "--translations",
        metavar="F",
        help="for cove: lines of a sentence, a tab and its translation; a translation of CORPUS, line by line; "
        "or a file of NLTK's comtrans",
    )
    add("--edges", metavar="F", help="for poincare: lines of a word and its parent, or WordNet's folder")
    add("--dim", type=int, default=usual.dim, metavar="N", help="the vectors' width (default: %(default)s)")
    add("--min-count", type=int, default=usual.min_count, metavar="N", help="drop rarer words (default: %(default)s)")
    add("--max-vocab", type=int, metavar="N", help="keep only the N most frequent words")
    add("--lowercase", action="store_true", help="lower-case every word")
    add("--token-pattern", default=usual.token_pattern, metavar="REGEX", help="matches one word, as in `prism train`")
    add("--epochs", type=int, metavar="N", help="passes over the counts or the text (default: the objective's own)")
    add("--seed", type=int, default=usual.seed, metavar="N", help="(default: %(default)s)")
    add(
        "--memory-gb",
        type=float,
        default=DEFAULT_MEMORY_GB,
        metavar="GB",
        help="the budget for the whole process; counts beyond it stay on disk (default: %(default)g)",
    )
    add("--text-column", default=usual.text_column, metavar="NAME", help="the field of records (default: %(default)s)")
    add("--encoding", metavar="NAME", help="of the corpus's files (default: detected)")
    add("--parser", default=usual.parser, metavar="NAME", help="spaCy's pipeline, for deps (default: %(default)s)")
    add("--overwrite-output-dir", action="store_true", help="replace facets made from another corpus or other settings")


def run(args: argparse.Namespace) -> None:
    from ..export.cards import command_line, write_facet_card
    from ..facet_tools.train import train_facets
    from ..facets.loading import load_facet
    from ..files.folders import folder_size, locked
    from ..files.names import CARD_FILE

    settings = {field.name: getattr(args, field.name) for field in fields(Settings)}
    given = {name: value for name, value in settings.items() if value != getattr(Settings(), name)}
    given |= {name: Path(given[name]) for name in (*OWN_INPUTS.values(), "parser") if name in given}
    with locked(args.output_dir) as output:
        folders = train_facets(
            args.corpus,
            args.output_dir,
            contexts=args.contexts,
            memory_gb=args.memory_gb,
            overwrite_output_dir=args.overwrite_output_dir,
            **settings,
        )
        for context, folder in folders.items():
            if not (folder / CARD_FILE).exists():  # a facet that was finished earlier keeps its card
                commands = [command_line("facets train", *args.corpus, contexts=context, **given, output_dir=output)]
                write_facet_card(folder, load_facet(folder), name=context, size=folder_size(folder), commands=commands)
            print(folder)
