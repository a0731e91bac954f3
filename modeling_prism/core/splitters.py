"""Moved."""

from .words import SPLITTERS
from .words import AsciiShortcut
from .words import NgramSplitter
from .words import ShapeSplitter
from .words import Splitter
from .words import TokenizerSplitter
from .words import keep_first
from .words import lowest_format_version
from .words import splitter_from_dict
from .words import splitter_to_dict
