"""Moved."""

from ..rows import FacetOptions
