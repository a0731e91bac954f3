"""The models: a word prism under an encoder, bare or with a head. Equation 1 is `Prism` in embeddings.py."""

import warnings
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple, Self
from weakref import WeakSet

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.optimizer import register_optimizer_step_post_hook
from transformers import PreTrainedModel, initialization
from transformers.modeling_outputs import BaseModelOutput, SequenceClassifierOutput, TokenClassifierOutput
from transformers.utils import can_return_tuple

from .configuration_word_prism import PrismConfig, label_names, settle_config
from .decoding import MOST_LABELS_FOR_DEFAULT_CRF, Chain, is_span_scheme
from .embeddings import Prism, PrismEmbeddings, retract
from .errors import InputError
from .layers import (
    ENCODERS,
    MULTI_LABEL,
    REGRESSION,
    Crf,
    Mentions,
    Similarity,
    WordBatch,
    by_row,
    cross_entropy,
    padded,
    pool,
    text_loss,
)
from .tokenization_word_prism import BREAK_FLAGS, save_code
from .tokenization_word_prism import PrismTokenizer as PrismTokenizer
from .words import PAD_ID

AUTO_MAP = {
    "AutoConfig": "configuration_word_prism.PrismConfig",
    "AutoModel": "modeling_word_prism.PrismModel",
    "AutoModelForSequenceClassification": "modeling_word_prism.PrismForSequenceClassification",
    "AutoModelForTokenClassification": "modeling_word_prism.PrismForTokenClassification",
}
_LOWEST_RATE = 2e-4  # below it, a few hundred steps leave a model nearly as it was

watched: WeakSet["PrismPreTrainedModel"] = WeakSet()  # the models that hear of every optimiser's steps


@register_optimizer_step_post_hook
def _after_any_step(optimizer: torch.optim.Optimizer, *_: Any) -> None:
    groups = {id(parameter): group for group in optimizer.param_groups for parameter in group["params"]}
    for model in list(watched):
        model._after_step(groups)


class PrismPreTrainedModel(PreTrainedModel):
    config: PrismConfig
    base_model: Any  # the `PrismModel`
    config_class = PrismConfig
    base_model_prefix = "prism"
    accepts_loss_kwargs = False
    _dropout_class, _crf_class = nn.Dropout, Crf  # the package has faster ones
    _no_split_modules: ClassVar[list[str]] = ["PrismModel"]  # type: ignore[misc]
    _keep_in_fp32_modules_strict: ClassVar[list[str]] = ["embeddings.method"]  # type: ignore[misc]

    def __init__(self, config: PrismConfig) -> None:
        settle_config(config)
        super().__init__(config)
        self._learned: dict[str, Any] = {}  # what training shows of the configuration, which `forward` leaves alone
        self.model_tags = ["word-prisms", *_licence_tags(config.facets)]  # all that `Trainer`'s card takes from us
        watched.add(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        watched.add(self)  # a copied or unpickled model

    def _after_step(self, groups: dict[int, dict[str, Any]]) -> None:
        """Called after any optimiser's step, with its group for the id of each of its parameters."""

    def get_input_embeddings(self) -> PrismEmbeddings:
        """The module that gives the words' meta-embeddings."""
        return self.base_model.embeddings

    def resize_token_embeddings(self, new_num_tokens: int | None = None, *args: Any, **kwargs: Any) -> Any:
        if new_num_tokens not in (None, self.config.vocab_size):
            raise InputError("A prism's tables are frozen, and new words need no rows: the subword facets cover them.")
        return self.get_input_embeddings()

    @property
    def _ddp_params_and_buffers_to_ignore(self) -> list[str]:
        return [name for name, _ in self.named_buffers()]  # or DDP would broadcast the tables at every step

    def train(self, mode: bool = True) -> Self:
        if not mode:
            self._settle()
        return super().train(mode)

    def _settle(self) -> None:
        """Make the configuration and the model agree, on leaving training mode and before saving."""
        for model in (self, self.base_model):
            self.config.update(model._learned)
            model._learned.clear()

    def save_pretrained(self, save_directory: Any, is_main_process: bool = True, *args: Any, **kwargs: Any) -> None:
        """Save the weights, and the code that loads them."""
        self._settle()
        settle_config(self.config)
        self.config.auto_map = dict(AUTO_MAP)
        if is_main_process:
            save_code(save_directory)
        super().save_pretrained(save_directory, is_main_process, *args, **kwargs)

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Any:
        """Load as any model does, but refuse missing or wrongly sized tables, which would be left as garbage."""
        source, wants_report = pretrained_model_name_or_path, kwargs.pop("output_loading_info", False)
        kwargs.setdefault("disable_mmap", True)  # a mapped model changes, or crashes, when its file is overwritten
        loaded: Any = super().from_pretrained(source, *args, output_loading_info=True, **kwargs)
        model, report = loaded
        unloaded = [*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])]
        if lost := sorted(key for key in unloaded if "embeddings." in key):
            raise InputError(
                f"{source} lacks {lost[0]} in the size that its configuration gives. Facets cannot be changed on "
                "loading, and a checkpoint of `prism train` has none: run that command again to finish it."
            )
        return (model, report) if wants_report else model

    @torch.no_grad()
    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, Prism):
            module.initialise()
        elif isinstance(module, nn.Linear | nn.LSTM):  # torch's own ranges; the inherited 0.02 suits transformers
            bound = (module.in_features if isinstance(module, nn.Linear) else module.hidden_size) ** -0.5
            for parameter in module.parameters():
                initialization.uniform_(parameter, -bound, bound)
        elif isinstance(module, nn.Embedding | Crf | Similarity):  # a bigram never met in training then adds nothing
            for parameter in module.parameters():
                initialization.zeros_(parameter)


