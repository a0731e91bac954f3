"""Moved."""

from .embeddings import Dme
from .embeddings import Prism
from .embeddings import METHODS
from .embeddings import PROJECTIONS
from .embeddings import LinearMethod
