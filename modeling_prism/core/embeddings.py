"""The meta-embedding: look each word up in every facet, and combine the facets."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from .batches import WordBatch
from .configuration_prism import PrismConfig
from .errors import InputError
from .few_shapes import spare_rows
from .frozen import FrozenTable
from .lookup import UNK_ID
from .methods import METHODS, Method

_COMMON_WORDS = 30_000  # the word of this rank is dropped half as often as the rarest


class PrismEmbeddings(nn.Module):
    """A collapsed model has one facet, which is the result, and no `method`."""

    seen: Tensor

    def __init__(self, config: PrismConfig) -> None:
        super().__init__()
        if not config.tables:
            raise InputError("This configuration has no facets. Build the model with from_facets or from_pretrained.")
        self.vocab_size, self.word_dropout = config.vocab_size, config.word_dropout
        self.facet_dropout = config.facet_dropout
        self.piece_sizes = [spec["rows"] for spec in config.tables if spec["kind"] == "pieces"]
        self.tables = nn.ModuleList(FrozenTable(spec, vocab_size=config.vocab_size) for spec in config.tables)
        self.dims = [0] * (config.tables[-1]["facet"] + 1)
        for spec in config.tables:
            self.dims[spec["facet"]] = max(self.dims[spec["facet"]], spec["start"] + spec["dim"])
        self.method: Method | None = None
        if not config.collapsed:
            self.method = METHODS[config.method](
                dims=self.dims, embedding_dim=config.embedding_dim, projection=config.projection, beta=config.beta
            )
        self.output_dim = self.dims[0] if self.method is None else self.method.output_dim
        # The word and piece ids met in training, which pruning keeps.
        self.register_buffer("seen", torch.zeros(config.vocab_size + sum(self.piece_sizes), dtype=torch.bool))

    def frozen_tables(self) -> Iterator[FrozenTable]:
        return (table for table in self.tables if isinstance(table, FrozenTable))

    def look_up(self, batch: WordBatch, spare: int = 0) -> list[Tensor]:
        """Each facet's vectors, (distinct, dims[f]), of the batch's distinct words, and `spare` rows of zeros."""
        entries, bags = batch.rows(self.vocab_size, self.piece_sizes)
        if self.training:
            self.seen[entries] = self.seen[batch.piece_ids.clamp(min=0)] = True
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

    def forward(self, batch: WordBatch) -> tuple[Tensor, Tensor | None]:
        """`vectors` and `index`: the words' meta-embeddings are `vectors[index]`, or `vectors` if that is None."""
        facets = self.look_up(batch, spare=spare_rows(batch.word_ids))
        if self.method is None:
            return facets[0], batch.index
        if self.training and self.facet_dropout and len(facets) > 1:
            facets = [nn.functional.dropout1d(vectors, self.facet_dropout) for vectors in facets]
        return self.method(facets, batch), None if self.method.contextual else batch.index
