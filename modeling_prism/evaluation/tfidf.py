"""Moved."""

from .baselines import TfidfModel, fit_head, fit_tfidf, require_scikit_learn
