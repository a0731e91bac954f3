"""Output folders: which files in them are ours, and replacing those and no others."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..core.errors import CHECKSUMS_FILE, CODE_FILES, InputError
from .hub import card_metadata
from .names import CARD_FILE, CARD_TAG, FACET_FILE, FACET_FILES, RESULTS_FILE, RUNTIME_FOLDER, TASK_FILE, VECTORS_FILE
from .saving import EXPORT_FILES, MODEL_FILES, entry_names, read_object, saved_files, staged_folder, visible_entries
from .streams import local_path
from .workspace import check_writable, locked

MODEL_RESULT = (*MODEL_FILES, *CODE_FILES, RESULTS_FILE)  # what `prism train` writes beside a card

# For folders whose checksums don't list every file. What our card stands for, by the library that it names:
_BESIDE_THE_CARD = {
    "gensim": (VECTORS_FILE,),
    "sentence-transformers": ("config.json", "model.safetensors", "tokenizer.json", "modules.json"),
}
# What a settings file stands for, if it has these keys:
_BESIDE_THE_SETTINGS = {
    FACET_FILE: ({"format_version", "origin"}, FACET_FILES),
    TASK_FILE: ({"token_pattern", "labels"}, (*EXPORT_FILES, "predict.py", RUNTIME_FOLDER)),
}


def is_our_card(card: str) -> bool:
    tags = card_metadata(card).get("tags")
    return isinstance(tags, list) and CARD_TAG in tags


def own_files(folder: Path) -> list[str]:
    """The entries of the model, export or facet in `folder`. A name alone makes no file ours: users have such too."""
    names = set(saved_files(folder))
    lists_every_file = CARD_FILE in names
    names.discard(CARD_FILE)  # the user may have put their own in its place
    for name, (keys, others) in _BESIDE_THE_SETTINGS.items():
        if keys <= set(read_object(folder / name) or ()):
            names.update(others)
    card = (folder / CARD_FILE).read_text("utf-8-sig", "replace") if (folder / CARD_FILE).is_file() else ""
    if is_our_card(card):
        names.update(_BESIDE_THE_CARD.get(str(card_metadata(card).get("library_name")), ()))
        if not lists_every_file and names & {"config.json", TASK_FILE}:
            names.add(RESULTS_FILE)
        names.add(CARD_FILE)
    return [entry.name for entry in visible_entries(folder) if entry.name in names]


def own_paths(folder: Path) -> list[Path]:
    """The files to share or to measure: `own_files`, the code in their sub-folder, and the card, whoever wrote it."""
    names = set(own_files(folder))
    if names <= {CARD_FILE, CHECKSUMS_FILE}:
        return []
    files = []
    for entry in visible_entries(folder):
        if entry.name in {*names, CARD_FILE}:
            files += sorted(entry.rglob("*.py")) if entry.is_dir() else [entry]
    return files


def folder_size(folder: Path) -> int:
    """The bytes of what is ours in it, or of the vectors that have no card yet."""
    return sum(file.stat().st_size for file in own_paths(folder) or folder.glob(VECTORS_FILE))


@contextmanager
def output_folder(
    output_dir: str | os.PathLike[str],
    *,
    overwrite: bool,
    inputs: Iterable[object] = (),
    also_writes: Collection[str] = (),
) -> Iterator[Path]:
    """Lock and check the folder in which a command writes a model, an export or a facet."""
    with locked(output_dir) as folder:
        yield check_output_dir(folder, overwrite=overwrite, inputs=inputs, also_writes=also_writes)


def check_output_dir(
    output_dir: str | os.PathLike[str],
    *,
    overwrite: bool,
    inputs: Iterable[object] = (),
    also_writes: Collection[str] = (),
) -> Path:
    """Refuse, before any work, a folder that `staged_result` would refuse after it, or that has a result or an input.

    Args:
        overwrite: whether an earlier result may be replaced.
        inputs: the sources of the result.
        also_writes: the names that the result has beside its card.
    """
    folder = local_path(output_dir)
    check_writable(folder)
    ours = own_files(folder)
    replaced = {folder.resolve(), *((folder / name).resolve() for name in (*ours, *also_writes))}
    for source in (os.fspath(each) for each in inputs if isinstance(each, str | os.PathLike)):
        paths = (source, source.partition(",")[0])  # a facet's options follow a comma
        if any(local_path(path).resolve() in replaced for path in paths if path):
            raise InputError(f"The result would replace {source}, which it is made from. Choose another --output-dir.")
    _refuse_foreign(folder, [CARD_FILE, *also_writes], ours)
    if ours and not overwrite:
        shown = next((name for name in ours if name in ("config.json", TASK_FILE, FACET_FILE, VECTORS_FILE)), ours[0])
        raise InputError(
            f"{folder} already holds {shown}. Choose another --output-dir, or pass --overwrite-output-dir."
        )
    return folder


@contextmanager
def staged_result(folder: Path, *, stale: Sequence[str] = ()) -> Iterator[Path]:
    """`staged_folder` for a result that takes the place of our earlier one and of `stale`, and of nothing else."""
    ours = [*own_files(folder), *stale]
    with staged_folder(folder, stale=ours) as staging:
        yield staging
        _refuse_foreign(folder, entry_names(staging), ours)


def _refuse_foreign(folder: Path, names: Iterable[str], ours: Collection[str]) -> None:
    for name in sorted(names):
        if os.path.lexists(folder / name) and name not in ours:  # also a name in another case, where that is the same
            raise InputError(
                f"The result would replace {folder / name}, which no prism command wrote. "
                "Choose another --output-dir, or move that file."
            )


def own_names(names: Collection[str], card: str) -> list[str]:  # until export/pushing.py has moved to own_files
    ours = (*MODEL_RESULT, *EXPORT_FILES, "predict.py", RUNTIME_FOLDER, "modules.json", CARD_FILE, CHECKSUMS_FILE)
    return sorted(name for name in names if name.partition("/")[0] in ours) if is_our_card(card) else []
