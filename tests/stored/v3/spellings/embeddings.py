# word-prisms 0.1.0. SPDX-License-Identifier: Apache-2.0 (Apache License 2.0)
"""The meta-embedding: look each word up in every facet's frozen tables, and combine the facets by Equation 1."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from transformers import initialization

from .decoding import time_major
from .errors import CODES, CORRECTIONS, GROUP, PQ, InputError
from .layers import BiLstm, WordBatch, padded, spare_rows
from .words import PAD_ID, UNK_ID

PROJECTIONS = ("orthogonal", "unconstrained", "none")
EXACT_BETA = 0.5  # at this value Equation 2 is Newton's iteration towards the nearest orthogonal matrix
_TOLERANCE = 0.015  # on the norm of P^T P - I, which bounds each singular value's distance from 1 by about half of it
_NEWTON_REACH = 0.8  # on the norm of (P^T P - I)^2. Beyond it, a singular value may be where Newton crawls or diverges
_MOST_HALLEY_STEPS, _MOST_HALLEY_ERROR = 4, 1e3  # beyond these, an SVD is cheaper, or more exact
_DME_DIM = 256  # as in Kiela et al. (2018)
_COMMON_WORDS = 30_000  # the word of this rank is dropped half as often as the rarest


class Method(nn.Module):
    """Maps each facet's vectors of a batch's distinct words, (distinct, dims[f]), to (distinct, output_dim)."""

    equal_widths = True  # whether facets wider than embedding_dim must be reduced to it
    contextual = False  # whether the result has a row for each place instead of each distinct word

    def __init__(self, *, dims: Sequence[int], embedding_dim: int, projection: str) -> None:
        super().__init__()
        self.dims, self.output_dim, self.projection = list(dims), embedding_dim, projection
        self.build()

    def build(self) -> None:
        """Create the parameters, and set `output_dim` if it is not `embedding_dim`."""


class LinearMethod(Method):
    """A method of the form of Equation 1, which therefore collapses. By itself, the plain average."""

    def stack(self, facets: Sequence[Tensor]) -> Tensor:
        """(facets, distinct, output_dim), narrower facets padded with zeros."""
        return torch.stack([nn.functional.pad(each, (0, self.output_dim - each.shape[1])) for each in facets])

    def forward(self, facets: Sequence[Tensor], batch: WordBatch) -> Tensor:
        return self.stack(facets).mean(dim=0)


class Prism(LinearMethod):
    """The word prism (He et al. 2020), Equation 1: meta(w) = sum over f of alpha_f (P_f w_f + b_f)."""

    def build(self) -> None:
        count, dim = len(self.dims), self.output_dim
        self.alpha = nn.Parameter(torch.empty(count))
        if self.projection != "none":
            self.matrices = nn.Parameter(torch.empty(count, dim, dim))
            self.bias = nn.Parameter(torch.empty(count, dim))

    def initialise(self) -> None:
        initialization.constant_(self.alpha, 1 / len(self.dims))
        if self.projection != "none":
            initialization.zeros_(self.bias)
            initialization.copy_(self.matrices, torch.linalg.qr(torch.randn(self.matrices.shape)).Q)

    def forward(self, facets: Sequence[Tensor], batch: WordBatch) -> Tensor:
        facets = [vectors.to(self.alpha.dtype) for vectors in facets]
        if self.projection == "none":
            return torch.tensordot(self.alpha, self.stack(facets), dims=1)
        # The whole sum is one product. A narrow facet meets only its own columns of P, and so costs little.
        matrices = [matrix[:, : vectors.shape[1]] for matrix, vectors in zip(self.matrices, facets, strict=True)]
        weighted = [alpha * matrix for alpha, matrix in zip(self.alpha, matrices, strict=True)]
        return nn.functional.linear(torch.cat(facets, dim=1), torch.cat(weighted, dim=1), self.alpha @ self.bias)


@torch.no_grad()
def retract(matrices: Tensor, beta: float) -> None:
    """Equation 2 of the paper, in place on (facets, dim, dim): P <- (1 + beta) P - beta P P^T P.

    Below `EXACT_BETA` this is one step. At it, the step is repeated until P is orthogonal.
    """
    with torch.autocast(matrices.device.type, enabled=False):
        for stored in matrices:
            matrix = stored.float()
            stored.copy_(_orthogonalize(matrix) if beta == EXACT_BETA else matrix - beta * matrix @ _error(matrix))


def _error(matrix: Tensor) -> Tensor:
    """P^T P - I"""
    error = matrix.T @ matrix
    error.diagonal().sub_(1)
    return error


def _orthogonalize(matrix: Tensor) -> Tensor:
    """The nearest orthogonal matrix: by Newton's steps once it is near, and by Halley's or an SVD until then."""
    halley_steps = 0
    while True:
        error = _error(matrix)
        size = float(error.norm())
        if not _TOLERANCE < size < torch.inf:  # converged, or not finite
            return matrix
        if size <= 1 or (error @ error).norm() <= _NEWTON_REACH:  # the first test spares most steps the product
            matrix = torch.addmm(matrix, matrix, error, alpha=-EXACT_BETA)
            if size**2 <= _TOLERANCE:  # a Newton step at least squares the error
                return matrix
        elif halley_steps == _MOST_HALLEY_STEPS or size > _MOST_HALLEY_ERROR:
            left, _, right = torch.linalg.svd(matrix.cpu().double())  # float32 can fail on many equal singular values
            return (left @ right).to(matrix)
        else:  # each singular value s becomes s (3 + s^2) / (1 + 3 s^2), which converges for any s > 0
            denominator = 3 * error
            denominator.diagonal().add_(4)
            matrix = matrix / 3 + 8 / 3 * torch.cholesky_solve(matrix.T, torch.linalg.cholesky(denominator)).T
            halley_steps += 1


class Concat(LinearMethod):
    """Each facet in columns of its own: as accurate as a prism, and as wide as all facets together."""

    equal_widths = False

    def build(self) -> None:
        self.output_dim = sum(self.dims)

    def forward(self, facets: Sequence[Tensor], batch: WordBatch) -> Tensor:
        return torch.cat(list(facets), dim=1)


class Dme(Method):
    """Dynamic meta-embeddings (Kiela et al. 2018): free projections, and weights that depend on the word."""

    equal_widths = False

    def build(self) -> None:
        self.output_dim = _DME_DIM
        self.maps = nn.ModuleList(nn.Linear(dim, _DME_DIM) for dim in self.dims)
        self.score = nn.Linear(_DME_DIM, 1)

    def attend(self, vectors: Tensor, batch: WordBatch) -> tuple[Tensor, Tensor]:
        """The vectors to weigh, (facets, rows, dim), and what their weights are scored from."""
        return vectors, vectors

    def forward(self, facets: Sequence[Tensor], batch: WordBatch) -> Tensor:
        dtype = self.score.weight.dtype
        projected = torch.stack([project(each.to(dtype)) for project, each in zip(self.maps, facets, strict=True)])
        vectors, evidence = self.attend(projected, batch)
        return (self.score(evidence).softmax(dim=0) * vectors).sum(dim=0).relu()


class Cdme(Dme):
    """Contextual DME: the weights come from a small BiLSTM that reads each facet's sequence."""

    contextual = True

    def build(self) -> None:
        super().build()
        self.reader = BiLstm(input_dim=_DME_DIM, hidden_size=2)
        self.score = nn.Linear(self.reader.output_dim, 1)

    def attend(self, vectors: Tensor, batch: WordBatch) -> tuple[Tensor, Tensor]:
        placed = vectors.index_select(1, batch.index)
        read = self.reader(placed.flatten(0, 1), None, batch.lengths.repeat(len(placed), 1))
        return placed, read.unflatten(0, placed.shape[:2])


