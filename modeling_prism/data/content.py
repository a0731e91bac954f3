"""Moved."""

from .base import Content, read_content
