"""Moved."""

from ...data.language import SENTENCE_ENCODER
from ..defaults import ENGLISH_FACETS, MULTILINGUAL_FACETS
