"""Mimick (Pinter et al. 2017). Use it for unknown words that you can list, when only their spelling is at hand."""

import numpy as np

from ...facets.facet import Facet
from .editing import MOST_FITTED_WORDS, with_vectors, word_table
from .text import Text


def mimick(facet: Facet, *, text: Text, epochs: int = 8, seed: int = 0) -> Facet:
    """Fit a `Speller` to the facet by squared error, and add its vectors for the unknown words of `text`."""
    from .speller import spell  # imports torch

    table = word_table(facet, "mimick")
    new, known = text.new_words(table), table.words[:MOST_FITTED_WORDS]
    targets = table.embed(known) - table.unknown
    spread = float(np.sqrt(np.square(targets).mean())) or 1.0
    vectors = spell(new, known, targets / spread, epochs, seed) * spread + table.unknown
    return Facet(facet.name, word_table=with_vectors(table, new, vectors))
