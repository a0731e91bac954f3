"""Other formats, and smaller models."""
