"""Labelled data: file readers and tag schemes."""
