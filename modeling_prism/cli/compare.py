"""`prism compare`."""

import argparse
from typing import Any

from ..core.errors import InputError
from .train import add_training_arguments, training_keywords

_OWN = ("output_dir", "overwrite_output_dir", "config", "methods", "projections", "seeds", "words", "jobs")


def add_arguments(parser: argparse.ArgumentParser) -> None:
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


def run(args: argparse.Namespace) -> None:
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
