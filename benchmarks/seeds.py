"""Training runs in this process, each only once, and their means over seeds."""

import json
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from common import machine

from modeling_prism import train


class Files(NamedTuple):
    train: str
    validation: str | None
    test: str

    def keywords(self, data: Path) -> dict[str, Path]:
        return {f"{split}_file": data / name for split, name in self._asdict().items() if name is not None}


def train_once(folder: Path, **keywords: Any) -> dict[str, Any]:
    """The metrics of `train`, and the CPU time that it took on one thread. That leaves out what a killed run did."""
    record = folder.with_name(f"{folder.name}.json")
    if not record.exists():
        started = time.process_time()
        metrics = train(output_dir=folder, overwrite_output_dir=True, threads=1, **keywords)
        record.write_text(json.dumps(metrics | {"cpu_seconds": round(time.process_time() - started)}))
    return dict(json.loads(record.read_text()))


def over_seeds(runs: Sequence[dict[str, Any]], metrics: Sequence[str]) -> dict[str, Any]:
    """Each metric's mean as a percentage, and each seed's figures. Rows of one table may come from several machines."""
    means = {name: round(100 * fmean(run[name] for run in runs), 2) for name in metrics}
    each = [{name: round(100 * run[name], 2) for name in metrics} | {"cpu_seconds": run["cpu_seconds"]} for run in runs]
    return means | {"machine": machine(), "seeds": each}
