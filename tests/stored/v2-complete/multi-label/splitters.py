"""Splitters cut a word into pieces, which are rows of a subword facet's table. Needs no torch.

To add a kind, write a class with the methods of `Splitter` and list it in `SPLITTERS`.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
from tokenizers import Tokenizer

from .errors import check_choice

_LONGEST_ACRONYM = 3  # letters. A vocabulary has pieces for most that are this short
_PRINTABLE_ASCII = re.compile("[!-~]+")
_BERT_CHUNKS = re.compile("[A-Za-z0-9]+|.")
_BYTE_LEVEL_CHUNKS = re.compile("'(?:[stmd]|re|ve|ll)|Ġ?[A-Za-z]+|Ġ?[0-9]+|Ġ?[^A-Za-z0-9]+")  # Ġ stands for a space


class AsciiShortcut(NamedTuple):
    """What normalising and pre-tokenising come to for a word in ASCII. In full they take most of a new word's time.

    inference/native/c/pieces.c does the same for the native engine, `title_caps` included.
    """

    chunks: re.Pattern[str]
    mark: str
    lowercase: bool


class Splitter(Protocol):
    kind: ClassVar[str]

    @property
    def size(self) -> int:
        """The number of rows that the pieces index."""

    @property
    def words(self) -> list[str]:
        """The whole words that have a row of their own, in row order."""

    def split(self, words: Sequence[str]) -> list[list[int]]:
        """The rows of each word. A word may have none."""

    def prune(self, max_words: int, used: np.ndarray) -> tuple["Splitter", np.ndarray]:
        """A splitter that keeps the rows `used` and what the first words need, and its rows in the old table."""

    def to_dict(self) -> dict[str, Any]:
        """The constructor's keywords, as JSON."""


class TokenizerSplitter:
    """The pieces of a `tokenizers` tokenizer, for a transformer's input table or a static model.

    Args:
        tokenizer: the parsed `tokenizer.json`.
        prefix: put before each word. Byte-level vocabularies such as RoBERTa's mark a word's start with a space.
        title_caps: title-case all-capital words of over three letters, which otherwise fall apart into single letters.
        skip: rows to leave out, such as the unknown piece of a model that ignores it.
    """

    kind: ClassVar[str] = "tokenizer"

    def __init__(
        self, *, tokenizer: dict[str, Any], prefix: str = "", title_caps: bool = False, skip: Sequence[int] = ()
    ) -> None:
        self._backend = Tokenizer.from_str(json.dumps(tokenizer))
        self._backend.no_padding()
        self._backend.no_truncation()
        self._backend.encode_special_tokens = True
        self.prefix, self.title_caps, self.skip = prefix, title_caps, frozenset(skip)
        listed = tokenizer["model"]["vocab"]  # the backend's get_vocab is slow enough to delay a first answer
        last = max(listed.values(), default=-1) if isinstance(listed, dict) else len(listed) - 1
        self._model = self._backend.model
        self.shortcut = _ascii_shortcut(tokenizer, prefix)
        self.size = max([last, *self._backend.get_added_tokens_decoder()]) + 1

    def __reduce__(self) -> tuple[Any, ...]:
        return splitter_from_dict, (splitter_to_dict(self),)  # a pickled Tokenizer forgets encode_special_tokens

    @cached_property
    def words(self) -> list[str]:
        texts = [text.strip() for text in self._backend.decode_batch([[row] for row in range(self.size)])]
        return [text for row, (text, rows) in enumerate(zip(texts, self.split(texts), strict=True)) if rows == [row]]

    def split(self, words: Sequence[str]) -> list[list[int]]:
        if self.title_caps:
            words = [word.title() if len(word) > _LONGEST_ACRONYM and word.isupper() else word for word in words]
        bags = [self._pieces(word) for word in words]
        return [[row for row in bag if row not in self.skip] for bag in bags] if self.skip else bags

    def _pieces(self, word: str) -> list[int]:
        if self.shortcut is not None and word.isascii():
            chunk_pattern, mark, lowercase = self.shortcut
            marked = mark + (word.lower() if lowercase else word)
            if word.isalpha():  # most words, and one chunk
                return [piece.id for piece in self._model.tokenize(marked)]
            if _PRINTABLE_ASCII.fullmatch(word):
                return [piece.id for chunk in chunk_pattern.findall(marked) for piece in self._model.tokenize(chunk)]
        return self._backend.encode(self.prefix + word, add_special_tokens=False).ids if word else []

    def prune(self, max_words: int, used: np.ndarray) -> tuple[Splitter, np.ndarray]:
        return self, np.arange(self.size)  # any piece may be needed to spell an unseen word

    def to_dict(self) -> dict[str, Any]:
        tokenizer = json.loads(self._backend.to_str())
        merges = tokenizer["model"].get("merges")
        if merges and not any(" " in part or part.startswith("#version") for pair in merges for part in pair):
            tokenizer["model"]["merges"] = list(map(" ".join, merges))  # this form loads faster than pairs do
        return {
            "tokenizer": tokenizer,
            "prefix": self.prefix,
            "title_caps": self.title_caps,
            "skip": sorted(self.skip),
        }


