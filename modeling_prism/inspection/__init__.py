"""What a facet, a data file or a model holds."""
