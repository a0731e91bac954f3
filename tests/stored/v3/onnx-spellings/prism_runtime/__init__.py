"""A part of word-prisms, under the Apache License 2.0."""
