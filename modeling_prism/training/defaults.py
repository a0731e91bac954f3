"""The tuned numbers of the presets, and the facets that a language gets."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from ..core.decoding import MOST_LABELS_FOR_DEFAULT_CRF
from ..data.base import SINGLE_LABEL
from ..data.language import (
    SENTENCE_ENCODER,
    UNSPACED_LETTER,
    Language,
    indicates_language,
    is_unspaced,
    language_of,
    sampled_words,
)
from ..data.splits import Splits
from ..facets.clusters import WORD_CLUSTERS
from ..facets.facet import Facet, has_only_shapes
from ..facets.shapes import WORD_SPELLINGS
from ..files.messages import warn
from .augmentation import mean_excerpt_length

PRESETS = ("fast", "accurate", "paper")
_BATCH = "per_device_train_batch_size"


class Tuned(NamedTuple):
    """The settings for data of so many words. Between two rows they are interpolated, and beyond them they stay."""

    words: float
    epochs: float
    batch_words: float
    hidden_size: float
    dropout: float
    facet_dropout: float
    weight_decay: float = 0.0
    swapped_share: float = 0.0
    learning_rate: float = 2e-3  # Adam's


# The first recipes are for Muon, which learns more from a step than Adam, so that a narrower LSTM will do.
MUON_RECIPES = {
    "tagging": (
        Tuned(1_500, 30, 250, 128, 0.45, 0.1, 0.1, 0.25),
        Tuned(9_000, 20, 500, 128, 0.45, 0.1, 0.1, 0.25),
        Tuned(20_000, 13, 500, 128, 0.45, 0.1, 0.1, 0.25),
        Tuned(200_000, 4, 1400, 192, 0.2, 0.1, 0.1),
    ),
    # This goes by the labelled words alone, but for its batches.
    "distilled tagging": (Tuned(40_000, 8, 1400, 192, 0.3, 0.1, 0.3), Tuned(200_000, 6, 1400, 192, 0.3, 0.1, 0.1)),
    "text": (  # only for a teacher's answers, of which Adam and dropout would leave too much unlearned
        Tuned(15_000, 20, 400, 128, 0.3, 0.1, 0.1),
        Tuned(80_000, 8, 700, 128, 0.3, 0.1, 0.1),
        Tuned(700_000, 3, 1500, 192, 0.1, 0.0, 0.1),
    ),
}
ADAM_RECIPES = {
    "tagging": (Tuned(15_000, 30, 470, 256, 0.25, 0.1), Tuned(100_000, 5, 470, 256, 0.25, 0.1)),
    "excerpts": (  # a new classifier with one label a text
        Tuned(25_000, 20, 260, 128, 0.3, 0.0),
        Tuned(90_000, 13, 600, 128, 0.2, 0.0, 0.1, learning_rate=4e-3),
        Tuned(600_000, 3, 700, 192, 0.3, 0.0),
    ),
    "text": (Tuned(25_000, 20, 500, 256, 0.3, 0.0), Tuned(300_000, 3, 700, 256, 0.3, 0.0)),
    "pair": (Tuned(35_000, 20, 700, 256, 0.3, 0.0), Tuned(180_000, 4, 700, 256, 0.3, 0.0)),
    "accurate tagging": (Tuned(30_000, 30, 470, 512, 0.3, 0.1), Tuned(100_000, 10, 470, 512, 0.3, 0.1)),
    "accurate text": (Tuned(50_000, 20, 500, 256, 0.3, 0.1), Tuned(600_000, 2, 700, 256, 0.3, 0.1)),
    "accurate pair": (Tuned(70_000, 20, 700, 512, 0.3, 0.1), Tuned(240_000, 6, 700, 512, 0.3, 0.1)),
}
_MUON_RATE = 8e-3
_LABEL_SMOOTHING = 0.1
_LINEAR_WEIGHT = 1.5  # times the root of a text's words over the number of texts: it counts most for few, long texts
_WIDTH_STEP = 32  # the engine is fastest at multiples of it
_FEWEST_IN_A_BATCH, _MOST_IN_A_BATCH = {"tagging": 2, "text": 24, "pair": 24}, 128
_FEWEST_STEPS, _MOST_EPOCHS_FOR_STEPS = 240, 20  # a few long texts are many words, but fill few batches
_CORRECTION = {"num_train_epochs": 4, _BATCH: 32, "warmup_steps": 10}
# A correction's learning rate rises with its rows, which can then teach more. A new tag needs a high one to be learned.
_CORRECTION_RATES, _NEW_TAG_RATE = {200: 5e-4, 3000: 2e-3}, 3e-3


class DataSize(NamedTuple):
    """What a preset knows of a run's data.

    Attributes:
        lengths: the number of words in each labelled training example (the teacher's, if there are no others).
        soft_lengths: the same for the examples that a teacher labelled.
    """

    kind: str
    problem_type: str
    labels: int
    lengths: Sequence[int]
    soft_lengths: Sequence[int]
    documents: bool = False
    is_new_model: bool = True


@dataclass
class Settings:
    """The fields of `Plan` that a preset decides, and `why` it has its number of epochs."""

    config: dict[str, Any]
    arguments: dict[str, Any]
    why: str
    tokenizer: dict[str, Any] = field(default_factory=dict)
    patience: int | None = None
    augment: bool = False
    swapped_share: float = 0.0
    linear_weight: float = 0.0
    muon: bool = False


def preset_settings(name: str, size: DataSize, given: Mapping[str, Any]) -> Settings:
    """The settings of a preset for this data. `given` are the user's, which some of them depend on."""
    is_tagger = size.kind == "tagging"
    if name == "paper":
        return _paper_settings(is_tagger)

    is_default_network = name == "fast" and size.is_new_model and given.get("encoder", "lstm") == "lstm"
    suits_muon = is_tagger or (size.kind == "text" and bool(size.soft_lengths))
    muon = is_default_network and suits_muon and "optim" not in given
    recipe = f"accurate {size.kind}" if name == "accurate" else size.kind
    lengths: list[float] = list(size.lengths)
    if size.soft_lengths != size.lengths:  # they are the same examples if all labels are a teacher's
        lengths += size.soft_lengths
    # A class holds for a part of a text too, as a number or one label of several may not.
    if is_default_network and size.kind == "text" and size.problem_type == SINGLE_LABEL and not size.soft_lengths:
        recipe, lengths = "excerpts", list(map(mean_excerpt_length, size.lengths))
    tuned = interpolate((MUON_RECIPES if muon else ADAM_RECIPES)[recipe], sum(lengths))
    why = f"the recipe {recipe!r} for {round(sum(lengths)):,} words an epoch"
    if muon and is_tagger and size.soft_lengths:
        recipe = "distilled tagging"
        distilled = interpolate(MUON_RECIPES[recipe], sum(size.lengths))
        if distilled.epochs > tuned.epochs:
            why = f"the recipe {recipe!r} for {sum(size.lengths):,} labelled words"
        tuned = distilled._replace(epochs=max(distilled.epochs, tuned.epochs), batch_words=tuned.batch_words)

    config: dict[str, Any] = {
        "hidden_size": _WIDTH_STEP * round(tuned.hidden_size / _WIDTH_STEP),
        "dropout": round(tuned.dropout, 2),
        "facet_dropout": round(tuned.facet_dropout, 2),
    }
    if is_tagger:
        config["crf"] = size.labels <= MOST_LABELS_FOR_DEFAULT_CRF and not given.get("label_smoothing_factor")
    else:  # for single texts, the pooled head has no hidden layer
        has_hidden_layer = size.kind == "text" and given.keys() & {"classifier_hidden_size", "classifier_dropout"}
        config["classifier_head"] = "hidden" if has_hidden_layer else "pooled"

    batch = round(tuned.batch_words / max(1, fmean(lengths)))
    batch = min(max(batch, _FEWEST_IN_A_BATCH[size.kind]), _MOST_IN_A_BATCH)
    epochs_for_steps = min(_FEWEST_STEPS * batch / len(lengths), _MOST_EPOCHS_FOR_STEPS)
    if epochs_for_steps > tuned.epochs:
        why = f"{len(lengths):,} examples fill few batches, so they are repeated for up to {_FEWEST_STEPS} steps"
    arguments: dict[str, Any] = {
        "num_train_epochs": round(max(tuned.epochs, epochs_for_steps)),
        _BATCH: batch,
        "learning_rate": _MUON_RATE if muon else round(tuned.learning_rate, 4),
        "weight_decay": round(tuned.weight_decay, 2),
        "lr_scheduler_type": "warmup_stable_decay",  # a linear decay: over the second half, or with Muon throughout
        "train_sampling_strategy": "group_by_length",
    }
    if size.problem_type == SINGLE_LABEL:
        arguments["label_smoothing_factor"] = _LABEL_SMOOTHING
    settings = Settings(config, arguments, why, muon=muon)
    settings.augment = is_tagger or recipe == "excerpts"
    if not size.documents:  # a document's mentions of a name must agree
        settings.swapped_share = round(tuned.swapped_share, 2)
    if recipe == "excerpts" and config["classifier_head"] == "pooled":
        words_to_texts = fmean(size.lengths) / len(size.lengths)
        settings.linear_weight = round(min(_LINEAR_WEIGHT * math.sqrt(words_to_texts), 1), 2)
    return settings


def correction_arguments(rows: int, *, has_new_tags: bool) -> dict[str, Any]:
    """The fields of `TrainingArguments` in which a correction with so many rows differs from its preset."""
    rate = float(np.interp(rows, list(_CORRECTION_RATES), list(_CORRECTION_RATES.values())))
    return _CORRECTION | {"learning_rate": _NEW_TAG_RATE if has_new_tags else round(rate, 5)}


def interpolate(rows: Sequence[Tuned], words: float) -> Tuned:
    """The settings for so many words, on a straight line between the nearest rows over the logarithm of the words."""
    sizes = np.log([row.words for row in rows])
    size = math.log(max(words, 1))
    columns = zip(*rows, strict=True)
    return Tuned._make(float(np.interp(size, sizes, column)) for column in columns)


def _paper_settings(is_tagger: bool) -> Settings:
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


PAPER_FACETS = ("google-bert/bert-base-cased", "FacebookAI/roberta-base")
ENGLISH_FACETS = ("google-bert/bert-base-cased", "FacebookAI/roberta-base", SENTENCE_ENCODER)
MULTILINGUAL_FACETS = ("google-bert/bert-base-multilingual-cased", "FacebookAI/xlm-roberta-base")
BASE_FACETS = (*ENGLISH_FACETS, WORD_SPELLINGS, WORD_CLUSTERS)  # an English tagger's, and a base checkpoint's
# Of the words. The English facets have about 0.2 of Spanish or Chinese, and the multilingual ones twice this.
_LEAST_COVERAGE = 0.3
_FEWEST_WORDS = 100  # a smaller sample says too little
# Of the languages that have word clusters, common words that their neighbours lack. Together they are 0.08 or more.
_COMMONEST_WORDS = {
    "en": {"the", "of", "and", "to", "for", "with", "that", "it", "my", "you", "this", "what", "have", "from"},
    "es": {"el", "los", "las", "y", "del", "con", "muy", "pero"},
    "de": {"der", "die", "und", "das", "ist", "nicht", "ein", "ich", "mit", "zu"},
}
_OWN_LANGUAGE_SHARE = 0.05
_KANA = re.compile("[\u3040-\u30ff]")
_MOST_CLUSTERED_WORDS = 200_000  # about as many as English has. Each adds to a model's size and its time to load


def default_facets(splits: Splits) -> tuple[list[str], str]:
    """The default facets, and the reason for them."""
    language = language_of(splits.present()["train"])
    chosen = list(ENGLISH_FACETS if language is Language.ENGLISH else MULTILINGUAL_FACETS)
    if splits.per_word:
        chosen.append(WORD_SPELLINGS)
        if language is Language.ENGLISH:
            chosen.append(WORD_CLUSTERS)
        elif (code := language_code(splits)) in ("es", "de"):
            chosen.append(f"{WORD_CLUSTERS},language={code},limit={_MOST_CLUSTERED_WORDS}")
    return chosen, f"the data is {language.value}"


def language_code(splits: Splits) -> str | None:
    """The ISO 639-1 code of the data's language, if it is one of the few that are told without a download."""
    words = [word.lower() for word in sampled_words(splits.present()["train"])]
    if is_unspaced(words):
        return "ja" if _KANA.search("".join(words)) else "zh"
    for code, commonest in _COMMONEST_WORDS.items():
        if sum(word in commonest for word in words) > _OWN_LANGUAGE_SHARE * len(words):
            return code
    return None


def warn_of_coverage(facets: Sequence[Facet], splits: Splits) -> None:
    """Warn if the facets have few of the words whole, in any letter case. In Chinese, their characters will do."""
    words = [word for word in sampled_words(splits.present()["train"]) if indicates_language(word)]
    facets = [facet for facet in facets if not has_only_shapes(facet)]
    if len(words) < _FEWEST_WORDS or not facets or not all(facet.words for facet in facets):  # one may only spell
        return
    listed = {word.lower() for facet in facets for word in facet.words}
    pieces = {word for facet in facets if facet.piece_tables for word in facet.words if UNSPACED_LETTER.match(word)}
    share = fmean(word.lower() in listed or pieces.issuperset(word) for word in words)
    if share < _LEAST_COVERAGE:
        warn(
            f"The facets cover {splits.name} badly: they have a vector for {share:.0%} of its words, and must spell or "
            "guess the rest. Are they for another language? With no facets named, some are chosen for the data."
        )
