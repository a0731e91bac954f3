"""A hash table in compiled code, from each chunk of text to its words. A known word then costs no Python object.

A chunk is a line break, or what lies between spaces and line breaks. The table only remembers: `WordFinder` cuts.

Its pool starts with the hash's random seed, its own used size and the number of chunks. A chunk's entry there is its
length, the range of the pool that holds its words, and its code points. A word is its slot, its start and its end.
"""

import secrets
from codecs import utf_32_le_decode, utf_32_le_encode
from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np
from numba import int32, int64, uint64

from ...data.patterns import WordFinder
from .simd import compiled, inlined, prefetch, reads, writes

LONGEST_TEXT = 2**19  # characters. The chunks of any such text fit in an empty table

_BUCKET_BITS = 19
_POOL_SIZE = 2**22
_SEED, _USED, _COUNT = range(3)  # the pool's first places
_LENGTH, _FIRST_WORD, _END_OF_WORDS, _CODES = range(4)  # an entry's
_SPACE, _LINE_BREAK = ord(" "), ord("\n")
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_AHEAD = 8  # chunks. A rare one's entry is in main memory, and is asked for so much earlier

Array = np.ndarray


@inlined
def _hash_chunks(codes: Array, seed: int, chunks: Array) -> int:
    """Write each chunk's start, end and first bucket, and give their number."""
    count = end = 0
    while end < len(codes):
        start, first = end, codes[uint64(end)]
        end += 1
        if first == _SPACE:
            continue
        mixed = (uint64(seed) ^ uint64(first)) * _MULTIPLIER
        while first != _LINE_BREAK and end < len(codes):
            code = codes[uint64(end)]
            if code in (_SPACE, _LINE_BREAK):
                break
            mixed = (mixed ^ (mixed >> uint64(32)) ^ uint64(code)) * _MULTIPLIER
            end += 1
        chunks[count, 0], chunks[count, 1] = start, end
        chunks[count, 2] = mixed >> uint64(64 - _BUCKET_BITS)
        count += 1
    return count


@inlined
def _probe(buckets: Array, pool: Array, chunk: Array, bucket: int) -> int:
    """From this bucket on, the one that has the chunk, or else the empty one that will."""
    while buckets[bucket]:
        entry = buckets[bucket]
        if pool[entry + _LENGTH] == len(chunk):
            differences = 0
            for place in range(len(chunk)):
                differences |= pool[uint64(entry + _CODES + place)] ^ chunk[place]
            if not differences:
                break
        bucket = (bucket + 1) % 2**_BUCKET_BITS
    return bucket


@compiled(writes(int32), writes(int32), reads(int32), writes(int32, 2), writes(int32))
def _enter(buckets: Array, pool: Array, codes: Array, chunks: Array, new: Array) -> tuple[int, int]:
    """Write each chunk's start, end and entry, and the `new` chunks with a space after each. Give both sizes.

    A new chunk gets an entry that has no words yet. The sizes are -1 if the pool may not hold them all.
    """
    count, size = _hash_chunks(codes, pool[_SEED], chunks), 0
    for number in range(count):
        prefetch(buckets, (chunks[min(number + 2 * _AHEAD, count - 1), 2],))
        prefetch(pool, (buckets[chunks[min(number + _AHEAD, count - 1), 2]],))
        chunk = codes[chunks[number, 0] : chunks[number, 1]]
        bucket = _probe(buckets, pool, chunk, chunks[number, 2])
        if not buckets[bucket]:
            entry = pool[_USED]
            if entry + _CODES + len(chunk) + 3 * (size + len(chunk)) > len(pool):  # each character may be a word
                return -1, -1
            if pool[_COUNT] == len(buckets) * 5 // 8:
                return -1, -1
            buckets[bucket] = entry
            pool[_USED] += _CODES + len(chunk)
            pool[_COUNT] += 1
            pool[entry + _LENGTH], pool[entry + _FIRST_WORD] = len(chunk), 0
            for place, code in enumerate(chunk):
                pool[entry + _CODES + place] = new[size + place] = code
            new[size + len(chunk)] = _SPACE
            size += len(chunk) + 1
        chunks[number, 2] = buckets[bucket]
    return count, size


@inlined
def _add_words(pool: Array, entry: int, spellings: Array, slots: Array, word: int, letter: int) -> Any:
    """Give an entry its words, from `slots[word]` and `spellings[letter]` on, and say where the next entry's begin."""
    used = pool[entry + _FIRST_WORD] = pool[_USED]
    place = 0
    while place < pool[entry + _LENGTH] and word < len(slots):
        if pool[entry + _CODES + place] != spellings[letter]:  # no word starts with what may lie between two words
            place += 1
            continue
        pool[used], pool[used + 1] = slots[word], place
        while spellings[letter] != _SPACE:
            place, letter = place + 1, letter + 1
        pool[used + 2] = place
        used, word, letter = used + 3, word + 1, letter + 1
    pool[_USED] = pool[entry + _END_OF_WORDS] = used
    return word, letter


@compiled(writes(int32), reads(int32, 2), reads(int32), reads(int64), writes(int64, 2))
def _expand(pool: Array, chunks: Array, spellings: Array, slots: Array, words: Array) -> int:
    """Write the chunks' words, and count them. New chunks' words have these `slots`, and space-ended `spellings`."""
    count = word = letter = 0
    for number in range(len(chunks)):
        prefetch(pool, (pool[chunks[min(number + _AHEAD, len(chunks) - 1), 2] + _FIRST_WORD],))
        start, entry = chunks[number, 0], chunks[number, 2]
        if not pool[entry + _FIRST_WORD]:
            word, letter = _add_words(pool, entry, spellings, slots, word, letter)
        for place in range(pool[entry + _FIRST_WORD], pool[entry + _END_OF_WORDS], 3):
            words[0, count] = pool[place]
            words[1, count] = start + pool[place + 1]
            words[2, count] = start + pool[place + 2]
            count += 1
    return count


def _code_points(text: str) -> Array:
    return np.frombuffer(utf_32_le_encode(text)[0], np.int32)  # `text.encode` would look the codec up each time


_NO_CODES, _NO_SLOTS = _code_points(""), np.empty(0, dtype=np.int64)


class ChunkTable:
    """Takes 18 MB at most. One thread at a time may use it, and must drop it if `find` fails or gives None."""

    def __init__(self) -> None:
        self._buckets = np.zeros(2**_BUCKET_BITS, dtype=np.int32)
        self._pool = np.empty(_POOL_SIZE, dtype=np.int32)
        self._pool[:3] = secrets.randbits(31), 3, 0

    def find(self, text: str, finder: WordFinder, slots_of: Callable[[list[str]], Array | None]) -> Any:
        """The slots, the starts and the ends of a text's words. None if the table is full, or `slots_of` says so."""
        chunks = np.empty((len(text), 3), np.int32)
        new = np.empty(2 * len(text), np.int32)
        count, size = _enter(self._buckets, self._pool, _code_points(text), chunks, new)
        if count < 0:
            return None
        spellings, slots = _NO_CODES, _NO_SLOTS
        if size:
            new_chunks = utf_32_le_decode(new[: size - 1].data)[0].split(" ")
            new_words = list(chain.from_iterable(finder.cut(new_chunks)))
            new_slots = slots_of(new_words)
            if new_slots is None:
                return None
            spellings, slots = _code_points(" ".join(new_words) + " "), new_slots
        words = np.empty((3, len(text)), np.int64)
        count = _expand(self._pool, chunks[:count], spellings, slots, words)
        return words[0, :count], words[1, :count], words[2, :count]
