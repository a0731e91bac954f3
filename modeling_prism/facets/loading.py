"""`load_facet`: from a file, a folder, a zip or a Hub id to the reader that recognises it, and on to a Facet."""

import os
import re
import tempfile
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO, NamedTuple

from ..core.errors import CHECKSUMS_FILE, InputError
from ..core.words import NgramSplitter
from ..files.hub import fetch_folder, list_hub_files, local_path
from ..files.names import FACET_FILE, FACET_FILES
from ..files.streams import Stream, check_expansion, choose_member, is_hidden, is_zip, open_stream, reporting_damage
from ..files.tables import PieceTable, Table, WordTable
from ..files.text import detect_encoding
from . import array_folders, binary_vectors, from_model, model_tables, spacy_vectors, text_vectors
from .cache import parse_once
from .clusters import WORD_CLUSTERS, cluster_facet
from .facet import Facet, read_facet
from .folder import Folder, first_words
from .rows import FacetOptions, Parsed, UndecodableWordsError, VectorRows, check_text
from .shapes import WORD_SHAPES, WORD_SPELLINGS, shape_facet, spelling_facet
from .spacy_vectors import installed_pipeline

_BUILT_IN = {WORD_SHAPES: shape_facet, WORD_SPELLINGS: spelling_facet}
_SPEC_KEYS = ("name", "limit", "member", "language", "encoding", "revision")
_LAST_OPTION = re.compile(r"(.*),\s*(\w+)\s*=\s*(.*)", re.DOTALL)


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
    check_text("name", name)
    check_text("revision", revision)
    options = FacetOptions(limit=limit, member=member, language=language, encoding=encoding)
    label = os.fsdecode(source)
    try:
        path = _find_locally(label)
        if path is None and label in _BUILT_IN and revision is None:
            options.allow_only((), label, "a built-in table")
            facet = _BUILT_IN[label]()
        elif path is None and label == WORD_CLUSTERS and revision is None:
            facet = cluster_facet(options)
        elif path is None:
            facet = _read_repository(label, revision, options)
        elif revision is not None:
            raise InputError(f"revision= is for Hub repositories, and {label} is on this computer. Leave it out.")
        elif path.is_dir():
            facet = read_folder(Folder(path, label, _last_part(path)), options)
        else:
            facet = read_file(path, label, options)
    except OSError as error:
        raise InputError(f"{label} cannot be read ({error}). Check its permissions and the disk.") from error
    if path is not None:
        facet.origin.setdefault("source", _last_part(path))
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


def _read_repository(repo_id: str, revision: str | None, options: FacetOptions) -> Facet:
    path = fetch_folder(repo_id, revision=revision, patterns=(*MARKER_FILES, "README.md", ".gitattributes"))
    folder = Folder(path, repo_id, repo_id.rpartition("/")[2], repo_id)
    facet = read_folder(folder, options)
    facet.origin = {**facet.origin, **folder.card_license(), "source": repo_id, "commit": path.name}
    return facet


# From a file, a folder or a zip to the reader that recognises it, and on to a Facet.


def is_facet(folder: Folder) -> bool:
    return folder.has(FACET_FILE)


def is_model(folder: Folder) -> bool:
    return folder.has("config.json") and folder.json("config.json").get("model_type") == "prism"


def read_saved_facet(folder: Folder, options: FacetOptions) -> Facet:
    return _cut(read_facet(folder.fetch(*FACET_FILES, CHECKSUMS_FILE)), folder, options.limit)


def read_model(folder: Folder, options: FacetOptions) -> Facet:
    facet = from_model.read_model_facet(folder.fetch("*.json", "*.safetensors"))
    facet.name = folder.name
    return _cut(facet, folder, options.limit)


def _cut(facet: Facet, folder: Folder, limit: int | None) -> Facet:
    if facet.word_table is not None:
        facet.word_table = first_words(facet.word_table, limit)
    elif limit is not None:
        raise InputError(f"limit= does not apply to {folder.label}, which holds only word pieces. Leave it out.")
    return facet


class FileReader(NamedTuple):
    """`recognises` sees the first unpacked bytes. `read` hands the rows to `VectorRows` and returns its `finish()`."""

    recognises: Callable[[bytes], bool]
    read: Callable[[Stream, VectorRows], Parsed]


class FolderReader(NamedTuple):
    """`recognises` sees a Hub repository's `MARKER_FILES` only. `options` are those that `read` honours."""

    recognises: Callable[[Folder], bool]
    read: Callable[[Folder, FacetOptions], Facet]
    options: tuple[str, ...] = ()


