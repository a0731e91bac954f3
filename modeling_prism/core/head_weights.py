"""Moved."""

from ..model.building import fold_calibration
from ..model.building import copy_head
from ..model.building import with_labels
