"""`--teacher`: a transformer labels raw text and gives a facet, and the prism learns from both. Start at run.py."""

from .run import Distillation, distill
from .soft_labels import SoftLabels

__all__ = ["Distillation", "SoftLabels", "distill"]
