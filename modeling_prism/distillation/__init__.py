"""`--teacher`: a transformer labels raw text and gives a facet, and the prism learns from both. Start at run.py."""

from .run import Distillation, distill
from .soft_labels import SoftLabels
from .states import HINT_HEAD, hint_loss, with_hint_head

__all__ = ["HINT_HEAD", "Distillation", "SoftLabels", "distill", "hint_loss", "with_hint_head"]
