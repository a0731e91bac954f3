"""Sharing a model: its card, the Hub, other formats and smaller tables."""
