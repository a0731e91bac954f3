"""Moved."""

from ..model.models import held_facets
