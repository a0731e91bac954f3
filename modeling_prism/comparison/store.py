"""The output folder: a folder for each run, and which of them belong to this comparison."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..core.errors import InputError
from ..files.workspace import read_json, resume, write_json
from .fingerprints import changed_settings
from .inputs import Trial

REPORT_FILE, RESULTS_FILE, RUNS_FOLDER = "report.html", "results.json", "runs"
# In a run's folder. Files are moved into place in the order of their names, and the last marks the run as finished.
CHECKPOINTS_FOLDER, LOG_FILE, SETTINGS_FILE = "checkpoints", "log.txt", "settings.json"
METHOD_FILE, PREDICTIONS_FILE, RECORD_FILE = "method.safetensors", "predictions.json", "record.json"

_MARK_FILE = "comparison.json"
_FORMAT_VERSION = 2  # release 0.1 wrote 1


class RunRecord(NamedTuple):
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


def read_record(trial: Trial) -> RunRecord | None:
    """None unless the run has finished, and all its files are there."""
    saved = read_json(trial.folder / RECORD_FILE)
    if not isinstance(saved, dict) or set(saved) != set(RunRecord._fields):
        return None
    if trial.variant.is_neural and not (trial.folder / METHOD_FILE).is_file():
        return None
    if read_json(trial.folder / PREDICTIONS_FILE) is None:
        return None
    return RunRecord(**saved)


def check_folder(folder: Path, *, overwrite: bool) -> None:
    """Refuse to replace a report that no comparison wrote. A model's files have other names, so one may lie there."""
    taken = [name for name in (REPORT_FILE, RESULTS_FILE) if (folder / name).exists()]
    if taken and not overwrite and not (folder / RUNS_FOLDER / _MARK_FILE).is_file():
        raise InputError(
            f"{folder} holds a {taken[0]} without the runs of a comparison. "
            "Choose another --output-dir, or pass --overwrite-output-dir."
        )


def begun_by_first_release(folder: Path) -> bool:
    return read_json(folder / RUNS_FOLDER / _MARK_FILE) == {"format_version": 1}


def claim(folder: Path, trials: Sequence[Trial], *, overwrite: bool) -> None:
    """Make each trial's folder hold nothing but that trial's work. The caller has locked `folder`."""
    changes = {trial: _changes(trial) for trial in trials}
    outdated = [trial for trial in trials if changes[trial]]
    if not overwrite:
        _refuse_changes(folder, [changes[trial] for trial in outdated if _has_work(trial)])
    mark = folder / RUNS_FOLDER / _MARK_FILE
    if overwrite or not mark.is_file():
        mark.parent.mkdir(exist_ok=True)
        write_json(mark, {"format_version": _FORMAT_VERSION})
    for trial in outdated:
        resume(trial.folder, trial.fingerprint, if_changed="restart", record=SETTINGS_FILE)


def other_finished_runs(folder: Path, trials: Sequence[Trial]) -> int:
    finished = {record.parent for record in (folder / RUNS_FOLDER).glob(f"*/{RECORD_FILE}")}
    return len(finished - {trial.folder for trial in trials})


def _changes(trial: Trial) -> list[str]:
    earlier = read_json(trial.folder / SETTINGS_FILE)
    if not isinstance(earlier, dict):
        return [SETTINGS_FILE]
    return changed_settings(earlier, trial.fingerprint)


def _has_work(trial: Trial) -> bool:
    return (trial.folder / RECORD_FILE).exists() or any(trial.folder.glob(f"{CHECKPOINTS_FOLDER}/checkpoint-*"))


def _refuse_changes(folder: Path, changes: list[list[str]]) -> None:
    if not changes:
        return
    names = sorted({name for each in changes for name in each})
    message = (
        f"{folder} holds {len(changes):,} of these runs as made by another command "
        f"(it differs in: {', '.join(names)}). Repeat that command, choose another --output-dir, "
        "or pass --overwrite-output-dir to train them again."
    )
    if "data" in names and begun_by_first_release(folder):
        message += " Without a validation file, release 0.1 held out other rows than this one does."
    if any(name.startswith("facet ") for name in names):
        message += " If a new facet has an old one's name, give it another with SOURCE,name=NAME."
    raise InputError(message)
