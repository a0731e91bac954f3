"""Moved."""

from ..model.building import unwatched
from .embeddings import EXACT_BETA
from .embeddings import retract
