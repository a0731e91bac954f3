"""The model that a run starts from: a new one on facets, or a saved one with the data's labels."""

from collections.abc import Sequence
from typing import Any

from ..core.configuration_prism import PrismConfig
from ..core.errors import InputError
from ..core.head_weights import copy_head, with_labels
from ..core.pretrained import PrismPreTrainedModel, model_from_tables
from ..core.tokenization_prism import PrismTokenizer
from ..data.examples import SINGLE_LABEL, TOKEN_CLASSIFICATION
from ..facets.facet import Facet
from .problems import PROBLEMS, Problem

_FINE_TUNABLE = ("beta", "dropout", "layer_dropout", "word_dropout", "facet_dropout", "classifier_dropout")
_HEAD_SETTINGS = ("crf", "classifier_head", "classifier_hidden_size")  # which can change with a new head


def problem_type_of(model: PrismPreTrainedModel) -> str | None:
    """None for a model without a head."""
    if isinstance(model, PROBLEMS[TOKEN_CLASSIFICATION].model_class):
        return TOKEN_CLASSIFICATION
    if isinstance(model, PROBLEMS[SINGLE_LABEL].model_class):
        return model.config.problem_type or SINGLE_LABEL
    return None


def new_model(
    facets: Sequence[Facet],
    tokenizer: PrismTokenizer,
    *,
    kind: str,
    labels: Sequence[str],
    settings: dict[str, Any],
    problem_type: str,
) -> PrismPreTrainedModel:
    model_class = PROBLEMS[problem_type].model_class
    return model_class.from_facets(facets, tokenizer, **settings, **_task_settings(kind, problem_type, labels))


def model_with_new_head(
    saved: PrismPreTrainedModel, problem: Problem, *, kind: str, preset: dict[str, Any], settings: dict[str, Any]
) -> PrismPreTrainedModel:
    """The embeddings and the encoder of `saved`, under the head that a new model would get."""
    _check_unchanged(saved, settings, changeable=(*_FINE_TUNABLE, *_HEAD_SETTINGS))
    head = {"crf": False, "classifier_head": "hidden", "thresholds": None}
    head |= {name: value for name, value in preset.items() if name in _HEAD_SETTINGS}
    task = _task_settings(kind, problem.problem_type, problem.labels)
    return _rebuilt(saved, problem.model_class, head | settings | task)


def continued_model(saved: PrismPreTrainedModel, problem: Problem, *, settings: dict[str, Any]) -> PrismPreTrainedModel:
    """`saved` with the problem's labels, and with all that it knows of those that it has."""
    _check_unchanged(saved, settings, changeable=_FINE_TUNABLE)
    relabelled = with_labels(saved, problem.labels)
    model = _rebuilt(relabelled, problem.model_class, settings)
    copy_head(relabelled, model)
    return model


def _task_settings(kind: str, problem_type: str, labels: Sequence[str]) -> dict[str, Any]:
    settings: dict[str, Any] = {"id2label": dict(enumerate(labels)), "text_pair": None, "problem_type": None}
    if not PROBLEMS[problem_type].per_word:
        settings["text_pair"] = kind == "pair"
        if problem_type != SINGLE_LABEL:  # which transformers takes when none is named
            settings["problem_type"] = problem_type
    return settings


def _check_unchanged(saved: PrismPreTrainedModel, settings: dict[str, Any], changeable: Sequence[str]) -> None:
    for name, value in settings.items():
        if name not in changeable and value != getattr(saved.config, name):
            raise InputError(
                f"{saved.name_or_path} has {name}={getattr(saved.config, name)!r}, which fine-tuning cannot change. "
                "Leave that setting out, or train a new model with --facets."
            )


def _rebuilt(
    saved: PrismPreTrainedModel, model_class: type[PrismPreTrainedModel], changes: dict[str, Any]
) -> PrismPreTrainedModel:
    config = PrismConfig(**saved.config.to_dict() | changes)
    tables = [table.data() for table in saved.get_input_embeddings().frozen_tables()]
    model = model_from_tables(model_class, config, tables)
    model.base_model.load_state_dict(saved.base_model.state_dict())
    return model
