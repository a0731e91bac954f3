"""Moved."""

from ..tasks import Answer, AnswerOptions, Correction, TaskSpec
from .decoding import check_label_count
