"""The model that a run starts from: a new one on facets, or a saved one with the data's labels."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch

from ..core.configuration_prism import PrismConfig
from ..core.errors import InputError
from ..core.modeling_prism import PrismForSequenceClassification, PrismForTokenClassification
from ..core.pretrained import PrismPreTrainedModel
from ..core.spans import is_span_scheme, split_tag
from ..core.tokenization_prism import PrismTokenizer
from ..facets.facet import Facet

_FINE_TUNABLE = ("beta", "dropout", "layer_dropout", "word_dropout", "facet_dropout", "classifier_dropout")


def label_list(found: Iterable[str], kind: str) -> list[str]:
    """The labels in order: for spans, O and then each type's B and I."""
    labels = sorted(found)
    if len(labels) < 2:
        raise InputError(
            f"Every training example has the label {''.join(labels)!r}, so there is nothing to learn. "
            "`prism inspect FILE` shows how a file is read; --label-column chooses another column."
        )
    if kind == "tagging" and is_span_scheme(labels):
        labels.sort(key=lambda tag: split_tag(tag)[::-1])
    return labels


def _model_class(kind: str) -> type[PrismPreTrainedModel]:
    return PrismForTokenClassification if kind == "tagging" else PrismForSequenceClassification


def _head_settings(kind: str, labels: Sequence[str]) -> dict[str, Any]:
    return {"id2label": dict(enumerate(labels)), "text_pair": None if kind == "tagging" else kind == "pair"}


def new_model(
    facets: Sequence[Facet],
    tokenizer: PrismTokenizer,
    *,
    kind: str,
    labels: Sequence[str],
    settings: dict[str, Any],
) -> PrismPreTrainedModel:
    return _model_class(kind).from_facets(facets, tokenizer, **settings, **_head_settings(kind, labels))


def continued_model(
    saved: PrismPreTrainedModel, *, kind: str, labels: Sequence[str], settings: dict[str, Any]
) -> PrismPreTrainedModel:
    """`saved` for these labels. It keeps its own if they cover them, and otherwise what it knows of those shared."""
    same_head = type(saved) is _model_class(kind)
    changeable = _FINE_TUNABLE if same_head else (*_FINE_TUNABLE, "crf")
    for name, value in settings.items():
        if name not in changeable and value != getattr(saved.config, name):
            raise InputError(
                f"{saved.name_or_path} has {name}={getattr(saved.config, name)!r}, which fine-tuning cannot change. "
                "Leave the flag out, or train a new model with --facets."
            )
    old_labels = saved.config._labels if same_head else []
    labels = old_labels if set(labels) <= set(old_labels) else labels
    config = PrismConfig(**saved.config.to_dict() | settings | _head_settings(kind, labels))
    tables = [table.data() for table in saved._embeddings.frozen_tables()]
    model = _model_class(kind)._from_tables(config, tables)
    model.base_model.load_state_dict(saved.base_model.state_dict())
    old = dict(saved.named_parameters()) if same_head else {}
    shared = [output for output in model._outputs if output in saved._outputs]
    edges = -1  # a CRF's last row and column
    rows, old_rows = (torch.tensor([*map(each._outputs.index, shared), edges]) for each in (model, saved))
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if name not in old:
                continue
            if name.startswith(("classifier.", "mentions.")):
                parameter[rows[:-1]] = old[name][old_rows[:-1]]
            elif name == "crf.transitions":
                parameter[rows[:, None], rows] = old[name][old_rows[:, None], old_rows]
            else:
                parameter.copy_(old[name])
    return model
