"""`load_facet`: from a file, a folder, a zip or a Hub id to the reader that recognises it, and on to a Facet."""

import codecs
import os
import re
import tempfile
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from numbers import Integral
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO, NamedTuple

from ..core.errors import CHECKSUMS_FILE, InputError
from ..core.words import NgramSplitter
from ..files.loading import fetch_folder, list_hub_files
from ..files.messages import warn
from ..files.saving import CARD_FILE, FACET_FILE, FACET_FILES, MODEL_TYPE
from ..files.streams import (
    check_encoding,
    check_expansion,
    detect_encoding,
    is_documentation,
    is_hidden,
    is_zip,
    local_path,
    open_stream,
    reporting_damage,
)
from ..files.tables import PieceTable, Table, WordTable
from .array_folders import GLOVE_VECTORS, GLOVE_WORDS, is_glove_folder, is_npy_folder, read_glove, read_npy_folder
from .cache import parse_once
from .clusters import WORD_CLUSTERS, cluster_facet
from .facet import Facet, read_facet
from .folder import Folder, first_words
from .from_model import read_model_facet
from .model_tables import is_static_model, is_transformer, read_static_model, read_transformer
from .rows import FacetOptions, Parsed, VectorRows
from .shapes import WORD_SHAPES, WORD_SPELLINGS, shape_facet, spelling_facet
from .spacy_vectors import is_spacy_pipeline, read_spacy_pipeline
from .vector_files import (
    has_text_rows,
    is_fasttext,
    is_text_vectors,
    is_word2vec,
    read_fasttext,
    read_text_vectors,
    read_word2vec,
)

_BUILT_IN = {WORD_SHAPES: shape_facet, WORD_SPELLINGS: spelling_facet}
_SPEC_KEYS = ("name", "limit", "member", "language", "encoding", "revision")
_LAST_OPTION = re.compile(r"(.*),\s*(\w+)\s*=\s*(.*)", re.DOTALL)
_MARKER_FILES = (FACET_FILE, "config.json", "meta.json", "dictionary", "modules.json")
_LISTED_MEMBERS = 20

# Each format: whether a file's first unpacked bytes are in it, and its reader. The first that fits is used.
_FORMATS = {
    "fastText model": (is_fasttext, read_fasttext),
    "word2vec binary": (is_word2vec, read_word2vec),
    "text vectors": (is_text_vectors, read_text_vectors),
}
_HEAD_BYTES = 1 << 16

_SUFFIXES = re.compile(r"(?<=.)(?:\.(?:txt|vec|bin|tsv|w2v|gz|bz2|xz|zip))+\Z", re.IGNORECASE)
_PLAIN_NAMES = ("model", "vectors", "embeddings")  # these give way to the name of the zip or folder that holds them

_PICKLE = (
    "is a Python pickle, as gensim's save() and torch.save write. It can run code, so it is never loaded. "
    "If you trust it, load it there and export it with gensim's save_word2vec_format or with Facet.from_vectors."
)
# How the files begin that people pass by mistake, and what to do about each.
_MISTAKES = {
    rb"\x80[\x02-\x05]|c(?:gensim|copy_reg|numpy)[\w.]*\n|\([dl]p\d+\n": _PICKLE,
    rb"\s*<(?i:\?xml|!doctype|html|head|body|error)\b": (
        "is XML or HTML, not word vectors: a server's error page was saved under its name. Download it again."
    ),
    rb"version https://git-lfs": "is a Git LFS pointer, not the vectors. Run: git lfs pull",
    rb"\x93NUMPY": (
        "is a NumPy array, which has no words. Give a folder that holds it as V.npy beside a file named dictionary "
        "with one word a line, or use Facet.from_vectors."
    ),
    rb'\s*(?:\{\s*"|\[\s*["{\[])': "is JSON. If it belongs to a model or a saved facet, give the folder that it is in.",
}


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
        if path.is_dir():
            facet = _read_folder(Folder(path, source, name), options)
        else:
            facet = _read_file(path, source, options)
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


def installed_pipeline(package: str) -> Path | None:
    """The folder of an installed pipeline package, which is not imported."""
    try:
        spec = find_spec(package) if package.isidentifier() else None
    except (ImportError, ValueError):
        return None
    for location in (spec and spec.submodule_search_locations) or ():
        if (Path(location) / "meta.json").is_file():
            return Path(location)
    return None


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
            member = _choose_member(folder.label, list_hub_files(folder.repo_id, folder.path.name), member)
    elif member is None or not (folder.path / member).exists():
        member = _choose_member(folder.label, [entry.name for entry in folder.path.iterdir()], member)

    path = folder.path / member
    label = f"{folder.label.rstrip('/')}/{member}"
    options = replace(options, member=inside or None)
    if path.is_dir():
        return _read_folder(Folder(path, label, path.name), options)
    facet = _read_file(folder.file(member), label, options)
    if facet.name in _PLAIN_NAMES:
        facet.name = folder.name
    return facet


def _read_file(path: Path, label: str, options: FacetOptions) -> Facet:
    name = _last_part(path.parent) if path.stem in _PLAIN_NAMES else path.stem
    parent = Folder(path.parent, str(Path(label).parent), name)
    if path.suffix == ".bin" and is_glove_folder(parent, path.name):
        options.allow_only(("limit", "encoding"), label, "GloVe binary")
        glove = read_glove(parent, options, path.name)
        glove.origin["format"] = "GloVe binary"
        return glove
    facet = _read_zipped_folder(path, label, options) if is_zip(path) else None
    return facet or _read_vector_file(path, label, options)


