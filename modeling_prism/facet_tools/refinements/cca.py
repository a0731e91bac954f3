"""Merging facets by canonical correlation (Melamud et al. 2016): a baseline that needs no labels."""

from collections.abc import Sequence

import numpy as np

from ...facets.facet import Facet
from .merging import merge

RIDGE = 0.1  # times the mean variance: keeps whitening from blowing up directions that hold only noise


def cca(facets: Sequence[Facet], *, dim: int | None = None) -> Facet:
    """Keep the directions on which the facets agree most: the principal components of the whitened facets.

    For two facets, each column is the sum of a pair of canonical variates.
    """
    return merge(facets, dim, _whitening)


def _whitening(covariance: np.ndarray) -> np.ndarray:
    variances, axes = np.linalg.eigh(covariance)
    return axes / np.sqrt(variances + RIDGE * variances.mean())
