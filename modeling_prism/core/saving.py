"""Moved."""

from ..files.saving import staged_folder
from ..files.saving import visible_entries
from ..files.saving import code_files
from ..files.saving import LOCK_FILE