METHODS: dict[str, type[Method]] = {"prism": Prism, "average": LinearMethod, "concat": Concat, "dme": Dme, "cdme": Cdme}


class FrozenTable(nn.Module):
    """A facet's table of words or of pieces. `spec` is its entry in the configuration."""

    values: Tensor
    scales: Tensor | None
    codebook: Tensor
    refined: Tensor
    centre: Tensor
    rows: Tensor
    unknown: Tensor

    def __init__(self, spec: Mapping[str, Any], *, vocab_size: int) -> None:
        super().__init__()
        self.spec = spec
        if spec["dtype"] == PQ:
            stored_rows = spec["rows"] + CORRECTIONS * spec["refined"]
            self.register_buffer("values", torch.empty(stored_rows, -(-spec["dim"] // GROUP), dtype=torch.uint8))
            self.register_buffer("scales", torch.ones(stored_rows))
            self.register_buffer("codebook", torch.zeros(CODES, GROUP))
            self.register_buffer("refined", torch.zeros(spec["refined"], dtype=torch.int32))
        else:
            self.register_buffer("values", torch.empty(spec["rows"], spec["dim"], dtype=getattr(torch, spec["dtype"])))
            self.register_buffer("scales", torch.ones(spec["rows"]) if spec["dtype"] == "int8" else None)
        self.register_buffer("centre", torch.zeros(spec["dim"]))
        if spec["kind"] == "words":
            self.register_buffer("rows", torch.full((vocab_size,), -1, dtype=torch.int32))
            self.register_buffer("unknown", torch.zeros(spec["dim"]))

    def take(self, rows: Tensor) -> Tensor:
        """The vectors (len(rows), dim) of these rows in float32, centred and scaled. Row -1 is `unknown`."""
        if len(self.values):
            found = rows.clamp(min=0)
            vectors = self._stored(found)
            if self.spec.get("refined"):
                self._correct(vectors, found)
        else:
            vectors = self.centre.new_empty((len(rows), len(self.centre)), dtype=torch.float32)
        if self.spec["kind"] == "words":
            vectors[rows < 0] = self.unknown.float()
        return vectors.sub_(self.centre).mul_(self.spec["scale"])

    def _stored(self, rows: Tensor) -> Tensor:
        """These rows of `values` in float32, decoded and times their scales."""
        values = self.values.index_select(0, rows)
        if self.spec["dtype"] == PQ:
            values = nn.functional.embedding(values.int(), self.codebook).flatten(1)[:, : self.spec["dim"]]
        vectors = values.float()
        if self.scales is not None:
            vectors *= self.scales[rows, None]
        return vectors

    def _correct(self, vectors: Tensor, rows: Tensor) -> None:
        """Add their corrections to the vectors of the refined ones among `rows`."""
        places = torch.searchsorted(self.refined, rows.int()).clamp(max=len(self.refined) - 1)
        is_refined = self.refined[places] == rows
        firsts = self.spec["rows"] + CORRECTIONS * places[is_refined]
        for number in range(CORRECTIONS):
            vectors[is_refined] += self._stored(firsts + number)

    def mean(self, rows: Tensor, counts: Tensor) -> Tensor:
        """The mean (len(counts), dim) of each word's pieces. A word without pieces gets zeros: the centre."""
        if not len(rows):
            return self.centre.new_zeros((len(counts), len(self.centre)), dtype=torch.float32)
        starts = counts.cumsum(0) - counts
        if self.values.dtype != torch.float32:
            every = torch.arange(len(rows), device=rows.device)
            return nn.functional.embedding_bag(every, self.take(rows), starts, mode="mean")
        # Rows in float32 are summed where they lie, and weighted sums are several times as fast as torch's means.
        shares = counts.float().reciprocal().repeat_interleave(counts)
        means = nn.functional.embedding_bag(rows, self.values, starts, mode="sum", per_sample_weights=shares)
        means[counts == 0] = self.centre.float()
        return means.sub_(self.centre).mul_(self.spec["scale"])


class FrozenLstm(nn.Module):
    """A contextual facet's BiLSTM. Its weights are buffers: a frozen parameter is trainable again once it is loaded."""

    centre: Tensor
    axes: Tensor  # they reduce the states to `dim`, and hold the scale

    def __init__(self, *, input_dim: int, hidden_size: int, layers: int, dim: int) -> None:
        super().__init__()
        self.hidden_size, self.layers = hidden_size, layers
        for name, weight in nn.LSTM(
            input_dim, hidden_size, layers, bidirectional=True, device="meta"
        ).named_parameters():
            self.register_buffer(name, torch.zeros(weight.shape))
        self.register_buffer("centre", torch.zeros(2 * hidden_size))
        self.register_buffer("axes", torch.zeros(2 * hidden_size, dim))

    def forward(self, vectors: Tensor, batch: WordBatch) -> Tensor:
        """(words, dim) from the (distinct, input_dim) vectors of the batch's distinct words."""
        *weights, centre, axes = (buffer.float() for buffer in self.buffers())
        if not len(batch.index):
            return vectors.new_zeros(0, axes.shape[1])
        places, positions = time_major(batch.lengths.flatten().cpu().numpy())  # the order of a packed sequence
        order = torch.from_numpy(places).to(vectors.device)
        sizes = torch.tensor([count for _, count in positions])
        start = vectors.new_zeros(2 * self.layers, int(sizes[0]), self.hidden_size)
        options = {"has_biases": True, "num_layers": self.layers, "dropout": 0.0, "train": False, "bidirectional": True}
        with torch.autocast(vectors.device.type, enabled=False):
            packed, _, _ = torch.lstm(vectors[batch.index[order]], sizes, (start, start), weights, **options)  # type: ignore[call-overload]
            return (torch.empty_like(packed).index_copy_(0, order, packed) - centre) @ axes


class PrismEmbeddings(nn.Module):
    """The words' meta-embeddings. A collapsed model has one facet, which is the result, and no `method`."""

    seen: Tensor  # for each word id and piece id, whether training has met it. Pruning keeps those

    def __init__(self, config: Any) -> None:
        super().__init__()
        if not config.tables:
            raise InputError("This configuration has no facets. Build the model with from_facets or from_pretrained.")
        self.num_embeddings = config.vocab_size
        self.word_dropout, self.facet_dropout = config.word_dropout, config.facet_dropout
        self.piece_sizes = [spec["rows"] for spec in config.tables if spec["kind"] == "pieces"]
        self.tables = nn.ModuleList(FrozenTable(spec, vocab_size=config.vocab_size) for spec in config.tables)
        self.dims = [0] * (config.tables[-1]["facet"] + 1)
        for spec in config.tables:
            self.dims[spec["facet"]] = max(self.dims[spec["facet"]], spec["start"] + spec["dim"])

        self.contextual = nn.ModuleDict()  # the LSTM of each contextual facet, by the facet's number
        combined_dims = list(self.dims)
        for number, facet in enumerate(config.facets):
            if "lstm" in facet:
                self.contextual[str(number)] = FrozenLstm(input_dim=self.dims[number], **facet["lstm"])
                combined_dims[number] = facet["lstm"]["dim"]

        self.method: Method | None = None
        if not config.collapsed:
            method_class = METHODS[config.method]
            self.method = method_class(
                dims=combined_dims, embedding_dim=config.embedding_dim, projection=config.projection
            )
        self.embedding_dim = self.output_dim = self.dims[0] if self.method is None else self.method.output_dim
        self.register_buffer("seen", torch.zeros(config.vocab_size + sum(self.piece_sizes), dtype=torch.bool))

    @property
    def weight(self) -> Tensor:
        """The shape that scripts ask an embedding for, without values: a word's vector also depends on its pieces."""
        return torch.empty(self.num_embeddings, self.embedding_dim, device="meta")

    def frozen_tables(self) -> Iterator[FrozenTable]:
        return (table for table in self.tables if isinstance(table, FrozenTable))

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        piece_ids: Tensor | None = None,
        piece_counts: Tensor | None = None,
    ) -> Tensor:
        """(batch, positions, output_dim), for what the tokenizer returns."""
        mask = input_ids != PAD_ID if attention_mask is None else attention_mask.bool()
        vectors, index = self.embed(WordBatch.from_inputs(input_ids, mask, token_type_ids, piece_ids, piece_counts))
        return padded(vectors if index is None else vectors[index], mask)

    def embed(self, batch: WordBatch) -> tuple[Tensor, Tensor | None]:
        """`vectors` and `index`: the words' meta-embeddings are `vectors[index]`, or `vectors` if that is None."""
        facets = self.look_up(batch, spare=spare_rows(batch.word_ids))
        if self.method is None:
            return facets[0], batch.index
        if self.contextual:  # every facet gets a row for each place
            for number, vectors in enumerate(facets):
                is_contextual = str(number) in self.contextual
                facets[number] = self.contextual[str(number)](vectors, batch) if is_contextual else vectors[batch.index]
            batch = batch._replace(index=torch.arange(len(batch.index), device=batch.index.device))
        if self.training and self.facet_dropout and len(facets) > 1:
            facets = [nn.functional.dropout1d(vectors, self.facet_dropout) for vectors in facets]
        return self.method(facets, batch), None if self.method.contextual else batch.index

    def look_up(self, batch: WordBatch, spare: int = 0) -> list[Tensor]:
        """Each facet's vectors, (distinct, dims[f]), of the batch's distinct words, and `spare` rows of zeros."""
        entries, bags = batch.rows(self.num_embeddings, self.piece_sizes)
        if self.training:
            self._mark_seen(entries, batch.piece_ids)
            if self.word_dropout:
                rarity = entries / (entries + _COMMON_WORDS)  # the vocabulary is in order of frequency
                entries = entries.masked_fill(torch.rand_like(rarity) < self.word_dropout * rarity, UNK_ID)
        rows = len(entries)
        facets = [torch.zeros(rows + spare, dim, device=entries.device, dtype=torch.float32) for dim in self.dims]
        for table in self.frozen_tables():
            spec = table.spec
            vectors = table.take(table.rows[entries]) if spec["kind"] == "words" else table.mean(*bags.pop(0))
            facets[spec["facet"]][:rows, spec["start"] : spec["start"] + spec["dim"]] += vectors
        return facets

    def _mark_seen(self, entries: Tensor, piece_ids: Tensor) -> None:
        self.seen[entries] = True
        self.seen[piece_ids.clamp(min=PAD_ID)] = True  # a negative id is a hash
        # Each process of DDP meets other words, and only the first one saves. All of them are at this line only
        # within DDP's own forward, so that is when they can pool what they have met.
        ddp = getattr(nn.parallel.DistributedDataParallel, "_active_ddp_module", None)
        if ddp is not None:
            torch.distributed.all_reduce(self.seen.view(torch.uint8), torch.distributed.ReduceOp.MAX, ddp.process_group)
