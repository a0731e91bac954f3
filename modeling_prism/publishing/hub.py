"""Moved."""

from ..export.pushing import open_repository, push_folder, push_model
