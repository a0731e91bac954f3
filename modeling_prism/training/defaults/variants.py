"""Moved."""

from ...data.language import RECUT_SHARE
