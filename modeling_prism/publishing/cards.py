"""Moved."""

from ..export.cards import write_facet_card
