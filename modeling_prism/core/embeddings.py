"""The meta-embedding: look each word up in every facet's frozen tables, and combine the facets."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from .batches import WordBatch, padded, spare_rows
from .coded_table import CODES, CORRECTIONS, GROUP, PQ, group_count, table_from_arrays
from .configuration_prism import PrismConfig
from .contextual import FrozenLstm
from .errors import InputError
from .methods import METHODS, Method
from .tables import TableData, TableSpec
from .words import PAD_ID, UNK_ID


class FrozenTable(nn.Module):
    values: Tensor
    scales: Tensor | None
    codebook: Tensor
    refined: Tensor
    centre: Tensor
    rows: Tensor
    unknown: Tensor

    def __init__(self, spec: TableSpec, *, vocab_size: int) -> None:
        super().__init__()
        self.spec = spec
        if spec["dtype"] == PQ:
            stored_rows = spec["rows"] + CORRECTIONS * spec["refined"]
            self.register_buffer("values", torch.empty(stored_rows, group_count(spec["dim"]), dtype=torch.uint8))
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

    def fill(self, data: TableData) -> None:
        """Take these arrays without copying them, so that a memory map stays one."""
        arrays = {**data.table.arrays(), "centre": data.centre, "rows": data.rows, "unknown": data.unknown}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The given NumPy array is not writable")  # nothing writes to them
            for name, array in arrays.items():
                if array is not None:
                    setattr(self, name, torch.from_numpy(np.ascontiguousarray(array)).to(getattr(self, name).dtype))

    def data(self) -> TableData:
        def array(buffer: Tensor) -> np.ndarray:
            if buffer.dtype == torch.bfloat16:  # which NumPy lacks
                buffer = buffer.float()
            return buffer.cpu().numpy()

        arrays = {name: array(buffer) for name, buffer in self.named_buffers()}
        facet, start, scale = self.spec["facet"], self.spec["start"], self.spec["scale"]
        table = table_from_arrays(arrays, self.spec["dim"])
        return TableData(table, facet, start, scale, arrays["centre"], arrays.get("rows"), arrays.get("unknown"))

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

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        """Adopt the loaded tensors. The usual copy would write into a facet's array or a read-only map."""
        for name, own in list(self.named_buffers()):
            loaded = state_dict.get(prefix + name)
            if isinstance(loaded, Tensor) and loaded.shape == own.shape and not own.is_meta:
                self._buffers[name] = state_dict[prefix + name] = loaded.to(own)
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)


_COMMON_WORDS = 30_000  # the word of this rank is dropped half as often as the rarest


class PrismEmbeddings(nn.Module):
    """The words' meta-embeddings. A collapsed model has one facet, which is the result, and no `method`."""

    seen: Tensor  # for each word id and piece id, whether training has met it. Pruning keeps those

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

        self.contextual = nn.ModuleDict()  # the LSTM of each contextual facet, by the facet's number
        combined_dims = list(self.dims)
        for number, facet in enumerate(config.facets):
            if "lstm" in facet:
                self.contextual[str(number)] = FrozenLstm(facet["lstm"], input_dim=self.dims[number])
                combined_dims[number] = facet["lstm"]["dim"]

        self.method: Method | None = None
        if not config.collapsed:
            self.method = METHODS[config.method](
                dims=combined_dims, embedding_dim=config.embedding_dim, projection=config.projection, beta=config.beta
            )
        self.output_dim = self.dims[0] if self.method is None else self.method.output_dim
        self.register_buffer("seen", torch.zeros(config.vocab_size + sum(self.piece_sizes), dtype=torch.bool))

    @property
    def num_embeddings(self) -> int:
        return self.vocab_size

    @property
    def embedding_dim(self) -> int:
        return self.output_dim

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
        if self.contextual:
            facets, batch = self._in_context(facets, batch)
        if self.training and self.facet_dropout and len(facets) > 1:
            facets = [nn.functional.dropout1d(vectors, self.facet_dropout) for vectors in facets]
        index = None if self.method.contextual else batch.index
        return self.method(facets, batch), index

    def look_up(self, batch: WordBatch, spare: int = 0) -> list[Tensor]:
        """Each facet's vectors, (distinct, dims[f]), of the batch's distinct words, and `spare` rows of zeros."""
        entries, bags = batch.rows(self.vocab_size, self.piece_sizes)
        if self.training:
            self._mark_seen(entries, batch.piece_ids)
            if self.word_dropout:
                rarity = entries / (entries + _COMMON_WORDS)  # the vocabulary is in order of frequency
                entries = entries.masked_fill(torch.rand_like(rarity) < self.word_dropout * rarity, UNK_ID)
        rows = len(entries)
        facets = [torch.zeros(rows + spare, dim, device=entries.device, dtype=torch.float32) for dim in self.dims]
        for table in self.frozen_tables():
            spec = table.spec
            if spec["kind"] == "words":
                vectors = table.take(table.rows[entries])
            else:
                piece_rows, piece_counts = bags.pop(0)
                vectors = table.mean(piece_rows, piece_counts)
            columns = slice(spec["start"], spec["start"] + spec["dim"])
            facets[spec["facet"]][:rows, columns] += vectors
        return facets

    def _in_context(self, facets: list[Tensor], batch: WordBatch) -> tuple[list[Tensor], WordBatch]:
        """The facets with a row for each place, a contextual one as its LSTM's states, and the batch's new index."""
        placed = []
        for number, vectors in enumerate(facets):
            if str(number) in self.contextual:
                placed.append(self.contextual[str(number)](vectors, batch))
            else:
                placed.append(vectors[batch.index])
        return placed, batch._replace(index=torch.arange(len(batch.index), device=batch.index.device))

    def _mark_seen(self, entries: Tensor, piece_ids: Tensor) -> None:
        self.seen[entries] = True
        self.seen[piece_ids.clamp(min=PAD_ID)] = True  # a negative id is a hash
        # Each process of DDP meets other words, and only the first one saves. All of them are at this line only
        # within DDP's own forward, so that is when they can pool what they have met.
        ddp = getattr(DistributedDataParallel, "_active_ddp_module", None)
        if ddp is not None:
            torch.distributed.all_reduce(self.seen.view(torch.uint8), torch.distributed.ReduceOp.MAX, ddp.process_group)

    def _replicate_for_data_parallel(self) -> Any:
        warnings.warn(
            "DataParallel copies the frozen tables to every GPU at each step. Start with torchrun, or use one GPU: "
            "CUDA_VISIBLE_DEVICES=0.",
            stacklevel=2,
        )
        return super()._replicate_for_data_parallel()
