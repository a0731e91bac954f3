"""What a run is given: the user's flags, checked, and the data, split and cut into words."""

import difflib
import math
import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from numbers import Real
from typing import Any, Literal, NamedTuple, Self

import torch
from datasets import Dataset
from transformers import TrainingArguments

from ..core.configuration_word_prism import SETTINGS, PrismConfig, label_names
from ..core.errors import InputError, check_choice
from ..data.base import SINGLE_LABEL, TOKEN_CLASSIFICATION
from ..data.patterns import DOCUMENT_PATTERN, TOKEN_PATTERN, WordFinder, check_pattern_finds_words
from ..data.splits import HELD_OUT_SHARE, DataSource, Splits, example_keys, hold_out, load_splits
from ..evaluation.scoring import gold_labels
from ..facets.facet import Facet
from ..files.messages import count, say
from ..model.models import PrismForSequenceClassification, PrismForTokenClassification, PrismPreTrainedModel
from ..model.tokenizer import PrismTokenizer
from .defaults import PRESETS
from .token_pattern import default_pattern

FacetSpec = str | os.PathLike[str] | Facet

OWN_FLAGS = ("facets", "preset", "token_pattern")  # the other keywords are `PrismConfig`'s or `TrainingArguments`'
_UNSUPPORTED = (
    "batch_eval_metrics",
    "bf16_full_eval",
    "eval_do_concat_batches",
    "fp16_full_eval",
    "gradient_checkpointing",
    "neftune_noise_alpha",
    "prediction_loss_only",
)
_POSITIVE = ("per_device_train_batch_size", "per_device_eval_batch_size", "gradient_accumulation_steps")
_RANGES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    **dict.fromkeys((*_POSITIVE, "num_train_epochs"), ("a number above 0", lambda value: 0 < value < math.inf)),
    **dict.fromkeys(("seed", "data_seed"), ("a whole number from 0 to 2**32 - 1", lambda value: 0 <= value < 2**32)),
    "learning_rate": ("a number from 0 up", lambda value: 0 <= value < math.inf),
}
_USUAL_REPEATS = 0.05  # of held-out examples. Any two samples of real text share a few, such as datelines


class Saved(NamedTuple):
    model: PrismPreTrainedModel
    tokenizer: PrismTokenizer

    @property
    def problem_type(self) -> str | None:
        """None for a model without a head."""
        if isinstance(self.model, PrismForTokenClassification):
            return TOKEN_CLASSIFICATION
        if isinstance(self.model, PrismForSequenceClassification):
            return self.model.config.problem_type or SINGLE_LABEL
        return None


@dataclass(frozen=True, kw_only=True)
class Flags:
    """What the user asked for. `make_plan` decides the rest.

    Attributes:
        facets_reason: why these facets, if they have been chosen and loaded for a teacher already.
        base: a base checkpoint, whose tables a new model takes instead of `facets`.
        saved: a trained model to start from, instead of either.
        config: fields of `PrismConfig`.
        arguments: fields of `TrainingArguments`.
        train_on_held_out: whether rows that were held out for validation may be trained on at the end.
    """

    facets: Sequence[FacetSpec] | None = None
    facets_reason: str = "given"
    base: Saved | None = None
    saved: Saved | None = None
    preset: str = "fast"
    token_pattern: str | None = None
    config: dict[str, Any] = field(default_factory=dict)
    arguments: dict[str, Any] = field(default_factory=dict)
    train_on_held_out: bool = False

    @classmethod
    def from_keywords(cls, *, other_names: Sequence[str] = (), **keywords: Any) -> Self:
        """Sort keywords into this class's fields, `config` and `arguments`. `other_names` are suggested for typos."""
        own: dict[str, Any] = {"config": {}, "arguments": {}}
        arguments = [each.name for each in fields(TrainingArguments) if each.init]
        for name, value in keywords.items():
            if name in OWN_FLAGS:
                own[name] = value
            elif name in SETTINGS:
                own["config"][name] = value
            elif name in arguments:
                own["arguments"][name] = value
            else:
                close = difflib.get_close_matches(name, [*OWN_FLAGS, *SETTINGS, *arguments, *other_names], n=1)
                advice = f"Did you mean {close[0]}?" if close else "See `prism train --help`."
                raise InputError(f"There is no setting {name}. {advice}")
        if isinstance(own.get("facets"), str | os.PathLike | Facet):
            own["facets"] = [own["facets"]]
        return cls(**own)

    def __post_init__(self) -> None:
        check_choice("preset", self.preset, PRESETS)
        PrismConfig(**self.config)
        WordFinder(self.first_pattern)
        if self.saved is not None and self.token_pattern not in (None, self.first_pattern):
            raise InputError("A saved model keeps its token pattern. Leave --token-pattern out.")
        for name, value in self.arguments.items():
            if name in _UNSUPPORTED and value != getattr(TrainingArguments, name):
                raise InputError(f"{name} does not apply to a prism. Leave it out.")
            if name in _RANGES and value is not None:
                wanted, holds = _RANGES[name]
                if not (isinstance(value, Real) and holds(value)):
                    raise InputError(f"{name} must be {wanted}, not {value!r}.")

    @property
    def adapts(self) -> bool:
        """Whether the run fits its facets, token pattern and calibration to the data. The paper's does not."""
        return self.preset != "paper"

    @property
    def documents(self) -> bool:
        return bool(self.config.get("documents")) if self.saved is None else self.saved.model.config.documents

    @property
    def first_pattern(self) -> str:
        """The token pattern before the data is seen."""
        if self.saved is not None:
            return self.saved.tokenizer.token_pattern
        return self.token_pattern or (DOCUMENT_PATTERN if self.documents else TOKEN_PATTERN)

    @property
    def data_seed(self) -> int:
        """For the held-out rows, which are the same for every `seed`."""
        return self.arguments.get("data_seed") or 0

    @property
    def use_cpu(self) -> bool:
        """Of the accelerators, only CUDA is taken unasked."""
        return bool(self.arguments.get("use_cpu", not torch.cuda.is_available()))


