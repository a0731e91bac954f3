"""`--teacher`: a transformer labels the user's raw text and lends a facet, and the prism learns from both.

stages.py runs the whole. Each other file is one stage or one kind of teacher.
"""

from .stages import teach

__all__ = ["teach"]
