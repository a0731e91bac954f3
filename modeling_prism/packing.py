"""Laying texts of any lengths out as rectangles for a recurrent network, with little padding. Needs no torch."""

from collections.abc import Iterator

import numpy as np

_GROUP_TEXTS, _GROUP_WORDS = 256, 16384


def length_groups(lengths: np.ndarray) -> Iterator[np.ndarray]:
    """The numbers of the texts that are not empty, longest first, in groups that are small once padded."""
    texts = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    while len(texts):
        count = min(_GROUP_TEXTS, max(1, _GROUP_WORDS // lengths[texts[0]]))
        yield texts[:count]
        texts = texts[count:]
