"""The configuration of a word prism."""

from collections.abc import Callable
from dataclasses import field
from typing import Any

import numpy as np
from transformers import PreTrainedConfig

from .coded_table import PQ
from .encoders import ENCODERS
from .errors import InputError, check_choice, check_format_version
from .methods import METHODS, PROJECTIONS
from .orthogonal import EXACT_BETA
from .tables import FORMAT_VERSION, TableSpec
from .task_kind import check_label_count
from .task_kinds import TASK_KINDS
from .task_regression import Regression
from .task_single_label import SingleLabel
from .words import PAD_ID

_COUNT = ("a whole number above 0", lambda value: isinstance(value, int) and value > 0)
_SHARE = ("at least 0 and below 1", lambda value: 0 <= value < 1)
_RANGES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "beta": (f"from 0 to {EXACT_BETA}", lambda value: 0 <= value <= EXACT_BETA),
    "facet_norm": ("a number above 0, or none", lambda value: 0 < value < float("inf")),
    "hidden_size": ("an even number above 0", lambda value: isinstance(value, int) and value > 0 and value % 2 == 0),
    **dict.fromkeys(("embedding_dim", "num_hidden_layers", "classifier_hidden_size"), _COUNT),
    **dict.fromkeys(("dropout", "layer_dropout", "word_dropout", "facet_dropout", "classifier_dropout"), _SHARE),
    **dict.fromkeys(("crf", "documents"), ("true or false", lambda value: isinstance(value, bool))),
}
SETTINGS = ("method", "projection", "encoder", *_RANGES)
_TEXT_PROBLEM_TYPES = [name for name, kind in TASK_KINDS.items() if not kind.per_word]
CLASSIFIER_HEADS = ("hidden", "pooled")


class PrismConfig(PreTrainedConfig):
    """The defaults are those of the `fast` preset, which for a tagger also sets `facet_dropout`.

    Args:
        method: how the facets are combined: "prism", "average", "concat", "dme" or "cdme".
        projection: a prism's matrices: "orthogonal", "unconstrained" or "none".
        beta: of the step that pulls an orthogonal projection back after each update. At 0.5 the step is repeated
            until the matrix is orthogonal; below that it is taken once. The paper's value is 0.001.
        embedding_dim: wider facets are reduced to this by PCA, and narrower ones padded. Concat and DME ignore it.
        facet_norm: centre each facet, and scale it as a whole to this mean length. None leaves facets as they are.
        encoder: what reads the words' vectors: "lstm", or "bag" for a linear model of words and word bigrams.
        hidden_size: the width of the LSTM's output, half of it for each direction.
        num_hidden_layers: the encoder's depth.
        dropout: before and after the encoder.
        layer_dropout: between the encoder's layers.
        word_dropout: the share of rare words that the word facets treat as unknown in training; common words are
            dropped less often. It prepares the model for new words and for a pruned vocabulary.
        facet_dropout: how often, in training, a word goes without a facet. A collapsed model ignores it.
        crf: whether a tagger scores whole tag sequences, with BIOES tags inside. Its labels stay IOB2.
        documents: whether a tagger also draws on a word's other mentions in its text, and on the text as a whole.
        classifier_head: "hidden" is a hidden layer over the encoder's pooled output. "pooled" also reads the mean of
            the meta-embeddings, and learns more from few labels; for pairs it needs `text_pair=True`.
        classifier_hidden_size: the width of a text classifier's hidden layer.
        classifier_dropout: after that layer.
        text_pair: whether a text classifier takes pairs. None allows both, and training with pairs makes it True.
        problem_type: as in transformers: "single_label_classification", "multi_label_classification" or "regression".
            Without it, one label means regression, and float labels mean several labels a text.
        thresholds: for a multi-label model, the probability from which each label is given. None means 0.5.

    `from_facets` and `collapse` set the other fields; docs/formats.md describes them.
    """

    model_type = "prism"

    method: str = "prism"
    projection: str = "orthogonal"
    beta: float = EXACT_BETA
    embedding_dim: int = 300
    facet_norm: float | None = 10.0
    encoder: str = "lstm"
    hidden_size: int = 256
    num_hidden_layers: int = 1
    dropout: float = 0.3
    layer_dropout: float = 0.3
    word_dropout: float = 0.5
    facet_dropout: float = 0.0
    crf: bool = False
    documents: bool = False
    classifier_head: str = "hidden"
    classifier_hidden_size: int = 256
    classifier_dropout: float = 0.1
    text_pair: bool | None = None
    thresholds: list[float] | None = None

    format_version: int = 1
    vocab_size: int = 2
    pad_token_id: int = PAD_ID
    collapsed: bool = False
    facets: list[dict[str, Any]] = field(default_factory=list)
    tables: list[TableSpec] = field(default_factory=list)
    provenance: dict[str, Any] | None = None

    def __post_init__(self, **kwargs: Any) -> None:
        check_format_version("This model", self.format_version, FORMAT_VERSION)
        if self.id2label is None and self.label2id:
            self.id2label = {int(number): label for label, number in self.label2id.items()}
        if isinstance(self.id2label, list | tuple):
            self.id2label = dict(enumerate(self.id2label))
        if self.id2label is None and self.problem_type == Regression.problem_type:
            kwargs.setdefault("num_labels", 1)
        check_label_count(kwargs.get("num_labels") or 0)  # before transformers makes up a name for each
        super().__post_init__(**kwargs)
        settle_config(self)


