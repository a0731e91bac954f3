"""The output folder: a folder for each run, and which of them belong to this comparison."""

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from ..core.errors import InputError
from ..core.methods import METHODS
from ..files.folders import check_output_dir
from ..training.arguments import default_arguments
from .inputs import Trial

REPORT_FILE, RESULTS_FILE, RUNS_FOLDER = "report.html", "results.json", "runs"
# In a run's folder. Files are moved into place in the order of their names, and the last marks the run as finished.
CHECKPOINTS_FOLDER, LOG_FILE, SETTINGS_FILE = "checkpoints", "log.txt", "settings.json"
METHOD_FILE, PREDICTIONS_FILE, RECORD_FILE = "method.safetensors", "predictions.json", "record.json"

_MARK_FILE, _LOCK_FILE = "comparison.json", "comparison.lock"


class Record(NamedTuple):
    """What a finished run measured.

    Attributes:
        metrics: as in the all_results.json of `prism train`.
        classes: the scores of each label on the split that is compared.
        curve: the validation metrics of each evaluation, with its `epoch`.
        facet_weights: of a prism.
        cost: `width`, `bytes` and `words_per_second`.
    """

    metrics: dict[str, float]
    classes: dict[str, dict[str, float]]
    curve: list[dict[str, float]]
    facet_weights: dict[str, float] | None
    cost: dict[str, int]


def read_json(path: Path) -> Any:
    """None for a file that is missing or damaged."""
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None


def write_json(path: Path, value: Any, indent: int | None = None) -> None:
    path.write_text(json.dumps(value, indent=indent) + "\n", encoding="utf-8")


def read_record(trial: Trial) -> Record | None:
    """None unless the run has finished, and all its files are there."""
    saved = read_json(trial.folder / RECORD_FILE)
    whole = isinstance(saved, dict) and set(saved) == set(Record._fields)
    whole = whole and (trial.folder / METHOD_FILE).is_file() and read_json(trial.folder / PREDICTIONS_FILE) is not None
    return Record(**saved) if whole else None


def check_folder(output_dir: str | os.PathLike[str], *, overwrite: bool) -> Path:
    folder = check_output_dir(output_dir, overwrite=True)  # a model's files have other names, so one may lie there
    taken = [name for name in (REPORT_FILE, RESULTS_FILE) if (folder / name).exists()]
    if taken and not overwrite and not (folder / RUNS_FOLDER / _MARK_FILE).is_file():
        raise InputError(
            f"{folder} holds a {taken[0]} without the runs of a comparison. "
            "Choose another --output-dir, or pass --overwrite-output-dir."
        )
    return folder


@contextmanager
def claimed(folder: Path, trials: Sequence[Trial], *, overwrite: bool) -> Iterator[None]:
    """Keep other comparisons out of `folder`, and make each trial's folder hold nothing but that trial's work."""
    runs = folder / RUNS_FOLDER
    runs.mkdir(parents=True, exist_ok=True)
    lock = FileLock(runs / _LOCK_FILE)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another comparison is running in {folder}. Wait, or choose another --output-dir.") from None
    try:
        changes = {trial: _changes(trial) for trial in trials}
        if not overwrite:
            _refuse_changes(folder, [names for trial, names in changes.items() if names and _has_work(trial)])
        write_json(runs / _MARK_FILE, {"format_version": 1})
        for trial in trials:
            if changes[trial]:
                if trial.folder.exists():
                    shutil.rmtree(trial.folder)
                trial.folder.mkdir()
                write_json(trial.folder / SETTINGS_FILE, trial.fingerprint, indent=2)
        yield
    finally:
        lock.release()


def other_finished_runs(folder: Path, trials: Sequence[Trial]) -> int:
    finished = {record.parent for record in (folder / RUNS_FOLDER).glob(f"*/{RECORD_FILE}")}
    return len(finished - {trial.folder for trial in trials})


def _changes(trial: Trial) -> list[str]:
    """The settings that differ from those of the folder's run, but for those that can't change its result."""
    earlier, now = read_json(trial.folder / SETTINGS_FILE), trial.fingerprint
    if not isinstance(earlier, dict):
        return [SETTINGS_FILE]
    usual, idle = default_arguments(), {"per_device_eval_batch_size", "save_total_limit"}
    if (now["method"], now["projection"]) != ("prism", "orthogonal"):
        idle |= {"beta"} if METHODS[now["method"]].equal_widths else {"beta", "embedding_dim"}
    changed = (name for name in now | earlier if now.get(name, usual.get(name)) != earlier.get(name, usual.get(name)))
    return [name for name in changed if name not in idle]


def _has_work(trial: Trial) -> bool:
    return (trial.folder / RECORD_FILE).exists() or any(trial.folder.glob(f"{CHECKPOINTS_FOLDER}/checkpoint-*"))


def _refuse_changes(folder: Path, changes: list[list[str]]) -> None:
    if changes:
        names = ", ".join(sorted({name for each in changes for name in each}))
        raise InputError(
            f"{folder} holds {len(changes):,} of these runs as made by another command (it differs in: {names}). "
            "Repeat that command, choose another --output-dir, or pass --overwrite-output-dir to train them again."
            + " If a new facet has an old one's name, give it another with SOURCE,name=NAME."
            * ("facet " in names)
        )
