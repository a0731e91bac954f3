"""`prism compare`: train several models with several seeds, and say whether they really differ. Start at run.py."""
