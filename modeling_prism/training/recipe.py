"""All that a user chose for a run, and the defaults that the data decides."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from ..core.errors import InputError, check_choice
from ..core.patterns import DOCUMENT_PATTERN, FIRST_PATTERNS, TOKEN_PATTERN
from ..core.pretrained import PrismPreTrainedModel
from ..core.task_kind import check_label_count
from ..core.tokenization_prism import PrismTokenizer
from ..core.words import WordFinder, check_pattern_finds_words
from ..data.splits import Splits
from ..evaluation.scoring import labels_in
from ..facets.facet import Facet
from ..facets.loading import load_spec
from . import defaults
from .batching import Hints, Taught
from .presets import FIXED_FACETS, PRESETS, Preset, for_documents, for_hints, for_taught_texts, with_muon

FacetSpec = str | os.PathLike[str] | Facet

_MOST_TAGS_FOR_A_CRF = 100  # its work grows with their square, and from here on outweighs the LSTM's
_HIDDEN_LAYER_SETTINGS = ("classifier_hidden_size", "classifier_dropout")


def tagged_words(splits: Splits | None) -> int:
    """How many words a tagger's training data has, and 0 for any other data."""
    if splits is None or splits.train is None or not splits.per_word:
        return 0
    return sum(map(len, splits.train["tokens"][:]))


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """
    Attributes:
        saved: a model to fine-tune and its tokenizer, instead of `facets`.
        config: fields of `PrismConfig`, over the preset's.
        arguments: fields of `TrainingArguments`, over the preset's.
        taught: more examples to train on, from a teacher.
        hints: a tagging teacher's inner states, for those examples and maybe for the labelled ones.
        train_on_held_out: whether rows that were held out for validation are trained on at the end.
        settled: whether `for_data` has been applied.
    """

    facets: Sequence[FacetSpec] | None = None
    saved: tuple[PrismPreTrainedModel, PrismTokenizer] | None = None
    preset: str = "fast"
    token_pattern: str | None = None
    config: dict[str, Any] = field(default_factory=dict)
    arguments: dict[str, Any] = field(default_factory=dict)
    taught: Taught | None = None
    hints: Hints | None = None
    train_on_held_out: bool = False
    settled: bool = False

    def __post_init__(self) -> None:
        check_choice("preset", self.preset, PRESETS)
        WordFinder(self.pattern)
        if self.saved is not None and self.token_pattern not in (None, self.pattern):
            raise InputError(
                "A saved model keeps the token pattern that it was trained with. Leave --token-pattern out."
            )

    @property
    def documents(self) -> bool:
        return bool(self.config.get("documents")) if self.saved is None else self.saved[0].config.documents

    @property
    def pattern(self) -> str:
        if self.saved is not None:
            return self.saved[1].token_pattern
        adapts = PRESETS[self.preset]("tagging").adapts
        of_sentences, of_documents = (TOKEN_PATTERN, DOCUMENT_PATTERN) if adapts else FIRST_PATTERNS
        return self.token_pattern or (of_documents if self.documents else of_sentences)

    @property
    def data_seed(self) -> int:
        """For the held-out validation split, which is the same for every `seed`."""
        return self.arguments.get("data_seed") or 0

    def preset_for(self, splits: Splits) -> Preset:
        """The preset for this data, without what would undo a setting of the user's."""
        preset = PRESETS[self.preset](splits.kind, splits.problem_type)
        if not preset.adapts:
            return self._for_documents(preset, splits)
        if self._suits_muon() and splits.per_word:
            words = tagged_words(splits)
            preset = with_muon(preset, words=words, is_taught=self.taught is not None)
            if self.hints is not None:
                preset = for_hints(preset, words=words)
        elif self._suits_muon() and splits.kind == "text" and self.taught is not None:
            preset = for_taught_texts(preset, len(self.taught.dataset))
        config = dict(preset.config)
        has_many_tags = config.get("crf") and len(labels_in(splits.present()["train"])) > _MOST_TAGS_FOR_A_CRF
        if has_many_tags or self.arguments.get("label_smoothing_factor"):
            config.pop("crf", None)
        if splits.kind == "text" and any(name in self.config for name in _HIDDEN_LAYER_SETTINGS):
            config.pop("classifier_head", None)  # which would have no hidden layer
        return self._for_documents(preset._replace(config=config), splits)

    def _suits_muon(self) -> bool:
        is_new_lstm = self.saved is None and self.config.get("encoder", "lstm") == "lstm"
        return self.preset == "fast" and is_new_lstm and "optim" not in self.arguments

    def _for_documents(self, preset: Preset, splits: Splits) -> Preset:
        if self.documents and splits.per_word:
            return for_documents(preset, [max(len(words), 1) for words in splits.present()["train"]["tokens"][:]])
        return preset

    def for_data(self, splits: Splits) -> Self:
        """With its facets loaded, and with what the user left open chosen for this data."""
        if self.settled or self.saved is not None:
            return self
        train = splits.present()["train"]
        check_label_count(len(labels_in(train)))  # before the facets are read
        if self.token_pattern:
            texts = map(" ".join, train["tokens"]) if splits.per_word else train["text"]
            check_pattern_finds_words(self.token_pattern, texts)
        facets = [load_spec(spec) for spec in self.facets_for(splits)]
        if self.facets is not None and self.preset_for(splits).adapts:
            defaults.warn_of_coverage(facets, splits)
        return replace(self, facets=facets, token_pattern=self.pattern_for(splits), settled=True)

    def facets_for(self, splits: Splits) -> Sequence[FacetSpec]:
        if self.facets is not None:
            return self.facets
        return defaults.choose_facets(splits) if self.preset_for(splits).adapts else FIXED_FACETS

    def pattern_for(self, splits: Splits) -> str:
        if self.token_pattern or self.saved is not None or not self.preset_for(splits).adapts:
            return self.pattern
        return defaults.choose_pattern(splits, self.pattern)

    def loaded_facets(self) -> list[Facet]:
        return [load_spec(spec) for spec in (FIXED_FACETS if self.facets is None else self.facets)]
