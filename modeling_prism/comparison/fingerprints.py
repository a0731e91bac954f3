"""Moved."""

from .trials import changed_settings
