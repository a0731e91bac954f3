"""From one vector file, which may be packed, to the reader that recognises it, and on to a Facet."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

from ..core.errors import InputError
from ..core.words import NgramSplitter
from ..files.messages import warn
from ..files.streams import is_zip, open_stream
from ..files.tables import PieceTable, Table, WordTable
from ..files.text import detect_encoding
from .binary_vectors import is_fasttext, is_word2vec, read_fasttext, read_word2vec
from .cache import parse_once
from .facet import Facet
from .rows import FacetOptions, Parsed, VectorRows
from .text_vectors import has_text_rows, is_text_vectors, read_text_vectors

# Each format: whether a file's first unpacked bytes are in it, and its reader. The first that fits is used.
_FORMATS = {
    "fastText model": (is_fasttext, read_fasttext),
    "word2vec binary": (is_word2vec, read_word2vec),
    "text vectors": (is_text_vectors, read_text_vectors),
}
_HEAD_BYTES = 1 << 16

SUFFIXES = re.compile(r"(?<=.)(?:\.(?:txt|vec|bin|tsv|w2v|gz|bz2|xz|zip))+\Z", re.IGNORECASE)
PLAIN_NAMES = ("model", "vectors", "embeddings")  # these give way to the name of the zip or folder that holds them

PICKLE = (
    "is a Python pickle, as gensim's save() and torch.save write. It can run code, so it is never loaded. "
    "If you trust it, load it there and export it with gensim's save_word2vec_format or with Facet.from_vectors."
)
# How the files begin that people pass by mistake, and what to do about each.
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
    rb'\s*(?:\{\s*"|\[\s*["{\[])': "is JSON. If it belongs to a model or a saved facet, give the folder that it is in.",
}


def read_vector_file(path: Path, label: str, options: FacetOptions) -> Facet:
    parsed, values = parse_once(path, options.given(), partial(_parse, path, label, options))
    for message in parsed.warnings:
        warn(f"{label}: {message}")
    name = SUFFIXES.sub("", parsed.name)
    if name in PLAIN_NAMES or not is_zip(path):
        name = SUFFIXES.sub("", Path(label).name)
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
    with open_stream(path, label, options.member) as stream:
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
