"""The named formats. One of text has a function that recognises it, and one that reads it: see `reading.FORMATS`."""
