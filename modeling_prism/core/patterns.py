"""Moved."""

from .words import ABBREVIATIONS
from .words import APOSTROPHES
from .words import CHARACTER_PATTERN
from .words import DOCUMENT_PATTERN
from .words import DOCUMENT_SPACE_PATTERN
from .words import FIRST_PATTERNS
from .words import HYPHENS
from .words import INVISIBLE
from .words import JOINERS
from .words import SPACE_PATTERN
from .words import TOKEN_PATTERN
from .words import build_pattern
from .words import for_documents
from .words import is_spaceless
from .words import is_treebank