def _licence_tags(facets: list[dict[str, Any]]) -> Iterator[str]:
    for facet in facets:
        origin = facet.get("origin") or {}
        if "facets" in origin:  # one that was made from others
            yield from _licence_tags(origin["facets"])
        else:
            yield f"facet:{facet['name']}:{origin.get('license') or 'unknown'}"


class Encoded(NamedTuple):
    """What a head reads. The words are those of the batch's texts, one text after another, without padding."""

    batch: WordBatch
    vectors: Tensor  # the words' meta-embeddings are `vectors[index]`, or `vectors` if `index` is None
    index: Tensor | None  # type: ignore[assignment]
    states: Tensor  # (words, width) the encoder's output


class PrismModel(PrismPreTrainedModel):
    """The meta-embeddings and the encoder, whose outputs are its `hidden_states`. A pair's texts are encoded apart."""

    def __init__(self, config: PrismConfig) -> None:
        super().__init__(config)
        self.embeddings = PrismEmbeddings(config)
        self.dropout = self._dropout_class(config.dropout)
        self.encoder = ENCODERS[config.encoder](
            input_dim=self.embeddings.output_dim,
            hidden_size=config.hidden_size // 2,
            layers=config.num_hidden_layers,
            layer_dropout=config.layer_dropout,
        )
        self._has_stepped = False
        self.post_init()

    def _after_step(self, groups: dict[int, dict[str, Any]]) -> None:
        """Keep the projections orthogonal, with no callback to forget, and warn of a transformer's learning rate."""
        matrices = getattr(self.embeddings.method, "matrices", None)
        if matrices is not None and id(matrices) in groups and self.config.projection == "orthogonal":
            retract(matrices, self.config.beta)
        if not self._has_stepped and (group := groups.get(id(next(self.encoder.parameters())))):
            self._has_stepped = True
            if (rate := group.get("initial_lr", group.get("lr")) or _LOWEST_RATE) < _LOWEST_RATE:
                advice = "Use learning_rate=8e-3 for a new tagger, 6e-3 for a new classifier, or 2e-3 to fine-tune."
                warnings.warn(f"A word prism learns next to nothing at the rate {rate:g}. {advice}", stacklevel=2)

    def _encode(self, batch: WordBatch) -> Encoded:
        vectors, index = self.embeddings.embed(batch)
        vectors = vectors.to(next(self.encoder.parameters()).dtype)
        if self.training:
            if self.config.provenance is not None:  # its scores are those of the weights as they were
                self._learned["provenance"] = {"language": self.config.provenance.get("language")}
            if index is not None:  # each place gets a dropout mask of its own
                vectors, index = vectors.index_select(0, index), None
        return Encoded(batch, vectors, index, self.encoder(self.dropout(vectors), index, batch))

    def _read(self, input_ids: Tensor, mask: Any, *others: Any, **kwargs: Any) -> tuple[Encoded, Tensor, Any]:
        """The encoded batch, the mask of its words, and `hidden_states`, for `WordBatch.from_inputs`' arguments."""
        if kwargs.get("inputs_embeds") is not None:
            raise InputError("A prism takes no inputs_embeds. Pass all that the tokenizer returns.")
        mask = input_ids != PAD_ID if mask is None else mask.bool()
        encoded = self._encode(WordBatch.from_inputs(input_ids, mask, *others))
        wanted = kwargs.get("output_hidden_states")
        if not (self.config.output_hidden_states if wanted is None else wanted):
            return encoded, mask, None
        placed = encoded.vectors if encoded.index is None else encoded.vectors[encoded.index]
        return encoded, mask, (padded(placed, mask), padded(encoded.states, mask))

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        piece_ids: Tensor | None = None,
        piece_counts: Tensor | None = None,
        **kwargs: Any,
    ) -> BaseModelOutput:
        encoded, mask, hidden = self._read(input_ids, attention_mask, token_type_ids, piece_ids, piece_counts, **kwargs)
        return BaseModelOutput(last_hidden_state=padded(encoded.states, mask), hidden_states=hidden)


