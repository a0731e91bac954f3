"""`compare`: from tasks, facets and methods to a folder with results.json and report.html."""

import os
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..evaluation.pages import write_page
from ..files.folders import locked, write_json
from ..files.messages import count, say
from ..files.saving import staged_folder
from .experiment import make_experiment
from .geometry import Geometry, describe_geometry
from .report import report_html
from .results import Comparison, TaskSummary, results_json
from .trials import RECORD_FILE, REPORT_FILE, RESULTS_FILE, RUNS_FOLDER, claim_runs
from .workers import run_missing


def compare(
    *, output_dir: str | os.PathLike[str], jobs: int | None = None, overwrite_output_dir: bool = False, **asked: Any
) -> Comparison:
    """Do the runs that `output_dir` lacks, and write the results there. `asked` are the keywords of `make_experiment`.

    Args:
        jobs: how many runs at once.
        overwrite_output_dir: train again the runs that were made with other settings, data or facets.
    """
    if jobs is not None and jobs < 1:
        raise InputError(f"--jobs must be a whole number above 0, not {jobs}.")
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise InputError("A comparison starts its own processes. Run it without torchrun, and set --jobs.")
    experiment = make_experiment(**asked)
    with locked(output_dir) as folder:
        inputs = claim_runs(experiment, folder, overwrite=overwrite_output_dir)
        records, failures = run_missing(inputs.trials, inputs.facets, jobs)
        others = len(list(folder.glob(f"{RUNS_FOLDER}/*/{RECORD_FILE}"))) - len(records)
        if others:
            say(f"{folder} also keeps {count(others, 'run')} that this command does not ask for.")

        summaries = [TaskSummary(task, inputs.trials, records) for task in inputs.tasks]
        comparison = Comparison(summaries, failures, inputs.facets)
        _write(folder, comparison, {})  # first without the slow figures, which a kill may cut short
        say("Drawing the figures.")
        figures = {summary: describe_geometry(summary, inputs.facets, experiment.words) for summary in summaries}
        _write(folder, comparison, figures)
    say(f"Wrote {folder / REPORT_FILE} and {folder / RESULTS_FILE}.")
    return comparison


def _write(folder: Path, comparison: Comparison, figures: dict[TaskSummary, list[Geometry]]) -> None:
    with staged_folder(folder) as staging:
        write_json(staging / RESULTS_FILE, results_json(comparison), indent=2)
        write_page(staging / REPORT_FILE, report_html(comparison, figures))
