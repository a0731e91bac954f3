# word-prisms 0.1.0. SPDX-License-Identifier: Apache-2.0 (Apache License 2.0)
"""The network above the embeddings: a batch of words, the encoders, the parts of the heads, and the losses."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Final, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from .decoding import Chain, check_label_count, length_groups, time_major
from .errors import InputError
from .words import PAD_ID, UNK_ID

SINGLE_LABEL: Final = "single_label_classification"
MULTI_LABEL: Final = "multi_label_classification"
REGRESSION: Final = "regression"
IGNORED_LABEL = -100
HASH_RANGE = 2**31  # every word's hash is below it
DAMPING = 0.5  # added to a count, so that one other mention weighs less than many, and none gives 0
SMALLEST_DIVISOR = 1e-6  # an empty text's sums are zero, and so is its cosine
MAP_GAIN = 0.2  # the similarity's matrix has many weights, and at full speed would fit a few thousand pairs by heart
COSINE_GAIN = 20.0  # so that one weight of the head can soon grow to what the best single feature deserves
ILLEGAL_WEIGHT = 1e-20  # of a step. It is not 0, so that gold tags which break the scheme still give a loss


class WordBatch(NamedTuple):
    """A batch as the network sees it: the distinct words, and the texts as indices into them, without padding."""

    word_ids: Tensor  # (distinct,) each distinct word's input id
    piece_ids: Tensor  # (pieces,) their pieces, one word after another, in the range that `Lookup` describes
    piece_counts: Tensor  # (distinct,)
    index: Tensor  # type: ignore[assignment]  # (words,) which distinct word stands at each place
    lengths: Tensor  # (sequences, 2) the number of words in each, and in its second part if it is a pair

    @classmethod
    def from_inputs(
        cls,
        input_ids: Tensor,
        mask: Tensor,
        token_type_ids: Tensor | None,
        piece_ids: Tensor | None,
        piece_counts: Tensor | None,
        break_flag: int = 0,
    ) -> Self:
        """From the tokenizer's tensors. `mask` is True at the words, and one with `break_flag` begins a sequence."""
        if torch.jit.is_tracing():
            raise InputError("A trace would keep this example's words and tags. Run: prism export --format onnx")
        if piece_ids is None or piece_counts is None:
            raise InputError("A prism needs piece_ids and piece_counts too. Pass all that the tokenizer returns.")
        is_piece = piece_ids != PAD_ID
        if piece_counts.shape != input_ids.shape or not piece_counts.long().sum(1).equal(is_piece.sum(1)):
            raise InputError("input_ids and the pieces do not belong together. Let the tokenizer pad and truncate.")
        places = mask.flatten().nonzero().squeeze(1)  # of the words, in the flattened batch
        ids = input_ids.flatten().long()[places]

        # Words with one id are one word. All unlisted words have UNK_ID, so each gets a negative key of its own.
        # Every key fits in 32 bits, which is all that `unique` keeps on Apple's MPS.
        distinct_keys, index = torch.where(ids > UNK_ID, ids, -1 - places).unique(return_inverse=True)
        chosen = torch.empty_like(distinct_keys).scatter_(0, index, places)  # one place of each distinct word
        all_counts = piece_counts.flatten().long()
        counts = all_counts[chosen]
        # A word's pieces all move by the same distance: from where they end now to where they end in the result.
        moves = (all_counts.cumsum(0)[chosen] - counts.cumsum(0)).repeat_interleave(counts)
        pieces = piece_ids[is_piece].long()[torch.arange(len(moves), device=moves.device) + moves]
        lengths = torch.from_numpy(sequence_lengths(mask.cpu().numpy(), token_type_ids, break_flag)).to(mask.device)
        return cls(distinct_keys.clamp(min=UNK_ID), pieces, counts, index, lengths)

    def hashes(self) -> Tensor:
        """(words,) the hash of the word at each place."""
        found = -self.piece_ids[self.piece_ids < 0]  # a hash travels as a word's one negative piece id
        if len(found) != len(self.word_ids):
            raise InputError(
                "This model needs word hashes. Load its tokenizer with word_hashes=True, and encode again."
            )
        return found[self.index]

    def rows(self, vocab_size: int, piece_sizes: Sequence[int]) -> tuple[Tensor, list[tuple[Tensor, Tensor]]]:
        """Each distinct word's vocabulary entry, its fallback included, and its (rows, counts) in each piece table."""
        if (self.piece_ids >= vocab_size + sum(piece_sizes)).any() or (self.word_ids >= vocab_size).any():
            raise InputError("These ids are from another model's tokenizer. Use the one that was saved with the model.")
        owners = torch.repeat_interleave(self.piece_counts)  # the distinct word that each piece belongs to
        # A piece id within the vocabulary is that of the word's fallback spelling, which stands in for [UNK].
        is_fallback = (self.piece_ids > PAD_ID) & (self.piece_ids < vocab_size)
        entries = self.word_ids.index_put((owners[is_fallback],), self.piece_ids[is_fallback])

        bags = []  # after the vocabulary, each piece table has the next range of ids
        first_id = vocab_size
        for size in piece_sizes:
            in_table = (self.piece_ids >= first_id) & (self.piece_ids < first_id + size)
            counts = owners[in_table].bincount(minlength=len(entries))
            bags.append((self.piece_ids[in_table] - first_id, counts))
            first_id += size
        return entries, bags