class PrismWithHead(PrismPreTrainedModel):
    """A model whose head follows `config.id2label`, which scripts set after the model is built."""

    _base_class: ClassVar[type[PrismModel]] = PrismModel
    _labels: dict[int, str] | None = None  # those that the head was built for
    _old_weights: tuple[Tensor, ...] = ()  # of the heads that were replaced, which an optimiser may still hold
    classifier: nn.Linear

    def __init__(self, config: PrismConfig) -> None:
        super().__init__(config)
        self.prism = self._base_class(config)
        self.dropout = self._dropout_class(config.dropout)
        self._build_head()
        self._labels = dict(enumerate(label_names(config)))
        self.register_load_state_dict_pre_hook(PrismWithHead._follow_labels)  # `Trainer` resumes by loading one
        self.post_init()

    def _build_head(self) -> None:
        """Create the head's modules, for the configuration as it is now."""

    def _rename_labels(self) -> None:
        """Follow new names for as many labels as before. As in transformers, each keeps the weights of its number."""

    @torch.inference_mode(False)
    def _rebuild_head(self) -> None:
        like = self.classifier.weight
        self._build_head()
        for module in self.children():
            if module is not self.prism:
                module.to(like).train(self.training).apply(self._init_weights)
        self._old_weights += (like,)

    def _follow_labels(self, *_: Any) -> None:
        if self._labels is not None and self._labels != self.config.id2label:
            if is_new_head := len(self._labels) != self.config.num_labels:
                self.config.update({"thresholds": None, "label_offset": 0.0})
            settle_config(self.config)
            self._labels = dict(enumerate(label_names(self.config)))
            self._rebuild_head() if is_new_head else self._rename_labels()

    def named_parameters(self, *args: Any, **kwargs: Any) -> Iterator[tuple[str, nn.Parameter]]:
        self._follow_labels()
        return super().named_parameters(*args, **kwargs)

    def _settle(self) -> None:
        self._follow_labels()
        super()._settle()

    def _after_step(self, groups: dict[int, dict[str, Any]]) -> None:
        """Give a rebuilt head to the optimiser that was made for an earlier one."""
        if group := next((groups[id(old)] for old in self._old_weights if id(old) in groups), None):
            head = [each for name, each in self.named_parameters() if not name.startswith("prism.")]
            group["params"] += [each for each in head if id(each) not in groups]
            self._old_weights = ()