def _ascii_shortcut(tokenizer: dict[str, Any], prefix: str) -> AsciiShortcut | None:
    """The shortcut for BERT's and GPT-2's kinds of tokenizer, and None for any other."""
    if not all(token["special"] for token in tokenizer.get("added_tokens") or ()):
        return None
    normalizer, pre_tokenizer = tokenizer.get("normalizer"), tokenizer.get("pre_tokenizer") or {}
    if normalizer is not None and normalizer.get("type") != "BertNormalizer":
        return None
    lowercase = normalizer is not None and normalizer["lowercase"]
    if pre_tokenizer.get("type") == "BertPreTokenizer" and prefix in ("", " "):
        return AsciiShortcut(_BERT_CHUNKS, "", lowercase)
    if pre_tokenizer.get("type") == "ByteLevel" and pre_tokenizer.get("use_regex", True) and prefix == " ":
        return AsciiShortcut(_BYTE_LEVEL_CHUNKS, "Ġ", lowercase)
    return None


@dataclass(frozen=True, kw_only=True, eq=False)
class NgramSplitter:
    """fastText's pieces (Bojanowski et al. 2017): the word, if it is listed, and its hashed character n-grams.

    The table holds a row for each of `words`, then one for each bucket. Once pruned, it has only the buckets
    in `kept`, in that order, and n-grams that fall into another are left out.
    """

    kind: ClassVar[str] = "ngrams"

    words: list[str]
    min_n: int
    max_n: int
    buckets: int
    kept: list[int] | None = None

    @property
    def size(self) -> int:
        return len(self.words) + (self.buckets if self.kept is None else len(self.kept))

    @cached_property
    def _word_rows(self) -> dict[str, int]:
        return dict(zip(reversed(self.words), range(len(self.words) - 1, -1, -1), strict=True))

    @cached_property
    def _bucket_rows(self) -> dict[int, int]:
        return {bucket: row for row, bucket in enumerate(self.kept or (), len(self.words))}

    def _hashed(self, word: str) -> Iterator[int]:
        """FNV-1a over each n-gram's UTF-8 bytes, which fastText reads as signed."""
        if not self.buckets or word in ("", "</s>"):
            return
        characters = [[byte | 0xFFFFFF00 if byte > 127 else byte for byte in c.encode()] for c in f"<{word}>"]
        for start in range(len(characters)):
            state = 2166136261
            for n, character in enumerate(characters[start : start + self.max_n], 1):
                for byte in character:
                    state = ((state ^ byte) * 16777619) & 0xFFFFFFFF
                if n >= self.min_n and (n > 1 or 0 < start < len(characters) - 1):
                    yield state % self.buckets

    def _rows(self, word: str) -> list[int]:
        own = [self._word_rows[word]] if word in self._word_rows else []
        if self.kept is None:
            return own + [len(self.words) + bucket for bucket in self._hashed(word)]
        return own + [self._bucket_rows[bucket] for bucket in self._hashed(word) if bucket in self._bucket_rows]

    def split(self, words: Sequence[str]) -> list[list[int]]:
        return [self._rows(word) for word in words]

    def prune(self, max_words: int, used: np.ndarray) -> tuple[Splitter, np.ndarray]:
        keep = np.zeros(self.size, dtype=bool)
        keep[used] = True
        listed = len(self.words)
        for row in keep_first(keep[:listed], max_words):
            keep[self._rows(self.words[row])] = True
        bucket_rows = np.flatnonzero(keep[listed:])
        pruned = NgramSplitter(
            words=[self.words[row] for row in np.flatnonzero(keep[:listed])],
            min_n=self.min_n,
            max_n=self.max_n,
            buckets=self.buckets,
            kept=(bucket_rows if self.kept is None else np.asarray(self.kept)[bucket_rows]).tolist(),
        )
        return pruned, np.flatnonzero(keep)

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("words", "min_n", "max_n", "buckets", "kept")}


