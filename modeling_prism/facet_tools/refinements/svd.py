"""Merging facets by SVD (Melamud et al. 2016): a baseline that needs no labels. It also narrows a single facet."""

from collections.abc import Sequence

import numpy as np

from ...facets.facet import Facet
from .merging import merge


def svd(facets: Sequence[Facet], *, dim: int | None = None) -> Facet:
    """Keep the directions of most variance, after scaling each facet as a whole to a variance of 1."""
    return merge(facets, dim, lambda covariance: np.eye(len(covariance)) / np.sqrt(np.trace(covariance)))
