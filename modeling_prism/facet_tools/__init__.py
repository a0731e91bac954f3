"""Training, refining and evaluating facets."""
