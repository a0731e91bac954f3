"""Where the code that release 0.1 saved beside its models looks for `push_model`. Pushing is in publishing/hub.py."""

from typing import Any

from ..publishing import hub
from .saved_code import with_our_classes


def push_model(model: Any, tokenizer: Any, repo_id: str, **keywords: Any) -> str:
    model, tokenizer = with_our_classes(model, tokenizer)
    return hub.push_model(model, tokenizer, repo_id, **keywords)
