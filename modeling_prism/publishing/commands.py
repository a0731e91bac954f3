"""Moved."""

from ..export.cards import command_line, without_folders
