"""Moved."""

from .decoding import length_groups
from .decoding import time_major