# The first entry that recognises a source reads it.
FILE_READERS = {
    "fastText model": FileReader(binary_vectors.is_fasttext, binary_vectors.read_fasttext),
    "word2vec binary": FileReader(binary_vectors.is_word2vec, binary_vectors.read_word2vec),
    "text vectors": FileReader(text_vectors.is_text_vectors, text_vectors.read_text_vectors),
}
FOLDER_READERS = {
    "saved facet": FolderReader(is_facet, read_saved_facet, ("limit",)),
    "prism model": FolderReader(is_model, read_model, ("limit",)),
    "spaCy pipeline": FolderReader(spacy_vectors.is_spacy_pipeline, spacy_vectors.read_spacy_pipeline, ("limit",)),
    "V.npy and dictionary": FolderReader(
        array_folders.is_npy_folder, array_folders.read_npy_folder, ("limit", "encoding")
    ),
    "GloVe binary": FolderReader(array_folders.is_glove_folder, array_folders.read_glove_folder, ("limit", "encoding")),
    "static model": FolderReader(model_tables.is_static_model, model_tables.read_static_model),
    "transformer": FolderReader(model_tables.is_transformer, model_tables.read_transformer),
}
MARKER_FILES = ("facet.json", "config.json", "meta.json", "dictionary", "modules.json")


_SUFFIXES = re.compile(r"(?<=.)(?:\.(?:txt|vec|bin|tsv|w2v|gz|bz2|xz|zip))+\Z", re.IGNORECASE)
_PLAIN_NAMES = ("model", "vectors", "embeddings")  # these give way to the name of the zip or folder that holds them
_HEAD_BYTES = 1 << 16


def read_folder(folder: Folder, options: FacetOptions) -> Facet:
    if options.member is None:
        for kind, reader in FOLDER_READERS.items():
            if reader.recognises(folder):
                options.allow_only(reader.options, folder.label, kind)
                facet = reader.read(folder, options)
                facet.origin = {"format": kind, **folder.card_license(), **facet.origin}
                return facet
    return _read_member(folder, options)


def _read_member(folder: Folder, options: FacetOptions) -> Facet:
    """One file or sub-folder of a folder. `member=a.zip/b.txt` reaches into a zip there."""
    archive, separator, inside = (options.member or "").partition(".zip/")
    member = f"{archive}.zip" if separator else options.member
    if folder.repo_id is not None:
        if member is None or folder.find(member) is None:
            member = choose_member(folder.label, list_hub_files(folder.repo_id, folder.path.name), member)
    elif member is None or not (folder.path / member).exists():
        member = choose_member(folder.label, [entry.name for entry in folder.path.iterdir()], member)
    label, options = f"{folder.label.rstrip('/')}/{member}", replace(options, member=inside or None)
    inner = folder.path / member
    if inner.is_dir():
        return read_folder(Folder(inner, label, inner.name), options)
    facet = read_file(folder.file(member), label, options)
    facet.name = folder.name if facet.name in _PLAIN_NAMES else facet.name
    return facet


def read_file(path: Path, label: str, options: FacetOptions) -> Facet:
    name = _SUFFIXES.sub("", Path(label).name)
    if path.suffix == ".bin" and array_folders.is_glove_binary(path):
        return _read_glove(path, label, name, options)
    if is_zip(path):
        facet = _read_zipped_folder(path, label, name, options)
        if facet is not None:
            return facet

    parsed, values = parse_once(path, options.given(), lambda sink: _parse(path, label, options, sink))
    for message in parsed.warnings:
        warnings.warn(f"{label}: {message}", stacklevel=3)
    inner_name = _SUFFIXES.sub("", parsed.name)
    if is_zip(path) and inner_name not in _PLAIN_NAMES:
        name = inner_name
    origin = {"format": parsed.format}
    if parsed.license:
        origin["license"] = parsed.license
    if parsed.ngrams is None:
        return Facet(name, word_table=WordTable(parsed.words, Table(values)), origin=origin)
    pieces = PieceTable(NgramSplitter(words=parsed.words, kept=None, **parsed.ngrams), Table(values))
    return Facet(name, piece_tables=[pieces], origin=origin)


def _read_glove(path: Path, label: str, name: str, options: FacetOptions) -> Facet:
    options.allow_only(FOLDER_READERS["GloVe binary"].options, label, "GloVe binary")
    name = path.resolve().parent.name if name in _PLAIN_NAMES else name
    facet = array_folders.read_glove_folder(Folder(path.parent, str(Path(label).parent), name), options, path.name)
    facet.origin["format"] = "GloVe binary"
    return facet


