"""Moved."""

from ..folder import Folder
from ..folder import first_words
