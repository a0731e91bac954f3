"""Moved."""

from ..tasks import tags_to_spans
from .decoding import UNTYPED, is_span_scheme, split_tag
