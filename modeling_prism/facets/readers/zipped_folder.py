"""A zip that holds one of the folder formats, such as a saved facet or a spaCy wheel."""

import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from ...core.errors import InputError
from ...files.streams import check_expansion, choose_member, is_hidden, reporting_damage
from . import MARKER_FILES
from .mistakes import PICKLE


def find_zipped_folder(path: Path, label: str, member: str | None) -> PurePosixPath | None:
    """Where in the zip that folder is. None if there is none, or if `member` asks for a single file."""
    with reporting_damage(label), zipfile.ZipFile(path) as archive:
        names = [PurePosixPath(entry.filename) for entry in _files(archive)]
    if any(name.name == "data.pkl" for name in names):
        raise InputError(f"{label} {PICKLE}")
    has_tables = any(name.suffix in (".safetensors", ".npy") or name.name == "key2row" for name in names)
    marked = {name.parent for name in names if name.name in MARKER_FILES}
    roots = [root for root in marked if marked.isdisjoint(root.parents)]
    if not has_tables or not roots or any(member in (str(name), name.name) for name in names):
        return None
    if len(roots) == 1 and member is None:
        return roots[0]
    return PurePosixPath(choose_member(label, [str(root) for root in roots], member and member.rstrip("/")))


@contextmanager
def unpacked(path: Path, label: str, root: PurePosixPath) -> Iterator[Path]:
    """A temporary copy of that folder. Tables that were mapped from it stay readable afterwards."""
    with tempfile.TemporaryDirectory(prefix="prism-", ignore_cleanup_errors=True) as temporary:
        with reporting_damage(label), zipfile.ZipFile(path) as archive:
            entries = [entry for entry in _files(archive) if PurePosixPath(entry.filename).is_relative_to(root)]
            check_expansion(label, sum(entry.file_size for entry in entries), path.stat().st_size)
            archive.extractall(temporary, entries)
        yield Path(temporary, root)


def _files(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    entries = archive.infolist()
    return [entry for entry in entries if entry.filename == entry.filename.strip("/") and not is_hidden(entry.filename)]
