"""Moved."""

from .defaults import PAPER_FACETS, PRESETS, DataSize, preset_settings
