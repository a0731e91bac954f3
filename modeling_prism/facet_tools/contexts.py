"""The notions of context that words are counted in."""

import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from scipy.sparse import csr_array, vstack
from tqdm import tqdm

from ..core.errors import InputError
from ..files.tables import chunks
from .tokens import ABSENT, Segment, Tokens

# Substitute contexts (Yatbaz, Sert and Yuret 2012; Melamud et al. 2016): the words that could stand in a word's place.
# An n-gram model gives each candidate the probability of the line with that candidate put in. A position adds the
# shares of its best few candidates to its word's counts.


ORDER = 3
DISCOUNT = 0.75  # Kneser-Ney's usual one
BEST = 10  # substitutes kept at a position
CANDIDATES = 10_000  # only the most frequent words are tried, since a position costs time for each
MOST_POSITIONS = 200  # sampled from each word's occurrences
_MOST_SYMBOLS = 2_000_000  # so that a trigram's key fits in 64 bits; rarer words are unknown to the model
_STRETCH = 256  # symbols that go to one half of the corpus, before the next go to the other
_BYTES_PER_POSITION = 100
_BATCH = 128


class WeightedNgrams(NamedTuple):
    """The seen n-grams of one length, as sorted keys whose digits are their symbols, and a weight for each."""

    keys: np.ndarray
    weights: np.ndarray


