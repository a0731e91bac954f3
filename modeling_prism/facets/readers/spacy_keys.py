"""The integer keys under which spaCy stores words, computed without importing spaCy."""

from collections.abc import Sequence

import numpy as np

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
