"""Models that run on the code saved beside them, as `trust_remote_code=True` loads it.

Their `to_facet` and `push_to_hub` call this package, and their code may be that of an earlier release.
"""

import tempfile
from typing import Any

from ..inference.torch_engine import load_model, quiet_transformers
from ..model.models import PrismPreTrainedModel
from ..model.tokenizer import PrismTokenizer


def with_our_classes(model: Any, tokenizer: Any) -> tuple[PrismPreTrainedModel, PrismTokenizer]:
    """The same model and tokenizer as objects of this release. All that releases share is the saved format."""
    if isinstance(model, PrismPreTrainedModel):
        return model, tokenizer
    with tempfile.TemporaryDirectory(prefix="prism-", ignore_cleanup_errors=True) as folder, quiet_transformers():
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        ours, our_tokenizer = load_model(folder)
    ours.name_or_path = ours.config.name_or_path = model.name_or_path
    ours.model_tags = model.model_tags
    return ours, our_tokenizer
