"""Moved."""

from ..files.messages import count, listing, quote, say, warn
from .base import (
    KIND_NAMES,
    MAJORITY,
    MULTI_LABEL,
    REGRESSION,
    SINGLE_LABEL,
    TOKEN_CLASSIFICATION,
    Examples,
    Kind,
    NoLabelsError,
    Origin,
    ReadOptions,
    Records,
    collector_paused,
)
