"""The scores on a card, from the record of how the model was made: `config.provenance`."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from huggingface_hub import EvalResult

_THIS_MODEL = "this model"
_PREFIXES = {"validation": "eval_", "test": "test_"}


class ScoreRow(NamedTuple):
    split: str
    data: str
    model: str
    metrics: dict[str, float]


def score_rows(record: Mapping[str, Any]) -> list[ScoreRow]:
    """For each split, the model's scores, and then its teacher's and the baseline's."""
    models = [(_THIS_MODEL, record.get("metrics"))]
    if not record.get("scored_on"):  # an export was scored again, on data that the others were not
        baseline = record.get("baseline") or {}
        models.append(("its teacher", (record.get("teacher") or {}).get("metrics")))
        models.append((baseline.get("name", "baseline"), baseline.get("metrics")))
    rows = []
    for split, prefix in _PREFIXES.items():
        for model, metrics in models:
            own = {key.removeprefix(prefix): value for key, value in (metrics or {}).items() if key.startswith(prefix)}
            if own:
                rows.append(ScoreRow(split, _data_name(record, split), model, own))
    return rows


def _data_name(record: Mapping[str, Any], split: str) -> str:
    """`files` and `scored_files` name each split's file. They name none for a task or a Hub data set."""
    if record.get("scored_on"):
        return str((record.get("scored_files") or {}).get(split, record["scored_on"]))
    files = record.get("files")
    if files is None and "--train-file" in "".join(record.get("commands", ())):  # an older release recorded no others
        return f"the {split} data for {record['data']}"
    if not any((files or {}).values()):
        return str(record["data"])
    return str(record["files"].get(split) or f"held out of {record['data']}")


def eval_results(rows: Sequence[ScoreRow], pipeline: str, record: Mapping[str, Any]) -> list[EvalResult]:
    """The model's own scores, as the Hub indexes them."""
    results = []
    for row in rows:
        if row.model != _THIS_MODEL:
            continue
        hub_id = record.get("hub_id") if row.data == record.get("data") else None
        data_id = hub_id or re.sub(r"[^\w.-]+", "-", row.data, flags=re.ASCII)
        results += [
            EvalResult(pipeline, data_id, row.data, metric, float(value), dataset_split=row.split)
            for metric, value in row.metrics.items()
            if math.isfinite(value)
        ]
    return results
