"""Moved."""

from ..model.preparation import describe_facets
from ..model.preparation import Vocabulary
from ..model.preparation import principal_axes
