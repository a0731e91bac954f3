"""The vectors of a spaCy pipeline, read from its files without importing spaCy."""

import warnings
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import msgpack
import numpy as np

from ..core.errors import InputError
from ..files.tables import WordTable
from .facet import Facet
from .folder import Folder, first_words
from .rows import FacetOptions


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


def is_spacy_pipeline(folder: Folder) -> bool:
    return folder.has("meta.json") and "lang" in folder.json("meta.json")


def read_spacy_pipeline(folder: Folder, options: FacetOptions) -> Facet:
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


# The integer keys under which spaCy stores words, computed without importing spaCy.


# Words that are also spaCy's symbols, such as "number" and "root", are keyed by the symbol's id and not by a hash.
# Each entry is a first id and the words that take the ids from there on.
_SYMBOL_RUNS = {
    1: "IS_ALPHA IS_ASCII IS_DIGIT IS_LOWER IS_PUNCT IS_SPACE IS_TITLE IS_UPPER LIKE_URL LIKE_NUM LIKE_EMAIL "
    "IS_STOP IS_OOV_DEPRECATED IS_BRACKET IS_QUOTE IS_LEFT_PUNCT IS_RIGHT_PUNCT IS_CURRENCY",
    64: "ID ORTH LOWER NORM SHAPE PREFIX SUFFIX LENGTH CLUSTER LEMMA POS TAG DEP ENT_IOB ENT_TYPE HEAD SENT_START "
    "SPACY PROB LANG ADJ ADP ADV AUX CONJ CCONJ DET INTJ NOUN NUM PART PRON PROPN PUNCT SCONJ SYM VERB X EOL "
    "SPACE",
    380: "PERSON NORP FACILITY ORG GPE LOC PRODUCT EVENT WORK_OF_ART LANGUAGE LAW DATE TIME PERCENT MONEY QUANTITY "
    "ORDINAL CARDINAL acomp advcl advmod agent amod appos attr aux auxpass cc ccomp complm conj cop csubj "
    "csubjpass dep det dobj expl hmod hyph infmod intj iobj mark meta neg nmod nn npadvmod nsubj nsubjpass num "
    "number oprd obj obl parataxis partmod pcomp pobj poss possessive preconj prep prt punct quantmod relcl "
    "rcmod root xcomp acl ENT_KB_ID MORPH ENT_ID IDX _",
}
SYMBOLS = {key: word for first, run in _SYMBOL_RUNS.items() for key, word in enumerate(run.split(), first)}

_MULTIPLIER, _SHIFT, _SEED = np.uint64(0xC6A4A7935BD1E995), np.uint64(47), np.uint64(1)


def hash_words(words: Sequence[str]) -> np.ndarray:
    """MurmurHash64A of each word's UTF-8 bytes, done at once for all the words of one length."""
    encoded = np.array([word.encode("utf-8", "surrogatepass") for word in words], dtype=object)
    lengths = np.fromiter(map(len, encoded), dtype=np.int64, count=len(encoded))
    order = np.argsort(lengths, kind="stable")
    hashes = np.empty(len(encoded), dtype=np.uint64)
    for alike in np.split(order, np.flatnonzero(np.diff(lengths[order])) + 1) if len(order) else ():
        length = int(lengths[alike[0]])
        # Each word as blocks of 8 bytes. The last holds what is left over, padded with zeros.
        padded = encoded[alike].astype(f"S{length // 8 * 8 + 8}")
        blocks = padded.view("<u8").reshape(len(alike), -1)
        state = _SEED ^ (np.full(len(alike), length, dtype=np.uint64) * _MULTIPLIER)
        for block in blocks.T[:-1]:
            state = (state ^ _mix(block * _MULTIPLIER) * _MULTIPLIER) * _MULTIPLIER
        if length % 8:
            state = (state ^ blocks[:, -1]) * _MULTIPLIER
        hashes[alike] = _mix(_mix(state) * _MULTIPLIER)
    return hashes


def _mix(values: np.ndarray) -> np.ndarray:
    return values ^ (values >> _SHIFT)


# spaCy vectors whose keys are not words as written, but their LOWER or NORM attribute.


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
