"""What every prism model can do: be built from facets, collapse, be saved, loaded and shared."""

import copy
import os
from collections.abc import Callable, Sequence
from dataclasses import fields
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

import torch
from safetensors import SafetensorError
from torch import Tensor, nn
from transformers import PreTrainedModel, initialization
from transformers.dynamic_module_utils import custom_object_save
from transformers.utils import cached_file

from .checksums import CHECKSUMS_FILE, check_saved
from .collapse import collapse_tables
from .configuration_prism import PrismConfig, has_contextual_facet, label_names, settle_config
from .contextual import describe_lstm
from .embeddings import PrismEmbeddings
from .encoders import ENCODERS
from .errors import InputError
from .heads import Crf, Similarity
from .methods import METHODS, LinearMethod, Method
from .preparation import Vocabulary, describe_facets, prepare_tables
from .saving import refuse_foreign_code, staged_folder
from .tables import WEIGHT_FILES, FacetLike, TableData, check_facets
from .tokenization_prism import PrismTokenizer, add_word_hashes, splitters_of, vocabulary_of
from .words import valid_unicode

_AUTO_MAP = {
    "AutoConfig": "configuration_prism.PrismConfig",
    "AutoModel": "modeling_prism.PrismModel",
    "AutoModelForSequenceClassification": "modeling_prism.PrismForSequenceClassification",
    "AutoModelForTokenClassification": "modeling_prism.PrismForTokenClassification",
}
_OTHER_FACETS = (
    "This tokenizer was made for other facets. Use PrismTokenizer.from_facets with the same facets in the same order, "
    "or the tokenizer that was saved with the model."
)
_CHECKED_WORDS = 100  # of each facet: enough to tell a tokenizer that was made for others
_HUB_KEYWORDS = ("cache_dir", "local_files_only", "revision", "subfolder")

Model = TypeVar("Model", bound="PrismPreTrainedModel")


