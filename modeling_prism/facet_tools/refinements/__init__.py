"""Facets from other facets. `run` lists the methods, each of which is one function in a file of its name."""
