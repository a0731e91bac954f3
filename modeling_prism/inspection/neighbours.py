"""A word's nearest neighbours in a facet."""

import numpy as np

from ..core.tables import chunks
from ..core.words import find_listed
from ..facets.facet import Facet, words_among_pieces
from .coverage import word_sources

MOST_SPELLED_WORDS = 100_000


def nearest_words(facet: Facet, word: str, count: int = 10) -> dict[str, float]:
    """The closest other words with their cosines, or none if the facet has no vector for this one.

    Cutting words into pieces is slow, so a facet with pieces is searched among its first 100,000 words, and as many
    whole words among its pieces.
    """
    (source,) = word_sources(facet, [word])
    (query,) = facet.embed([word])
    if source == "missing" or not query.any():
        return {}
    table = facet.word_table
    if table is not None and not facet.piece_tables:  # the spelling that lent its vector is not a neighbour
        listed = find_listed(word, table.index.get, table.fallbacks)
        if listed is not None:
            word = listed[0]
    words = facet.words
    if facet.piece_tables:
        words = list(dict.fromkeys(words[:MOST_SPELLED_WORDS] + words_among_pieces(facet)[:MOST_SPELLED_WORDS]))
    cosines = np.empty(len(words), dtype=np.float32)
    for part in chunks(len(words)):
        vectors = facet.embed(words[part])
        lengths = np.linalg.norm(vectors, axis=1) * np.linalg.norm(query)
        cosines[part] = np.divide(vectors @ query, lengths, out=np.full_like(lengths, -1), where=lengths > 0)
    closest = np.argsort(-cosines, kind="stable")[: count + 1]  # one more, in case the word itself is among them
    others = [row for row in closest if words[row] != word]
    return {words[row]: float(cosines[row].clip(-1, 1)) for row in others[:count]}
