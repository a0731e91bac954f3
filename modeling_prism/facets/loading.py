"""`load_facet`: from a file, a folder, a zip or a Hub id to the reader that recognises it, and on to a Facet."""

import codecs
import os
import re
import tempfile
import zipfile
from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from ..core.errors import CHECKSUMS_FILE, InputError
from ..files.hub import fetch_folder, list_hub_files
from ..files.names import CARD_FILE, FACET_FILE, FACET_FILES, MODEL_TYPE
from ..files.streams import check_expansion, choose_member, is_hidden, is_zip, local_path, reporting_damage
from ..files.text import check_encoding
from .array_folders import GLOVE_VECTORS, GLOVE_WORDS, is_glove_folder, is_npy_folder, read_glove, read_npy_folder
from .clusters import WORD_CLUSTERS, cluster_facet
from .facet import Facet, read_facet
from .folder import Folder, first_words
from .from_model import read_model_facet
from .model_tables import is_static_model, is_transformer, read_static_model, read_transformer
from .rows import FacetOptions
from .shapes import WORD_SHAPES, WORD_SPELLINGS, shape_facet, spelling_facet
from .spacy_vectors import installed_pipeline, is_spacy_pipeline, read_spacy_pipeline
from .vector_files import PICKLE, PLAIN_NAMES, SUFFIXES, read_vector_file

