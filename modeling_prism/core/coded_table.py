"""Moved."""

from .errors import PQ
from .errors import CODES
from .errors import CORRECTIONS
from .errors import GROUP
from ..files.tables import CodedTable
from ..files.tables import decoded
from ..files.tables import group_count
from ..files.tables import table_from_arrays
