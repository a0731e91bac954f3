"""The models: a word prism under an encoder, bare or with a head. Equation 1 is `Prism` in methods.py."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers.modeling_outputs import BaseModelOutput, SequenceClassifierOutput, TokenClassifierOutput
from transformers.utils import can_return_tuple

from .batches import WordBatch
from .configuration_prism import PrismConfig
from .decoding import max_marginals
from .dropout import Dropout
from .embeddings import PrismEmbeddings
from .encoders import ENCODERS
from .errors import InputError
from .few_shapes import by_row
from .heads import Crf, Mentions
from .lookup import PAD_ID
from .pretrained import PrismPreTrainedModel

IGNORED_LABEL = -100


class PrismModel(PrismPreTrainedModel):
    """The meta-embeddings and the encoder, without a head.

    Every model's `forward` takes what `PrismTokenizer` returns: `input_ids`, `attention_mask`, `token_type_ids` and
    `piece_counts`, each (batch, words), and `piece_ids` (batch, pieces). The two texts of a pair are encoded apart.
    With `output_hidden_states`, `hidden_states` holds the meta-embeddings and the encoder's output.
    """

    def __init__(self, config: PrismConfig) -> None:
        super().__init__(config)
        self.embeddings = PrismEmbeddings(config)
        self.dropout = Dropout(config.dropout)
        self.encoder = ENCODERS[config.encoder](
            input_dim=self.embeddings.output_dim,
            hidden_size=config.hidden_size // 2,
            layers=config.num_hidden_layers,
            layer_dropout=config.layer_dropout,
        )
        self.post_init()

    def _encode(self, batch: WordBatch, keep: list[Tensor] | None = None) -> Tensor:
        """The encoder's output (words, width). `keep` receives the meta-embeddings and that output."""
        vectors, index = self.embeddings(batch)
        vectors = vectors.to(next(self.encoder.parameters(), vectors).dtype)
        if index is not None and (self.training or keep is not None):
            vectors, index = vectors.index_select(0, index), None
        if self.training:
            self.config.provenance = None  # its scores are those of the weights as they were
        states = self.encoder(self.dropout(vectors), index, batch)
        if keep is not None:
            keep += [vectors, states]
        return states

    def _read(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None,
        token_type_ids: Tensor | None,
        piece_ids: Tensor | None,
        piece_counts: Tensor | None,
        output_hidden_states: bool | None = None,
        **_: Any,
    ) -> tuple[Tensor, WordBatch, Tensor, Any]:
        """The encoder's output without padding, the batch, the mask of its words, and `hidden_states`."""
        mask = input_ids != PAD_ID if attention_mask is None else attention_mask.bool()
        batch = WordBatch.from_inputs(input_ids, mask, token_type_ids, piece_ids, piece_counts)
        wanted = self.config.output_hidden_states if output_hidden_states is None else output_hidden_states
        kept: list[Tensor] | None = [] if wanted else None
        states = self._encode(batch, kept)
        return states, batch, mask, None if kept is None else tuple(_padded(each, mask) for each in kept)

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
        states, _, mask, hidden = self._read(
            input_ids, attention_mask, token_type_ids, piece_ids, piece_counts, **kwargs
        )
        return BaseModelOutput(last_hidden_state=_padded(states, mask), hidden_states=hidden)


