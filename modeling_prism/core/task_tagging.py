"""Moved."""

from ..tasks import BestTags, Tagging
