"""The server and the spaCy component."""
