"""Dict2vec (Tissier et al. 2017): skip-gram, plus a pull between words that occur in each other's definitions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array, diags_array
from torch.nn.functional import softplus

from ...core.errors import InputError
from ...core.words import WordFinder, plain_spelling
from .counts import Counts
from .losses import NEGATIVES, Loss, sgns
from .settings import Settings

STRONG, WEAK = 0.8, 0.45  # beta, where each word is in the other's definition, and where only one is
DRAWN = 4  # pairs of each kind for every context that a word is seen with
_COMMON_SHARE, _COMMON_COUNT = 0.01, 100  # a word in more definitions than both is a function word


def dictionary_pairs(definitions: Sequence[tuple[str, str]], words: Sequence[str], settings: Settings) -> csr_array:
    """(words, words): the weight of each pair's term, for each context that its first word is seen with."""
    index = {word: number for number, word in enumerate(words)}
    finder = WordFinder(settings.token_pattern)

    def spell(word: str) -> str:
        return plain_spelling(word).lower() if settings.lowercase else plain_spelling(word)

    links: set[tuple[int, int | None]] = set()
    for word, definition in definitions:
        head = index.get(spell(word))
        if head is not None:
            others = (index.get(spell(other)) for other in finder.words(definition) if any(map(str.isalpha, other)))
            links.update((head, tail) for tail in others if tail not in (None, head))
    heads, tails = np.array(list(links), dtype=np.int32).reshape(-1, 2).T
    common = np.bincount(tails, minlength=len(words)) > max(_COMMON_COUNT, _COMMON_SHARE * len(set(heads)))
    useful = ~common[heads] & ~common[tails]
    if not useful.any():
        raise InputError(
            f"No word of the corpus is defined by another in {settings.definitions}. "
            "Check that the two are of one language, and try --lowercase."
        )
    defined = csr_array((np.ones(useful.sum()), (heads[useful], tails[useful])), shape=(len(words),) * 2)
    ways = defined + defined.T
    kinds = ((STRONG, ways == 2), (WEAK, ways == 1))
    strong, weak = (diags_array(DRAWN * beta / np.maximum(kind.sum(axis=1), 1)) @ kind for beta, kind in kinds)
    return (strong + weak).tocsr()


@dataclass(frozen=True)
class _WithPairs(Counts):
    """The counts, with a cell for each pair too. A pair's cell holds `-1 - count`, so that none is an unstored 0."""

    pairs: csr_array

    def panels(self, cells: int) -> Iterator[tuple[slice, csr_array]]:
        for rows, panel in super().panels(cells):
            paired = (self.pairs[rows] > 0).astype(np.float32)
            yield rows, panel - 2 * panel.multiply(paired) - paired


def dict2vec(counts: Counts, pairs: csr_array) -> tuple[Counts, Loss]:
    """The cells to visit, and `sgns` plus `-beta log sigmoid(s_ij)` for each pair, which is never a negative.

    A pair's coefficient is marked by its minus sign.
    """
    plain = sgns(counts)
    pulls = (diags_array(plain.row_weights / NEGATIVES) @ pairs).tocsr()

    def coefficients(n: np.ndarray, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        paired = n < 0
        values = plain.coefficients(np.where(paired, -1 - n, n), i, j)
        if paired.any():
            values[paired] = -values[paired] - pulls[i[paired], j[paired]]
        return values

    return _WithPairs(counts.folder, pairs), replace(
        plain,
        coefficients=coefficients,
        seen=lambda scores, times: times.abs() * softplus(-scores),
        spared=lambda times: times.signbit(),
    )