class PrismPreTrainedModel(PreTrainedModel):
    config: PrismConfig
    config_class = PrismConfig
    base_model_prefix = "prism"
    accepts_loss_kwargs = False
    _no_split_modules: ClassVar[list[str]] = ["PrismModel"]  # type: ignore[misc]
    _keep_in_fp32_modules_strict: ClassVar[list[str]] = ["embeddings.method"]  # type: ignore[misc]

    def __init__(self, config: PrismConfig) -> None:
        settle_config(config)
        super().__init__(config)
        # For push_to_hub: the tokenizer, or the keywords that load it from where the model came from.
        self._tokenizer_source: PrismTokenizer | dict[str, Any] | None = None
        self._learned: dict[str, Any] = {}  # from `note_learned`, since `forward` leaves the configuration alone

    @classmethod
    def from_facets(cls, facets: Sequence[FacetLike], tokenizer: PrismTokenizer, **settings: Any) -> Self:
        """An untrained model on these facets, for the tokenizer made from them. `settings` are `PrismConfig`'s.

        The `bag` encoder and `documents` need each word's hash, so for those the tokenizer starts to give it.
        """
        known = {field.name for field in fields(PrismConfig)} | {"num_labels"}
        unknown = sorted(set(settings) - known)
        if unknown:
            raise InputError(f"PrismConfig has no field {', '.join(unknown)}. See help(PrismConfig) for its fields.")
        facets, config = check_facets(facets), PrismConfig(**settings)
        _check_made_from(tokenizer, facets)
        vocabulary = Vocabulary(vocabulary_of(tokenizer), tokenizer.fallbacks)
        max_dim = config.embedding_dim if METHODS[config.method].equal_widths else None
        config.facets, config.vocab_size = describe_facets(facets), vocabulary.size
        lstms = {number: facet.lstm for number, facet in enumerate(facets) if facet.lstm is not None}
        for number, lstm in lstms.items():
            config.facets[number]["lstm"] = describe_lstm(lstm, max_dim)

        tables = prepare_tables(facets, vocabulary=vocabulary, max_dim=max_dim, norm=config.facet_norm)
        model = model_from_tables(cls, config, tables)
        for number, lstm in lstms.items():
            frozen: Any = model.get_input_embeddings().contextual[str(number)]
            frozen.fill(lstm, config.facet_norm)
        model._tokenizer_source = tokenizer
        if ENCODERS[config.encoder].needs_hashes or config.documents:
            add_word_hashes(tokenizer)
        return model

    def get_input_embeddings(self) -> PrismEmbeddings:
        """The module that gives the words' meta-embeddings."""
        return next(module for module in self.modules() if isinstance(module, PrismEmbeddings))

    @property
    def _ddp_params_and_buffers_to_ignore(self) -> list[str]:
        return [name for name, _ in self.named_buffers()]  # or DDP would broadcast the tables at every step

    def _linear_method(self, doing: str) -> LinearMethod:
        method = self.get_input_embeddings().method
        if not isinstance(method, LinearMethod):
            raise InputError(
                f"A {self.config.method} model cannot {doing}: its facet weights change from word to word. "
                "Use the method prism, average or concat."
            )
        return method

    def train(self, mode: bool = True) -> Self:
        if not mode:
            self._record_learned()
        return super().train(mode)

    def _record_learned(self) -> None:
        """Update the configuration, on leaving training mode and before the model is collapsed or saved."""
        for model in self.modules():
            if isinstance(model, PrismPreTrainedModel):
                self.config.update(model._learned)
                model._learned.clear()

    def resize_token_embeddings(self, *args: Any, **kwargs: Any) -> Any:
        raise InputError("A prism's tables are frozen, and new words need no rows: the subword facets cover them.")

    def projections(self) -> dict[str, Tensor]:
        """A copy of each facet's matrix P_f, by the facet's name."""
        method = self.get_input_embeddings().method
        if method is None:
            raise InputError("A collapsed model has its projections folded into its tables. Ask the uncollapsed one.")
        return {
            facet["name"]: method.matrix(number).detach().clone() for number, facet in enumerate(self.config.facets)
        }

    def facet_weights(self) -> dict[str, float]:
        """Each facet's weight alpha_f, by the facet's name."""
        if self.config.collapsed:
            return {facet["name"]: facet["weight"] for facet in self.config.facets}
        method = self._linear_method("give one weight for each facet")
        return {facet["name"]: method.weight(number) for number, facet in enumerate(self.config.facets)}

    def collapse(self) -> Self:
        """A new model with the projections and weights folded into the tables. It gives the same logits on any text."""
        if has_contextual_facet(self.config):
            raise InputError(
                "A model with a contextual facet cannot collapse: a word's vector depends on its text. "
                "Use it as it is, or train on static facets alone."
            )
        self._record_learned()
        embeddings, config = self.get_input_embeddings(), copy.deepcopy(self.config)
        if config.collapsed:
            return with_tables(self, config, [table.data() for table in embeddings.frozen_tables()], embeddings.seen)
        tables = collapse_tables(list(embeddings.frozen_tables()), self._linear_method("collapse"), config.vocab_size)
        for facet, weight in zip(config.facets, self.facet_weights().values(), strict=True):
            facet["weight"] = weight
        config.collapsed = True
        return with_tables(self, config, tables, embeddings.seen)

    def to_facet(self, tokenizer: PrismTokenizer) -> Any:
        """The meta-embeddings alone, as a `Facet` for another task."""
        check_tokenizer(tokenizer, self.get_input_embeddings().piece_sizes, self.config.vocab_size)
        return _plugin("to_facet")(self, tokenizer)

    def push_to_hub(self, repo_id: str, **kwargs: Any) -> str:
        """Upload the model, collapsed if it can be, with its tokenizer, its code and a card, in one commit.

        Takes the keywords of `PreTrainedModel.push_to_hub`, and returns the commit's address.
        """
        self._record_learned()
        tokenizer = self._tokenizer_source
        if not isinstance(tokenizer, PrismTokenizer):
            tokenizer = PrismTokenizer.from_pretrained(
                str(self.name_or_path), token=kwargs.get("token"), **tokenizer or {}
            )
        return str(_plugin("push_to_hub")(self, tokenizer, repo_id, **kwargs))

    def save_pretrained(self, save_directory: str | os.PathLike[str], *args: Any, **kwargs: Any) -> None:
        """Save the weights and the code that loads them. A kill or a full disk leaves an earlier model whole."""
        if kwargs.pop("push_to_hub", False):
            hub = {key: kwargs.pop(key) for key in ("commit_message", "create_pr", "private") if key in kwargs}
            repo_id = kwargs.pop("repo_id", Path(save_directory).resolve().name)
            self.save_pretrained(save_directory, *args, **kwargs)
            self.push_to_hub(repo_id, token=kwargs.get("token"), **hub)
            return
        refuse_foreign_code(save_directory)
        self._record_learned()
        settle_config(self.config)
        self.config.auto_map = dict(_AUTO_MAP)
        if isinstance(self.get_input_embeddings().method, LinearMethod):
            for facet, weight in zip(self.config.facets, self.facet_weights().values(), strict=True):
                facet["weight"] = weight
        writes = kwargs.get("is_main_process", args[0] if args else True)
        stale = WEIGHT_FILES if writes and not kwargs.get("variant") else ()
        with staged_folder(save_directory, stale=stale) as staging:
            try:
                super().save_pretrained(staging, *args, **kwargs)
            except SafetensorError as error:
                raise OSError(f"Could not write the model to {save_directory}: {error}") from error
            if writes:
                custom_object_save(self.base_model, staging)

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Any:
        """Load as any model does, but refuse missing or wrongly sized tables, which would be left as garbage."""
        source, wants_report = pretrained_model_name_or_path, kwargs.pop("output_loading_info", False)
        try:
            loaded: Any = super().from_pretrained(source, *args, output_loading_info=True, **kwargs)
        except SafetensorError as error:
            raise InputError(f"The weights in {source} are damaged ({error}). Download or save them again.") from error
        model, report = loaded
        unloaded = [*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])]
        lost = sorted(key for key in unloaded if "embeddings." in key)
        if lost:
            raise InputError(
                f"{source} lacks {lost[0]} in the size that its configuration gives. Facets cannot be changed on "
                "loading, and a checkpoint of `prism train` has none: run that command again to finish it."
            )
        hub_keywords = {key: kwargs[key] for key in _HUB_KEYWORDS if key in kwargs}
        if source is not None and not kwargs.get("variant"):
            _check_saved_weights(source, token=kwargs.get("token"), **hub_keywords)
        model._tokenizer_source = hub_keywords
        return (model, report) if wants_report else model

    @torch.no_grad()
    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, Method):
            module.initialise()
        elif isinstance(module, nn.Linear | nn.LSTM):  # torch's own ranges; the inherited 0.02 suits transformers
            bound = (module.in_features if isinstance(module, nn.Linear) else module.hidden_size) ** -0.5
            for parameter in module.parameters():
                initialization.uniform_(parameter, -bound, bound)
        elif isinstance(module, nn.Embedding):  # so that a bigram never met in training adds nothing
            initialization.zeros_(module.weight)
        elif isinstance(module, Crf | Similarity):
            for parameter in module.parameters():
                initialization.zeros_(parameter)
        else:
            super()._init_weights(module)


