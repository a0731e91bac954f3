"""The commands that take a model elsewhere."""

import argparse
import os
from functools import partial
from pathlib import Path

from ..core.errors import InputError
from ..files.messages import format_table, import_extra
from .data_flags import add_data_arguments, data_keywords
from .predict import add_model_arguments, load_predictor
from .train import add_output_arguments


def add_export_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a folder or a Hub id")
    formats = "transformers (default), onnx, facet, word2vec or sentence-transformers"
    parser.add_argument("--format", default="transformers", metavar="F", help=formats)
    add_output_arguments(parser)
    parser.add_argument(
        "--max-vocab",
        type=int,
        metavar="N",
        help="keep the training words and, up to N words, the most frequent others",
    )
    parser.add_argument("--dtype", help="store the tables as float16, int8 or pq (four numbers in a byte)")
    add_data_arguments(parser)
    parser.epilog = "Given data, it prints the scores before and after too."


def run_export(args: argparse.Namespace) -> None:
    from ..data.splits import DataSource
    from ..export.formats import export_model

    data = DataSource(**data_keywords(args))
    before, after = export_model(
        args.model,
        args.output_dir,
        form=args.format,
        max_vocab=args.max_vocab,
        dtype=args.dtype,
        overwrite=args.overwrite_output_dir,
        data=None if data == DataSource() else data,
    )
    rows = [["", "before", "after"], ["size (MB)", f"{before.size / 1e6:.1f}", f"{after.size / 1e6:.1f}"]]
    rows += [[name, f"{before.metrics[name]:.4f}", f"{value:.4f}"] for name, value in after.metrics.items()]
    print(format_table(rows))


def add_push_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", help="a model, an export or a facet")
    parser.add_argument("repo_id", metavar="REPO_ID", help="such as me/my-tagger; it is created if it is new")
    parser.add_argument(
        "--private", action="store_true", default=None, help="refuse a public repository, and make a new one private"
    )


def run_push(args: argparse.Namespace) -> None:
    from ..export.pushing import push_folder

    print(push_folder(args.folder, args.repo_id, private=args.private))


_LAST_PORT = 65535


def add_serve_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--host",
        default="127.0.0.1",
        help="the address to listen on. There is no authentication (default: %(default)s, this machine only)",
    )
    parser.add_argument("--port", type=int, default=8000, help="0 takes a free one (default: %(default)s)")
    parser.add_argument("--workers", type=int, default=1, metavar="N", help="processes (default: %(default)s)")
    add_model_arguments(parser)


def run_serve(args: argparse.Namespace) -> None:
    if not 0 <= args.port <= _LAST_PORT:
        raise InputError(f"--port must be from 0 to {_LAST_PORT}, not {args.port}.")
    if args.workers < 1:
        raise InputError(f"--workers must be 1 or more, not {args.workers}.")
    for module in ("fastapi", "fastapi_offline", "httptools", "uvicorn"):
        import_extra(module, "serve", "`prism serve`")
    from ..integrations.server import create_app, serve

    if args.threads is None and args.workers > 1:
        args.threads = max(1, (os.cpu_count() or 1) // args.workers)
    predictor = load_predictor(args)
    options = {"pretokenized": args.pretokenized, "top_k": args.top_k, "min_score": args.min_score}
    predictor("A text\tor a pair", **options)  # so that the engine is compiled before a request waits for it
    make_app = partial(create_app, predictor, Path(args.model).absolute().name, **options)
    serve(make_app, host=args.host, port=args.port, workers=args.workers)
