"""Retrofitting (Faruqui et al. 2015). Use it to bring synonyms together."""

from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np
from scipy.sparse import csr_array

from ...core.errors import InputError
from ...facets.facet import Facet
from ..progress import say
from .editing import place_finder, with_vectors, word_table

ROUNDS = 10  # each halves the distance to the fixed point


def retrofit(facet: Facet, *, lexicon: Mapping[str, Sequence[str]]) -> Facet:
    """Each round, a word's vector becomes the mean of its original and the centroid of its neighbours."""
    table = word_table(facet, "retrofit")
    place = cache(place_finder(table))
    links = {(place(word), place(other)) for word, others in lexicon.items() for other in others}
    edges = np.array([link for link in links if min(link) >= 0 and link[0] != link[1]])
    if not len(edges):
        raise InputError(
            f"{facet.name} has no word of the lexicon together with a neighbour. "
            f"Check that they are of one language: the lexicon starts with {next(iter(lexicon))!r:.80}."
        )
    places, ends = np.unique(edges, return_inverse=True)
    heads, tails = ends.reshape(-1, 2).T
    degrees = np.bincount(heads, minlength=len(places))
    centroids = csr_array((1 / degrees[heads], (heads, tails)), shape=(len(places),) * 2, dtype=np.float32)
    words = [table.words[each] for each in places]
    vectors = original = table.embed(words)
    for _ in range(ROUNDS):
        vectors = np.where(degrees[:, None] > 0, (original + centroids @ vectors) / 2, original)
    say(f"{np.count_nonzero(degrees):,} words moved, of {len(table.words):,}. The lexicon lists {len(lexicon):,}.")
    return Facet(facet.name, word_table=with_vectors(table, words, vectors))
