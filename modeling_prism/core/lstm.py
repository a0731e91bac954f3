"""Moved."""

from .layers import BiLstm
