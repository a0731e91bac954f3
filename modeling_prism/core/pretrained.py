"""Moved."""

from ..model.models import PrismPreTrainedModel
from ..model.collapse import collapses
from ..model.building import model_from_tables
from ..model.building import with_tables
from ..model.building import head_outputs
from ..model.tokenizer import check_tokenizer
