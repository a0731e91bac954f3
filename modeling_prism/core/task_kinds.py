"""Moved."""

from ..tasks import task_for as kind_for
from ..tasks import task_from_spec as task_kind
