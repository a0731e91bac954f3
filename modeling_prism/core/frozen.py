"""A facet's tables inside a model: buffers, which no optimiser sees."""

import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .layout import TableData, TableSpec
from .tables import Table


class FrozenTable(nn.Module):
    values: Tensor
    scales: Tensor | None
    centre: Tensor
    rows: Tensor
    unknown: Tensor

    def __init__(self, spec: TableSpec, *, vocab_size: int) -> None:
        super().__init__()
        self.spec = spec
        self.register_buffer("values", torch.empty(spec["rows"], spec["dim"], dtype=getattr(torch, spec["dtype"])))
        self.register_buffer("scales", torch.ones(spec["rows"]) if spec["dtype"] == "int8" else None)
        self.register_buffer("centre", torch.zeros(spec["dim"]))
        if spec["kind"] == "words":
            self.register_buffer("rows", torch.full((vocab_size,), -1, dtype=torch.int32))
            self.register_buffer("unknown", torch.zeros(spec["dim"]))

    def fill(self, data: TableData) -> None:
        """Take these arrays without copying them, so that a memory map stays one."""
        arrays = {"values": data.table.values, "scales": data.table.scales, "centre": data.centre}
        arrays |= {"rows": data.rows, "unknown": data.unknown}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The given NumPy array is not writable")  # nothing writes to them
            for name, array in arrays.items():
                if array is not None:
                    setattr(self, name, torch.from_numpy(np.ascontiguousarray(array)).to(getattr(self, name).dtype))

    def data(self) -> TableData:
        def array(name: str) -> Any:
            found = self._buffers.get(name)
            return None if found is None else (found.float() if found.dtype == torch.bfloat16 else found).cpu().numpy()

        facet, start, scale = self.spec["facet"], self.spec["start"], self.spec["scale"]
        table = Table(array("values"), array("scales"))
        return TableData(table, facet, start, scale, array("centre"), array("rows"), array("unknown"))

    def take(self, rows: Tensor) -> Tensor:
        """The vectors (len(rows), dim) of these rows in float32, centred and scaled. Row -1 is `unknown`."""
        if len(self.values):
            found = rows.clamp(min=0)
            vectors = self.values.index_select(0, found).float()
            if self.scales is not None:
                vectors *= self.scales[found, None]
        else:
            vectors = self.centre.new_empty((len(rows), len(self.centre)), dtype=torch.float32)
        if self.spec["kind"] == "words":
            vectors[rows < 0] = self.unknown.float()
        return vectors.sub_(self.centre).mul_(self.spec["scale"])

    def mean(self, rows: Tensor, counts: Tensor) -> Tensor:
        """The mean (len(counts), dim) of each word's pieces. A word without pieces gets zeros: the centre."""
        if not len(rows):
            return self.centre.new_zeros((len(counts), len(self.centre)), dtype=torch.float32)
        every = torch.arange(len(rows), device=rows.device)
        return nn.functional.embedding_bag(every, self.take(rows), counts.cumsum(0) - counts, mode="mean")

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        """Adopt the loaded tensors. The usual copy would write into a facet's array or a read-only map."""
        for name, own in list(self.named_buffers()):
            if getattr(state_dict.get(prefix + name), "shape", None) == own.shape and not own.is_meta:
                self._buffers[name] = state_dict[prefix + name] = state_dict[prefix + name].to(own)
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)
