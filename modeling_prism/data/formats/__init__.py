"""A module for each file format, with `recognise(content, options)` and `read(content, options)`."""
