"""The commands for research on facets."""

import argparse
import json
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..facet_tools.settings import DEFAULT_MEMORY_GB, OWN_INPUTS, Settings
from ..files.messages import say
from .train import add_output_arguments, add_training_arguments, training_keywords

_OWN = ("output_dir", "overwrite_output_dir", "config", "methods", "projections", "seeds", "words", "jobs")


def add_compare_arguments(parser: argparse.ArgumentParser) -> None:
    def add_list(flag: str, metavar: str, summary: str, **more: Any) -> None:
        parser.add_argument(flag, nargs="+", action="extend", metavar=metavar, help=summary, **more)

    add = parser.add_argument
    add("--output-dir", required=True, metavar="D", help="the folder for report.html, results.json and the runs")
    add("--overwrite-output-dir", action="store_true", help="train again the runs whose settings or data have changed")
    add(
        "--config", metavar="F", help="a YAML file of tasks and facet sets; its paths start at --data-dir, or beside it"
    )
    add_list(
        "--methods",
        "METHOD",
        "single (each facet alone), average, concat, dme, prism (these are the default), cdme, or tfidf for texts",
    )
    add_list("--projections", "P", "a prism for each of these: orthogonal (default), unconstrained or none")
    add_list("--seeds", "N", "each model is trained once with each (default: 1 2 3)", type=int)
    add_list("--word", "WORD", "show these words' neighbours (default: two from the data)", dest="words")
    add("--jobs", type=int, metavar="N", help="runs side by side, which share the cores (default: one a core, up to 4)")
    add_training_arguments(parser, hidden=("method", "projection"))
    parser.epilog = (
        "The flags of transformers' TrainingArguments work too, such as --num-train-epochs and --learning-rate. "
        "The same command again skips the finished runs, and resumes a killed one."
    )


def run_compare(args: argparse.Namespace) -> None:
    keywords = {name: getattr(args, name) for name in _OWN} | training_keywords(args, "compare")
    from ..comparison.results import results_text
    from ..comparison.run import compare

    comparison = compare(**keywords)
    print(results_text(comparison))
    if comparison.failures:
        trial, error = next(iter(comparison.failures.items()))
        raise InputError(
            f"Not every run finished ({len(comparison.failures)} failed), and the same command tries those again. "
            f"The first was {trial}: {error}"
        )


def add_facets_train_arguments(parser: argparse.ArgumentParser) -> None:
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


def run_facets_train(args: argparse.Namespace) -> None:
    from ..export.cards import command_line, write_facet_card
    from ..facet_tools.train import train_facets
    from ..facets.loading import load_facet
    from ..files.folders import folder_size, locked
    from ..files.saving import CARD_FILE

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


_REFINE_METHODS = """methods:
  retrofit   move each word towards its neighbours in --lexicon
  debias     remove the direction in which --pairs differ
  mimick     add the unknown words of --text, from their spelling
  charagram  give every unknown word a vector, from its character n-grams
  nonce      add the unknown words of --text, from their contexts
  backoff    add the words of a second facet to the first
  svd        merge facets, keeping the directions of most variance
  cca        merge facets, keeping the directions on which they agree"""
_REFINE_FLAGS: dict[str, dict[str, Any]] = {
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


def add_facets_refine_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("method", metavar="METHOD", help="one of the methods below")
    parser.add_argument(
        "specs", nargs="+", metavar="SPEC", help="a file, folder, Hub id or spacy:NAME, with optional ,key=value"
    )
    add_output_arguments(parser)
    for name, keywords in _REFINE_FLAGS.items():
        parser.add_argument(f"--{name.replace('_', '-')}", **keywords)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.epilog = _REFINE_METHODS


def run_facets_refine(args: argparse.Namespace) -> None:
    from ..export.cards import command_line, write_facet_card
    from ..facet_tools.refine import refine
    from ..files.folders import folder_size, output_folder, staged_result

    with output_folder(args.output_dir, overwrite=args.overwrite_output_dir, inputs=args.specs) as folder:
        facet = refine(args.method, args.specs, **{name: getattr(args, name) for name in _REFINE_FLAGS})
        flags = {name: value for name, value in facet.origin["refinement"].items() if name != "method"}
        command = command_line(f"facets refine {args.method}", *args.specs, **flags, output_dir=folder)
        with staged_result(folder) as staging:
            facet.save(staging)
            write_facet_card(staging, facet, name=folder.resolve().name, size=folder_size(staging), commands=[command])
    say(f"{facet.name}: {len(facet.words):,} words, {facet.dim} wide")
    print(folder)


def add_facets_eval_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("facets", nargs="+", metavar="SPEC", help="a facet, as SOURCE[,key=value...]")
    parser.add_argument(
        "--pairs",
        nargs="+",
        required=True,
        metavar="FILE",
        help="files whose lines are pairs (`cat dog 7.5`), analogies (`Athens Greece Oslo Norway`) "
        "or choices with the right one first (`big | large | red | slow`)",
    )
    parser.add_argument("--json", action="store_true", help="print a JSON list, with an object for each facet and file")


def run_facets_eval(args: argparse.Namespace) -> None:
    from ..facet_tools.evaluation import evaluate_specs, score_table

    scores = evaluate_specs(args.facets, args.pairs)
    print(json.dumps([asdict(score) for score in scores], indent=2) if args.json else score_table(scores))


def add_cache_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--clear", action="store_true", help="delete the parsed copies; their sources are not touched")
    parser.epilog = "Set PRISM_CACHE to keep the cache in another folder. Hub downloads are in the Hub's own cache."


def run_cache(args: argparse.Namespace) -> None:
    from ..facets.cache import cache_entries, cache_folder, clear_cache
    from ..files.messages import format_table

    if args.clear:
        print(f"Freed {_megabytes(clear_cache())}")
    entries = cache_entries()
    total = sum(entry.size for entry in entries)
    files = "1 file" if len(entries) == 1 else f"{len(entries)} files"
    print(f"{cache_folder()}: {files}, {_megabytes(total)}")
    rows = []
    for entry in entries:
        options = "".join(f",{key}={value}" for key, value in entry.options.items())
        rows.append([f"{entry.source or '(unfinished)'}{options}", _megabytes(entry.size)])
    if rows:
        print(format_table(rows, indent=2))


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"
