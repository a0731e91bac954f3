"""The vectors of a spaCy pipeline, read from its files without importing spaCy."""

import warnings
from importlib.util import find_spec
from pathlib import Path

import msgpack
import numpy as np

from ...core.errors import InputError
from ...core.tables import WordTable
from ..facet import Facet
from .folder import Folder, first_words
from .options import FacetOptions
from .spacy_keys import SYMBOLS, hash_words
from .spacy_norms import keyed_by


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


def recognises(folder: Folder) -> bool:
    return folder.has("meta.json") and "lang" in folder.json("meta.json")


def read(folder: Folder, options: FacetOptions) -> Facet:
    meta = folder.json("meta.json")
    package = f"{meta['lang']}_{meta.get('name')}"
    inner = f"{package}-{meta.get('version')}"  # where a package keeps its pipeline
    vocab = f"{inner}/vocab" if folder.has(f"{inner}/meta.json") else "vocab"
    settings = folder.json(f"{vocab}/vectors.cfg") if folder.find(f"{vocab}/vectors.cfg") else {}
    if settings.get("mode") == "floret":
        raise InputError(
            f"{folder.label} has floret vectors, which list no words and cannot be read. "
            "Use fastText's .bin file for that language, or a transformer."
        )
    keys, rows = _read_keys(folder, f"{vocab}/key2row")
    if not len(keys):
        raise InputError(
            f"The spaCy pipeline {folder.label} has no word vectors. Use one that ends in _md or _lg, "
            "such as en_core_web_lg."
        )
    table = folder.table(f"{vocab}/vectors", folder.map_npy(f"{vocab}/vectors"))
    if rows.min() < 0 or rows.max() >= len(table):
        raise folder.damaged(f"{vocab}/key2row", f"it names rows outside the table's {len(table):,}")

    words, named = _name_keys(folder, f"{vocab}/strings.json", keys)
    if not named.all():
        warnings.warn(f"{folder.label}: left out {(~named).sum():,} vectors whose words are not stored.", stacklevel=2)
    listed = keyed_by(settings.get("attr"), WordTable(words, table, rows[named]), folder, vocab)
    listed = first_words(listed, options.limit)
    name = folder.name if meta.get("name") in (None, "pipeline") else package
    return Facet(name, word_table=listed, origin={key: meta[key] for key in ("license", "version") if meta.get(key)})


def _read_keys(folder: Folder, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The keys and their rows. The keys' order, not the rows', is that of frequency."""
    packed = folder.file(name).read_bytes()
    try:
        key2row = msgpack.unpackb(packed, strict_map_key=False)
        return np.fromiter(key2row.keys(), dtype=np.uint64), np.fromiter(key2row.values(), dtype=np.int64)
    except (ValueError, TypeError, AttributeError, OverflowError, msgpack.UnpackException) as error:
        raise folder.damaged(name, repr(error)) from error


def _name_keys(folder: Folder, name: str, keys: np.ndarray) -> tuple[list[str], np.ndarray]:
    """The words of the keys that have one, and a mask of those keys."""
    strings = folder.json(name, list)
    if set(map(type, strings)) - {str}:
        raise folder.damaged(name, "it holds more than strings")
    symbols = set(SYMBOLS.values())
    strings = [string for string in strings if string not in symbols]
    known = np.concatenate([hash_words(strings), np.fromiter(SYMBOLS, dtype=np.uint64)])
    strings += SYMBOLS.values()
    order = np.argsort(known)
    places = order[np.searchsorted(known[order], keys).clip(max=len(known) - 1)]
    named = known[places] == keys
    if not named.any():
        raise folder.damaged(name, "it has none of the vectors' words")
    return [strings[place] for place in places[named].tolist()], named
