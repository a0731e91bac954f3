"""The folder of the word prisms paper's code: `V.npy` beside `dictionary`, which has one word a line."""

import warnings

from ...core.errors import InputError
from ...core.tables import WordTable
from ...files.text import decode
from ..facet import Facet
from .folder import Folder
from .options import FacetOptions
from .rows import show


def recognises(folder: Folder) -> bool:
    return folder.has("V.npy") or folder.has("dictionary")


def read(folder: Folder, options: FacetOptions) -> Facet:
    words, values = _read_words(folder, options.encoding), folder.map_npy("V.npy")
    if values.shape[:1] != (len(words),):
        raise InputError(
            f"{folder.label} has {len(words):,} lines in dictionary, but V.npy has shape {values.shape}. "
            "The dictionary must have one word a line for each row."
        )
    kept: dict[str, int] = {}
    dropped = []
    for row, word in enumerate(words):
        if len(kept) == options.limit:
            break
        if not word or kept.setdefault(word, row) != row:
            dropped.append(row)
    if dropped:
        warnings.warn(
            f"{folder.label}: left out {len(dropped):,} duplicate or empty word(s), such as {show(words[dropped[0]])} "
            f"at line {dropped[0] + 1} of dictionary; the first of each was kept.",
            stacklevel=2,
        )
    words = list(kept)
    table = folder.table("V.npy", values[list(kept.values())] if dropped else values[: len(words)], words)
    return Facet(folder.name, word_table=WordTable(words, table))


def _read_words(folder: Folder, encoding: str | None) -> list[str]:
    data = folder.file("dictionary").read_bytes()
    text = decode(data, f"dictionary in {folder.label}", encoding, option="encoding=").rstrip("\r\n")
    if not text:
        return []
    return [line.rstrip("\r") for line in text.split("\n" if "\n" in text else "\r")]
