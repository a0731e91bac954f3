"""Moved."""

from ..files.messages import say