def note_learned(model: PrismPreTrainedModel, **settings: Any) -> None:
    """Keep what a training step shows of the configuration's fields, until the model leaves training or is saved."""
    model._learned.update(settings)


def collapses(config: PrismConfig) -> bool:
    """Whether a model's method can be folded into its tables."""
    return issubclass(METHODS[config.method], LinearMethod) and not has_contextual_facet(config)


def head_outputs(model: PrismPreTrainedModel) -> list[str]:
    """What each row of the head scores: the labels, or a CRF's tags."""
    crf = getattr(model, "crf", None)
    return label_names(model.config) if crf is None else list(crf.chain.tags)


def model_from_tables(model_class: type[Model], config: PrismConfig, tables: Sequence[TableData]) -> Model:
    """An untrained model on these tables, which it shares and does not copy."""
    config.tables = [data.spec for data in tables]
    model = model_class(config)
    for table, data in zip(model.get_input_embeddings().frozen_tables(), tables, strict=True):
        table.fill(data)
    return model


def with_tables(
    model: Model,
    config: PrismConfig,
    tables: Sequence[TableData],
    seen: Tensor,
    tokenizer: PrismTokenizer | None = None,
) -> Model:
    """A new model with these tables, and copies of the other weights of `model`. `tokenizer` is its new one, if any."""
    with torch.random.fork_rng(devices=[]):  # its first weights are thrown away, so they use no random numbers up
        new = model_from_tables(type(model), config, tables)
    for name, _ in list(new.named_parameters()):
        owner, _, attribute = name.rpartition(".")
        setattr(new.get_submodule(owner), attribute, copy.deepcopy(model.get_parameter(name)))
    new.get_input_embeddings().seen = seen.clone()
    new.get_input_embeddings().contextual.load_state_dict(model.get_input_embeddings().contextual.state_dict())
    new._tokenizer_source = model._tokenizer_source if tokenizer is None else tokenizer
    return new.to(model.device).train(model.training)


def check_tokenizer(tokenizer: PrismTokenizer, piece_sizes: list[int], vocab_size: int | None = None) -> None:
    is_ours = hasattr(tokenizer, "token_pattern")  # one that was loaded from a model's own code is of another class
    if not is_ours or [splitter.size for splitter in splitters_of(tokenizer)] != piece_sizes:
        raise InputError(_OTHER_FACETS)
    if vocab_size is not None and vocab_size != tokenizer.vocab_size:
        raise InputError(_OTHER_FACETS)


def _check_made_from(tokenizer: PrismTokenizer, facets: Sequence[FacetLike]) -> None:
    check_tokenizer(tokenizer, [len(pieces.table) for facet in facets for pieces in facet.piece_tables])
    first_words = [word for facet in facets if facet.word_table for word in facet.word_table.words[:_CHECKED_WORDS]]
    if any(tokenizer.backend_tokenizer.token_to_id(valid_unicode(word)) is None for word in first_words):
        raise InputError(_OTHER_FACETS)


def _check_saved_weights(source: str | os.PathLike[str], **hub_keywords: Any) -> None:
    """Compare the weights with the checksums that were saved beside them, if any were."""
    checksums = cached_file(
        source,
        CHECKSUMS_FILE,
        _raise_exceptions_for_missing_entries=False,
        _raise_exceptions_for_connection_errors=False,
        **hub_keywords,
    )
    if checksums is not None:
        check_saved(Path(checksums).parent, WEIGHT_FILES)


def _plugin(method: str) -> Callable[..., Any]:
    """The function that the installed package registers for a method whose code does not travel to the Hub."""
    for entry in entry_points(group="word_prisms.model_methods", name=method):
        return entry.load()
    raise InputError(f"{method} needs the word-prisms package. Install it, and load the model again.")
