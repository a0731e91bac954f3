"""Moved."""

from ..model.collapse import word_kinds
