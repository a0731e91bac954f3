"""`prism serve`."""

import argparse
import os
from functools import partial
from pathlib import Path

from ..core.errors import InputError, import_extra
from .predict import add_model_arguments, load_predictor

_LAST_PORT = 65535


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--host",
        default="127.0.0.1",
        help="the address to listen on. There is no authentication (default: %(default)s, this machine only)",
    )
    parser.add_argument("--port", type=int, default=8000, help="0 takes a free one (default: %(default)s)")
    parser.add_argument("--workers", type=int, default=1, metavar="N", help="processes (default: %(default)s)")
    add_model_arguments(parser)


def run(args: argparse.Namespace) -> None:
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
