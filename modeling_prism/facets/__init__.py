"""The Facet, a reader for each format, and the cache."""
