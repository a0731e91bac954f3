"""The configuration of a word prism."""

from collections.abc import Callable
from dataclasses import field
from typing import Any

import numpy as np
from transformers import PreTrainedConfig

from .decoding import check_label_count
from .embeddings import EXACT_BETA, METHODS, PROJECTIONS
from .errors import EARLIER_DEFAULTS, FORMAT_VERSION, InputError, check_choice, check_format_version
from .layers import ENCODERS, MULTI_LABEL, REGRESSION, SINGLE_LABEL
from .words import LINE_BREAK_MODES, PAD_ID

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


class PrismConfig(PreTrainedConfig):
    """The defaults are those of `prism train` for a few hundred examples.

    Args:
        method: how the facets are combined: "prism", "average", "concat", "dme" or "cdme".
        projection: a prism's matrices: "orthogonal", "unconstrained" or "none".
        beta: of the step that pulls an orthogonal projection back after each update. At 0.5 the step is repeated
            until the matrix is orthogonal; below that it is taken once. The paper's value is 0.001.
        embedding_dim: wider facets are reduced to this by PCA, and narrower ones padded. Concat and DME ignore it.
        facet_norm: centre each facet, and scale it as a whole to this mean length. None leaves facets as they are.
        encoder: what reads the words' vectors: "lstm", or "bag" for a linear model of words and word bigrams.
        hidden_size: the width of the LSTM's output, half of it for each direction.
        dropout: before and after the encoder.
        layer_dropout: between the encoder's `num_hidden_layers`.
        word_dropout: the share of rare words that the word facets treat as unknown in training.
        facet_dropout: how often, in training, a word goes without a facet. A collapsed model ignores it.
        crf: whether a tagger scores whole sequences, with BIOES tags inside. None means unless it has very many tags.
        documents: whether a tagger also draws on a word's other mentions in its text, and on the text as a whole.
        line_breaks: whether a tagger reads "lines" (but for wrapped prose), "paragraphs" or the "whole" text as one.
        classifier_head: "hidden" is a hidden layer over the encoder's pooled output. "pooled" also reads the mean of
            the meta-embeddings, and learns more from few labels.
        classifier_hidden_size, classifier_dropout: the width of that hidden layer, and the dropout after it.
        text_pair: whether a text classifier takes pairs. With None, the training data decides.
        problem_type: as in transformers. Without it, one label means regression, and float labels several a text.
        thresholds: for a multi-label model, the probability from which each label is given. None means 0.5.
        label_offset: added to a regressor's output in float64, for labels too large for float32 to tell apart.

    `from_facets` and `collapse` set the other fields; docs/formats.md describes them.
    """

    model_type = "prism"

    method: str = "prism"
    projection: str = "orthogonal"
    beta: float = EXACT_BETA
    embedding_dim: int = 300
    facet_norm: float | None = 10.0
    encoder: str = "lstm"
    hidden_size: int = 128
    num_hidden_layers: int = 1
    dropout: float = 0.45
    layer_dropout: float = 0.3
    word_dropout: float = 0.5
    facet_dropout: float = 0.1
    crf: bool | None = None
    documents: bool = False
    line_breaks: str = "lines"
    classifier_head: str = "pooled"
    classifier_hidden_size: int = 256
    classifier_dropout: float = 0.1
    text_pair: bool | None = None
    thresholds: list[float] | None = None
    label_offset: float = 0.0

    format_version: int = FORMAT_VERSION
    vocab_size: int = 2
    pad_token_id: int = PAD_ID
    collapsed: bool = False
    facets: list[dict[str, Any]] = field(default_factory=list)
    tables: list[dict[str, Any]] = field(default_factory=list)
    provenance: dict[str, Any] | None = None

    def __post_init__(self, **kwargs: Any) -> None:
        check_format_version("This model", self.format_version, FORMAT_VERSION)
        self.format_version = FORMAT_VERSION
        kwargs.pop("checksums", None)  # they are those of the saved weights, which may now change
        if self.id2label is None and self.label2id:
            self.id2label = {int(number): label for label, number in self.label2id.items()}
        if isinstance(self.id2label, list | tuple):
            self.id2label = dict(enumerate(self.id2label))
        if self.id2label is None and self.problem_type == REGRESSION:
            kwargs.setdefault("num_labels", 1)
        check_label_count(kwargs.get("num_labels") or 0)  # before transformers makes up a name for each
        super().__post_init__(**kwargs)
        settle_config(self)

    @classmethod
    def from_dict(cls, config_dict: dict[str, Any], **kwargs: Any) -> Any:
        saved = dict(config_dict)
        if saved.get("format_version") in (1, 2):
            saved = EARLIER_DEFAULTS | saved
            if saved["classifier_head"] == "pooled":
                saved["text_pair"] = bool(saved.get("text_pair"))
        count = kwargs.get("num_labels") or len(kwargs.get("id2label") or ())
        if count and count != len(saved.get("id2label") or "01"):  # a new head, which the old one's keys don't fit
            saved |= {"id2label": None, "label2id": None, "thresholds": None, "label_offset": 0.0}
            saved["provenance"] = saved.get("provenance") and {"language": saved["provenance"].get("language")}
            if count == 1 or saved.get("problem_type") == REGRESSION:
                saved["problem_type"] = None
        return super().from_dict(saved, **kwargs)


def label_names(config: PrismConfig) -> list[str]:
    """The labels in the order of their ids."""
    return [label for _, label in sorted((config.id2label or {}).items())]


def settle_config(config: PrismConfig) -> None:
    """Check the fields, and derive the dependent ones. Models do it again, as `from_pretrained` sets keywords late."""
    check_choice("method", config.method, METHODS)
    check_choice("projection", config.projection, PROJECTIONS)
    check_choice("encoder", config.encoder, ENCODERS)
    check_choice("line_breaks", config.line_breaks, LINE_BREAK_MODES)
    check_choice("classifier_head", config.classifier_head, ("hidden", "pooled"))
    check_choice("problem_type", config.problem_type or SINGLE_LABEL, (SINGLE_LABEL, MULTI_LABEL, REGRESSION))

    for name, (wanted, holds) in _RANGES.items():
        value = getattr(config, name)
        if isinstance(value, np.generic):  # JSON cannot write NumPy's numbers
            value = value.item()
            setattr(config, name, value)
        is_open = value is None and name in ("facet_norm", "crf")
        if not is_open and not (isinstance(value, int | float) and holds(value)):
            raise InputError(f"{name} must be {wanted}, not {value!r}.")

    check_label_count(config.num_labels or 0)
    labels = {int(number): str(label) for number, label in (config.id2label or {}).items()}
    if sorted(labels) != list(range(len(labels))) or len(set(labels.values())) < len(labels):
        raise InputError(f"id2label must give one label to each number from 0 on, and no label twice: {labels}.")
    config.id2label = dict(sorted(labels.items()))
    config.label2id = {label: number for number, label in config.id2label.items()}

    if config.thresholds is not None:
        given = np.asarray(config.thresholds)
        if given.shape != (len(labels),) or given.dtype.kind not in "fi" or not ((given >= 0) & (given <= 1)).all():
            raise InputError(
                f"thresholds must be a list of {len(labels)} numbers from 0 to 1, one for each label, "
                f"not {config.thresholds!r:.200}. With new labels, pass thresholds=None."
            )
        config.thresholds = given.astype(float).tolist()
