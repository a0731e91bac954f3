"""Presets, the training run and teachers."""
