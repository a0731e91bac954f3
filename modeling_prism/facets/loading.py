"""`load_facet`: find out what a source is, and hand it to its reader."""

import os
import re
import tempfile
import warnings
import zipfile
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO

from ..errors import InputError
from ..hub_files import fetch_folder, list_hub_files, local_path
from ..splitters import NgramSplitter
from ..tables import PieceTable, Table, WordTable
from .cache import parse_once
from .facet import Facet
from .readers import FILE_READERS, FOLDER_READERS, MARKER_FILES
from .readers.folder import Folder
from .readers.mistakes import refuse_mistake
from .readers.options import Options, check_text
from .readers.rows import Parsed, Rows
from .readers.spacy_pipeline import installed_pipeline
from .readers.streams import check_expansion, choose_member, is_hidden, is_zip, open_stream, reporting_damage

_SPEC_KEYS = ("name", "limit", "member", "language", "encoding", "revision")
_SUFFIXES = re.compile(r"(?<=.)(?:\.(?:txt|vec|bin|tsv|w2v|gz|bz2|xz|zip))+\Z", re.IGNORECASE)
_HEAD_BYTES = 1 << 16


def load_facet(
    source: str | os.PathLike[str],
    *,
    name: str | None = None,
    limit: int | None = None,
    member: str | None = None,
    language: str | None = None,
    encoding: str | None = None,
    revision: str | None = None,
) -> Facet:
    """Read word vectors, recognised by their content. Nothing is unpickled. docs/facets.md lists the formats.

    Args:
        source: a file, a folder, a Hub id, or `spacy:NAME` for an installed spaCy pipeline.
        name: the facet's name. By default the source's, without its owner, folder and file type.
        limit: read only the first so many words, which in most files are the most frequent.
        member: the file to read in a zip, a folder or a Hub repository that holds several.
        language: the language to take from multilingual Numberbatch, such as "en".
        encoding: the encoding of the file's words, if it is not UTF-8 and has no byte-order mark.
        revision: a branch, tag or commit of a Hub repository.
    """
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"A facet's source is a path, a Hub id or spacy:NAME, not a {type(source).__name__}. "
            "For vectors in memory, use Facet.from_vectors."
        )
    check_text("name", name)
    check_text("revision", revision)
    options = Options(limit=limit, member=member, language=language, encoding=encoding)
    label = os.fsdecode(source)
    try:
        if (path := _find_locally(label)) is None:
            facet = _read_repository(label, revision, options)
        elif revision is not None:
            raise InputError(f"revision= is for Hub repositories, and {label} is on this computer. Leave it out.")
        elif path.is_dir():
            facet = _read_folder(Folder(path, label, _last_part(path)), options)
        else:
            facet = _read_file(path, label, options)
    except OSError as error:
        raise InputError(f"{label} cannot be read ({error}). Check its permissions and the disk.") from error
    if path is not None:
        facet.origin = {"source": _last_part(path), **facet.origin}
    facet.origin |= options.given() | ({} if revision is None else {"revision": revision})
    facet.name = name or facet.name
    return facet


def load_spec(spec: str | os.PathLike[str] | Facet) -> Facet:
    """The facet for `SOURCE[,key=value...]`, whose keys are `load_facet`'s. A Facet is returned as it is."""
    if isinstance(spec, Facet):
        return spec
    if not isinstance(spec, str | os.PathLike):
        return load_facet(spec)
    source = os.fsdecode(spec)
    keywords: dict[str, Any] = {}
    while not _exists(source) and (option := re.fullmatch(r"(.*),\s*(\w+)\s*=\s*(.*)", source, re.DOTALL)):
        source, key, value = option.groups()
        if key not in _SPEC_KEYS or key in keywords:
            problem = f"gives {key} twice" if key in keywords else f"has the unknown option {key!r}"
            raise InputError(f"The facet {os.fsdecode(spec)} {problem}. The options are: {', '.join(_SPEC_KEYS)}.")
        keywords[key] = int(value) if key == "limit" and re.fullmatch(r"\d(_?\d){0,30}", value) else value
    if "," in source and not _exists(source) and _exists(source.partition(",")[0]):
        raise InputError(f"{source} does not exist. Separate facets with spaces, and write options as ,key=value.")
    return load_facet(source, **keywords)


def _exists(source: str) -> bool:
    return bool(source) and os.path.exists(local_path(source))  # noqa: PTH110 - Path.exists raises for a long name


def _last_part(path: Path) -> str:
    return path.name if path.name not in ("", "..") else path.resolve().name or "facet"


def _find_locally(source: str) -> Path | None:
    if _exists(source):
        return local_path(source)
    package = source.removeprefix("spacy:")
    path = installed_pipeline(package)
    if path is None and package != source and _exists(package):
        return local_path(package)
    if path is None and (package != source or re.fullmatch(r"[a-z]{2,3}_core_(web|news)_\w+", package)):
        raise InputError(f"The spaCy pipeline {package!r} is not installed. Run: python -m spacy download {package}")
    return path


