"""`prism predict`. An ONNX export carries this file too."""

import argparse
import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from ..core.errors import InputError
from ..files.messages import warn
from ..files.saving import TASK_FILE
from ..files.streams import IN_EXPORT, check_encoding, local_path
from .running import Parser, hyphenated, run_command

if TYPE_CHECKING:
    from ..inference.predictor import Predictor
    from ..inference.streaming import Rows

_TABLE_SUFFIXES = {".csv", ".parquet", ".xlsx", ".jsonl"}  # not .tsv, which is also the usual name for pairs
_OUTPUT_SUFFIXES = (".jsonl", ".ndjson", ".json", ".parquet")


def add_predict_arguments(parser: argparse.ArgumentParser, model_count: Any = None) -> None:
    add_model_arguments(parser, model_count)
    parser.add_argument(
        "file",
        metavar="FILE",
        nargs="?",
        default="-",
        help="one text a line, a table, or a folder of texts (default: standard input)",
    )
    parser.add_argument("--output-file", metavar="F", help="F.jsonl or F.parquet (default: standard output)")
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


def load_predictor(args: argparse.Namespace) -> "Predictor":
    from ..inference.predictor import Predictor

    predictor = Predictor(
        args.model, engine=args.engine, rules=args.rules, batch_size=args.batch_size, threads=args.threads
    )
    predictor([], top_k=args.top_k, min_score=args.min_score)  # checks the options
    return predictor


def run_predict(args: argparse.Namespace) -> None:
    from ..inference.streaming import write_json_lines

    _check_input(args)
    output = None if args.output_file is None else _output_path(args)
    to_parquet = output is not None and args.output_file.lower().endswith(".parquet")
    with ExitStack() as stack:
        sink = sys.stdout.buffer if output is None else stack.enter_context(_replacing(output))
        predictor = load_predictor(args)
        write = write_json_lines
        if to_parquet:
            from ..inference.parquet import write_parquet as write
        options = {"pretokenized": args.pretokenized, "top_k": args.top_k, "min_score": args.min_score}
        batches = _read(predictor, args, output, to_parquet, stack)
        bad_rows = write(predictor, batches, sink, options, skip_errors=args.skip_errors)
    if bad_rows:
        warn(f'{bad_rows:,} of the rows got an "error" in place of an answer.')


def _check_input(args: argparse.Namespace) -> None:
    """Find what mistakes can be found before the model is loaded."""
    check_encoding(args.encoding)
    path = local_path(args.file)
    if args.file != "-" and not path.exists():
        raise InputError(f"{args.file} does not exist. Give a file with one text a line, or pipe the texts in.")
    if args.text_pair_column is not None and args.text_column is None:
        raise InputError("--text-pair-column needs --text-column too.")
    if args.file != "-" and path.is_dir():
        if args.jsonl or args.text_column is not None:
            raise InputError(f"{args.file} is a folder, in which each file is one text. Give one table at a time.")
    elif args.text_column is not None:
        if IN_EXPORT:
            raise InputError("An export's predict.py reads lines, or --jsonl. For a table, use `prism predict`.")
    elif not args.jsonl and _TABLE_SUFFIXES.intersection(Path(args.file.lower()).suffixes):
        warn(f"{args.file} is read as one text a line. If it is a table, name its texts with --text-column.")


def _output_path(args: argparse.Namespace) -> Path:
    given, name = local_path(args.output_file), args.output_file
    if given.suffix.lower() not in _OUTPUT_SUFFIXES or (given.exists() and not given.is_file()):
        raise InputError(f"--output-file must be a file whose name ends in .jsonl or .parquet, not {name}.")
    if given.suffix.lower() == ".parquet" and (IN_EXPORT or find_spec("pyarrow") is None):
        raise InputError("Writing Parquet needs `prism predict` and pyarrow. Write .jsonl, or run: pip install pyarrow")
    for source in (args.file, args.rules):
        if source and given.exists() and local_path(source).exists() and given.samefile(local_path(source)):
            raise InputError(f"--output-file {name} is also an input. Give another name.")
    return given.resolve()


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is whole. After an error, `path` is as it was."""
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f".prism-{uuid.uuid4().hex}")
    try:
        with unfinished.open("xb") as sink:
            if path.exists():
                shutil.copymode(path, unfinished)
            yield sink
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def _read(
    predictor: "Predictor", args: argparse.Namespace, output: Path | None, to_parquet: bool, stack: ExitStack
) -> Iterator["Rows"]:
    """The input's rows, in the form that the output's writer takes."""
    from ..inference import streaming

    if to_parquet:
        from ..inference import parquet

    if args.text_column is not None:
        from ..data.tables import open_table

        errors = "surrogateescape" if args.skip_errors else "strict"
        names = {"text_column": args.text_column, "text_pair_column": args.text_pair_column}
        table = stack.enter_context(open_table(args.file, encoding=args.encoding, errors=errors, **names))
        columns = streaming.text_columns(predictor, table, **names)
        if to_parquet and table.batches is not None:
            return parquet.parquet_rows(predictor, table, columns)
        batches = streaming.table_rows(predictor, table, columns)
    elif args.file != "-" and local_path(args.file).is_dir():
        batches = streaming.file_rows(predictor, local_path(args.file), args.encoding, output)
    else:
        batches = streaming.line_rows(
            predictor, args.file, args.encoding, jsonl=args.jsonl, skip_errors=args.skip_errors, keep_text=to_parquet
        )
    return parquet.with_column_types(batches) if to_parquet else batches


def main(folder: os.PathLike[str]) -> int:
    """The command line of the predict.py in an export's `folder`, which is the model unless another is named."""
    parser = Parser(description="Tag or classify texts, one a line. MODEL may be left out: it is this folder.")
    add_predict_arguments(parser, model_count="?")
    args = parser.parse_intermixed_args(hyphenated(None))
    if args.file == "-" and not (args.model and os.path.isfile(Path(args.model, TASK_FILE))):  # noqa: PTH113
        args.model, args.file = folder, args.model or "-"
    return run_command(run_predict, args)