_BUILT_IN = {WORD_SHAPES: shape_facet, WORD_SPELLINGS: spelling_facet}
_SPEC_KEYS = ("name", "limit", "member", "language", "encoding", "revision")
_LAST_OPTION = re.compile(r"(.*),\s*(\w+)\s*=\s*(.*)", re.DOTALL)
_MARKER_FILES = (FACET_FILE, "config.json", "meta.json", "dictionary", "modules.json")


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
        source: a file, a folder, a Hub id, `spacy:NAME` for an installed spaCy pipeline, `word-shapes`,
            `word-spellings` or `word-clusters`.
        name: the facet's name. By default the source's, without its owner, folder and file type.
        limit: read only the first so many words, which in most files are the most frequent.
        member: the file to read in a zip, a folder or a Hub repository that holds several.
        language: the language to take from multilingual Numberbatch or `word-clusters`, such as "en".
        encoding: the encoding of the file's words, if it is not UTF-8 and has no byte-order mark.
        revision: a branch, tag or commit of a Hub repository.
    """
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"A facet's source is a path, a Hub id or spacy:NAME, not a {type(source).__name__}. "
            "For vectors in memory, use Facet.from_vectors."
        )
    for key, value in {"name": name, "member": member, "language": language, "revision": revision}.items():
        if value is not None and not (isinstance(value, str) and value):
            raise InputError(f"{key} must be a string that is not empty, not {value!r}.")
    if limit is not None:
        if isinstance(limit, bool) or not isinstance(limit, Integral) or limit < 1:
            raise InputError(f"limit must be a number of words, 1 or more, not {limit!r}.")
        limit = int(limit)
    if encoding is not None:
        check_encoding(encoding)
        encoding = codecs.lookup(encoding).name
    options = FacetOptions(limit=limit, member=member, language=language, encoding=encoding)

    label = os.fsdecode(source)
    try:
        facet = _read_source(label, revision, options)
    except OSError as error:
        raise InputError(f"{label} cannot be read ({error}). Check its permissions and the disk.") from error
    facet.origin |= options.given()
    if revision is not None:
        facet.origin["revision"] = revision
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
    while not _exists(source):  # options come off the end, since a path may hold commas too
        option = _LAST_OPTION.fullmatch(source)
        if option is None:
            break
        source, key, value = option.groups()
        if key not in _SPEC_KEYS or key in keywords:
            problem = f"gives {key} twice" if key in keywords else f"has the unknown option {key!r}"
            raise InputError(f"The facet {spec} {problem}. The options are: {', '.join(_SPEC_KEYS)}.")
        keywords[key] = int(value) if key == "limit" and re.fullmatch(r"\d(_?\d){0,30}", value) else value
    if not _exists(source) and _exists(source.partition(",")[0]):
        raise InputError(f"{source} does not exist. Separate facets with spaces, and write options as ,key=value.")
    return load_facet(source, **keywords)


def _exists(source: str) -> bool:
    return bool(source) and os.path.exists(local_path(source))  # noqa: PTH110 - Path.exists raises for a long name


def _read_source(source: str, revision: str | None, options: FacetOptions) -> Facet:
    path = _find_locally(source)
    if path is None and source not in (*_BUILT_IN, WORD_CLUSTERS):
        path = fetch_folder(source, revision=revision, patterns=(*_MARKER_FILES, CARD_FILE, ".gitattributes"))
        folder = Folder(path, source, source.rpartition("/")[2], repo_id=source)
        facet = _read_folder(folder, options)
        facet.origin |= {**folder.card_license(), "source": source, "commit": path.name}
        return facet
    if revision is not None:
        raise InputError(f"revision= is for Hub repositories, and {source} is on this computer. Leave it out.")
    if path is not None:
        name = _last_part(path)
        facet = (
            _read_folder(Folder(path, source, name), options) if path.is_dir() else _read_file(path, source, options)
        )
        facet.origin.setdefault("source", name)
        return facet
    if source == WORD_CLUSTERS:
        return cluster_facet(options)
    options.allow_only((), source, "a built-in table")
    return _BUILT_IN[source]()


def _last_part(path: Path) -> str:
    return Path(os.path.abspath(path)).name or "facet"  # noqa: PTH100 - keeps a link's own name


def _find_locally(source: str) -> Path | None:
    if _exists(source):
        return local_path(source)
    package = source.removeprefix("spacy:")
    path = installed_pipeline(package)
    if path is None and _exists(package):
        return local_path(package)
    if path is None and (package != source or re.fullmatch(r"[a-z]{2,3}_core_(web|news)_\w+", package)):
        raise InputError(f"The spaCy pipeline {package!r} is not installed. Run: python -m spacy download {package}")
    return path


def _read_saved_facet(folder: Folder, options: FacetOptions) -> Facet:
    return first_words(read_facet(folder.fetch(*FACET_FILES, CHECKSUMS_FILE)), options.limit)


def _read_prism(folder: Folder, options: FacetOptions) -> Facet:
    return first_words(read_model_facet(folder.fetch("*.json", "*.safetensors"), folder.name), options.limit)


class _FolderFormat(NamedTuple):
    """Of a Hub repository, `recognises` sees only the `_MARKER_FILES`. `options` are those that `read` honours."""

    recognises: Callable[[Folder], bool]
    read: Callable[[Folder, FacetOptions], Facet]
    options: tuple[str, ...] = ()


# The first that recognises a folder reads it.
_FOLDER_FORMATS = {
    "saved facet": _FolderFormat(lambda folder: folder.has(FACET_FILE), _read_saved_facet, ("limit",)),
    "prism model": _FolderFormat(lambda folder: folder.config.get("model_type") == MODEL_TYPE, _read_prism, ("limit",)),
    "spaCy pipeline": _FolderFormat(is_spacy_pipeline, read_spacy_pipeline, ("limit",)),
    "V.npy and dictionary": _FolderFormat(is_npy_folder, read_npy_folder, ("limit", "encoding")),
    "GloVe binary": _FolderFormat(is_glove_folder, read_glove, ("limit", "encoding")),
    "static model": _FolderFormat(is_static_model, read_static_model),
    "transformer": _FolderFormat(is_transformer, read_transformer),
}


def _read_whole_folder(folder: Folder, options: FacetOptions) -> Facet | None:
    """None if the folder is in none of the `_FOLDER_FORMATS`."""
    for kind, reader in _FOLDER_FORMATS.items():
        if reader.recognises(folder):
            replace(options, member=None).allow_only(reader.options, folder.label, kind)
            facet = reader.read(folder, options)
            facet.origin = {"format": kind, **folder.card_license(), **facet.origin}
            return facet
    return None


def _read_folder(folder: Folder, options: FacetOptions) -> Facet:
    """Read a whole folder, or else one file or folder in it. `member=a.zip/b.txt` reaches into a zip there."""
    if options.member is None and (facet := _read_whole_folder(folder, options)):
        return facet
    archive, separator, inside = (options.member or "").partition(".zip/")
    member = f"{archive}.zip" if separator else options.member
    if folder.repo_id is not None:
        if member is None or folder.find(member) is None:
            member = choose_member(folder.label, list_hub_files(folder.repo_id, folder.path.name), member)
    elif member is None or not (folder.path / member).exists():
        member = choose_member(folder.label, [entry.name for entry in folder.path.iterdir()], member)

    path = folder.path / member
    label = f"{folder.label.rstrip('/')}/{member}"
    options = replace(options, member=inside or None)
    if path.is_dir():
        return _read_folder(Folder(path, label, path.name), options)
    facet = _read_file(folder.file(member), label, options)
    if facet.name in PLAIN_NAMES:
        facet.name = folder.name
    return facet


def _read_file(path: Path, label: str, options: FacetOptions) -> Facet:
    facet = None
    parent = Folder(path.parent, str(Path(label).parent), _last_part(path.parent))
    if path.name == GLOVE_VECTORS and is_glove_folder(parent):
        facet = _read_whole_folder(parent, options)
    elif is_zip(path):
        facet = _read_zipped_folder(path, label, options)
    return facet or read_vector_file(path, label, options)


def _read_zipped_folder(path: Path, label: str, options: FacetOptions) -> Facet | None:
    """Read a zip whose vectors need several of its files, such as a spaCy wheel. None if one member holds them."""
    with reporting_damage(label), zipfile.ZipFile(path) as archive:
        entries = {
            PurePosixPath(entry.filename): entry
            for entry in archive.infolist()
            if entry.filename == entry.filename.strip("/") and not is_hidden(entry.filename)
        }
    if any(name.name == "data.pkl" for name in entries):
        raise InputError(f"{label} {PICKLE}")
    root = _find_root(list(entries), label, options.member)
    if root is None:
        return None
    wanted = [entry for name, entry in entries.items() if name.is_relative_to(root)]
    check_expansion(label, sum(entry.file_size for entry in wanted), path.stat().st_size)
    # Tables that are mapped from this copy stay readable once it is deleted.
    with tempfile.TemporaryDirectory(prefix="prism-", ignore_cleanup_errors=True) as copy:
        with reporting_damage(label), zipfile.ZipFile(path) as archive:
            archive.extractall(copy, wanted)
        name = root.name or SUFFIXES.sub("", path.name)
        return _read_whole_folder(Folder(Path(copy, root), label, name), options)


def _find_root(names: list[PurePosixPath], label: str, member: str | None) -> PurePosixPath | None:
    """Where in a zip a folder of one of the `_FOLDER_FORMATS` may be. None if nowhere, or if `member` names a file."""
    chosen = [name for name in names if member in (None, str(name), name.name)]
    of_glove = [name for name in chosen if name.name == GLOVE_VECTORS and name.with_name(GLOVE_WORDS) in names]
    if len(of_glove) == 1:
        return of_glove[0].parent
    has_tables = any(name.suffix in (".safetensors", ".npy") or name.name == "key2row" for name in names)
    marked = {name.parent for name in names if name.name in _MARKER_FILES}
    roots = [root for root in marked if marked.isdisjoint(root.parents)]
    if not has_tables or not roots or (member and chosen):
        return None
    if len(roots) == 1 and member is None:
        return roots[0]
    return PurePosixPath(choose_member(label, [str(root) for root in roots], member and member.rstrip("/")))
