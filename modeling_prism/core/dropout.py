"""Moved."""

from ..model.fast_layers import FastDropout as Dropout
