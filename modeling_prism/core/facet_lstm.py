"""Moved."""

from ..files.tables import FacetLstm
from ..files.tables import lstm_shapes