class PrismForTokenClassification(PrismPreTrainedModel):
    """A tagger. With IOB2 labels and in evaluation mode, the argmax of `logits` is the best well-formed sequence."""

    def __init__(self, config: PrismConfig) -> None:
        super().__init__(config)
        self.prism = PrismModel(config)
        self.dropout = Dropout(config.dropout)
        self.crf = Crf(config._labels) if config.crf else None
        self.classifier = nn.Linear(self.prism.encoder.output_dim, len(self._outputs))
        self.mentions = Mentions(self.prism.encoder.output_dim, len(self._outputs)) if config.documents else None
        self.post_init()

    @property
    def _outputs(self) -> list[str]:
        return self.config._labels if self.crf is None else self.crf.chain.tags

    def _scores(self, states: Tensor, batch: WordBatch) -> Tensor:
        """(words, outputs)"""
        states = self.dropout(states)
        scores = by_row(self.classifier, states)
        return scores if self.mentions is None else scores + self.mentions(states, batch)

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
        inputs = (input_ids, attention_mask, token_type_ids, piece_ids, piece_counts)
        states, batch, mask, hidden = self.prism._read(*inputs, **kwargs)
        scores = self._scores(states, batch).float()
        lengths, crf, loss = batch.lengths.flatten(), self.crf, None
        if labels is not None:
            loss = _loss(scores, labels[mask]) if crf is None else crf.loss(scores, labels[mask], lengths)
        logits = scores if crf is None else crf.by_label(scores)
        if not self.training:
            arrays = scores.detach().cpu().numpy(), lengths.cpu().numpy()
            best = crf.chain.max_marginals(*arrays, crf.steps()) if crf else max_marginals(*arrays, self.config._labels)
            logits = torch.from_numpy(best).to(scores.device) + (logits - logits.detach())  # the scores' gradient
        return TokenClassifierOutput(loss=loss, logits=_padded(logits, mask), hidden_states=hidden)


class PrismForSequenceClassification(PrismPreTrainedModel):
    """A classifier of texts or of pairs: a hidden layer over the pooled u, or over [u, v, u * v, |u - v|]."""

    def __init__(self, config: PrismConfig) -> None:
        super().__init__(config)
        self.prism = PrismModel(config)
        width, hidden = self.prism.encoder.output_dim, config.classifier_hidden_size
        self.dropout = Dropout(config.dropout)
        self.text_layer = nn.Linear(width, hidden)
        self.pair_layer = None if config.text_pair is False else nn.Linear(3 * width, hidden, bias=False)
        self.classifier_dropout = Dropout(config.classifier_dropout)
        self.classifier = nn.Linear(hidden, len(config._labels))
        self.post_init()

    def _scores(self, states: Tensor, batch: WordBatch) -> Tensor:
        """(texts, labels)"""
        encoder, lengths = self.prism.encoder, batch.lengths
        first, second = (
            self.dropout(_pooled(states, lengths.flatten(), encoder.pooling)).unflatten(0, lengths.shape).unbind(1)
        )
        hidden, is_pair = self.text_layer(first), lengths[:, 1:] > 0
        if self.pair_layer is not None:
            hidden = hidden + is_pair * self.pair_layer(torch.cat([second, first * second, (first - second).abs()], 1))
            if self.training and is_pair.any():
                self.config.text_pair = True
        elif is_pair.any():
            raise InputError("This model classifies single texts, and was given a pair. Pass one text.")
        return self.classifier(self.classifier_dropout(hidden if encoder.linear_head else hidden.relu()))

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
        inputs = (input_ids, attention_mask, token_type_ids, piece_ids, piece_counts)
        states, batch, _, hidden = self.prism._read(*inputs, **kwargs)
        logits = self._scores(states, batch)
        if labels is not None and (labels.is_floating_point() or labels.numel() != len(logits)):
            raise InputError("A prism learns one class for each text. Give labels as whole numbers of shape (batch,).")
        loss = None if labels is None else _loss(logits, labels.flatten())
        return SequenceClassifierOutput(loss=loss, logits=logits, hidden_states=hidden)


def _padded(values: Tensor, mask: Tensor) -> Any:
    """(words, width) to (batch, positions, width), with zeros at the padding."""
    return values.new_zeros(*mask.shape, values.shape[1]).index_put((mask,), values)


def _pooled(states: Tensor, lengths: Tensor, mode: str) -> Tensor:
    """(texts, width), with zeros for an empty text."""
    every = torch.arange(len(states), device=states.device)
    return nn.functional.embedding_bag(every, states, lengths.cumsum(0) - lengths, mode=mode)


def _loss(scores: Tensor, labels: Tensor) -> Any:
    """The mean cross-entropy, which is 0 and not NaN where nothing is labelled."""
    total = nn.functional.cross_entropy(scores.float(), labels.long(), ignore_index=IGNORED_LABEL, reduction="sum")
    return total / (labels != IGNORED_LABEL).sum().clamp(min=1)
