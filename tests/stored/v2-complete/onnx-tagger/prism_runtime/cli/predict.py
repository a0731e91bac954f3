"""`prism predict`. An ONNX export carries this file too."""

import argparse
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import nullcontext
from io import BufferedIOBase
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from ..core.errors import InputError
from ..files.hub import local_path
from .running import Parser, hyphenated, run_command

if TYPE_CHECKING:
    from ..core.task_kind import AnswerOptions
    from ..inference.predictor import Predictor
    from ..inference.runner import Runner
    from ..inference.streaming import InputRow

_TABLE_SUFFIXES = {".csv", ".parquet", ".xlsx", ".jsonl"}  # not .tsv, which is also the usual name for pairs


def add_arguments(parser: argparse.ArgumentParser, model_count: Any = None) -> None:
    add_model_arguments(parser, model_count)
    parser.add_argument(
        "file", metavar="FILE", nargs="?", default="-", help="one text a line, or a table (default: standard input)"
    )
    reading = parser.add_argument_group("reading FILE")
    reading.add_argument("--jsonl", action="store_true", help='read objects with a "text", and pass their keys through')
    reading.add_argument(
        "--text-column", metavar="C", help="read a table, with its texts in this column, and pass all columns through"
    )
    reading.add_argument("--text-pair-column", metavar="C", help="the column of the second texts, for a model of pairs")
    reading.add_argument("--encoding", metavar="E", help="such as cp1251, if FILE is not in Unicode")
    reading.add_argument("--skip-errors", action="store_true", help='give a bad row an "error", and go on')


def add_model_arguments(parser: argparse.ArgumentParser, model_count: Any = None) -> None:
    """What `prism predict` and `prism serve` share."""
    parser.add_argument(
        "model", metavar="MODEL", nargs=model_count, help="a folder or a Hub id, of a model or an ONNX export"
    )
    answers = parser.add_argument_group("the answers")
    answers.add_argument("--top-k", type=int, metavar="K", help='give a classifier\'s K best labels under "labels"')
    answers.add_argument("--min-score", type=float, metavar="P", help="leave out labels and entities that score less")
    answers.add_argument("--rules", metavar="F", help="a table of phrases and the entity types that they must get")
    answers.add_argument("--pretokenized", action="store_true", help="split texts on spaces only")
    speed = parser.add_argument_group("speed")
    speed.add_argument(
        "--engine", default="auto", choices=("auto", "native", "onnx", "torch"), help="default: the fastest that fits"
    )
    speed.add_argument("--batch-size", type=int, metavar="N", help="the most texts to run at once (default: 4096)")
    speed.add_argument("--threads", type=int, metavar="N", help="default: all cores")


def load_predictor(args: argparse.Namespace) -> tuple["Predictor", "AnswerOptions"]:
    from ..inference.predictor import Predictor, answer_options

    predictor = Predictor(
        args.model, engine=args.engine, rules=args.rules, batch_size=args.batch_size, threads=args.threads
    )
    return predictor, answer_options(predictor, top_k=args.top_k, min_score=args.min_score)


def run(args: argparse.Namespace) -> None:
    from ..inference.predictor import runner_of
    from ..inference.streaming import write_answers

    _check_input(args)
    predictor, options = load_predictor(args)
    runner = runner_of(predictor)
    name = "standard input" if args.file == "-" else args.file
    read = _read_lines if args.text_column is None else _read_table
    write_answers(runner, read(runner, name, args), sys.stdout.buffer, options, skip_errors=args.skip_errors)


def _check_input(args: argparse.Namespace) -> None:
    """Find what mistakes can be found before the model is loaded."""
    from ..files.text import check_encoding
    from ..inference.lines import IN_EXPORT

    check_encoding(args.encoding)
    path = local_path(args.file)
    if args.file != "-" and (not path.exists() or path.is_dir()):
        fault = "is a folder" if path.is_dir() else "does not exist"
        raise InputError(f"{args.file} {fault}. Give a file with one text a line, or pipe the texts in.")
    if args.text_column is not None:
        if IN_EXPORT:
            raise InputError("An export's predict.py reads lines, or --jsonl. For a table, use `prism predict`.")
    elif args.text_pair_column is not None:
        raise InputError("--text-pair-column needs --text-column too.")
    elif not args.jsonl and _TABLE_SUFFIXES.intersection(Path(args.file.lower()).suffixes):
        message = f"{args.file} is read as one text a line. If it is a table, name its texts with --text-column."
        warnings.warn(message, stacklevel=2)


def _read_lines(runner: "Runner", name: str, args: argparse.Namespace) -> Iterator[list["InputRow"]]:
    from ..inference.streaming import line_rows

    with nullcontext(sys.stdin.buffer) if args.file == "-" else local_path(args.file).open("rb") as source:
        yield from line_rows(
            runner,
            cast(BufferedIOBase, source),
            name,
            encoding=args.encoding,
            jsonl=args.jsonl,
            pretokenized=args.pretokenized,
            skip_errors=args.skip_errors,
        )


def _read_table(runner: "Runner", name: str, args: argparse.Namespace) -> Iterator[list["InputRow"]]:
    from ..inference.table_rows import table_rows

    return table_rows(
        runner,
        args.file,
        name,
        encoding=args.encoding,
        text_column=args.text_column,
        text_pair_column=args.text_pair_column,
        pretokenized=args.pretokenized,
        skip_errors=args.skip_errors,
    )


def main(folder: os.PathLike[str]) -> int:
    """The command line of the predict.py in an export's `folder`, which is the model unless another is named."""
    parser = Parser(description="Tag or classify texts, one a line. MODEL may be left out: it is this folder.")
    add_arguments(parser, model_count="?")
    args = parser.parse_intermixed_args(hyphenated(None))
    if args.file == "-" and not (args.model and os.path.isdir(args.model)):  # noqa: PTH112 - never raises
        args.model, args.file = folder, args.model or "-"
    return run_command(run, args)