def _read_repository(repo_id: str, revision: str | None, options: Options) -> Facet:
    path = fetch_folder(repo_id, revision=revision, patterns=(*MARKER_FILES, "README.md", ".gitattributes"))
    folder = Folder(path, repo_id, repo_id.rpartition("/")[2], repo_id)
    facet = _read_folder(folder, options)
    facet.origin = {**facet.origin, **folder.card_license(), "source": repo_id, "commit": path.name}
    return facet


def _read_folder(folder: Folder, options: Options) -> Facet:
    if options.member is not None:
        return _read_member(folder, options)
    for kind, reader in FOLDER_READERS.items():
        if reader.recognises(folder):
            options.allow_only(reader.options, folder.label, kind)
            facet = reader.read(folder, options)
            facet.origin = {**folder.card_license(), **facet.origin, "format": kind}
            return facet
    return _read_member(folder, options)


def _read_member(folder: Folder, options: Options) -> Facet:
    """One file or sub-folder of a folder. `member=a.zip/b.txt` reaches into a zip there."""
    if options.member is not None and not folder.repo_id and (inner := folder.path / options.member).is_dir():
        return _read_folder(
            Folder(inner, f"{folder.label}/{options.member}", inner.name), replace(options, member=None)
        )
    archive, separator, inside = (options.member or "").partition(".zip/")
    member = f"{archive}.zip" if separator else options.member
    if member is None or folder.find(member) is None:
        if folder.repo_id is not None:
            names = list_hub_files(folder.repo_id, revision=folder.path.name)
        else:
            names = [entry.name for entry in folder.path.iterdir()]
        member = choose_member(folder.label, names, member)
        if (folder.path / member).is_dir():
            return _read_member(folder, replace(options, member=member))
    return _read_file(folder.file(member), f"{folder.label}/{member}", replace(options, member=inside or None))


def _read_file(path: Path, label: str, options: Options) -> Facet:
    if is_zip(path) and (facet := _read_zipped_folder(path, label, options)):
        return facet

    def parse(sink: BinaryIO) -> Parsed:
        with open_stream(path, label, options.member) as stream:
            head = stream.peek(_HEAD_BYTES)
            refuse_mistake(head, stream.label)
            for kind, reader in FILE_READERS.items():
                if reader.recognises(head):
                    rows = Rows(sink, stream.label, options)
                    rows.parsed.name, rows.parsed.format = stream.name, kind
                    return reader.read(stream, rows)
        raise InputError(f"{stream.label} is in none of the formats {', '.join(FILE_READERS)}. Download it again.")

    parsed, values = parse_once(path, options.given(), parse)
    for message in parsed.warnings:
        warnings.warn(f"{label}: {message}", stacklevel=3)
    name = _SUFFIXES.sub("", parsed.name if is_zip(path) else Path(label).name)
    origin = {"format": parsed.format} | ({"license": parsed.license} if parsed.license else {})
    if parsed.ngrams is None:
        return Facet(name, word_table=WordTable(parsed.words, Table(values)), origin=origin)
    keywords: dict[str, Any] = parsed.ngrams
    pieces = PieceTable(NgramSplitter(words=parsed.words, **keywords), Table(values))
    return Facet(name, piece_tables=[pieces], origin=origin)


def _read_zipped_folder(path: Path, label: str, options: Options) -> Facet | None:
    """The facet of a zip that holds one of the folder formats, which is unpacked for as long as its tables are open."""
    with reporting_damage(label), zipfile.ZipFile(path) as archive:
        entries = [entry for entry in archive.infolist() if not is_hidden(entry.filename)]
    names = [PurePosixPath(entry.filename) for entry in entries]
    if any(name.name == "data.pkl" for name in names):
        refuse_mistake(b"\x80\x02", label)
    if not any(name.suffix in (".safetensors", ".npy") or name.name == "key2row" for name in names):
        return None
    roots = {name.parent for name in names if name.name in MARKER_FILES and ".." not in name.parts}
    roots = {root for root in roots if not root.is_absolute() and roots.isdisjoint(root.parents)}
    if not roots or options.member in (entry.filename for entry in entries if not entry.is_dir()):
        return None
    root = PurePosixPath(choose_member(label, [str(root) for root in roots], options.member) if len(roots) > 1 else "")
    root = root if len(roots) > 1 else roots.pop()
    entries = [entry for entry, name in zip(entries, names, strict=True) if name.is_relative_to(root)]
    check_expansion(label, sum(entry.file_size for entry in entries), path.stat().st_size)
    with tempfile.TemporaryDirectory(prefix="prism-", ignore_cleanup_errors=True) as unpacked:
        with reporting_damage(label), zipfile.ZipFile(path) as archive:
            archive.extractall(unpacked, [entry.filename for entry in entries])
        folder = Folder(Path(unpacked, root), label, root.name or _SUFFIXES.sub("", Path(label).name))
        return _read_folder(folder, replace(options, member=None))