def _read_zipped_folder(path: Path, label: str, options: FacetOptions) -> Facet | None:
    """Read a zip whose vectors need several of its files, such as a spaCy wheel. None if one member holds them."""
    with reporting_damage(label), zipfile.ZipFile(path) as archive:
        entries = {
            PurePosixPath(entry.filename): entry
            for entry in archive.infolist()
            if entry.filename == entry.filename.strip("/") and not is_hidden(entry.filename)
        }
    if any(name.name == "data.pkl" for name in entries):
        raise InputError(f"{label} {_PICKLE}")
    if PurePosixPath("[Content_Types].xml") in entries:
        raise InputError(f"{label} is an Excel or other Office file. Save its table as text with tabs.")
    root = _find_root(list(entries), label, options.member)
    if root is None:
        return None
    wanted = [entry for name, entry in entries.items() if name.is_relative_to(root)]
    check_expansion(label, sum(entry.file_size for entry in wanted), path.stat().st_size)
    # Tables that are mapped from this copy stay readable once it is deleted.
    with tempfile.TemporaryDirectory(prefix="prism-", ignore_cleanup_errors=True) as copy:
        with reporting_damage(label), zipfile.ZipFile(path) as archive:
            archive.extractall(copy, wanted)
        name = root.name or _SUFFIXES.sub("", path.name)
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
    return PurePosixPath(_choose_member(label, [str(root) for root in roots], member and member.rstrip("/")))


def _choose_member(label: str, names: Sequence[str], member: str | None) -> str:
    """The one file of an archive or a folder that was asked for, or that can hold vectors."""
    names = sorted(name for name in names if not name.endswith("/") and not is_hidden(name))
    likely = [name for name in names if not is_documentation(name) and not name.lower().endswith(".json")]
    if member in names:
        return str(member)
    chosen = likely if member is None else [name for name in names if PurePosixPath(name).name == member]
    if len(chosen) == 1:
        return chosen[0]
    if not likely:
        raise InputError(f"{label} holds no vector file, facet, spaCy pipeline or model. Check that it is complete.")
    shown = chosen or likely
    listed = ", ".join(shown[:_LISTED_MEMBERS]) + (", ..." if len(shown) > _LISTED_MEMBERS else "")
    problem = "holds several files" if chosen else f"has no file {member!r}, only"
    raise InputError(f"{label} {problem}: {listed}. Choose one with member=, as in {label},member={shown[0]}")


def _read_vector_file(path: Path, label: str, options: FacetOptions) -> Facet:
    parsed, values = parse_once(path, options.given(), partial(_parse, path, label, options))
    for message in parsed.warnings:
        warn(f"{label}: {message}")
    name = _SUFFIXES.sub("", parsed.name)
    if name in _PLAIN_NAMES or not is_zip(path):
        name = _SUFFIXES.sub("", Path(label).name)
    if parsed.ngrams is None:
        return Facet(name, word_table=WordTable(parsed.words, Table(values)), origin=parsed.origin)
    splitter = NgramSplitter(words=parsed.words, kept=None, **parsed.ngrams)
    return Facet(name, piece_tables=[PieceTable(splitter, Table(values))], origin=parsed.origin)


def _parse(path: Path, label: str, options: FacetOptions, sink: BinaryIO) -> Parsed:
    """Write the file's table to `sink`. If its words turn out not to be UTF-8, read it again in their encoding."""
    rows = _read_rows(path, label, options, sink)
    if not rows.has_other_encoding():
        return rows.finish()
    place = min(rows.broken_words)
    encoding = detect_encoding(b"".join(word + b"\n" for word in rows.broken_words.values()))
    if options.encoding or not encoding or not path.is_file():
        raise InputError(
            f"{rows.where(place)}: the word is not {options.encoding or 'UTF-8'} text. "
            "Name the file's encoding, as in encoding=latin-1, or download it again."
        )
    sink.seek(0)
    sink.truncate()
    parsed = _parse(path, label, replace(options, encoding=encoding), sink)
    parsed.warnings.append(
        f"{rows.unit} {place} is not UTF-8, so the words were read as {encoding}. "
        "If that is wrong, name the encoding with encoding=."
    )
    return parsed


def _read_rows(path: Path, label: str, options: FacetOptions, sink: BinaryIO) -> VectorRows:
    member = options.member
    if is_zip(path):
        with reporting_damage(label), zipfile.ZipFile(path) as archive:
            member = _choose_member(label, archive.namelist(), member)
    elif member is not None:
        raise InputError(f"member= chooses a file in a zip or a folder, and {label} is neither. Leave it out.")
    with open_stream(path, label, member) as stream:
        head = stream.peek(_HEAD_BYTES)
        for start, problem in _MISTAKES.items():
            if re.match(start, head) and not has_text_rows(head):  # the first word may be "<html>"
                raise InputError(f"{stream.label}, line 1: the file {problem}")
        for kind, (recognises, read) in _FORMATS.items():
            if recognises(head):
                rows = VectorRows(sink, stream.label, options)
                rows.parsed = Parsed(stream.name, origin={"format": kind})
                read(stream, rows)
                return rows
    raise InputError(
        f"{stream.label} is damaged, or in none of the known formats ({', '.join(_FORMATS)}). If it is a part of a "
        "model, give its folder. Otherwise download it again, or save it as text: a word and its numbers on each line."
    )
