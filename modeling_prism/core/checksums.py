"""Moved."""

from .errors import CHECKSUMS_FILE
from ..files.saving import check_saved
