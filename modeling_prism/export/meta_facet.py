"""Moved."""

