"""Moved."""

from .words import PAD
from .words import PAD_ID
from .words import UNK
from .words import UNK_ID
from .words import Entry
from .words import Lookup
from .words import WordCache
