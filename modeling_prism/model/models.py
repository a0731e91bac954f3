"""The public models: they are built from facets, collapse, save with checksums, and are shared."""

import copy
import warnings
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path, PurePath
from typing import Any, Self

import numpy as np
import torch
from safetensors import SafetensorError
from torch import Tensor
from transformers.utils import cached_file

from ..core import modeling_word_prism as core
from ..core.configuration_word_prism import PrismConfig
from ..core.embeddings import METHODS, FrozenTable, LinearMethod
from ..core.errors import CHECKSUMS_FILE, InputError
from ..core.layers import WordBatch
from ..core.words import FALLBACKS, valid_unicode
from ..facets.facet import Facet
from ..facets.from_model import collapsed_facet
from ..files.saving import WEIGHT_FILES, check_saved, finish_save
from ..files.tables import PieceTable, TableData, WordTable
from .building import model_from_tables, table_data, with_tables
from .collapse import collapse_tables, facet_matrix, facet_weight
from .fast_layers import FastCrf, FastDropout, with_native_engine
from .preparation import Vocabulary, check_facets, describe_facets, prepare_lstm, prepare_tables
from .tokenizer import OTHER_FACETS, PrismTokenizer, add_word_hashes, check_tokenizer, staged_with_code, vocabulary_of

_CHECKED_WORDS = 100  # of each facet: enough to tell a tokenizer that was made for others
_HUB_KEYWORDS = ("cache_dir", "local_files_only", "revision", "subfolder")


