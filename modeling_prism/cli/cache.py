"""`prism cache`: where the parsed vector files are, and their size."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--clear", action="store_true", help="delete the parsed copies; their sources are not touched")
    parser.epilog = "Set PRISM_CACHE to keep the cache in another folder. Hub downloads are in the Hub's own cache."


def run(args: argparse.Namespace) -> None:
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