class PrismForTokenClassification(PrismWithHead):
    """A tagger. With IOB2 labels and in evaluation mode, the argmax of `logits` is the best well-formed sequence."""

    def _build_head(self) -> None:
        if self.config.crf is None:
            self.config.crf = len(label_names(self.config)) <= MOST_LABELS_FOR_DEFAULT_CRF
        self.crf = self._crf_class(label_names(self.config)) if self.config.crf else None
        self.chain = Chain(label_names(self.config), crf=False) if self.crf is None else self.crf.chain
        width, outputs = self.prism.encoder.output_dim, len(self.chain.tags)
        self.classifier = nn.Linear(width, outputs)
        self.mentions = Mentions(width, outputs) if self.config.documents else None

    @torch.inference_mode(False)
    def _rename_labels(self) -> None:
        old, new = self.chain, Chain(label_names(self.config), crf=self.crf is not None)
        self.chain = new
        if self.crf is None:
            return
        self.crf.chain = new
        # A label's S or E tag starts from the old one of the same number, or else from the label itself.
        old_tag = {label: tag for tag, label in enumerate(old.label_of.tolist())}
        rows = [*range(new.labels), *(old_tag[label] for label in new.label_of[new.labels :].tolist())]
        for name, parameter in self.named_parameters():
            if name.startswith(("classifier.", "mentions.")):
                parameter.data, parameter.grad = parameter.data[rows], None
        transitions = self.crf.transitions.data[[*rows, -1]][:, [*rows, -1]]
        if is_span_scheme(old.tags[: old.labels]) and not np.array_equal(old.legal, new.legal):
            transitions.zero_()  # they were learned for other steps
        self.crf.transitions.data, self.crf.transitions.grad = transitions, None

    @property
    def _break_flag(self) -> int:
        return 0 if self.config.documents else BREAK_FLAGS.get(self.config.line_breaks, 0)

    def _scores(self, encoded: Encoded) -> Tensor:
        """(words, outputs)"""
        states = self.dropout(encoded.states)
        scores = by_row(self.classifier, states)
        return scores if self.mentions is None else scores + self.mentions(states, encoded.batch)

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        piece_ids: Tensor | None = None,
        piece_counts: Tensor | None = None,
        labels: Tensor | None = None,
        **kwargs: Any,
    ) -> TokenClassifierOutput:
        self._follow_labels()
        inputs = (input_ids, attention_mask, token_type_ids, piece_ids, piece_counts, self._break_flag)
        encoded, mask, hidden = self.prism._read(*inputs, **kwargs)
        scores, lengths = self._scores(encoded).float(), encoded.batch.lengths.flatten()
        loss = None
        if labels is not None and self.crf is not None:
            loss = self.crf.loss(scores, labels[mask], lengths, kwargs.get("_evidence"))  # `prism train` passes that
        elif labels is not None:
            loss = cross_entropy(scores, labels[mask])
        logits = scores if self.crf is None else self.crf.by_label(scores)
        if not self.training:  # the decoded values, with the gradient of the scores
            transitions = None if self.crf is None else self.crf.steps()
            decoded = self.chain.max_marginals(scores.detach().cpu().numpy(), lengths.cpu().numpy(), transitions)
            logits = torch.from_numpy(decoded).to(scores.device) + (logits - logits.detach())
        return TokenClassifierOutput(loss=loss, logits=padded(logits, mask), hidden_states=hidden)


