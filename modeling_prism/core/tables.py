"""Moved."""

from ..files.tables import chunks
from ..files.tables import Table
from ..files.tables import WordTable
from ..files.tables import PieceTable
from ..files.tables import lengths
from ..files.tables import TableData
from ..files.tables import TABLE_DTYPES
from ..files.tables import arrays_under
from ..files.tables import map_safetensors
from .errors import FORMAT_VERSION
from .errors import PIECES_FILE
from ..files.saving import WEIGHT_FILES
from typing import Any as FacetLike
