"""Unknown words from a second facet. Use it when a larger facet has the words that a better one lacks."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from ...core.errors import InputError
from ...core.tables import chunks
from ...facets.facet import Facet
from ...facets.knowing import knows
from ..progress import say
from .editing import MOST_FITTED_WORDS, with_vectors, word_table
from .text import Text


def backoff(facets: Sequence[Facet], *, text: Text | None = None) -> Facet:
    """Add the second facet's words, or those of `text` that it knows, to the first.

    They pass through the shift, orthogonal map and scale that fit the shared words best (Schönemann 1966).
    """
    facet, second = facets
    table = word_table(facet, "backoff, as its first SPEC,")
    shared = list(compress(table.words, knows(second, table.words)))[:MOST_FITTED_WORDS]
    needed = min(facet.dim, second.dim)
    if len(shared) <= needed:
        raise InputError(
            f"{facet.name} and {second.name} share {len(shared):,} words, and a map between them needs more than "
            f"{needed}. Give facets of one language."
        )
    if text is None:
        wanted = list(compress(second.words, table.find(second.words) < 0))
        written = {word: word for word in compress(wanted, knows(second, wanted))}
    else:  # an uncased facet lists "BRCA1" as "brca1", which a cased second facet lacks
        wanted, written = text.new_words(table), {}
        forms = zip(text.spellings(table), text.tokens.words, strict=True)
        for word, form in compress(forms, knows(second, text.tokens.words)):
            written.setdefault(word, form)
        written |= {word: word for word in compress(wanted, knows(second, wanted)) if word not in written}
    words = [word for word in wanted if word in written]
    if not words:
        remedy = "Give --text, whose words it can spell." if second.piece_tables else "Give a larger second facet."
        raise InputError(f"{second.name} has no word to add to {facet.name}. {remedy}")

    source, target = second.embed(shared), facet.embed(shared)
    source_mean, target_mean = (each.mean(axis=0, dtype=np.float64).astype(np.float32) for each in (source, target))
    source -= source_mean
    target -= target_mean
    left, agreement, right = np.linalg.svd(source.T @ target, full_matrices=False)
    if not agreement.any():
        raise InputError(f"{facet.name} and {second.name} agree on nothing. Give another second facet.")
    scale = agreement.sum() / np.square(source @ left).sum(dtype=np.float64)
    matrix = (scale * left @ right).astype(np.float32)
    blocks = (second.embed(map(written.__getitem__, words[part])) for part in chunks(len(words)))
    vectors = np.concatenate([(block - source_mean) @ matrix for block in blocks])
    explained = scale * agreement.sum() / np.square(target).sum(dtype=np.float64)
    say(f"The map explains {explained:.0%} of the variance of {len(shared):,} shared words.")
    if len(words) < len(wanted):
        say(f"{len(wanted) - len(words):,} words are in neither facet, and stay unknown.")
    return Facet(facet.name, word_table=with_vectors(table, words, vectors + target_mean))