_LOWER, _TITLE, _ACRONYM, _UPPER, _MIXED, _CASELESS, _NO_LETTERS = range(7)


class ShapeSplitter:
    """A word's one piece is its shape: its letter case, and whether it holds a digit, a hyphen or a full stop.

    The row is `case + len(CASES) * marks`, where `marks` has a bit for each of `MARKS`, from the lowest up.
    """

    kind: ClassVar[str] = "shapes"
    CASES: ClassVar = range(_NO_LETTERS + 1)
    MARKS: ClassVar = (re.compile(r"\d"), re.compile("-"), re.compile(r"\."))

    @property
    def size(self) -> int:
        return len(self.CASES) * 2 ** len(self.MARKS)

    @property
    def words(self) -> list[str]:
        return []

    def split(self, words: Sequence[str]) -> list[list[int]]:
        return [[self.row(word)] if word else [] for word in words]

    def row(self, word: str) -> int:
        """Of a word that is not empty."""
        case = _letter_case(word)
        if word.isalpha():  # most words
            return case
        marks = sum(1 << bit for bit, mark in enumerate(self.MARKS) if mark.search(word))
        return case + len(self.CASES) * marks

    def prune(self, max_words: int, used: np.ndarray) -> tuple[Splitter, np.ndarray]:
        return self, np.arange(self.size)

    def to_dict(self) -> dict[str, Any]:
        return {}


def _letter_case(word: str) -> int:
    if word.islower():
        return _LOWER
    if word.isupper():
        return _ACRONYM if len(word) <= _LONGEST_ACRONYM else _UPPER
    if word[0].isupper():  # McDonald and Oslo-based too
        return _TITLE
    if word != word.lower():
        return _MIXED
    return _CASELESS if any(map(str.isalpha, word)) else _NO_LETTERS


def keep_first(needed: np.ndarray, limit: int) -> np.ndarray:
    """The rows that the mask `needed` marks and, up to `limit` rows in all, the first others."""
    keep = needed.copy()
    keep[np.flatnonzero(~needed)[: max(0, limit - int(needed.sum()))]] = True
    return np.flatnonzero(keep)


SPLITTERS: dict[str, type[Splitter]] = {each.kind: each for each in (TokenizerSplitter, NgramSplitter, ShapeSplitter)}


def lowest_format_version(splitters: Iterable[Splitter]) -> int:
    """Of a file that holds these. A reader of version 1 knows no shapes."""
    return 2 if any(isinstance(splitter, ShapeSplitter) for splitter in splitters) else 1


def splitter_to_dict(splitter: Splitter) -> dict[str, Any]:
    return {"kind": splitter.kind, **splitter.to_dict()}


def splitter_from_dict(saved: dict[str, Any]) -> Splitter:
    keywords = dict(saved)
    kind = keywords.pop("kind", None)
    check_choice("kind of pieces", kind, SPLITTERS)
    return SPLITTERS[kind](**keywords)
