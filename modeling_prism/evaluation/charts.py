"""Moved."""

from .pages import BOTTOM, LEFT, RIGHT, TOP, Chart, Curve, Scale
