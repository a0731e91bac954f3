"""Moved."""

from .messages import format_table
