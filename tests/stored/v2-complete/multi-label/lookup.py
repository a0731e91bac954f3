"""From a word to its ids. Needs no torch.

A word has one input id, which is its exact match in the vocabulary or `UNK_ID`, and a bag of piece ids. Piece ids
share one range: 0 pads, the ids below the vocabulary's size are other spellings of the word, and each piece table's
rows follow. For the `bag` encoder and for `documents`, each word also has one negative id: its hash.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from typing import Any

from .splitters import Splitter
from .words import find_listed, plain_spelling, word_hash

PAD, UNK = "[PAD]", "[UNK]"
PAD_ID, UNK_ID = 0, 1
_CACHE_BYTES = 80 << 20  # about 200,000 ordinary words

Entry = tuple[int, list[int]]


class WordCache(dict[str, Entry]):
    """Forgets all its words when it is full.

    It pickles as empty, so that using a tokenizer doesn't change the hash by which `datasets.map` knows it.
    """

    _bytes = 0

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return WordCache, ()

    def clear(self) -> None:
        self._bytes = 0
        super().clear()

    def add(self, word: str, entry: Entry) -> None:
        size = 260 + 4 * len(word) + 40 * len(entry[1])  # the objects' own sizes, the word in UTF-32, and each id
        if self._bytes + size > _CACHE_BYTES:
            self.clear()
        if size <= _CACHE_BYTES:
            self._bytes += size
            self[word] = entry


class Lookup:
    """Threads may share one. Callers must not change the entries that it returns."""

    def __init__(
        self,
        *,
        word_id: Callable[[str], int | None],
        vocab_size: int,
        fallbacks: Sequence[str],
        splitters: Sequence[Splitter],
        hashes: bool,
        cache: WordCache | None = None,
    ) -> None:
        self._word_id, self._vocab_size, self._fallbacks = word_id, vocab_size, tuple(fallbacks)
        self._splitters, self._hashes = splitters, hashes
        self._first_ids = list(accumulate((splitter.size for splitter in splitters), initial=vocab_size))
        self.cache = WordCache() if cache is None else cache

    def __call__(self, words: Iterable[str]) -> dict[str, Entry]:
        """The input id and the piece ids of each distinct word, in order of first use."""
        found: dict[str, Any] = {word: self.cache.get(word) for word in dict.fromkeys(words)}
        new = [word for word, entry in found.items() if entry is None]
        for word, entry in zip(new, self.entries(new), strict=True):
            found[word] = entry
            self.cache.add(word, entry)
        return found

    def entries(self, words: Sequence[str]) -> list[Entry]:
        """The same for each of `words`, without the cache."""
        if self._vocab_size > UNK_ID + 1:
            entries = [self.listed(word) for word in words]
        else:
            entries = [(UNK_ID, []) for _ in words]
        plain = [word if word.isascii() else plain_spelling(word) for word in words]
        for splitter, first_id in zip(self._splitters, self._first_ids, strict=False):
            for (_, bag), rows in zip(entries, splitter.split(plain), strict=True):
                bag += [first_id + row for row in rows]
        if self._hashes:
            for (_, bag), word in zip(entries, words, strict=True):
                bag.append(-word_hash(plain_spelling(word)))
        return entries

    def _real_id(self, word: str) -> int | None:
        found = self._word_id(word)
        return found if found is not None and UNK_ID < found < self._vocab_size else None

    def listed(self, word: str) -> Entry:
        """The entry as far as the vocabulary decides it."""
        listed = find_listed(word, self._real_id, self._fallbacks)
        if listed is None:
            return UNK_ID, []
        spelling, number = listed
        # `pipeline()` shows the vocabulary's spelling of an input id, and the user's own for [UNK].
        return (number, []) if spelling == word else (UNK_ID, [number])
