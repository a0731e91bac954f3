"""A loaded model's meta-embeddings as a facet."""

from pathlib import PurePath

from ..facets.facet import Facet
from ..facets.from_model import collapsed_facet
from ..pretrained import PrismPreTrainedModel
from ..tokenization_prism import PrismTokenizer


def model_to_facet(model: PrismPreTrainedModel, tokenizer: PrismTokenizer) -> Facet:
    collapsed = model if model.config.collapsed else model.collapse()
    return collapsed_facet(
        PurePath(model.name_or_path or "").name or "prism",
        collapsed.config.to_dict(),
        [table.data() for table in collapsed._embeddings.frozen_tables()],
        vocabulary=tokenizer._words(),
        fallbacks=tokenizer.fallbacks,
        splitters=tokenizer._splitters,
    )