class PrismPreTrainedModel(core.PrismPreTrainedModel):
    _dropout_class, _crf_class = FastDropout, FastCrf
    # For push_to_hub: the tokenizer, or the keywords that load it from where the model came from.
    _tokenizer_source: PrismTokenizer | dict[str, Any] | None = None

    @classmethod
    def from_facets(cls, facets: Sequence[Facet], tokenizer: PrismTokenizer, **settings: Any) -> Self:
        """An untrained model on these facets, for the tokenizer made from them. `settings` are `PrismConfig`'s.

        The `bag` encoder and `documents` need each word's hash, so for those the tokenizer starts to give it.
        """
        unknown = sorted(set(settings) - {field.name for field in fields(PrismConfig)} - {"num_labels"})
        if unknown:
            raise InputError(f"PrismConfig has no field {', '.join(unknown)}. See help(PrismConfig) for its fields.")
        facets, config = check_facets(facets), PrismConfig(**settings)
        check_tokenizer(tokenizer, [len(pieces.table) for facet in facets for pieces in facet.piece_tables])
        first_words = [word for facet in facets if facet.word_table for word in facet.word_table.words[:_CHECKED_WORDS]]
        if any(tokenizer.backend_tokenizer.token_to_id(valid_unicode(word)) is None for word in first_words):
            raise InputError(OTHER_FACETS)

        vocabulary = Vocabulary(vocabulary_of(tokenizer), tokenizer.fallbacks)
        max_dim = config.embedding_dim if METHODS[config.method].equal_widths else None
        config.facets, config.vocab_size = describe_facets(facets), vocabulary.size
        lstms = {}
        for number, facet in enumerate(facets):
            if (lstm := facet.lstm) is not None:
                dim = min(2 * lstm.hidden_size, max_dim or 2 * lstm.hidden_size)
                config.facets[number]["lstm"] = {"hidden_size": lstm.hidden_size, "layers": lstm.layers, "dim": dim}
                for name, array in prepare_lstm(lstm, dim=dim, norm=config.facet_norm).items():
                    lstms[f"{number}.{name}"] = torch.tensor(array)

        tables = prepare_tables(facets, vocabulary=vocabulary, max_dim=max_dim, norm=config.facet_norm)
        model = model_from_tables(cls, config, tables)
        model.get_input_embeddings().contextual.load_state_dict(lstms)
        model._tokenizer_source = tokenizer
        add_word_hashes(tokenizer, config)
        return model

    def table_data(self) -> list[TableData]:
        """The frozen tables as NumPy arrays."""
        return [table_data(table) for table in self.get_input_embeddings().frozen_tables()]

    def _linear_method(self, doing: str) -> LinearMethod:
        method = self.get_input_embeddings().method
        if not isinstance(method, LinearMethod):
            raise InputError(
                f"A {self.config.method} model cannot {doing}: its facet weights change from word to word. "
                "Use the method prism, average or concat."
            )
        return method

    def projections(self) -> dict[str, Tensor]:
        """A copy of each facet's matrix P_f, by the facet's name."""
        method = self.get_input_embeddings().method
        if method is None:
            raise InputError("A collapsed model has its projections folded into its tables. Ask the uncollapsed one.")
        return {
            facet["name"]: facet_matrix(method, number).detach().clone()
            for number, facet in enumerate(self.config.facets)
        }

    def facet_weights(self) -> dict[str, float]:
        """Each facet's weight alpha_f, by the facet's name."""
        if self.config.collapsed:
            return {facet["name"]: facet["weight"] for facet in self.config.facets}
        method = self._linear_method("give one weight for each facet")
        return {facet["name"]: facet_weight(method, number) for number, facet in enumerate(self.config.facets)}

    def _record_weights(self, config: PrismConfig) -> None:
        for facet, weight in zip(config.facets, self.facet_weights().values(), strict=True):
            facet["weight"] = weight

    def collapse(self) -> Self:
        """A new model with the projections and weights folded into the tables. It gives the same logits on any text."""
        self._settle()
        embeddings, config = self.get_input_embeddings(), copy.deepcopy(self.config)
        if embeddings.contextual:
            raise InputError(
                "A model with a contextual facet cannot collapse: a word's vector depends on its text. "
                "Use it as it is, or train on static facets alone."
            )
        if config.collapsed:
            return with_tables(self, config, self.table_data(), embeddings.seen)
        tables = collapse_tables(list(embeddings.frozen_tables()), self._linear_method("collapse"), config.vocab_size)
        self._record_weights(config)
        config.collapsed = True
        return with_tables(self, config, tables, embeddings.seen)

    def to_facet(self, tokenizer: PrismTokenizer) -> Facet:
        """The meta-embeddings alone, as a `Facet` for another task."""
        check_tokenizer(tokenizer, self.get_input_embeddings().piece_sizes, self.config.vocab_size)
        collapsed = self if self.config.collapsed else self.collapse()
        return collapsed_facet(
            PurePath(self.name_or_path or "").name or "prism",
            collapsed.config.to_dict(),
            collapsed.table_data(),
            vocabulary=vocabulary_of(tokenizer),
            fallbacks=tokenizer.fallbacks,
            splitters=tokenizer.splitters,
        )

    def push_to_hub(self, repo_id: str, **kwargs: Any) -> str:
        """Upload the model, collapsed if it can be, with its tokenizer, its code and a card, in one commit.

        Takes the keywords of `PreTrainedModel.push_to_hub`, and returns the commit's address.
        """
        from ..export.pushing import push_model

        self._settle()
        tokenizer = self._tokenizer_source
        if not isinstance(tokenizer, PrismTokenizer):
            keywords = {"token": kwargs.get("token"), **(tokenizer or {})}
            tokenizer = PrismTokenizer.from_pretrained(str(self.name_or_path), **keywords)
        return str(push_model(self, tokenizer, repo_id, **kwargs))

    def save_pretrained(self, save_directory: Any, is_main_process: bool = True, *args: Any, **kwargs: Any) -> None:
        """Save the weights and the code that loads them. A kill or a full disk loses no earlier model."""
        if not is_main_process:
            return
        pushes = kwargs.pop("push_to_hub", False)
        repo_id = kwargs.pop("repo_id", Path(save_directory).resolve().name)
        hub = {key: kwargs.pop(key) for key in ("commit_message", "create_pr", "private") if key in kwargs}
        if isinstance(self.get_input_embeddings().method, LinearMethod):
            self._record_weights(self.config)
        with staged_with_code(save_directory, stale=() if kwargs.get("variant") else WEIGHT_FILES) as staging:
            try:
                super().save_pretrained(staging, is_main_process, *args, **kwargs)
            except SafetensorError as error:
                raise OSError(f"Could not write the model to {save_directory}: {error}") from error
        if pushes:
            self.push_to_hub(repo_id, token=kwargs.get("token"), **hub)

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Any:
        """Load as any model does, but refuse damaged weights, and missing or wrongly sized tables."""
        source = pretrained_model_name_or_path
        if source is None:
            return super().from_pretrained(source, *args, **kwargs)
        finish_save(source)
        try:
            loaded = super().from_pretrained(source, *args, **kwargs)
        except SafetensorError as error:
            raise InputError(f"The weights in {source} are damaged ({error}). Download or save them again.") from error
        hub_keywords = {key: kwargs[key] for key in _HUB_KEYWORDS if key in kwargs}
        checksums = cached_file(
            source,
            CHECKSUMS_FILE,
            token=kwargs.get("token"),
            _raise_exceptions_for_missing_entries=False,
            _raise_exceptions_for_connection_errors=False,
            **hub_keywords,
        )
        if checksums is not None and not kwargs.get("variant"):
            check_saved(Path(checksums).parent, WEIGHT_FILES)
        model = loaded[0] if isinstance(loaded, tuple) else loaded
        model._tokenizer_source = hub_keywords
        return loaded