def _parse(path: Path, label: str, options: FacetOptions, sink: BinaryIO) -> Parsed:
    """Words are UTF-8, of which a few may be broken. Only when most are does it show that the file is not."""
    try:
        return _parse_as(path, label, options, sink)
    except UndecodableWordsError as error:
        encoding = detect_encoding(error.words)
        if options.encoding is not None or encoding is None or not path.is_file():
            raise
        place = error.place
    sink.seek(0)
    sink.truncate()
    parsed = _parse_as(path, label, replace(options, encoding=encoding), sink)
    parsed.warnings.append(
        f"{place} is not UTF-8, so the words were read as {encoding}. "
        "If that is wrong, name the encoding with encoding=."
    )
    return parsed


def _parse_as(path: Path, label: str, options: FacetOptions, sink: BinaryIO) -> Parsed:
    with open_stream(path, label, options.member) as stream:
        head = stream.peek(_HEAD_BYTES)
        refuse_mistake(head, stream.label)
        for kind, reader in FILE_READERS.items():
            if reader.recognises(head):
                rows = VectorRows(sink, stream.label, options)
                rows.parsed.name, rows.parsed.format = stream.name, kind
                return reader.read(stream, rows)
    raise InputError(
        f"{stream.label} is damaged, or in none of the known formats ({', '.join(FILE_READERS)}). "
        "Download it again, or save it as text with a word and its numbers on each line."
    )


# A zip that holds one of the folder formats, such as a saved facet or a spaCy wheel.


def _read_zipped_folder(path: Path, label: str, name: str, options: FacetOptions) -> Facet | None:
    """Read a zip whose vectors need several of its files. None if a single member holds them."""
    with reporting_damage(label), zipfile.ZipFile(path) as archive:
        names = [PurePosixPath(entry.filename) for entry in _files(archive)]
    if any(each.name == "data.pkl" for each in names):
        raise InputError(f"{label} {PICKLE}")
    inner_options = replace(options, member=None)

    root = _find_root(names, label, options.member)
    if root is not None:
        with unpacked(path, label, root) as folder:
            return read_folder(Folder(folder, label, root.name or name), inner_options)

    wanted = [each for each in names if options.member in (None, str(each), each.name)]
    binaries = [each for each in wanted if each.suffix == ".bin" and each.with_name(array_folders.VOCABULARY) in names]
    if len(binaries) == 1:
        (binary,) = binaries
        with unpacked(path, label, binary.parent) as folder:
            if array_folders.is_glove_binary(folder / binary.name):
                own_name = (binary.parent.name or name) if binary.stem in _PLAIN_NAMES else binary.stem
                return _read_glove(folder / binary.name, f"{label}/{binary}", own_name, inner_options)
    return None


def _find_root(names: list[PurePosixPath], label: str, member: str | None) -> PurePosixPath | None:
    """Where in a zip the folder of a model or a facet is. None if there is none, or if `member` names a file."""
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


# Files that people pass by mistake, and what to do about each.


PICKLE = (
    "is a Python pickle, as gensim's save() and torch.save write. It can run code, so it is never loaded. "
    "If you trust it, load it there and export it with gensim's save_word2vec_format or with Facet.from_vectors."
)
_MISTAKES = {
    rb"\x80[\x02-\x05]|c(?:gensim|copy_reg|numpy)[\w.]*\n|\([dl]p\d+\n": PICKLE,
    rb"\s*<(?i:\?xml|!doctype|html|head|body|error)\b": (
        "is XML or HTML, not word vectors: a server's error page was saved under its name. Download it again."
    ),
    rb"version https://git-lfs": "is a Git LFS pointer, not the vectors. Run: git lfs pull",
    rb"\x93NUMPY": (
        "is a NumPy array, which has no words. Give a folder that holds it as V.npy beside a file named dictionary "
        "with one word a line, or use Facet.from_vectors."
    ),
    rb'.{4}\0{4}\{"': "holds tensors without their words. Give the folder that it is in.",
    rb'\s*(?:\{\s*"|\[\s*["{\[])': "is JSON. If it belongs to a model or a saved facet, give the folder that it is in.",
    rb"PK\x03\x04": "is a zip file that cannot be read in place. Unpack it first.",
    rb"\x89HDF|PAR1|SQLite format": (
        "is an HDF5, Parquet or SQLite file. Read it with its own library and use Facet.from_vectors."
    ),
}


def refuse_mistake(head: bytes, label: str) -> None:
    """Raise if the first bytes of a file show a known kind that is not vectors."""
    for start, problem in _MISTAKES.items():
        match = re.match(start, head.removeprefix(b"\xef\xbb\xbf"), re.DOTALL)
        if match:
            if text_vectors.has_text_rows(head):  # the first word may be "<html>"
                return
            is_text = match[0].strip()[:1] in (b"<", b"v", b"{", b"[")
            raise InputError(f"{label}, line 1: the file {problem}" if is_text else f"{label} {problem}")
