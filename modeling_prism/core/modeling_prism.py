"""The models: a word prism under an encoder, bare or with a head. Equation 1 is `Prism` in methods.py.

A head is a model's `_scores`, built from the layers in heads.py. The native engine and the ONNX export each have a
twin of it, in inference/native/heads.py and export/onnx_graph.py.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers.modeling_outputs import BaseModelOutput, SequenceClassifierOutput, TokenClassifierOutput
from transformers.utils import can_return_tuple

from .batches import WordBatch, by_row, padded
from .configuration_prism import PrismConfig, label_names
from .decoding import Chain
from .dropout import Dropout
from .embeddings import PrismEmbeddings
from .encoders import ENCODERS
from .errors import InputError
from .heads import Crf, Mentions, Similarity, pool
from .pretrained import PrismPreTrainedModel, head_outputs, note_learned
from .task_kind import IGNORED_LABEL as IGNORED_LABEL
from .task_kinds import TASK_KINDS
from .task_multi_label import MultiLabel
from .task_single_label import SingleLabel
from .task_tagging import Tagging
from .words import PAD_ID


class Encoded(NamedTuple):
    """What a head reads. The words are those of the batch's texts, one text after another, without padding.

    Attributes:
        vectors, index: the words' meta-embeddings are `vectors[index]`, or `vectors` if `index` is None.
        states: (words, width) the encoder's output.
    """

    batch: WordBatch
    vectors: Tensor
    index: Tensor | None  # type: ignore[assignment]
    states: Tensor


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

    def _encode(self, batch: WordBatch) -> Encoded:
        vectors, index = self.embeddings.embed(batch)
        vectors = vectors.to(next(self.encoder.parameters(), vectors).dtype)
        if self.training:
            if self.config.provenance is not None:
                note_learned(self, provenance=None)  # its scores are those of the weights as they were
            if index is not None:  # each place gets a dropout mask of its own
                vectors, index = vectors.index_select(0, index), None
        return Encoded(batch, vectors, index, self.encoder(self.dropout(vectors), index, batch))

    def _read(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None,
        token_type_ids: Tensor | None,
        piece_ids: Tensor | None,
        piece_counts: Tensor | None,
        output_hidden_states: bool | None = None,
        **_: Any,
    ) -> tuple[Encoded, Tensor, Any]:
        """The encoded batch, the mask of its words, and `hidden_states`."""
        mask = input_ids != PAD_ID if attention_mask is None else attention_mask.bool()
        encoded = self._encode(WordBatch.from_inputs(input_ids, mask, token_type_ids, piece_ids, piece_counts))
        if output_hidden_states is None:
            output_hidden_states = self.config.output_hidden_states
        if not output_hidden_states:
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


class PrismForTokenClassification(PrismPreTrainedModel):
    """A tagger. With IOB2 labels and in evaluation mode, the argmax of `logits` is the best well-formed sequence."""

    def __init__(self, config: PrismConfig) -> None:
        super().__init__(config)
        self.prism = PrismModel(config)
        self.dropout = Dropout(config.dropout)
        self.crf = Crf(label_names(config)) if config.crf else None
        self.chain = Chain(label_names(config), crf=False) if self.crf is None else self.crf.chain
        width, outputs = self.prism.encoder.output_dim, len(head_outputs(self))
        self.classifier = nn.Linear(width, outputs)
        self.mentions = Mentions(width, outputs) if config.documents else None
        self.post_init()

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
        *,
        _evidence: Tensor | None = None,  # of `Crf.loss`. Only `prism train` passes it
        **kwargs: Any,
    ) -> TokenClassifierOutput:
        inputs = (input_ids, attention_mask, token_type_ids, piece_ids, piece_counts)
        encoded, mask, hidden = self.prism._read(*inputs, **kwargs)
        scores = self._scores(encoded).float()
        lengths = encoded.batch.lengths.flatten()
        loss = None
        if labels is not None and self.crf is not None:
            loss = self.crf.loss(scores, labels[mask], lengths, _evidence)
        elif labels is not None:
            loss = Tagging.loss(scores, labels[mask])
        logits = scores if self.crf is None else self.crf.by_label(scores)
        if not self.training:
            # The decoded values, with the gradient of the scores.
            logits = self._decoded(scores, lengths) + (logits - logits.detach())
        return TokenClassifierOutput(loss=loss, logits=padded(logits, mask), hidden_states=hidden)

    def _decoded(self, scores: Tensor, lengths: Tensor) -> Tensor:
        transitions = None if self.crf is None else self.crf.steps()
        marginals = self.chain.max_marginals(scores.detach().cpu().numpy(), lengths.cpu().numpy(), transitions)
        return torch.from_numpy(marginals).to(scores.device)


class PrismForSequenceClassification(PrismPreTrainedModel):
    """A classifier of texts or of pairs, with one label, several labels or a number as its answer.

    Let u be a text's pooled encoder output, and m the mean of its meta-embeddings. `classifier` reads:

    | `classifier_head` | A text | A pair |
    |---|---|---|
    | "hidden" | a hidden layer over u | a hidden layer over [u1, u2, u1 * u2, abs(u1 - u2)] |
    | "pooled" | [u, m] | that hidden layer, and the two texts' `Similarity` |

    `labels` are as in transformers: class ids (batch,), floats (batch, labels) for a multi-label model, and floats
    (batch,) for a regressor. With `problem_type="single_label_classification"`, floats (batch, labels) are soft labels.
    """

    def __init__(self, config: PrismConfig) -> None:
        if config.problem_type is None and config.num_labels == 1:
            config.problem_type = "regression"  # or `pipeline()` would put the value through a sigmoid
        super().__init__(config)
        self.prism = PrismModel(config)
        self.dropout = Dropout(config.dropout)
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
        self.classifier_dropout = Dropout(config.classifier_dropout)
        self.classifier = nn.Linear(features, len(label_names(config)))
        self.post_init()

    def _scores(self, encoded: Encoded) -> Tensor:
        """(texts, labels)"""
        lengths = encoded.batch.lengths
        is_pair = lengths[:, 1:] > 0
        if self.pair_layer is None and is_pair.any():
            raise InputError(
                "This model classifies single texts, and was given a pair. Pass one text, or build a model with "
                "text_pair=True."
            )
        pooled = self.dropout(pool(encoded.states, None, lengths, self.prism.encoder.pooling))
        if self.config.classifier_head == "hidden":
            return self.classifier(self._hidden(pooled, is_pair))
        if self.similarity is None:
            means = pool(encoded.vectors, encoded.index, lengths, "mean")
            features = [pooled[:, 0], self.dropout(means[:, 0])]
        else:
            features = [self._hidden(pooled, is_pair), self.similarity(encoded.vectors, encoded.index, lengths)]
        return self.classifier(torch.cat(features, dim=1))

    def _hidden(self, pooled: Tensor, is_pair: Tensor) -> Tensor:
        assert self.text_layer is not None
        first, second = pooled.unbind(1)
        hidden = self.text_layer(first)
        if self.pair_layer is not None:
            compared = torch.cat([second, first * second, (first - second).abs()], dim=1)
            hidden = hidden + is_pair * self.pair_layer(compared)
            if self.training and is_pair.any():
                note_learned(self, text_pair=True)
        if not self.prism.encoder.linear_head:
            hidden = hidden.relu()
        return self.classifier_dropout(hidden)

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
        encoded, _, hidden = self.prism._read(*inputs, **kwargs)
        logits = self._scores(encoded)
        loss = None if labels is None else text_loss(logits, labels, self._problem_type(logits, labels))
        return SequenceClassifierOutput(loss=loss, logits=logits, hidden_states=hidden)

    def _problem_type(self, logits: Tensor, labels: Tensor) -> str | None:
        """As in transformers, a float for each label means several labels a text, unless the configuration says."""
        if self.config.problem_type is not None or not labels.is_floating_point() or labels.shape != logits.shape:
            return self.config.problem_type
        if self.training:
            note_learned(self, problem_type=MultiLabel.problem_type)
        return MultiLabel.problem_type


def raw_scores(model: PrismForTokenClassification | PrismForSequenceClassification, batch: WordBatch) -> Tensor:
    """The head's scores before any decoding: (words, outputs) for a tagger, and (texts, labels) otherwise."""
    return model._scores(model.prism._encode(batch))


def text_loss(logits: Tensor, labels: Tensor, problem_type: str | None) -> Any:
    """The loss of `PrismForSequenceClassification`."""
    return TASK_KINDS[problem_type or SingleLabel.problem_type].loss(logits.float(), labels)
