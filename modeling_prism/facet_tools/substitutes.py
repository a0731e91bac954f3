"""Substitute contexts (Yatbaz, Sert and Yuret 2012; Melamud et al. 2016): the words that could stand in a word's place.

An n-gram model gives each candidate the probability of the line with that candidate put in. A position adds the shares
of its best few candidates to its word's counts. An n-gram is held as one number, its key, whose digits are its symbols.
"""

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from scipy.sparse import csr_array, vstack
from tqdm import tqdm

from ..files.messages import warn
from ..files.tables import chunks
from .corpus import LINE_END
from .tokens import RARE, Tokens

ORDER = 3
DISCOUNT = 0.75  # Kneser-Ney's usual one
BEST = 10  # substitutes kept at a position
CANDIDATES = 10_000  # only the most frequent words are tried, since a position costs time for each
MOST_POSITIONS = 200  # sampled from each word's occurrences
_MOST_SYMBOLS = 2_000_000  # so that a trigram's key fits in 64 bits; rarer words are unknown to the model
_STRETCH = 256  # symbols that go to one half of the corpus, before the next go to the other
_BYTES_PER_POSITION = 100
_BATCH = 128

NgramModel = list[tuple[np.ndarray, np.ndarray]]  # for each length from 1 up, the sorted keys and a weight for each


def kneser_ney(text: np.ndarray, symbols: int) -> NgramModel:
    """An interpolated Kneser-Ney model, in which a text's log probability is the sum of its seen n-grams' weights.

    The weight of the n-gram `h w` is what it adds to backing off, `log p(w | h) - log(gamma(h) p(w | shorter h))`,
    plus its own `log gamma`, which the next word pays. The text is read as a ring, so that every history is an n-gram.
    """
    keys = np.zeros(len(text), dtype=np.int64)
    for place in range(ORDER):
        keys = keys * symbols + np.roll(text, -place)
    counted = {}
    for length in range(ORDER, 0, -1):  # a shorter n-gram counts the distinct words that it follows
        keys, counts = counted[length] = np.unique(keys % symbols**length, return_counts=True)

    probabilities = np.ones(symbols)  # one more count each, for the words that the text lacks
    probabilities[keys] += counts
    probabilities /= probabilities.sum()
    model = [(np.arange(symbols), np.log(probabilities))]
    for length in range(2, ORDER + 1):
        keys, counts = counted[length]
        shorter_keys, shorter_weights = model[-1]
        histories, history_of = np.unique(keys // symbols, return_inverse=True)
        totals = np.bincount(history_of, counts)
        gammas = DISCOUNT * np.bincount(history_of) / totals
        shorter_weights[shorter_keys.searchsorted(histories)] += np.log(gammas)
        backed_off = gammas[history_of] * probabilities[shorter_keys.searchsorted(keys % symbols ** (length - 1))]
        probabilities = (counts - DISCOUNT) / totals[history_of] + backed_off
        model.append((keys, np.log(probabilities / backed_off)))
    return model


class SubstituteScorer:
    """Scores the first `candidates` symbols in a gap, up to a constant for each gap.

    A pattern is an n-gram with a hole, such as `the _ of`. Its row of one sparse matrix holds the weights of the
    n-grams that fill the hole. A gap lies in one pattern of each shape, and its scores are the sum of those rows.
    """

    def __init__(self, model: NgramModel, symbols: int, candidates: int) -> None:
        self._unigrams = model[0][1][:candidates].astype(np.float32)
        self._shapes = []  # what each place of a window is worth in a pattern's key, and the keys of the seen patterns
        matrices = []
        for length, (keys, weights) in enumerate(model[1:], 2):
            units = symbols ** np.arange(length)[::-1]
            for hole, unit in enumerate(units):
                fillers = keys // unit % symbols
                tried = fillers < candidates
                patterns, rows = np.unique((keys - fillers * unit)[tried], return_inverse=True)
                patterns = np.append(patterns, np.iinfo(np.int64).max)  # an empty last row, for unseen patterns
                cells = rows.astype(np.int32), fillers[tried].astype(np.int32)
                matrices.append(csr_array((weights[tried], cells), (len(patterns), candidates), np.float32))
                in_window = np.pad(units * (units != unit), (ORDER - 1 - hole, ORDER - length + hole))
                self._shapes.append((in_window, patterns))
        self._matrix = vstack(matrices, format="csr")

    def __call__(self, windows: np.ndarray) -> np.ndarray:
        """(gaps, candidates) from (gaps, 2 ORDER - 1) symbols. The one in the middle is ignored."""
        rows, first_row = [], 0
        for units, patterns in self._shapes:
            keys = windows @ units
            found = patterns.searchsorted(keys)
            found[patterns[found] != keys] = len(patterns) - 1
            rows.append(first_row + found)
            first_row += len(patterns)
        picked = self._matrix[np.column_stack(rows).ravel()]
        # Each gap's rows are joined into one, whose repeated columns toarray adds up.
        joined = picked.data, picked.indices, picked.indptr[:: len(rows)]
        scores = csr_array(joined, (len(windows), len(self._unigrams))).toarray()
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
    chances = MOST_POSITIONS / np.bincount(middles)[middles[places]]
    places = places[np.random.default_rng(0).random(len(places)) < chances]

    half_of = np.arange(len(text)) // min(_STRETCH, len(text) // 2) % 2 == 1
    counts = csr_array((len(tokens.words), candidates), dtype=np.float32)
    for half in (False, True):
        scorer = SubstituteScorer(kneser_ney(text[half_of != half], words + 2), words + 2, candidates)
        scored = places[half_of[places + ORDER - 1] == half]
        columns = np.empty((len(scored), min(BEST, candidates)), dtype=np.int32)
        shares = np.empty(columns.shape, dtype=np.float32)
        for part in tqdm(list(chunks(len(scored), _BATCH)), "Substituting", leave=False, disable=None):
            best = torch.from_numpy(scorer(windows[scored[part]])).topk(columns.shape[1])
            shares[part] = best.values.softmax(dim=1)
            columns[part] = best.indices
        rows = middles[scored].repeat(columns.shape[1])
        counts += csr_array((shares.ravel(), (rows, columns.ravel())), counts.shape)
    return counts


def _symbols(tokens: Tokens, words: int, limit: int) -> np.ndarray:
    """The corpus, with `words` for a rare word, and enough of `words + 1` around a line that no n-gram spans two."""
    if tokens.length > limit:
        warn(
            f"Substitutes come from the first {limit / tokens.length:.0%} of the corpus, which is what the memory "
            "budget allows. Raise it to use more."
        )
    text = next(tokens.segments(limit))
    is_end = text <= LINE_END
    text[(text == RARE) | (text >= words)] = words
    text[is_end] = words + 1
    return np.pad(text.repeat(np.where(is_end, ORDER - 1, 1)), ORDER - 1, constant_values=words + 1)
