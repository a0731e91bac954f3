"""Moved."""

from .rows import open_table
