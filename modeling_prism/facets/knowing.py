"""Moved."""

from .coverage import _UNKNOWN_ROWS
from .coverage import knows
from .coverage import has_row
from .coverage import has_pieces
from .coverage import has_only_shapes
from .coverage import unknown_piece
from .coverage import _unknown_row
