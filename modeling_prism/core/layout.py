"""How a model's frozen tables are described and handed about. Needs no torch. See docs/formats.md."""

from typing import NamedTuple, TypedDict

import numpy as np

from .tables import Table

FORMAT_VERSION = 1
PIECES_FILE = "pieces.json"
WEIGHT_FILES = ("model.safetensors", "model.safetensors.index.json", "model-?????-of-?????.safetensors")


class TableSpec(TypedDict):
    """A table's entry in the configuration.

    It adds `scale * (row - centre)` to the columns from `start` on of the vector of facet number `facet`.
    """

    kind: str  # "words" or "pieces"
    facet: int
    rows: int
    dim: int
    start: int
    dtype: str
    scale: float


class TableData(NamedTuple):
    """What fills a `FrozenTable`. Only a word table has `rows` (-1 for a word that it lacks) and `unknown`."""

    table: Table
    facet: int = 0
    start: int = 0
    scale: float = 1.0
    centre: np.ndarray | None = None
    rows: np.ndarray | None = None
    unknown: np.ndarray | None = None

    @property
    def spec(self) -> TableSpec:
        return TableSpec(
            kind="pieces" if self.rows is None else "words",
            facet=self.facet,
            rows=len(self.table),
            dim=self.table.dim,
            start=self.start,
            dtype=self.table.values.dtype.name,
            scale=self.scale,
        )
