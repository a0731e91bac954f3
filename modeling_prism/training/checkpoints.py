"""The unfinished run in an output folder: whether it is this run, and where it goes on from."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from datasets import Dataset

from ..core.tables import Table
from ..files.workspace import RUN_FILE, read_json, resume

STATE_FILE = "trainer_state.json"  # Trainer writes it last, so a checkpoint that was cut short has none
_SAMPLED_ROWS = 256  # of each table, as tables may be gigabytes


def fingerprint(settings: dict[str, Any], datasets: Iterable[Dataset], tables: Iterable[Table]) -> dict[str, Any]:
    """What must be the same for a checkpoint to belong to this run."""
    data = hashlib.sha256(json.dumps([dataset.to_dict() for dataset in datasets]).encode())
    facets = hashlib.sha256()
    for table in tables:
        stride = max(1, len(table) // _SAMPLED_ROWS)
        facets.update(f"{table.values.shape}".encode() + table.values[::stride].tobytes())
    return {**settings, "data": data.hexdigest(), "facets": facets.hexdigest()}


def begin(folder: Path, run: dict[str, Any], *, overwrite: bool) -> Path | None:
    """Mark `folder` as this run's, and return the checkpoint to go on from, if it has one."""
    checkpoints = _checkpoints(folder)
    if not resume(folder, run, if_changed="restart" if overwrite else "refuse", work=checkpoints):
        return None
    return next((each for each in reversed(checkpoints) if read_json(each / STATE_FILE)), None)


def is_last(checkpoint: Path) -> bool:
    """Whether training had ended when it was written, by reaching its last step or by stopping early."""
    state = read_json(checkpoint / STATE_FILE) or {}
    control = state.get("stateful_callbacks", {}).get("TrainerControl", {})
    return bool(control.get("args", {}).get("should_training_stop"))


def entries(folder: Path) -> list[str]:
    """The names of what the finished model makes needless."""
    return [RUN_FILE, *(checkpoint.name for checkpoint in _checkpoints(folder))]


def _checkpoints(folder: Path) -> list[Path]:
    """The earliest first."""
    steps = {entry: entry.name.removeprefix("checkpoint-") for entry in folder.glob("checkpoint-*") if entry.is_dir()}
    numbered = [entry for entry, step in steps.items() if step.isdecimal()]
    return sorted(numbered, key=lambda entry: int(steps[entry]))
