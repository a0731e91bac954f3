"""Named sets of model and training settings. Flags override them."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

from ..data.examples import SINGLE_LABEL

FIXED_FACETS = ("google-bert/bert-base-cased", "FacebookAI/roberta-base")  # of a preset that does not adapt
_EPOCHS_AT_FULL_BATCH = 10
_DOCUMENT_BATCH_WORDS = 1000
MANY_WORDS = 150_000  # labelled ones: a tagger then needs fewer epochs, and less of a teacher
# From so many labelled words on: a tagger's epochs, dropout and weight decay under Muon.
_ALONE = {MANY_WORDS: (4, 0.2, 0.1), 40_000: (8, 0.3, 0.1), 0: (8, 0.45, 0.1)}  # less data is gone through more often
_TAUGHT = {MANY_WORDS: (6, 0.3, 0.1), 0: (12, 0.3, 0.3)}  # beside the teacher's time, more epochs cost little
_MANY_TAUGHT_TEXTS = 40_000  # Muon gains with 60,000, and nothing with 7,000


class Preset(NamedTuple):
    """
    Attributes:
        config: fields of `PrismConfig`.
        arguments: fields of `TrainingArguments`.
        tokenizer: keywords of `PrismTokenizer.from_facets`.
        min_steps: small data gets more epochs, up to `most_epochs`, until it has this many steps.
        small_batch: the batch size for data that would otherwise need more than `_EPOCHS_AT_FULL_BATCH`.
        patience: stop after this many evaluations without a better score.
        adapts: choose the facets and the token pattern by the data, calibrate, and train on held-out rows at the end.
        recase: in each epoch, some sentences are given in another letter case.
        muon: train with muon.py's optimiser, and not with the one that `optim` names.
    """

    config: dict[str, Any]
    arguments: dict[str, Any]
    tokenizer: dict[str, Any]
    min_steps: int = 0
    most_epochs: int = 30
    small_batch: int | None = None
    patience: int | None = None
    adapts: bool = True
    recase: bool = False
    muon: bool = False

    @property
    def optimizer_record(self) -> dict[str, str]:
        """For a run's fingerprint, since no argument of `Trainer` says that Muon is used."""
        return {"optim": "muon"} if self.muon else {}


_SCHEDULE = {
    "learning_rate": 2e-3,
    "lr_scheduler_type": "warmup_stable_decay",  # a linear decay: over the second half, or with Muon throughout
    "train_sampling_strategy": "group_by_length",
}
_MUON = {"learning_rate": 8e-3, "weight_decay": 0.1}


def _fast_tagger() -> Preset:
    arguments = _SCHEDULE | {"num_train_epochs": 5, "per_device_train_batch_size": 32}
    return Preset({"dropout": 0.25, "facet_dropout": 0.1, "crf": True}, arguments, {}, min_steps=1000, recase=True)


def with_muon(tagger: Preset, *, words: int, is_taught: bool) -> Preset:
    """`fast` for a new LSTM tagger. Muon learns more in fewer and larger steps, and so a narrower LSTM will do."""
    by_size = _TAUGHT if is_taught else _ALONE
    epochs, dropout, decay = next(settings for least, settings in by_size.items() if words >= least)
    config = {"hidden_size": 192, "dropout": dropout}
    arguments = _MUON | {"num_train_epochs": epochs, "weight_decay": decay, "per_device_train_batch_size": 96}
    tagger = tagger._replace(config=tagger.config | config, arguments=tagger.arguments | arguments)
    return tagger._replace(min_steps=500, small_batch=32, muon=True)


def for_hints(tagger: Preset, *, words: int) -> Preset:
    """A teacher's hints leave more to learn. Rare words keep their rows more often, since one is the teacher's."""
    epochs, dropouts = (12, {}) if words >= MANY_WORDS else (20, {"dropout": 0.35, "facet_dropout": 0.2})
    config = tagger.config | dropouts | {"word_dropout": 0.15}
    return tagger._replace(config=config, arguments=tagger.arguments | {"num_train_epochs": epochs})


