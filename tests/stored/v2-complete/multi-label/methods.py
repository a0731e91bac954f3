"""The ways to combine facets. To add one, subclass `Method`, or `LinearMethod` if it collapses, and list it below."""

from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from transformers import initialization

from .batches import WordBatch
from .lstm import BiLstm
from .orthogonal import keep_orthogonal

PROJECTIONS = ("orthogonal", "unconstrained", "none")
_DME_DIM = 256  # as in Kiela et al. (2018)


class Method(nn.Module):
    """Maps each facet's vectors of a batch's distinct words, (distinct, dims[f]), to (distinct, output_dim)."""

    equal_widths: ClassVar[bool] = True  # whether facets wider than embedding_dim must be reduced to it
    contextual: ClassVar[bool] = False  # whether the result has a row for each place instead of each distinct word

    def __init__(self, *, dims: Sequence[int], embedding_dim: int, projection: str, beta: float) -> None:
        super().__init__()
        self.dims, self.output_dim, self.projection, self.beta = list(dims), embedding_dim, projection, beta
        self.build()

    def build(self) -> None:
        """Create the parameters, and set `output_dim` if it is not `embedding_dim`."""

    def initialise(self) -> None:
        """Give this module's own parameters their first values."""

    def matrix(self, facet: int) -> Tensor:
        """P_f, (output_dim, width of the facet after padding)."""
        return torch.eye(self.output_dim)


class LinearMethod(Method):
    """A method of the form of Equation 1, which therefore collapses. By itself, the plain average."""

    def weight(self, facet: int) -> float:
        """alpha_f."""
        return 1 / len(self.dims)

    def constant(self) -> Tensor:
        """The sum of alpha_f b_f."""
        return torch.zeros(self.output_dim)

    def columns(self, facet: int) -> slice:
        """The columns of the result that this facet can reach."""
        return slice(0, self.output_dim)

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
        self._watch()

    def forward(self, facets: Sequence[Tensor], batch: WordBatch) -> Tensor:
        facets = [vectors.to(self.alpha.dtype) for vectors in facets]
        if self.projection == "none":
            return torch.tensordot(self.alpha, self.stack(facets), dims=1)
        # The whole sum is one product. A narrow facet meets only its own columns of P, and so costs little.
        matrices = [matrix[:, : vectors.shape[1]] for matrix, vectors in zip(self.matrices, facets, strict=True)]
        weighted = [alpha * matrix for alpha, matrix in zip(self.alpha, matrices, strict=True)]
        return nn.functional.linear(torch.cat(facets, dim=1), torch.cat(weighted, dim=1), self.constant())

    def _watch(self) -> None:
        if self.projection == "orthogonal":
            keep_orthogonal(self, "matrices", self.beta)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._watch()  # a copied or unpickled model

    def initialise(self) -> None:
        initialization.constant_(self.alpha, 1 / len(self.dims))
        if self.projection != "none":
            initialization.zeros_(self.bias)
            initialization.copy_(self.matrices, torch.linalg.qr(torch.randn(self.matrices.shape)).Q)

    def matrix(self, facet: int) -> Tensor:
        return super().matrix(facet) if self.projection == "none" else self.matrices[facet]

    def weight(self, facet: int) -> float:
        return self.alpha[facet].item()

    def constant(self) -> Tensor:
        return super().constant() if self.projection == "none" else self.alpha @ self.bias


class Concat(LinearMethod):
    """Each facet in columns of its own: as accurate as a prism, and as wide as all facets together."""

    equal_widths = False

    def build(self) -> None:
        self.output_dim = sum(self.dims)

    def forward(self, facets: Sequence[Tensor], batch: WordBatch) -> Tensor:
        return torch.cat(list(facets), dim=1)

    def columns(self, facet: int) -> slice:
        start = sum(self.dims[:facet])
        return slice(start, start + self.dims[facet])

    def matrix(self, facet: int) -> Tensor:
        columns = self.columns(facet)
        return nn.functional.pad(torch.eye(self.dims[facet]), (0, 0, columns.start, self.output_dim - columns.stop))

    def weight(self, facet: int) -> float:
        return 1.0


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

    def matrix(self, facet: int) -> Tensor:
        return self.maps[facet].get_parameter("weight")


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
