"""Saving a model with its card."""

from pathlib import Path
from typing import TYPE_CHECKING

from ..files.folders import folder_size
from .cards import write_model_card

if TYPE_CHECKING:
    from ..core.pretrained import PrismPreTrainedModel
    from ..core.tokenization_prism import PrismTokenizer


def save_model(model: "PrismPreTrainedModel", tokenizer: "PrismTokenizer", folder: Path, *, name: str) -> None:
    """The model, its tokenizer, its code and its card, whose snippet loads it as `name`."""
    from ..inference.torch_engine import quiet_transformers

    with quiet_transformers():
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
    write_model_card(folder, model.config.to_dict(), name=name, size=folder_size(folder))
