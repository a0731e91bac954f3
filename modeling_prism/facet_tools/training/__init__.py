"""Facets from a corpus: a notion of context times an objective.

`corpus` streams text, `tokens` stores it as numbers, `counts` tallies the `contexts`, `objectives` fit vectors to the
counts, and `run` takes a corpus through all of these.
"""
