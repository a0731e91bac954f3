"""Named sets of model and training settings. Flags override them."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

DEFAULT_FACETS = ("google-bert/bert-base-cased", "FacebookAI/roberta-base")


class Preset(NamedTuple):
    """
    Attributes:
        config: fields of `PrismConfig`.
        arguments: fields of `TrainingArguments`.
        tokenizer: keywords of `PrismTokenizer.from_facets`.
        min_steps: small data gets more epochs, up to `MOST_EPOCHS`, until it has this many steps.
        patience: stop after this many evaluations without a better score.
    """

    config: dict[str, Any]
    arguments: dict[str, Any]
    tokenizer: dict[str, Any]
    min_steps: int = 0
    patience: int | None = None


MOST_EPOCHS = 30
_BATCH_WORDS = 1000


def _fast(kind: str) -> Preset:
    arguments = {
        "learning_rate": 2e-3,
        "lr_scheduler_type": "warmup_stable_decay",  # the trainer makes it a linear decay over the second half
        "num_train_epochs": {"tagging": 6, "text": 3, "pair": 4}[kind],
        "per_device_train_batch_size": 64 if kind == "text" else 32,
        "train_sampling_strategy": "group_by_length",
    }
    return Preset({"facet_dropout": 0.1} if kind == "tagging" else {}, arguments, {}, min_steps=1000)


def _accurate(kind: str) -> Preset:
    """Chosen on validation data; docs/benchmarks.md has what each change did."""
    config = {"facet_dropout": 0.1, "hidden_size": 256 if kind == "text" else 512, "crf": kind == "tagging"}
    epochs = {"tagging": 10, "text": 2, "pair": 6}[kind]
    return Preset(config, _fast(kind).arguments | {"num_train_epochs": epochs}, {}, min_steps=2000)


def _paper(kind: str) -> Preset:
    """He et al. (2020). Their rate falls tenfold after 2 epochs without a better score."""
    tagging = kind == "tagging"
    config = {
        "beta": 0.001,
        "facet_norm": None,
        "hidden_size": 512 if tagging else 1024,
        "num_hidden_layers": 2 if tagging else 1,
        "dropout": 0.0,
        "layer_dropout": 0.5,
        "word_dropout": 0.0,
        "classifier_hidden_size": 512,
        "classifier_dropout": 0.5,
    }
    arguments = {
        "learning_rate": 1e-3 if tagging else 4e-4,
        "lr_scheduler_type": "reduce_lr_on_plateau",
        "lr_scheduler_kwargs": {"factor": 0.1, "patience": 2},
        "num_train_epochs": 100,
        "per_device_train_batch_size": 16 if tagging else 64,
    }
    return Preset(config, arguments, {"fallbacks": ()}, patience=10)


def for_documents(preset: Preset, lengths: Sequence[int]) -> Preset:
    """With smaller batches for documents of these lengths. Long ones count for more, as batches group by length."""
    usual = fmean(lengths, weights=lengths)
    size = min(max(1, round(_BATCH_WORDS / usual)), preset.arguments["per_device_train_batch_size"])
    return preset._replace(arguments=preset.arguments | {"per_device_train_batch_size": size})


PRESETS = {"fast": _fast, "accurate": _accurate, "paper": _paper}
