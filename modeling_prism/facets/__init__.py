"""Facets: the class, a reader a format, the cache, and training from a corpus."""
