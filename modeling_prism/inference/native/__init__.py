"""The native engine: Python that loads a model and composes the compiled arithmetic in c/."""
