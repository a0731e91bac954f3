"""Output folders: which files in them are ours, and guarding an earlier result."""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path

from ..core.errors import CHECKSUMS_FILE, PIECES_FILE, InputError
from .hub import card_metadata, local_path
from .names import CARD_FILE, CARD_TAG, FACET_FILES, GRAPH_FILE, RESULTS_FILE, RUNTIME_FOLDER, TASK_FILE, VECTORS_FILE
from .saving import WEIGHT_FILES, code_files
from .workspace import check_writable, locked

_TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", PIECES_FILE)
# Code that only earlier releases saved beside a model. It is ours to replace, as today's is.
_RETIRED_CODE = (
    *("atomic.py", "chains.py", "code_files.py", "crf.py"),
    *("few_shapes.py", "frozen.py", "layout.py", "mentions.py"),
)
# Each kind of folder that we write: the file that marks it, and the others. A model also has its code.
_KINDS = {
    TASK_FILE: (GRAPH_FILE, "predict.py", RUNTIME_FOLDER, RESULTS_FILE, *FACET_FILES),
    "config.json": (*WEIGHT_FILES, *_TOKENIZER_FILES, "modules.json", RESULTS_FILE),
    FACET_FILES[0]: FACET_FILES[1:],
    VECTORS_FILE: (),
}


def _matches(names: Collection[str], markers: Collection[str]) -> list[str]:
    patterns = [CARD_FILE, CHECKSUMS_FILE, *markers, *(name for marker in markers for name in _KINDS[marker])]
    if "config.json" in markers:
        patterns += [*code_files(), *_RETIRED_CODE]
    return sorted(name for name in names if any(fnmatchcase(name.partition("/")[0], each) for each in patterns))


def own_names(names: Collection[str], card: str) -> list[str]:
    """Of the files of a folder or a repository with this card, those that make up its model, export or facet."""
    markers = [marker for marker in _KINDS if marker in names]
    if not markers or (markers[0] == VECTORS_FILE and not is_our_card(card)):  # users have such files too
        return []
    return _matches(names, markers[:1])


def is_our_card(card: str) -> bool:
    tags = card_metadata(card).get("tags")
    return isinstance(tags, list) and CARD_TAG in tags


def own_files(folder: Path) -> list[str]:
    """The entries that make up the model, export or facet in `folder`: no checkpoint, and nothing of the user's."""
    card = (folder / CARD_FILE).read_text("utf-8-sig", "replace") if (folder / CARD_FILE).is_file() else ""
    return own_names([entry.name for entry in folder.glob("*")], card)


@contextmanager
def output_folder(
    output_dir: str | os.PathLike[str],
    *,
    overwrite: bool,
    inputs: Iterable[object] = (),
    also_writes: Collection[str] = (),
) -> Iterator[Path]:
    """What a command that writes a model, an export or a facet does all its work in: `locked`, then checked."""
    with locked(output_dir) as folder:
        yield check_output_dir(folder, overwrite=overwrite, inputs=inputs, also_writes=also_writes)


def check_output_dir(
    output_dir: str | os.PathLike[str],
    *,
    overwrite: bool,
    inputs: Iterable[object] = (),
    also_writes: Collection[str] = (),
) -> Path:
    """Refuse a folder that cannot be written, or in which a result would replace something unasked, or an input."""
    folder = local_path(output_dir)
    check_writable(folder)
    replaced = {folder.resolve(), *((folder / name).resolve() for name in (*own_files(folder), *also_writes))}
    for source in (os.fspath(each) for each in inputs if isinstance(each, str | os.PathLike)):
        paths = (source, source.partition(",")[0])  # a facet's options follow a comma
        if any(local_path(path).resolve() in replaced for path in paths if path):
            raise InputError(f"The result would replace {source}, which it is made from. Choose another --output-dir.")
    names = [entry.name for entry in folder.glob("*")]
    taken = _matches(names, set(_KINDS) - {VECTORS_FILE}) + [name for name in also_writes if name in names]
    if taken and not overwrite:
        shown = next((name for name in taken if name in _KINDS), taken[0])
        raise InputError(
            f"{folder} already holds {shown}. Choose another --output-dir, or pass --overwrite-output-dir."
        )
    return folder


def own_paths(folder: Path) -> list[Path]:
    """The files among `own_files`, and the code in its sub-folder."""
    entries = [folder / name for name in own_files(folder)]
    files = []
    for entry in entries:
        files += sorted(entry.rglob("*.py")) if entry.is_dir() else [entry]
    return files


def folder_size(folder: Path) -> int:
    """The bytes of what is ours in it, or of the vectors that have no card yet."""
    return sum(file.stat().st_size for file in own_paths(folder) or folder.glob(VECTORS_FILE))
