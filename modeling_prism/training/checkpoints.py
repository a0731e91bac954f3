"""The unfinished run in an output folder: whether it is this run, and where it goes on from."""

import hashlib
import json
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from datasets import Dataset

from ..core.errors import InputError
from ..core.tables import Table

RUN_FILE = "unfinished_run.json"


def fingerprint(settings: dict[str, Any], datasets: Iterable[Dataset], tables: Iterable[Table]) -> dict[str, Any]:
    """What must be the same for a checkpoint to belong to this run. Tables are sampled: they may be gigabytes."""
    data = hashlib.sha256(json.dumps([dataset.to_dict() for dataset in datasets]).encode())
    facets = hashlib.sha256()
    for table in tables:
        facets.update(f"{table.values.shape}".encode() + table.values[:: max(1, len(table) // 256)].tobytes())
    described = {**settings, "data": data.hexdigest(), "facets": facets.hexdigest()}
    return json.loads(json.dumps(described, default=str))


def begin(folder: Path, run: dict[str, Any], *, overwrite: bool) -> Path | None:
    """Mark `folder` as this run's, and return the checkpoint to go on from, if it has one."""
    folder.mkdir(parents=True, exist_ok=True)
    if checkpoints := _checkpoints(folder):
        earlier = _read_json(folder / RUN_FILE)
        if earlier == run:
            # Trainer writes the state last, so a checkpoint that was cut short has none.
            return next((each for each in reversed(checkpoints) if _read_json(each / "trainer_state.json")), None)
        if not overwrite:
            changed = sorted(key for key in {*run, *earlier} if run.get(key) != earlier.get(key)) if earlier else []
            raise InputError(
                f"{folder} holds the checkpoints of another run"
                + f" (it differs in: {', '.join(changed)})" * bool(changed)
                + ". Repeat its command to finish it, choose another --output-dir, or pass --overwrite-output-dir."
            )
        for checkpoint in checkpoints:
            shutil.rmtree(checkpoint)
    (folder / RUN_FILE).write_text(json.dumps(run, indent=2) + "\n", encoding="utf-8")
    return None


def entries(folder: Path) -> list[str]:
    """The names of what the finished model makes needless."""
    return [RUN_FILE, *(checkpoint.name for checkpoint in _checkpoints(folder))]


def _checkpoints(folder: Path) -> list[Path]:
    steps = {entry: entry.name.removeprefix("checkpoint-") for entry in folder.glob("checkpoint-*") if entry.is_dir()}
    return sorted((entry for entry, step in steps.items() if step.isdecimal()), key=lambda entry: int(steps[entry]))


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
