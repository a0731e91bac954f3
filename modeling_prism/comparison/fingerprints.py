"""All that a run's result depends on, so that a finished run is reused only where it would come out the same."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..core.configuration_prism import SETTINGS, PrismConfig
from ..core.methods import METHODS
from ..core.splitters import splitter_to_dict
from ..core.tables import WordTable, chunks
from ..facets.facet import Facet, tables_of
from ..files.workspace import differences
from ..training.arguments import default_arguments

_ALWAYS_IDLE = ("per_device_eval_batch_size", "save_total_limit")


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def facet_digest(facet: Facet) -> str:
    digest = hashlib.sha256()
    for source in tables_of(facet):
        arrays: list[np.ndarray | None] = [*source.table.arrays().values()]
        if isinstance(source, WordTable):
            digest.update(digest_of(source.words).encode())
            arrays += [source.rows, source.default]
        else:
            digest.update(digest_of(splitter_to_dict(source.splitter)).encode())
        for array in arrays:
            if array is not None:
                for part in chunks(len(array)):
                    digest.update(array[part].tobytes())
    if facet.lstm is not None:
        for _, weight in sorted(facet.lstm.weights.items()):
            digest.update(weight.tobytes())
    return digest.hexdigest()


def changed_settings(earlier: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """The settings in which two fingerprints differ, but for those that can't change the run's result."""
    defaults = default_arguments() | {name: getattr(PrismConfig, name) for name in SETTINGS}
    named_defaults = {name: defaults.get(name) for name in {**earlier, **now}}
    changed = differences(named_defaults | dict(earlier), named_defaults | dict(now))
    return [name for name in changed if not _is_idle(name, now["method"], now.get("projection"))]


def _is_idle(setting: str, method: str, projection: str | None) -> bool:
    if setting == "beta":  # it only keeps a projection orthogonal
        return (method, projection) != ("prism", "orthogonal")
    if setting == "embedding_dim":
        return method in METHODS and not METHODS[method].equal_widths
    return setting in _ALWAYS_IDLE
