"""Moved."""

from .scoring import Measure, measure_of
