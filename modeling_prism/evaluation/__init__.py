"""Metrics, scoring, the bootstrap and error reports."""
