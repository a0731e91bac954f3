"""Moved."""

from ..model.models import PrismForSequenceClassification
from ..model.models import PrismForTokenClassification
from ..model.models import PrismModel
from ..model.models import raw_scores
from .layers import IGNORED_LABEL
from .layers import text_loss