def sequence_lengths(mask: np.ndarray, token_type_ids: Tensor | None, break_flag: int) -> np.ndarray:
    """`WordBatch.lengths`. The lowest bit of a word's type says which text of a pair it is in."""
    types = mask * (0 if token_type_ids is None else token_type_ids.cpu().numpy())
    lengths = np.empty((len(mask), 2), dtype=np.int64)
    lengths[:, 1] = (types & 1).sum(1)
    lengths[:, 0] = mask.sum(1) - lengths[:, 1]
    breaks = np.flatnonzero(types[mask] & break_flag)
    if not len(breaks):
        return lengths
    borders = np.unique(np.concatenate([[0], breaks, lengths.cumsum()]))
    return np.pad(np.diff(borders)[:, None], [(0, 0), (0, 1)])


def padded(values: Tensor, mask: Tensor) -> Tensor:
    """(words, width) to (batch, positions, width), with zeros at the padding."""
    return values.new_zeros(*mask.shape, values.shape[1]).index_put((mask,), values)


def spare_rows(rows: Tensor) -> int:
    """How many rows to add so that shapes repeat: in bfloat16, a CPU compiles a kernel for each shape of a product."""
    return -len(rows) % 32 if rows.is_cpu and torch.is_autocast_enabled("cpu") else 0


