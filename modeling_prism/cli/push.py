"""`prism push`."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", help="a model, an export or a facet")
    parser.add_argument("repo_id", metavar="REPO_ID", help="such as me/my-tagger; it is created if it is new")
    parser.add_argument("--private", action="store_true", default=None, help="refuse a public repository, and make a new one private")


def run(args: argparse.Namespace) -> None:
    from ..export.pushing import push_folder

    print(push_folder(args.folder, args.repo_id, private=args.private))
