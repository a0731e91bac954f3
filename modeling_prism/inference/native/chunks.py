"""A hash table in compiled code, from each chunk of text to its words. A known word then costs no Python object.

A chunk is a line break, or what lies between spaces and line breaks. The table only remembers: `WordFinder` cuts.
"""

import secrets
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import int32, int64, uint64

from .simd import compiled, inlined, reads, writes

LONGEST_TEXT = 2**19  # characters. The chunks of any such text fit in an empty table

_BUCKET_BITS = 19
_MOST_CHUNKS = 300_000
_POOL_SIZE = 2**22
_SPACE, _LINE_BREAK = ord(" "), ord("\n")
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)

Array = np.ndarray


@inlined
def _next_chunk(buckets: Array, pool: Array, codes: Array, start: int) -> Any:
    """The start and end of the first chunk from `start` on, and the bucket that has it, or the empty one that will."""
    while start < len(codes) and codes[uint64(start)] == _SPACE:
        start += 1
    end, mixed = start, uint64(pool[0])
    while end < len(codes):
        code = codes[uint64(end)]
        if code == _SPACE or (code == _LINE_BREAK and end > start):
            break
        mixed = (mixed ^ (mixed >> uint64(32)) ^ uint64(code)) * _MULTIPLIER
        end += 1
        if code == _LINE_BREAK:
            break
    bucket = mixed >> uint64(64 - _BUCKET_BITS)
    while buckets[bucket]:
        entry = buckets[bucket]
        if pool[uint64(entry)] == end - start:
            differences = 0
            for place in range(end - start):
                differences |= pool[uint64(entry + 2 + place)] ^ codes[uint64(start + place)]
            if not differences:
                break
        bucket = (bucket + uint64(1)) % uint64(2**_BUCKET_BITS)
    return start, end, bucket


@compiled(reads(int32), reads(int32), reads(int32), writes(int64, 2), writes(int32))
def _find(buckets: Array, pool: Array, codes: Array, words: Array, unknown: Array) -> tuple[int, int]:
    """Write the known chunks' `words`, and the `unknown` chunks with a space after each. Give both sizes."""
    count = size = end = 0
    while True:
        start, end, bucket = _next_chunk(buckets, pool, codes, end)
        if start == end:
            return count, size
        entry = buckets[bucket]
        if entry:
            first = entry + 2 + end - start
            for place in range(first, first + 3 * pool[uint64(entry + 1)], 3):
                words[0, uint64(count)] = pool[uint64(place)]
                words[1, uint64(count)] = start + pool[uint64(place + 1)]
                words[2, uint64(count)] = start + pool[uint64(place + 2)]
                count += 1
        else:
            for place in range(start, end):
                unknown[size] = codes[place]
                size += 1
            unknown[size] = _SPACE
            size += 1


# It keeps the GIL, so that a fork never copies half of an entry.
@compiled(writes(int32), writes(int32), reads(int32), reads(int64, 2), nogil=False)
def _add(buckets: Array, pool: Array, codes: Array, words: Array) -> None:
    word = end = 0
    while True:
        start, end, bucket = _next_chunk(buckets, pool, codes, end)
        if start == end:
            return
        entry = pool[1]
        place = entry + 2
        for code in codes[start:end]:
            pool[place] = code
            place += 1
        first_word = word
        while word < words.shape[1] and words[1, word] < end:
            offset = words[1, word] - start
            pool[place], pool[place + 1], pool[place + 2] = words[0, word], offset, offset + words[2, word]
            place, word = place + 3, word + 1
        pool[entry], pool[entry + 1] = end - start, word - first_word
        buckets[bucket], pool[1], pool[2] = entry, place, pool[2] + 1


def _code_points(text: str) -> Array:
    return np.frombuffer(text.encode("utf-32-le"), dtype=np.int32)


class ChunkTable:
    """Takes 18 MB at most. One thread at a time may use it.

    The pool starts with the hash's random seed, its own used size and the number of chunks. An entry is a chunk's
    length, its number of words, its code points, and each word's slot, start and end.
    """

    def __init__(self) -> None:
        self._buckets = np.zeros(2**_BUCKET_BITS, dtype=np.int32)
        self._pool = np.empty(_POOL_SIZE, dtype=np.int32)
        self._pool[:3] = secrets.randbits(31), 3, 0

    def find(self, text: str) -> tuple[Array, list[str]]:
        """The slots, starts and ends (3, words) of the words in the known chunks, and the distinct unknown chunks."""
        words, unknown = np.empty((3, len(text)), dtype=np.int64), np.empty(2 * len(text), dtype=np.int32)
        count, size = _find(self._buckets, self._pool, _code_points(text), words, unknown)
        if not size:
            return words[:, :count], []
        chunks = unknown[: size - 1].tobytes().decode("utf-32-le").split(" ")
        return words[:, :count], list(dict.fromkeys(chunks))

    def add(self, text: str, slots: Sequence[int], starts: Sequence[int], lengths: Sequence[int]) -> bool:
        """Remember the chunks of a text that has these words, or say that there is no room for them."""
        used, known = self._pool[1:3].tolist()
        chunks = text.count(" ") + 1
        if known + chunks > _MOST_CHUNKS or used + 2 * chunks + len(text) + 3 * len(slots) > _POOL_SIZE:
            return False
        _add(self._buckets, self._pool, _code_points(text), np.array([slots, starts, lengths], dtype=np.int64))
        return True
