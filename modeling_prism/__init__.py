"""Word prisms: frozen word embeddings, rotated, weighted and summed into one table."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "Facet": "facets.facet",
    "InputError": "errors",
    "load_facet": "facets.loading",
    "read_dataset": "data.reading",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)
