"""Moved."""

from .layers import WordBatch