class PrismForSequenceClassification(PrismWithHead):
    """A classifier of texts or of pairs, with one label, several labels or a number as its answer.

    Let u be a text's pooled encoder output, and m the mean of its meta-embeddings. `classifier` reads:

    | `classifier_head` | A text | A pair |
    |---|---|---|
    | "hidden" | a hidden layer over u | a hidden layer over [u1, u2, u1 * u2, abs(u1 - u2)] |
    | "pooled" | [u, m] | that hidden layer, and the two texts' `Similarity` |
    """

    def _build_head(self) -> None:
        config = self.config
        if config.problem_type is None and config.num_labels == 1:
            config.problem_type = REGRESSION  # or `pipeline()` would put the value through a sigmoid
        width, dim = self.prism.encoder.output_dim, self.prism.embeddings.output_dim
        hidden = config.classifier_hidden_size
        if config.classifier_head == "hidden":
            has_hidden_layer, takes_pairs, features = True, config.text_pair is not False, hidden
        elif config.text_pair:
            has_hidden_layer, takes_pairs, features = True, True, hidden + 1
        else:
            has_hidden_layer, takes_pairs, features = False, False, width + dim
        self.text_layer = nn.Linear(width, hidden) if has_hidden_layer else None
        self.pair_layer = nn.Linear(3 * width, hidden, bias=False) if takes_pairs else None
        self.similarity = Similarity(dim) if config.classifier_head == "pooled" and config.text_pair else None
        self.classifier_dropout = self._dropout_class(config.classifier_dropout)
        self.classifier = nn.Linear(features, len(label_names(config)))
        self._calibrated_for = (label_names(config), config.thresholds)

    def _scores(self, encoded: Encoded) -> Tensor:
        """(texts, labels)"""
        lengths = encoded.batch.lengths
        is_pair = lengths[:, 1:] > 0
        if self.pair_layer is None and is_pair.any():
            is_new_task = self.config.text_pair is None or (self.training and not self.prism._has_stepped)
            if not is_new_task or "text_pair" in self._learned or torch.distributed.is_initialized():
                raise InputError("This model classifies single texts. For pairs, build or load it with text_pair=True.")
            self.config.text_pair = True  # training that starts with pairs gets a head for them
            self._rebuild_head()
        if self.training and self.config.text_pair is None and (self.pair_layer is None or is_pair.any()):
            self._learned["text_pair"] = self.pair_layer is not None
        labels, thresholds = self._calibrated_for
        if self.training and thresholds and thresholds == self.config.thresholds and labels != label_names(self.config):
            self._learned["thresholds"] = None  # they were chosen for other labels

        first, second = self.dropout(pool(encoded.states, None, lengths, self.prism.encoder.pooling)).unbind(1)
        if self.text_layer is None:
            means = pool(self.dropout(encoded.vectors), encoded.index, lengths, "mean")
            return self.classifier(torch.cat([first, means[:, 0]], dim=1))
        hidden = self.text_layer(first)
        if self.pair_layer is not None:
            compared = torch.cat([second, first * second, (first - second).abs()], dim=1)
            hidden = hidden + is_pair * self.pair_layer(compared)
        features = self.classifier_dropout(hidden if self.prism.encoder.linear_head else hidden.relu())
        if self.similarity is not None:
            features = torch.cat([features, self.similarity(encoded.vectors, encoded.index, lengths)], dim=1)
        return self.classifier(features)

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        piece_ids: Tensor | None = None,
        piece_counts: Tensor | None = None,
        labels: Tensor | None = None,
        **kwargs: Any,
    ) -> SequenceClassifierOutput:
        self._follow_labels()
        inputs = (input_ids, attention_mask, token_type_ids, piece_ids, piece_counts)
        encoded, _, hidden = self.prism._read(*inputs, **kwargs)
        logits, loss = self._scores(encoded), None
        problem_type, offset = self.config.problem_type, self.config.label_offset
        if labels is not None:
            if problem_type is None and labels.is_floating_point() and labels.shape == logits.shape:
                problem_type = MULTI_LABEL  # as transformers takes a float for each label
                if self.training:
                    self._learned["problem_type"] = MULTI_LABEL
            loss = text_loss(logits, labels.double() - offset if offset else labels, problem_type)
        logits = logits.double() + offset if offset else logits
        return SequenceClassifierOutput(loss=loss, logits=logits, hidden_states=hidden)