@dataclass(kw_only=True)
class Data(Splits):
    """Splits that are ready for a run: with a validation split, and with the pattern that cuts text as they are cut.

    Attributes:
        validation_source: "training" if the rows are too few to hold some out, and "teacher" if it labelled them.
    """

    token_pattern: str
    pattern_reason: str
    validation_source: Literal["given", "held out", "training", "teacher"] = "given"

    @property
    def gold(self) -> list[Any]:
        """The labels of the training examples."""
        return gold_labels(self.present()["train"])


def load_data(source: DataSource, flags: Flags) -> Data:
    """Read a run's data, and give it validation rows that are not trained on."""
    data = read_data(source, flags)
    if data.train is None:  # a teacher may yet label some
        return data
    if data.validation is not None:
        unseen = unseen_rows(data.validation, data.train)
        repeats = len(data.validation) - len(unseen)
        if not repeats:
            return data
        say(f"Left out {count(repeats, 'validation example')} that the training data has too.")
        if len(unseen) >= min(repeats, HELD_OUT_SHARE * len(data.train)):  # or the file is little more than a copy
            return replace(data, validation=data.validation.select(unseen))
    try:
        train, validation = hold_out(data.train, seed=flags.data_seed)
    except InputError:  # too few rows
        if flags.saved is None and data.validation is None:
            raise
        say("There are too few examples to hold some out, so there is no validation score.")
        return replace(data, validation=data.train, validation_source="training")
    say(f"{count(len(validation), 'training example')} of {data.name} will be held out for validation.")
    return replace(data, train=train, validation=validation, validation_source="held out")


def read_data(source: DataSource, flags: Flags) -> Data:
    """The splits as they are. Texts with character offsets are cut as the model will cut them, which the data tells."""
    options: dict[str, Any] = {"documents": flags.documents}
    if flags.saved is not None:
        options["model_problem_type"] = flags.saved.problem_type
        options["model_labels"] = label_names(flags.saved.model.config)
    with warnings.catch_warnings(record=True) as doubts:
        splits = load_splits(source, token_pattern=flags.first_pattern, **options)
    pattern, reason = _choose_pattern(splits, flags)
    if splits.cut_by_pattern and pattern != flags.first_pattern:
        splits = load_splits(source, token_pattern=pattern, **options)  # which has its own warnings
    else:
        for doubt in doubts:
            warnings.showwarning(doubt.message, doubt.category, doubt.filename, doubt.lineno)
    return Data(**vars(splits), token_pattern=pattern, pattern_reason=reason)


def unseen_rows(dataset: Dataset, train: Dataset) -> list[int]:
    """The rows whose texts `train` lacks in any letter case or spacing, or all rows if it has only the usual few."""

    def keys(rows: Dataset) -> list[str]:
        return ["".join("".join(texts).split()).casefold() for texts in example_keys(rows)]

    seen = set(keys(train))
    unseen = [row for row, key in enumerate(keys(dataset)) if key not in seen]
    has_many_repeats = len(unseen) < (1 - _USUAL_REPEATS) * len(dataset)
    return unseen if has_many_repeats else list(range(len(dataset)))


def _choose_pattern(splits: Splits, flags: Flags) -> tuple[str, str]:
    """The token pattern, and the reason for it."""
    if flags.saved is not None:
        return flags.first_pattern, "the saved model's"
    if flags.token_pattern:
        if splits.train is not None:
            texts = map(" ".join, splits.train["tokens"]) if splits.per_word else splits.train["text"]
            check_pattern_finds_words(flags.token_pattern, texts)
        return flags.token_pattern, "given"
    if flags.adapts and splits.per_word and splits.train is not None:
        return default_pattern(splits, flags.first_pattern)
    return flags.first_pattern, "the default"