def label_names(config: PrismConfig) -> list[str]:
    """The labels in the order of their ids."""
    return [label for _, label in sorted((config.id2label or {}).items())]


def settle_config(config: PrismConfig) -> None:
    """Check the fields, and derive the dependent ones. Models do it again, as `from_pretrained` sets keywords late."""
    check_choice("method", config.method, METHODS)
    check_choice("projection", config.projection, PROJECTIONS)
    check_choice("encoder", config.encoder, ENCODERS)
    check_choice("classifier_head", config.classifier_head, CLASSIFIER_HEADS)
    if config.problem_type is not None:
        check_choice("problem_type", config.problem_type, _TEXT_PROBLEM_TYPES)
    _settle_numbers(config)
    _settle_labels(config)
    _settle_thresholds(config)
    config.format_version = _lowest_format_version(config)


def _settle_numbers(config: PrismConfig) -> None:
    for name, (wanted, holds) in _RANGES.items():
        value = getattr(config, name)
        if name == "facet_norm" and value is None:
            continue
        if isinstance(value, np.generic):  # JSON cannot write NumPy's numbers
            value = value.item()
            setattr(config, name, value)
        if not isinstance(value, int | float) or not holds(value):
            raise InputError(f"{name} must be {wanted}, not {value!r}.")


def _settle_labels(config: PrismConfig) -> None:
    check_label_count(config.num_labels or 0)
    labels = {int(number): str(label) for number, label in (config.id2label or {}).items()}
    if sorted(labels) != list(range(len(labels))) or len(set(labels.values())) < len(labels):
        raise InputError(f"id2label must give one label to each number from 0 on, and no label twice: {labels}.")
    config.id2label = dict(sorted(labels.items()))
    config.label2id = {label: number for number, label in config.id2label.items()}


def _settle_thresholds(config: PrismConfig) -> None:
    if config.thresholds is None:
        return
    try:
        thresholds = [float(threshold) for threshold in config.thresholds]
    except (TypeError, ValueError):
        thresholds = []
    if len(thresholds) != config.num_labels or not all(0 <= threshold <= 1 for threshold in thresholds):
        raise InputError(
            f"thresholds must be a list of {config.num_labels} numbers from 0 to 1, one for each label, "
            f"not {config.thresholds!r:.200}. With new labels, pass thresholds=None."
        )
    config.thresholds = thresholds


def has_contextual_facet(config: PrismConfig) -> bool:
    return any("lstm" in facet for facet in config.facets)


def _lowest_format_version(config: PrismConfig) -> int:
    """Version 1 wherever a release that knows only that version gives the right answers."""
    has_first_head = config.problem_type in (None, SingleLabel.problem_type) and config.classifier_head == "hidden"
    has_codes = any(spec["dtype"] == PQ for spec in config.tables)
    return 1 if has_first_head and not has_codes and not has_contextual_facet(config) else 2
