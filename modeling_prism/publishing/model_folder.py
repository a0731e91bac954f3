"""Moved."""

from ..export.cards import save_model