def kneser_ney(text: np.ndarray, symbols: int) -> list[WeightedNgrams]:
    """An interpolated Kneser-Ney model, in which a text's log probability is the sum of its seen n-grams' weights.

    The weight of the n-gram `h w` is what it adds to backing off, `log p(w | h) - log(gamma(h) p(w | shorter h))`,
    plus its own `log gamma`, which the next word pays. The text is read as a ring, so that every history is an n-gram.
    """
    keys = np.zeros(len(text), dtype=np.int64)
    for place in range(ORDER):
        keys = keys * symbols + np.roll(text, -place)
    counted = [np.unique(keys, return_counts=True)]
    for length in range(ORDER - 1, 0, -1):  # a shorter n-gram counts the distinct words that it follows
        counted.insert(0, np.unique(counted[0][0] % symbols**length, return_counts=True))

    counts: np.ndarray = np.ones(symbols)  # one more each, for the words that the text lacks
    counts[counted[0][0]] += counted[0][1]
    probabilities = counts / counts.sum()
    model = [WeightedNgrams(np.arange(symbols), np.log(probabilities))]
    for length, (keys, counts) in enumerate(counted[1:], 2):
        shorter = model[-1]
        histories, history_of = np.unique(keys // symbols, return_inverse=True)
        totals = np.bincount(history_of, weights=counts)
        gammas = DISCOUNT * np.bincount(history_of) / totals
        backed_off = gammas[history_of] * probabilities[np.searchsorted(shorter.keys, keys % symbols ** (length - 1))]
        probabilities = (counts - DISCOUNT) / totals[history_of] + backed_off
        shorter.weights[np.searchsorted(shorter.keys, histories)] += np.log(gammas)
        model.append(WeightedNgrams(keys, np.log(probabilities / backed_off)))
    return model


class SubstituteScorer:
    """Scores the first `candidates` symbols in a gap, up to a constant for each gap.

    A pattern is an n-gram with a hole, such as `the _ of`. Its row of one sparse matrix holds the weights of the
    n-grams that fill the hole. A gap lies in one pattern of each shape, and its scores are the sum of those rows.
    """

    def __init__(self, model: list[WeightedNgrams], symbols: int, candidates: int) -> None:
        self._symbols = symbols
        self._unigrams = model[0].weights[:candidates].astype(np.float32)
        self._patterns: dict[tuple[int, int], np.ndarray] = {}  # by the shape: the length, and the place of the hole
        matrices = []
        for length, (keys, weights) in enumerate(model[1:], 2):
            for hole in range(length):
                unit = symbols ** (length - 1 - hole)
                fillers = keys // unit % symbols
                tried = fillers < candidates
                patterns, rows = np.unique((keys - fillers * unit)[tried], return_inverse=True)
                patterns = np.append(patterns, np.iinfo(np.int64).max)  # an empty last row, for unseen patterns
                cells = (rows.astype(np.int32), fillers[tried].astype(np.int32))
                matrices.append(csr_array((weights[tried].astype(np.float32), cells), (len(patterns), candidates)))
                self._patterns[length, hole] = patterns
        self._matrix = vstack(matrices, format="csr")

    def __call__(self, windows: np.ndarray) -> np.ndarray:
        """(gaps, candidates) from (gaps, 2 ORDER - 1) symbols. The one in the middle is ignored."""
        rows, first_row = [], 0
        for (length, hole), patterns in self._patterns.items():
            units = self._symbols ** np.arange(length - 1, -1, -1)
            units[hole] = 0
            start = ORDER - 1 - hole
            keys = windows[:, start : start + length] @ units
            found = np.searchsorted(patterns, keys)
            rows.append(first_row + np.where(patterns[found] == keys, found, len(patterns) - 1))
            first_row += len(patterns)
        picked = self._matrix[np.column_stack(rows).ravel()]
        # Each gap's rows are joined into one, whose repeated columns toarray adds up.
        joined = (picked.data, picked.indices, picked.indptr[:: len(rows)])
        scores = csr_array(joined, shape=(len(windows), len(self._unigrams))).toarray()
        scores += self._unigrams
        return scores


def count_substitutes(tokens: Tokens, room: int) -> csr_array:
    """(words, candidates). Each half of the corpus is scored by a model of the other, since its own would recite it."""
    words = min(len(tokens.words), _MOST_SYMBOLS)
    candidates = min(words, CANDIDATES)
    text = _symbols(tokens, words, limit=room // _BYTES_PER_POSITION)
    windows = sliding_window_view(text, 2 * ORDER - 1)
    middles = windows[:, ORDER - 1]
    places = np.flatnonzero(middles < words)
    chances = MOST_POSITIONS / np.bincount(middles[places])[middles[places]]
    places = places[np.random.default_rng(0).random(len(places)) < chances]

    half_of = np.arange(len(text)) // min(_STRETCH, len(text) // 2) % 2 == 1
    counts = csr_array((len(tokens.words), candidates), dtype=np.float32)
    for half in (False, True):
        scorer = SubstituteScorer(kneser_ney(text[half_of != half], words + 2), words + 2, candidates)
        scored = places[half_of[places + ORDER - 1] == half]
        if len(scored):
            shares, columns = map(np.concatenate, zip(*_best(scorer, windows, scored), strict=True))
            rows = np.repeat(middles[scored], columns.shape[1])
            counts += csr_array((shares.ravel(), (rows, columns.ravel())), shape=counts.shape)
    return counts


def _best(scorer: SubstituteScorer, windows: np.ndarray, places: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each batch of places, the shares and the numbers of their best substitutes."""
    for part in tqdm(list(chunks(len(places), _BATCH)), "Substituting", leave=False, disable=None):
        scores = torch.from_numpy(scorer(windows[places[part]]))
        best = scores.topk(min(BEST, scores.shape[1]))
        yield best.values.softmax(dim=1).numpy(), best.indices.int().numpy()


def _symbols(tokens: Tokens, words: int, limit: int) -> np.ndarray:
    """The corpus, with `words` for a rare word, and enough of `words + 1` around a line that no n-gram spans two."""
    if tokens.length > limit:
        warnings.warn(
            f"Substitutes come from the first {limit / tokens.length:.0%} of the corpus, which is what the memory "
            "budget allows. Raise it to use more.",
            stacklevel=2,
        )
    segment = next(tokens.segments(limit))
    unknown, boundary = words, words + 1
    is_end = np.diff(segment.lines, prepend=0) > 0
    text = np.where((segment.words == ABSENT) | (segment.words >= words), unknown, segment.words)
    text[is_end] = boundary
    return np.pad(np.repeat(text, np.where(is_end, ORDER - 1, 1)), ORDER - 1, constant_values=boundary)


# Notions of context. To add one, write a `Window`, a `Relation` or an `Inferred`, and list it in `CONTEXTS`.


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