def by_row(function: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
    """`function(rows)`, for one that maps each row by itself, computed with `spare_rows`."""
    spare = spare_rows(rows)
    return function(nn.functional.pad(rows, (0, 0, 0, spare)))[:-spare] if spare else function(rows)


class BiLstm(nn.Module):
    """A bidirectional LSTM, as two that run one way each. Unlike a packed one, these use torch's fused kernel."""

    def __init__(self, *, input_dim: int, hidden_size: int, layers: int = 1, layer_dropout: float = 0.0) -> None:
        super().__init__()
        self.hidden_size, self.output_dim = hidden_size, 2 * hidden_size
        self.layer_dropout = nn.Dropout(layer_dropout)
        widths = [input_dim] + [self.output_dim] * (layers - 1)
        self.layers = nn.ModuleList(nn.ModuleList(nn.LSTM(width, hidden_size) for _ in range(2)) for width in widths)

    def forward(self, vectors: Tensor, index: Tensor | None, lengths: Tensor) -> Tensor:
        """(words, output_dim) for the words `vectors[index]`, or `vectors`, which form texts of these `lengths`."""
        if not lengths.any():
            unused = sum(weight.sum() for weight in self.parameters())  # DDP wants a gradient for every weight
            return vectors.new_zeros(0, self.output_dim) + 0 * unused
        for depth, layer in enumerate(self.layers):
            if depth:
                vectors, index = self.layer_dropout(vectors), None
            result = vectors.new_empty(2 * int(lengths.sum()) + 1, self.hidden_size)
            if vectors.is_cpu and torch.is_autocast_enabled("cpu"):
                # Given float32, torch picks its fused kernel even where the processor lacks one for the lower type.
                vectors = vectors.to(torch.get_autocast_dtype("cpu"))
            for lstm, backwards in zip(layer.children(), (False, True), strict=True):
                for places, targets in _padded_groups(lengths, backwards=backwards):
                    words = places if index is None else index[places]
                    states, _ = lstm(vectors.index_select(0, words.flatten()).unflatten(0, words.shape))
                    result.index_copy_(0, targets, states.flatten(0, 1).to(result.dtype))
            vectors = result[:-1].view(-1, self.output_dim)
        return vectors


def _padded_groups(text_lengths: Tensor, *, backwards: bool) -> Iterator[tuple[Tensor, Tensor]]:
    """For texts of about equal lengths: the words (positions, texts) in reading order, and the row for each state.

    Word w's forward state goes in row 2w, and its backward state in row 2w + 1. Padding is read last, where it changes
    no state, and goes in a last row.
    """
    lengths = text_lengths.flatten().cpu().numpy()
    starts = np.cumsum(lengths) - lengths
    for texts in length_groups(lengths):
        last = lengths[texts] - 1  # (texts,) each one's last position
        steps = np.arange(last.max() + 1)[:, None]  # (positions, 1)
        places = starts[texts] + (np.maximum(last - steps, 0) if backwards else np.minimum(steps, last))
        rows = np.where(steps <= last, 2 * places + int(backwards), 2 * lengths.sum()).ravel()
        yield torch.from_numpy(places).to(text_lengths.device), torch.from_numpy(rows).to(text_lengths.device)


class LstmEncoder(nn.Module):
    """Like every encoder, it maps the words `vectors[index]`, or `vectors` if that is None, to (words, output_dim)."""

    pooling = "max"  # how a classifier makes one vector of a text's
    linear_head = False  # whether that classifier does without its ReLU

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self.lstm = BiLstm(**settings)
        self.output_dim = self.lstm.output_dim

    def forward(self, vectors: Tensor, index: Tensor | None, batch: WordBatch) -> Tensor:
        return self.lstm(vectors, index, batch.lengths)


class BagEncoder(nn.Module):
    """The bag of tricks (Joulin et al. 2017): learned vectors for each word and bigram, beside the meta-embedding."""

    pooling, linear_head = "mean", True
    buckets, bigram_dim = 2**20, 4
    multiplier = 116049371  # fastText's, for hashing a bigram
    gain = 10.0  # a row is updated only when its word occurs, so it needs larger steps than the other weights

    def __init__(self, *, input_dim: int, **_: Any) -> None:
        super().__init__()
        self.output_dim = input_dim + self.bigram_dim
        self.bigrams = nn.Embedding(self.buckets, self.bigram_dim)

    def forward(self, vectors: Tensor, index: Tensor | None, batch: WordBatch) -> Tensor:
        hashes, lengths = batch.hashes(), batch.lengths.flatten()
        first_words = (lengths.cumsum(0) - lengths)[lengths > 0]
        previous = hashes.roll(1).index_fill(0, first_words, 0)
        bigram_hashes = (previous + 1) * self.multiplier + hashes
        rows = torch.stack([hashes, bigram_hashes]) % self.buckets
        learned = self.gain * self.bigrams(rows).sum(dim=0)
        return torch.cat([vectors if index is None else vectors.index_select(0, index), learned], dim=1)


ENCODERS: dict[str, type[LstmEncoder | BagEncoder]] = {"lstm": LstmEncoder, "bag": BagEncoder}


class Crf(nn.Module):
    """`transitions[i, j]` scores tag j after tag i. The last row is for a text's start, and the last column its end."""

    def __init__(self, labels: Sequence[str]) -> None:
        super().__init__()
        check_label_count(len(labels), crf=True)
        self.chain = Chain(labels)
        self.transitions = nn.Parameter(torch.empty(len(self.chain.tags) + 1, len(self.chain.tags) + 1))

    def steps(self) -> np.ndarray:
        """The transitions as `Chain.max_marginals` takes them."""
        return self.transitions.detach().float().cpu().numpy()

    def by_label(self, scores: Tensor) -> Tensor:
        """(words, labels): for each label, the higher score of its tags."""
        label_of = torch.from_numpy(self.chain.label_of).to(scores.device)
        return scores[:, : self.chain.labels].scatter_reduce(1, label_of.expand_as(scores), scores, "amax")

    def loss(self, scores: Tensor, labels: Tensor, lengths: Tensor, evidence: Tensor | None = None) -> Tensor:
        """The negative log-likelihood of all tag sequences that agree with `labels`, for each labelled word.

        `scores` (words, tags) has the texts one after another, and a word with a negative label may have any tag.
        The sequences are weighed by `evidence` (words, labels): log-probabilities, such as a teacher's.
        """
        if not len(scores):
            return scores.sum() + 0 * self.transitions.sum()
        if labels.max() >= self.chain.labels:
            raise InputError(f"The label {int(labels.max())} is not in id2label. Its last is {self.chain.labels - 1}.")
        sizes = lengths.cpu().numpy()
        by_tag = np.where(self.chain.agreeing(labels.cpu().numpy(), sizes), 0.0, -np.inf)
        if evidence is not None:
            by_tag += evidence.cpu().numpy()[:, self.chain.label_of]
        return self._log_ratio(scores, by_tag, sizes) / (labels >= 0).sum().clamp(min=1)

    def _log_ratio(self, scores: Tensor, evidence: np.ndarray, lengths: np.ndarray) -> Tensor:
        """The log of the summed weight of all tag sequences, less the same with the log-weights `evidence` added."""
        order, steps = time_major(lengths)
        both = torch.stack([scores, scores + scores.new_tensor(evidence).clamp(min=-1e4)])[:, order]
        legal = torch.from_numpy(self.chain.legal).to(scores.device)
        weights = self.transitions.float().masked_fill(~legal, np.log(ILLEGAL_WEIGHT))
        first, *others = both.split([count for _, count in steps], dim=1)
        paths, ended = first + weights[-1, :-1], []  # (2, texts, tags), the longest text first
        for words in others:
            ended.append(paths[:, words.shape[1] :])
            paths = words + (paths[:, : words.shape[1], :, None] + weights[:-1, :-1]).logsumexp(dim=2)
        log_sums = (torch.cat([*ended, paths], dim=1) + weights[:-1, -1]).logsumexp(dim=2)
        return (log_sums[0] - log_sums[1]).sum()


class Mentions(nn.Module):
    """Tag scores from the word's other mentions in its text, in any letter case, and from the text as a whole."""

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.same_word = nn.Linear(width, outputs, bias=False)
        self.same_text = nn.Linear(width, outputs, bias=False)

    def forward(self, states: Tensor, batch: WordBatch) -> Tensor:
        texts = torch.repeat_interleave(batch.lengths.sum(1))
        keys = texts * HASH_RANGE + batch.hashes()  # the same for a word's mentions within one text
        # In NumPy, since on Apple's MPS torch's `unique` keeps only 32 bits of a key.
        _, key_numbers = np.unique(keys.cpu().numpy(), return_inverse=True)
        words = torch.from_numpy(key_numbers).to(keys.device)
        return _mean_of_others(self.same_word(states), words) + _mean_of_others(self.same_text(states), texts)


def _mean_of_others(values: Tensor, groups: Tensor) -> Tensor:
    """For each row of `values`, the damped mean of the other rows of its group."""
    values = values.float()
    sizes = groups.bincount()
    totals = values.new_zeros(len(sizes), values.shape[1]).index_add(0, groups, values)
    others = totals.index_select(0, groups) - values
    return others / (sizes[groups, None] - 1 + DAMPING)


def pool(values: Tensor, index: Tensor | None, lengths: Tensor, mode: str) -> Tensor:
    """(texts, 2, width): the "max", "mean" or "sum" of `values[index]` over each part of each text, or zeros."""
    if index is None:
        index = torch.arange(len(values), device=values.device)
    sizes = lengths.flatten()
    starts = sizes.cumsum(0) - sizes
    return nn.functional.embedding_bag(index, values, starts, mode=mode).unflatten(0, lengths.shape)


class Similarity(nn.Module):
    """The cosine of two texts' mean meta-embeddings, with a learned weight for each word and a learned linear map.

    It starts as the plain cosine. Most of what it learns is to pass over function words.
    """

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.gate = nn.Parameter(torch.empty(dim))
        self.matrix = nn.Parameter(torch.empty(dim, dim))

    def forward(self, vectors: Tensor, index: Tensor | None, lengths: Tensor) -> Tensor:
        """(pairs, 1), for the words `vectors[index]` in texts of these `lengths` (pairs, 2)."""
        weights = (vectors @ self.gate).sigmoid()
        sums = pool(vectors * weights[:, None], index, lengths, "sum")
        mapped = sums + MAP_GAIN * sums @ self.matrix.T
        first, second = nn.functional.normalize(mapped, dim=2, eps=SMALLEST_DIVISOR).unbind(1)
        cosine = (first * second).sum(dim=1, keepdim=True)
        return COSINE_GAIN * (cosine - 0.5)


def cross_entropy(scores: Tensor, labels: Tensor) -> Tensor:
    """The mean over the rows whose label is not `IGNORED_LABEL`. It is 0, and not NaN, where there are none."""
    labelled = labels != IGNORED_LABEL
    ids = labels.long() * labelled
    unknown = (ids < 0) | (ids >= scores.shape[1])
    if unknown.any():
        raise InputError(f"The label {int(ids[unknown][0])} is not in id2label. Its last is {scores.shape[1] - 1}.")
    log_probabilities = scores.log_softmax(dim=1).gather(1, ids[:, None])[:, 0]
    return -(log_probabilities * labelled).sum() / labelled.sum().clamp(min=1)


def text_loss(logits: Tensor, labels: Tensor, problem_type: str | None) -> Tensor:
    """A text classifier's mean loss, for `labels` as transformers has them, or for one class's probabilities."""
    logits = logits.float()
    if problem_type in (MULTI_LABEL, REGRESSION):
        if len(labels) != len(logits) or labels.numel() != logits.numel():
            raise InputError(f"The labels must have the shape {tuple(logits.shape)}, not {tuple(labels.shape)}.")
        loss = nn.functional.mse_loss if problem_type == REGRESSION else nn.functional.binary_cross_entropy_with_logits
        return loss(logits, labels.reshape(logits.shape).float())
    if labels.is_floating_point() and labels.shape == logits.shape:
        return nn.functional.cross_entropy(logits, labels.float())
    if labels.is_floating_point() or labels.numel() != len(logits):
        raise InputError(
            "This model learns one class for each text. Give labels as whole numbers of shape (batch,), or build "
            "it with problem_type='regression' or 'multi_label_classification'."
        )
    return cross_entropy(logits, labels.flatten())
