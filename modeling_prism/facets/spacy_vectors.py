"""The vectors of a spaCy pipeline, read from its files without importing spaCy."""

from collections.abc import Iterable, Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import msgpack
import numpy as np

from ..core.errors import InputError
from ..files.messages import warn
from ..files.tables import WordTable
from .facet import Facet
from .folder import Folder, first_words
from .rows import FacetOptions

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


def is_spacy_pipeline(folder: Folder) -> bool:
    return folder.has("meta.json") and "lang" in folder.json("meta.json")


def read_spacy_pipeline(folder: Folder, options: FacetOptions) -> Facet:
    meta = folder.json("meta.json")
    package = f"{meta['lang']}_{meta.get('name')}"
    inner = f"{package}-{meta.get('version')}"  # where a package keeps its pipeline
    vocab = f"{inner}/vocab" if folder.has(f"{inner}/meta.json") else "vocab"
    with folder.reading(vocab):
        settings = folder.json(f"{vocab}/vectors.cfg") if folder.find(f"{vocab}/vectors.cfg") else {}
        if settings.get("mode") == "floret":
            raise InputError(
                f"{folder.label} has floret vectors, which list no words and cannot be read. "
                "Use fastText's .bin file for that language, or a transformer."
            )
        listed = _word_table(folder, vocab)
        attribute = SYMBOLS.get(settings.get("attr", 0), settings.get("attr"))
        if attribute not in (None, "ORTH"):
            listed = _keyed_by(attribute, listed, folder, vocab)
    name = folder.name if meta.get("name") in (None, "pipeline") else package
    origin = {key: meta[key] for key in ("license", "version") if meta.get(key)}
    return first_words(Facet(name, word_table=listed, origin=origin), options.limit)


def _word_table(folder: Folder, vocab: str) -> WordTable:
    """The vectors, with the words in the order of their keys, which is that of frequency."""
    key2row = _read_msgpack(folder.file(f"{vocab}/key2row"))
    if not key2row:
        raise InputError(
            f"The spaCy pipeline {folder.label} has no word vectors. Use one that ends in _md or _lg, "
            "such as en_core_web_lg."
        )
    table = folder.table(f"{vocab}/vectors", folder.map_npy(f"{vocab}/vectors"))
    words, is_named = _name_keys(folder, vocab, key2row)
    rows = np.fromiter(key2row.values(), dtype=np.int64)[is_named]
    if not words or rows.min() < 0 or rows.max() >= len(table):
        raise ValueError("its keys, words and vectors do not match")
    if not is_named.all():
        warn(f"{folder.label}: left out {(~is_named).sum():,} vectors whose words are not stored.")
    return WordTable(words, table, rows)


def _read_msgpack(path: Path) -> dict[Any, Any]:
    return msgpack.unpackb(path.read_bytes(), strict_map_key=False)


def _name_keys(folder: Folder, vocab: str, keys: Iterable[int]) -> tuple[list[str], np.ndarray]:
    """The words of those keys that have one, and a mask of those keys."""
    symbols = set(SYMBOLS.values())
    strings = [string for string in folder.json(f"{vocab}/strings.json", list) if string not in symbols]
    known = np.concatenate([hash_words(strings), np.fromiter(SYMBOLS, dtype=np.uint64)])
    strings += SYMBOLS.values()
    wanted = np.fromiter(keys, dtype=np.uint64)
    order = np.argsort(known)
    places = order.take(np.searchsorted(known[order], wanted), mode="clip")
    is_named = known[places] == wanted
    return [strings[place] for place in places[is_named].tolist()], is_named


def hash_words(words: Sequence[str]) -> np.ndarray:
    """spaCy's key for each word: MurmurHash64A of its UTF-8 bytes, done at once for all the words of one length."""
    encoded = np.array([word.encode("utf-8", "surrogatepass") for word in words], dtype=object)
    lengths = np.fromiter(map(len, encoded), dtype=np.int64, count=len(encoded))
    hashes = np.empty(len(encoded), dtype=np.uint64)
    for length in np.unique(lengths).tolist():
        alike = np.flatnonzero(lengths == length)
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


def _keyed_by(attribute: object, listed: WordTable, folder: Folder, vocab: str) -> WordTable:
    """For vectors whose keys are words' LOWER or NORM attribute, the table in which each word finds spaCy's row."""
    if attribute not in ("LOWER", "NORM"):
        raise InputError(
            f"The vectors of {folder.label} are looked up by {attribute}, which needs the pipeline itself. "
            "Use vectors that are keyed by ORTH, LOWER or NORM."
        )
    norms = _norms(folder, vocab) if attribute == "NORM" else {}
    # A word without a norm of its own is looked up in lower case, so a key with a capital is only found as a norm.
    rows = {}
    for word in dict.fromkeys([*listed.words, *norms]):
        key = norms.get(word, word.lower())
        if key in listed.index and (word in norms or word == key):
            rows[word] = listed.index[key]
    if not rows:
        raise InputError(f"The vectors of {folder.label} are looked up by {attribute}, but no key is in lower case.")
    return WordTable(list(rows), listed.table, np.array(list(rows.values())), fallbacks=("lower", "digits"))


def _norms(folder: Folder, vocab: str) -> dict[str, str]:
    """The words whose norm is not their lower case."""
    norms = {word: norm for norm, words in _PUNCTUATION_NORMS.items() for word in words.split()}
    path = folder.find(f"{vocab}/lookups.bin")
    by_key = _read_msgpack(path).get("lexeme_norm", {}) if path else {}
    words, is_named = _name_keys(folder, vocab, by_key)
    if not is_named.all():
        warn(f"{folder.label}: {(~is_named).sum():,} words with a norm are not stored, so their lower case is used.")
    return norms | dict(zip(words, compress(by_key.values(), is_named), strict=True))
