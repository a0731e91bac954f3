"""A tagging teacher's second reading of running text, in passages. The lines around a name often say what it is."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain

import numpy as np

from ...files.messages import say
from .pieces import Text, by_text, without_capitals

_PASSAGE_WORDS = 120  # a passage ends with the line that takes it over this
_RARE_SHARE = 0.002  # of the lines: a word that is in no more of them tells of a topic
# In news and abstracts, a sixth of the lines share a rare word with the next. Of distant lines, one pair in 500 does.
_LEAST_SHARING, _LEAST_RATIO, _FEWEST_PAIRS = 0.03, 5, 10
_MOST_CHANGED = 1 / 3  # RoBERTa changes 0.05 on CoNLL-2003, and 0.13 on NCBI


def is_running_text(texts: Sequence[Text]) -> bool:
    """Whether a line is about the same things as the next. Among unrelated lines, a teacher tags worse than without."""
    lines_with = Counter(chain.from_iterable(map(set, texts)))
    most_lines = max(2, _RARE_SHARE * len(texts))
    rare = [{word for word in text if lines_with[word] <= most_lines} for text in texts]
    initials = [text[0][0].lower() for text in texts]  # in a sorted file, neighbours are alike and yet unrelated

    def sharing(distance: int) -> int:
        pairs = ((row - distance, row) for row in range(len(texts)))
        return sum(initials[one] != initials[other] and not rare[one].isdisjoint(rare[other]) for one, other in pairs)

    return sharing(1) > max(_LEAST_RATIO * sharing(len(texts) // 2), _LEAST_SHARING * len(texts), _FEWEST_PAIRS)


def joined(texts: Sequence[Text]) -> list[Text]:
    """Passages of whole texts, in order. Headlines lose their capitals first, as they can't be told afterwards."""
    passages: list[list[str]] = [[]]
    for text in texts:
        if len(passages[-1]) > _PASSAGE_WORDS:
            passages.append([])
        passages[-1] += without_capitals(text)
    return list(map(tuple, passages))


def mean_of_readings(alone: list[np.ndarray], in_passages: list[np.ndarray]) -> list[np.ndarray]:
    """Each text's logits (words, labels), from its own and those of the passages."""
    first, second = np.concatenate(alone), np.concatenate(in_passages)
    tags = first.argmax(axis=1)
    telling = len(tags) - np.bincount(tags).max()  # the words without the commonest tag, which is usually O
    if np.sum(tags != second.argmax(axis=1)) > _MOST_CHANGED * telling:
        say("The teacher tags passages very differently from the single lines that it knows, so only the lines count.")
        return alone
    return by_text((first + second) / 2, alone)
