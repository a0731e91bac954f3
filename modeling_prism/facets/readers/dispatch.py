"""From a file, a folder or a zip to the reader that recognises it, and on to a Facet."""

import re
import warnings
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from ...core.errors import InputError
from ...core.splitters import NgramSplitter
from ...core.tables import PieceTable, Table, WordTable
from ...files.hub import list_hub_files
from ...files.streams import choose_member, is_zip, open_stream
from ...files.text import detect_encoding
from ..cache import parse_once
from ..facet import Facet
from . import FILE_READERS, FOLDER_READERS, glove_binary
from .folder import Folder
from .mistakes import refuse_mistake
from .options import FacetOptions
from .rows import Parsed, UndecodableWordsError, VectorRows
from .zipped_folder import find_zipped_folder, unpacked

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
    if glove_binary.is_vectors_file(path):
        options.allow_only(FOLDER_READERS["GloVe binary"].options, label, "GloVe binary")
        name = path.resolve().parent.name if name in _PLAIN_NAMES else name
        facet = glove_binary.read(Folder(path.parent, str(Path(label).parent), name), options, path.name)
        facet.origin["format"] = "GloVe binary"
        return facet
    root = find_zipped_folder(path, label, options.member) if is_zip(path) else None
    if root is not None:
        with unpacked(path, label, root) as folder:
            return read_folder(Folder(folder, label, root.name or name), replace(options, member=None))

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


def _parse(path: Path, label: str, options: FacetOptions, sink: BinaryIO) -> Parsed:
    """Words are UTF-8, of which a few may be broken. Only when most are does it show that the file is not."""
    try:
        return _parse_as(path, label, options, sink)
    except UndecodableWordsError as error:
        if options.encoding is not None or not path.is_file() or detect_encoding(error.words) != "cp1252":
            raise
        place = error.place
    sink.seek(0)
    sink.truncate()
    parsed = _parse_as(path, label, replace(options, encoding="cp1252"), sink)
    parsed.warnings.append(
        f"{place} is not UTF-8, so the words were read as Windows-1252 (cp1252). "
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