def for_taught_texts(classifier: Preset, texts: int) -> Preset:
    """`fast` for a new LSTM that learns a teacher's answers. With many, Adam and dropout leave too much unlearned."""
    if texts < _MANY_TAUGHT_TEXTS:
        return classifier
    config = classifier.config | {"dropout": 0.1}
    arguments = classifier.arguments | _MUON | {"per_device_train_batch_size": 128}
    return classifier._replace(config=config, arguments=arguments, muon=True)


def _fast_classifier(kind: str, problem_type: str) -> Preset:
    epochs, batch = (3, 64) if kind == "text" else (4, 32)
    arguments = _SCHEDULE | {"num_train_epochs": epochs, "per_device_train_batch_size": batch}
    if problem_type == SINGLE_LABEL:
        arguments["label_smoothing_factor"] = 0.1
    return Preset({"classifier_head": "pooled"}, arguments, {}, min_steps=1000, most_epochs=20, small_batch=32)


def _fast(kind: str, problem_type: str = SINGLE_LABEL) -> Preset:
    return _fast_tagger() if kind == "tagging" else _fast_classifier(kind, problem_type)


def _accurate(kind: str, problem_type: str = SINGLE_LABEL) -> Preset:
    fast = _fast(kind, problem_type)
    config = fast.config | {"dropout": 0.3, "facet_dropout": 0.1, "hidden_size": 256 if kind == "text" else 512}
    epochs = {"tagging": 10, "text": 2, "pair": 6}[kind]
    return fast._replace(config=config, arguments=fast.arguments | {"num_train_epochs": epochs}, min_steps=2000)


def _fast_0_1(kind: str, problem_type: str = SINGLE_LABEL) -> Preset:
    """`fast` as it was in release 0.1, with which the comparisons of docs/paper.md were made."""
    arguments = {
        "learning_rate": 2e-3,
        "lr_scheduler_type": "warmup_stable_decay",
        "num_train_epochs": {"tagging": 6, "text": 3, "pair": 4}[kind],
        "per_device_train_batch_size": 64 if kind == "text" else 32,
        "train_sampling_strategy": "group_by_length",
    }
    return Preset({"facet_dropout": 0.1} if kind == "tagging" else {}, arguments, {}, min_steps=1000, adapts=False)


def _accurate_0_1(kind: str, problem_type: str = SINGLE_LABEL) -> Preset:
    config = {"facet_dropout": 0.1, "hidden_size": 256 if kind == "text" else 512, "crf": kind == "tagging"}
    arguments = _fast_0_1(kind).arguments | {"num_train_epochs": {"tagging": 10, "text": 2, "pair": 6}[kind]}
    return Preset(config, arguments, {}, min_steps=2000, adapts=False)


def _paper(kind: str, problem_type: str = SINGLE_LABEL) -> Preset:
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
    return Preset(config, arguments, {"fallbacks": ()}, patience=10, adapts=False)


def for_size(preset: Preset, examples: int) -> Preset:
    """With smaller batches for few examples. Large ones cost less for each word, but would give too few steps."""
    steps = _EPOCHS_AT_FULL_BATCH * examples / preset.arguments["per_device_train_batch_size"]
    if preset.small_batch is None or steps >= preset.min_steps:
        return preset
    size = min(preset.small_batch, preset.arguments["per_device_train_batch_size"])
    return preset._replace(arguments=preset.arguments | {"per_device_train_batch_size": size})


def for_documents(preset: Preset, lengths: Sequence[int]) -> Preset:
    """With smaller batches for documents of these lengths. Long ones count for more, as batches group by length."""
    usual = fmean(lengths, weights=lengths)
    fitting = max(1, round(_DOCUMENT_BATCH_WORDS / usual))
    size = min(fitting, preset.arguments["per_device_train_batch_size"])
    return preset._replace(arguments=preset.arguments | {"per_device_train_batch_size": size})


PRESETS = {"fast": _fast, "accurate": _accurate, "paper": _paper, "fast-0.1": _fast_0_1, "accurate-0.1": _accurate_0_1}
