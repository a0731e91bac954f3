"""Moved."""

from .baselines import TrivialBaseline, trivial_baseline
