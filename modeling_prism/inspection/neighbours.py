"""A word's nearest neighbours in a facet."""

import numpy as np

from ..core.tables import chunks
from ..core.words import FALLBACKS
from ..facets.facet import Facet
from .coverage import word_sources

MOST_SPELLED_WORDS = 100_000


def nearest_words(facet: Facet, word: str, count: int = 10) -> dict[str, float]:
    """The closest other words with their cosines, or none if the facet has no vector for this one.

    Cutting words into pieces is slow, so a facet with pieces is searched among its first 100,000 words.
    """
    (source,), (query,) = word_sources(facet, [word]), facet.embed([word])
    if source == "missing" or not query.any():
        return {}
    if (table := facet.word_table) is not None and source == "fallback" and not facet.piece_tables:
        word = next(spelling for name in table.fallbacks if (spelling := FALLBACKS[name](word)) in table.index)
    words = facet.words[:MOST_SPELLED_WORDS] if facet.piece_tables else facet.words
    cosines = np.empty(len(words), dtype=np.float32)
    for part in chunks(len(words)):
        vectors = facet.embed(words[part])
        lengths = np.linalg.norm(vectors, axis=1) * np.linalg.norm(query)
        cosines[part] = np.divide(vectors @ query, lengths, out=np.full_like(lengths, -1), where=lengths > 0)
    best = [row for row in np.argsort(-cosines, kind="stable")[: count + 1] if words[row] != word]
    return {words[row]: float(cosines[row].clip(-1, 1)) for row in best[:count]}
