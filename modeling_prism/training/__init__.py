"""Presets, the training run, scoring and prediction."""
