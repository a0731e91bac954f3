"""spaCy vectors whose keys are not words as written, but their LOWER or NORM attribute."""

import warnings

import msgpack
import numpy as np

from ...core.errors import InputError
from ...core.tables import WordTable
from .folder import Folder
from .spacy_keys import SYMBOLS, hash_words

# The norms that spaCy gives in every language, each with the spellings that have it.
_PUNCTUATION_NORMS = {
    "'s": "’s ’S",
    "'": "’ ‘ ´ `",
    '"': "” “ '' `` ´´ „ » « ‘‘ ’’",
    "?": "？",
    "!": "！",
    ",": "，",
    ";": "；",
    ":": "：",
    ".": "。 ।",
    "...": "…",
    "-": "— – -- --- ——",
    "$": "€ £ ¥ ฿ US$ C$ A$ ₺ ₹ ৳ ₩ Mex$ ₣ E£",
}


def keyed_by(attribute: object, listed: WordTable, folder: Folder, vocab: str) -> WordTable:
    """The table in which each word finds the row that spaCy gives it. `attribute` is the id in vectors.cfg."""
    name = SYMBOLS.get(attribute, attribute) if isinstance(attribute, int) else attribute
    if name in (None, "ORTH"):
        return listed
    if name not in ("LOWER", "NORM"):
        raise InputError(
            f"The vectors of {folder.label} are looked up by {name}, which needs the pipeline itself. "
            "Use vectors that are keyed by ORTH, LOWER or NORM."
        )
    norms = _norms(folder, vocab) if name == "NORM" else {}
    # A word without a norm of its own is looked up in lower case, so a key with a capital is only found as a norm.
    rows = {word: row for word, row in listed.index.items() if word == word.lower() and word not in norms}
    rows |= {word: listed.index[norm] for word, norm in norms.items() if norm in listed.index}
    if not rows:
        raise InputError(f"The vectors of {folder.label} are looked up by {name}, but no key is in lower case.")
    ordered = list(dict.fromkeys([*(word for word in listed.words if word in rows), *rows]))
    numbers = np.array([rows[word] for word in ordered], dtype=np.int64)
    return WordTable(ordered, listed.table, numbers, fallbacks=("lower", "digits"))


def _norms(folder: Folder, vocab: str) -> dict[str, str]:
    """The words whose norm is not their lower case."""
    norms = {word: norm for norm, words in _PUNCTUATION_NORMS.items() for word in words.split()}
    path = folder.find(f"{vocab}/lookups.bin")
    if path is None:
        return norms
    try:
        by_hash = dict(msgpack.unpackb(path.read_bytes(), strict_map_key=False).get("lexeme_norm", {}))
    except (ValueError, TypeError, AttributeError, msgpack.UnpackException) as error:
        raise folder.damaged(f"{vocab}/lookups.bin", repr(error)) from error

    strings = folder.json(f"{vocab}/strings.json", list)
    spellings = dict(zip(hash_words(strings).tolist(), strings, strict=True)) | SYMBOLS
    own = {spellings[key]: norm for key, norm in by_hash.items() if key in spellings}
    if len(own) < len(by_hash):
        warnings.warn(
            f"{folder.label}: {len(by_hash) - len(own):,} words have a norm but are not stored, so they are looked up "
            "in lower case.",
            stacklevel=2,
        )
    return norms | own
