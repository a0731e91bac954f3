"""Word prisms: frozen word embeddings, rotated, weighted and summed into one table.

Names are imported on first use, so that the package loads at once and without torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .registration import register_with_transformers

if TYPE_CHECKING:
    from .core.configuration_word_prism import PrismConfig
    from .core.errors import InputError
    from .data.reading import read_dataset
    from .facets.facet import Facet
    from .facets.loading import load_facet
    from .inference.predictor import Predictor
    from .model.models import PrismForSequenceClassification, PrismForTokenClassification, PrismModel
    from .model.tokenizer import PrismTokenizer
    from .training.run import train

__version__ = "0.1.0"
__all__ = [
    "Facet",
    "InputError",
    "Predictor",
    "PrismConfig",
    "PrismForSequenceClassification",
    "PrismForTokenClassification",
    "PrismModel",
    "PrismTokenizer",
    "load_facet",
    "read_dataset",
    "train",
]

_HOMES = {
    "Facet": "facets.facet",
    "InputError": "core.errors",
    "Predictor": "inference.predictor",
    "PrismConfig": "core.configuration_word_prism",
    "PrismForSequenceClassification": "model.models",
    "PrismForTokenClassification": "model.models",
    "PrismModel": "model.models",
    "PrismTokenizer": "model.tokenizer",
    "load_facet": "facets.loading",
    "read_dataset": "data.reading",
    "train": "training.run",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


register_with_transformers()
