"""From a word to its ids. Needs no torch.

A word has one input id, which is its exact match in the vocabulary or `UNK_ID`, and a bag of piece ids. Piece ids
share one range: 0 pads, the ids below the vocabulary's size are fallback words, and each piece table's rows follow.
For the `bag` encoder and for `documents`, each word also has one negative id: its hash.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from typing import Any

from .splitters import Splitter
from .words import FALLBACKS, word_hash

PAD, UNK = "[PAD]", "[UNK]"
PAD_ID, UNK_ID = 0, 1
_CACHED_WORDS = 200_000

Entry = tuple[int, list[int]]


class WordCache(dict[str, Entry]):
    """Pickles as empty, so that using a tokenizer doesn't change the hash by which `datasets.map` knows it."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return WordCache, ()


class Lookup:
    def __init__(
        self,
        *,
        word_id: Callable[[str], int | None],
        vocab_size: int,
        fallbacks: Sequence[str],
        splitters: Sequence[Splitter],
        hashes: bool,
        cache: WordCache,
    ) -> None:
        self._word_id, self._vocab_size, self._splitters = word_id, vocab_size, splitters
        self._spellings = [FALLBACKS[name] for name in fallbacks] if vocab_size > UNK_ID + 1 else []
        self._first_ids = list(accumulate((splitter.size for splitter in splitters), initial=vocab_size))
        self._hashes, self._cache = hashes, cache

    def __call__(self, words: Iterable[str]) -> dict[str, Entry]:
        """The input id and the piece ids of each distinct word, in order of first use."""
        if len(self._cache) > _CACHED_WORDS:
            self._cache.clear()
        found: dict[str, Any] = {word: self._cache.get(word) for word in dict.fromkeys(words)}
        new = [word for word, entry in found.items() if entry is None]
        entries = [self._listed(word) for word in new]
        for splitter, first in zip(self._splitters, self._first_ids, strict=False):
            for (_, bag), rows in zip(entries, splitter.split(new), strict=True):
                bag += [first + row for row in rows]
        for word, entry in zip(new, entries, strict=True):
            if self._hashes:
                entry[1].append(-word_hash(word))
            found[word] = self._cache[word] = entry
        return found

    def _find(self, word: str) -> int | None:
        found = self._word_id(word)
        return found if found is not None and UNK_ID < found < self._vocab_size else None

    def _listed(self, word: str) -> Entry:
        if (found := self._find(word)) is not None:
            return found, []
        for spelling in self._spellings:
            if (found := self._find(spelling(word))) is not None:
                return UNK_ID, [found]
        return UNK_ID, []
