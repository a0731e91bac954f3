"""Moved."""

from .layers import Dropout
