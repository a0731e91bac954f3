"""The presets: a run's settings, from its task and the size of its data. Flags override them."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, NamedTuple

from ..data.base import SINGLE_LABEL

PRESETS = ("fast", "accurate", "paper")
PAPER_FACETS = ("google-bert/bert-base-cased", "FacebookAI/roberta-base")

MANY_WORDS = 150_000  # labelled ones: a tagger then needs fewer epochs, and less of a teacher
# From so many labelled words on: a tagger's epochs, dropout and weight decay under Muon.
_ALONE = {MANY_WORDS: (4, 0.2, 0.1), 40_000: (8, 0.3, 0.1), 0: (8, 0.45, 0.1)}
_DISTILLED = {MANY_WORDS: (6, 0.3, 0.1), 0: (12, 0.3, 0.3)}  # beside the teacher's time, more epochs cost little
_MANY_SOFT_TEXTS = 40_000  # Muon gains with 60,000, and nothing with 7,000
_EPOCHS_AT_FULL_BATCH, _SMALL_BATCH = 10, 32  # large batches cost less a word, but give small data too few steps
_DOCUMENT_BATCH_WORDS = 1000
_MOST_TAGS_FOR_A_CRF = 100  # its work grows with their square, and from here on outweighs the LSTM's
_MUON = {"learning_rate": 8e-3, "weight_decay": 0.1}
_BATCH = "per_device_train_batch_size"


class DataSize(NamedTuple):
    """What a preset knows of a run's data.

    Attributes:
        lengths: the number of words in each labelled training example (the teacher's, if there are no others).
        soft_lengths: the same for the examples that a teacher labelled.
        examples: those of one epoch, of both kinds and with repeats.
    """

    kind: str
    problem_type: str
    labels: int
    lengths: Sequence[int]
    soft_lengths: Sequence[int]
    examples: int
    has_hints: bool = False
    documents: bool = False
    is_new_model: bool = True


@dataclass
class Settings:
    """
    Attributes:
        config: fields of `PrismConfig`.
        arguments: fields of `TrainingArguments`.
        why: the reason for the number of epochs.
        tokenizer: keywords of `PrismTokenizer.from_facets`.
        patience: stop after this many evaluations without a better score.
        augment: in each epoch, some examples are replaced by variants.
        muon: train with Muon, and not with the optimiser that `optim` names.
    """

    config: dict[str, Any]
    arguments: dict[str, Any]
    why: str
    tokenizer: dict[str, Any] = field(default_factory=dict)
    patience: int | None = None
    augment: bool = False
    muon: bool = False


def preset_settings(name: str, size: DataSize, given: Mapping[str, Any]) -> Settings:
    """The settings of a preset for this data. `given` are the user's, which some of them depend on."""
    is_tagger, words = size.kind == "tagging", sum(size.lengths)
    if name == "paper":
        return _for_documents(_paper(is_tagger), size)

    arguments: dict[str, Any] = {
        "learning_rate": 2e-3,
        "lr_scheduler_type": "warmup_stable_decay",  # a linear decay: over the second half, or with Muon throughout
        "train_sampling_strategy": "group_by_length",
        _BATCH: 64 if size.kind == "text" else 32,
    }
    epochs, min_steps, most_epochs = {"tagging": 5, "text": 3, "pair": 4}[size.kind], 1000, 30 if is_tagger else 20
    config: dict[str, Any] = {"hidden_size": 256, "dropout": 0.3, "facet_dropout": 0.0}
    if is_tagger:
        config |= {"dropout": 0.25, "facet_dropout": 0.1}
        config["crf"] = size.labels <= _MOST_TAGS_FOR_A_CRF and not given.get("label_smoothing_factor")
    else:  # for single texts, the pooled head has no hidden layer
        wants_hidden_layer = size.kind == "text" and given.keys() & {"classifier_hidden_size", "classifier_dropout"}
        config["classifier_head"] = "hidden" if wants_hidden_layer else "pooled"
    if size.problem_type == SINGLE_LABEL:
        arguments["label_smoothing_factor"] = 0.1

    is_new_lstm = size.is_new_model and given.get("encoder", "lstm") == "lstm"
    has_many_soft_texts = size.kind == "text" and len(size.soft_lengths) >= _MANY_SOFT_TEXTS
    muon = name == "fast" and is_new_lstm and "optim" not in given and (is_tagger or has_many_soft_texts)
    if name == "accurate":
        config |= {"dropout": 0.3, "facet_dropout": 0.1, "hidden_size": 256 if size.kind == "text" else 512}
        epochs, min_steps = {"tagging": 10, "text": 2, "pair": 6}[size.kind], 2000
    elif muon and is_tagger:  # Muon learns more in fewer and larger steps, and so a narrower LSTM will do
        by_size = _DISTILLED if size.soft_lengths else _ALONE
        epochs, dropout, decay = next(row for least, row in by_size.items() if words >= least)
        config |= {"hidden_size": 192, "dropout": dropout}
        arguments |= _MUON | {"weight_decay": decay, _BATCH: 96}
        min_steps = 500
        if size.has_hints:  # they leave more to learn. Rare words keep their rows more often: one is the teacher's
            epochs, dropouts = (12, {}) if words >= MANY_WORDS else (20, {"dropout": 0.35, "facet_dropout": 0.2})
            config |= dropouts | {"word_dropout": 0.15}
    elif muon:  # Adam and dropout would leave too much of the teacher's answers unlearned
        config["dropout"] = 0.1
        arguments |= _MUON | {_BATCH: 128}

    settings = Settings(config, arguments, f"for {words:,} labelled words", augment=is_tagger, muon=muon)
    _for_documents(settings, size)
    if _EPOCHS_AT_FULL_BATCH * size.examples / arguments[_BATCH] < min_steps:
        arguments[_BATCH] = min(arguments[_BATCH], _SMALL_BATCH)
    batch = given.get(_BATCH, arguments[_BATCH]) * given.get("gradient_accumulation_steps", 1)
    steps_an_epoch = math.ceil(size.examples / batch / int(os.environ.get("WORLD_SIZE", 1)))
    needed = min(math.ceil(min_steps / steps_an_epoch), most_epochs)
    if needed > epochs:
        settings.why = f"to reach {min_steps:,} steps, in at most {most_epochs}"
    arguments["num_train_epochs"] = max(epochs, needed)
    return settings


def _paper(is_tagger: bool) -> Settings:
    """He et al. (2020). Their rate falls tenfold after 2 epochs without a better score."""
    config = {
        "beta": 0.001,
        "crf": False,
        "classifier_head": "hidden",
        "facet_dropout": 0.0,
        "facet_norm": None,
        "hidden_size": 512 if is_tagger else 1024,
        "num_hidden_layers": 2 if is_tagger else 1,
        "dropout": 0.0,
        "layer_dropout": 0.5,
        "word_dropout": 0.0,
        "classifier_hidden_size": 512,
        "classifier_dropout": 0.5,
    }
    arguments = {
        "learning_rate": 1e-3 if is_tagger else 4e-4,
        "lr_scheduler_type": "reduce_lr_on_plateau",
        "lr_scheduler_kwargs": {"factor": 0.1, "patience": 2},
        "num_train_epochs": 100,
        _BATCH: 16 if is_tagger else 64,
    }
    return Settings(config, arguments, "at most: until 10 bring no gain", tokenizer={"fallbacks": ()}, patience=10)


def _for_documents(settings: Settings, size: DataSize) -> Settings:
    """With smaller batches for documents. Long ones count for more, as batches group by length."""
    if size.documents and size.kind == "tagging":
        lengths = [max(length, 1) for length in size.lengths]
        fitting = max(1, round(_DOCUMENT_BATCH_WORDS / fmean(lengths, weights=lengths)))
        settings.arguments[_BATCH] = min(fitting, settings.arguments[_BATCH])
    return settings
