"""Until its users import from facet.py."""

from pathlib import Path
from types import SimpleNamespace

from . import facet
from .facet import save_arrays as save_arrays


def read_facet(folder: Path) -> SimpleNamespace:
    return SimpleNamespace(_asdict=lambda: vars(facet.read_facet(folder)))
