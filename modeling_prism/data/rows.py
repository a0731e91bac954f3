"""Moved."""

from .tables import open_table
