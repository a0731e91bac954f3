"""Bytes, archives, text, Hub downloads and output folders."""