class PrismModel(PrismPreTrainedModel, core.PrismModel):
    __doc__ = core.PrismModel.__doc__

    def __init__(self, config: PrismConfig) -> None:
        super().__init__(config)
        for table in self.embeddings.frozen_tables():
            table.register_load_state_dict_pre_hook(_adopt_loaded)

    def _replicate_for_data_parallel(self) -> Any:
        warnings.warn(
            "DataParallel copies the frozen tables to every GPU at each step. Start with torchrun, or use one GPU: "
            "CUDA_VISIBLE_DEVICES=0.",
            stacklevel=2,
        )
        return super()._replicate_for_data_parallel()


class PrismForTokenClassification(PrismPreTrainedModel, core.PrismForTokenClassification):
    __doc__ = core.PrismForTokenClassification.__doc__
    _base_class = PrismModel
    forward = with_native_engine(core.PrismForTokenClassification.forward)


class PrismForSequenceClassification(PrismPreTrainedModel, core.PrismForSequenceClassification):
    __doc__ = core.PrismForSequenceClassification.__doc__
    _base_class = PrismModel
    forward = with_native_engine(core.PrismForSequenceClassification.forward)


def _adopt_loaded(table: FrozenTable, state_dict: dict[str, Any], prefix: str, *_: Any) -> None:
    """Take loaded tensors as they are. The usual copy would write into a facet's array, or a read-only map."""
    for name, own in list(table.named_buffers()):
        loaded = state_dict.get(prefix + name)
        if isinstance(loaded, Tensor) and loaded.shape == own.shape and not own.is_meta:
            state_dict[prefix + name] = loaded.to(own)
            setattr(table, name, state_dict[prefix + name])


def raw_scores(model: PrismForTokenClassification | PrismForSequenceClassification, batch: WordBatch) -> Tensor:
    """The head's scores before any decoding: (words, outputs) for a tagger, and (texts, labels) otherwise."""
    return model._scores(model.prism._encode(batch))


def held_facets(model: PrismPreTrainedModel, tokenizer: PrismTokenizer) -> list[Facet]:
    """The facets of a model that is not collapsed, as it holds them: a wide one may be reduced to its main axes."""
    facets = [Facet(entry["name"], origin=entry.get("origin")) for entry in model.config.facets]
    vocabulary, splitters = vocabulary_of(tokenizer), iter(tokenizer.splitters)
    for data in model.table_data():
        if data.rows is None:
            facets[data.facet].piece_tables += (PieceTable(next(splitters), data.table),)
        else:
            facets[data.facet].word_table = _known_words(data, vocabulary)
    return facets


def _known_words(data: TableData, vocabulary: list[str]) -> WordTable:
    """Of the spellings that reach one row, only the commonest that all the others fall back to."""
    assert data.rows is not None
    alike: dict[tuple[int, str], list[str]] = {}
    for word, row in zip(vocabulary, data.rows.tolist(), strict=True):
        if row >= 0:
            alike.setdefault((row, FALLBACKS["digits"](word.lower())), []).append(word)
    rows: dict[str, int] = {}
    for (row, _), words in alike.items():
        rows |= dict.fromkeys(words if len(words) == 1 else _shared_fallback(words), row)
    return WordTable(list(rows), data.table, np.array(list(rows.values())), data.unknown)


def _shared_fallback(words: list[str]) -> list[str]:
    """The first word that all the others fall back to, or all of them if there is none."""
    reached = set.intersection(*({word, *(spell(word) for spell in FALLBACKS.values())} for word in words))
    return [word for word in words if word in reached][:1] or words
