"""Notions of context. To add one, write a `Window`, a `Relation` or an `Inferred`, and list it in `CONTEXTS`."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from ...core.errors import InputError
from .substitutes import count_substitutes
from .tokens import ABSENT, Segment, Tokens

_WIDEST = 1000


@dataclass(frozen=True)
class Window:
    """The words at each signed distance within the line, with that distance's weight. Rare words keep their place."""

    weights: dict[int, float]

    @property
    def reach(self) -> int:
        return max(map(abs, self.weights))

    @property
    def symmetric(self) -> bool:
        return all(self.weights.get(-distance) == weight for distance, weight in self.weights.items())


@dataclass(frozen=True)
class Relation:
    """A context that can be read off a stretch of the corpus.

    Args:
        pairs: for a segment, the rank of a word and an int64 name for its context, once for each occurrence.
        sparse: whether contexts rarer than the minimum count are left out, as words are.
    """

    pairs: Callable[[Segment], tuple[np.ndarray, np.ndarray]]
    trees: bool = False
    documents: bool = False
    sparse: bool = False


@dataclass(frozen=True)
class Inferred:
    """A context that a model of the whole corpus gives. `counts` makes their matrix within so many bytes."""

    counts: Callable[[Tokens, int], csr_array]


Context = Window | Relation | Inferred


def tapered(width: int, sides: tuple[int, ...] = (-1, 1)) -> Window:
    """Weights that fall from 1 to 1/width, which is what word2vec's randomly shrunk windows average to."""
    return Window({side * k: (width - k + 1) / width for side in sides for k in range(1, width + 1)})


def band(nearest: int, farthest: int) -> Window:
    return Window({side * k: 1.0 for side in (-1, 1) for k in range(nearest, farthest + 1)})


def _arcs(segment: Segment) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The dependent, the governor and the label of each arc between two listed words."""
    assert segment.heads is not None and segment.labels is not None
    at = segment.own.start + np.flatnonzero(segment.heads[segment.own])
    dependents, governors = segment.words[at], segment.words[at + segment.heads[at]]
    listed = (dependents != ABSENT) & (governors != ABSENT)
    return dependents[listed], governors[listed], segment.labels[at[listed]].astype(np.int64)


def _governor(segment: Segment) -> tuple[np.ndarray, np.ndarray]:
    dependents, governors, _ = _arcs(segment)
    return dependents, governors.astype(np.int64)


def _labeled_arcs(segment: Segment) -> tuple[np.ndarray, np.ndarray]:
    """Levy and Goldberg (2014): the word at the arc's other end, with its label and direction."""
    dependents, governors, labels = _arcs(segment)
    # A context's name has the label and the direction in its high 32 bits, and the other word in the low ones.
    upward = (2 * labels) << 32 | governors
    downward = (2 * labels + 1) << 32 | dependents
    return np.concatenate([dependents, governors]), np.concatenate([upward, downward])


def _document(segment: Segment) -> tuple[np.ndarray, np.ndarray]:
    assert segment.documents is not None
    words = segment.words[segment.own]
    return words[words != ABSENT], segment.documents[segment.own][words != ABSENT]


CONTEXTS: dict[str, Context] = {
    **{f"w{width}": tapered(width) for width in (1, 2, 5, 10, 20)},
    "left": tapered(5, (-1,)),
    "right": tapered(5, (1,)),
    "far": band(20, 30),
    "deps": Relation(_governor, trees=True),
    "deps-labeled": Relation(_labeled_arcs, trees=True, sparse=True),
    "document": Relation(_document, documents=True),
    "substitutes": Inferred(count_substitutes),
}
PAPER_WINDOWS = ("w1", "w2", "w5", "w10", "w20", "left", "right", "far")

_NUMBER = "([1-9][0-9]*)"
_FAMILIES: dict[str, Callable[..., Window]] = {
    f"w{_NUMBER}": tapered,
    f"left{_NUMBER}": lambda width: tapered(width, (-1,)),
    f"right{_NUMBER}": lambda width: tapered(width, (1,)),
    f"far{_NUMBER}-{_NUMBER}": band,
}


def find_context(name: str) -> Context:
    if name in CONTEXTS:
        return CONTEXTS[name]
    for pattern, make in _FAMILIES.items():
        match = re.fullmatch(pattern, name)
        if match:
            distances = [int(group) for group in match.groups()]
            if distances != sorted(distances) or distances[-1] > _WIDEST:
                raise InputError(f"The context {name!r} needs distances up to {_WIDEST}, the nearer one first.")
            return make(*distances)
    raise InputError(
        f"Unknown context {name!r}. Choose from: {', '.join(CONTEXTS)}, "
        "or another window written like w3, left2, right10 or far5-15."
    )
