"""The error report as a page."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ...data.examples import MULTI_LABEL, REGRESSION, SINGLE_LABEL, TOKEN_CLASSIFICATION
from ...inference.predictor import runner_of
from ..metrics import calibration_error
from ..pages import render_page
from .classifiers import analyse_multi_label, analyse_regression, analyse_single_label
from .findings import Confusions, Findings, ScoredSplit
from .taggers import analyse_tagger

ANALYSES: dict[str, Callable[[ScoredSplit], Findings]] = {
    TOKEN_CLASSIFICATION: analyse_tagger,
    SINGLE_LABEL: analyse_single_label,
    MULTI_LABEL: analyse_multi_label,
    REGRESSION: analyse_regression,
}

_MOST_CONFUSIONS = 15
_MOST_MATRIX_LABELS = 20  # a wider matrix would not fit a desktop's page


def error_report(scored: ScoredSplit, **heading: Any) -> str:
    """`heading` has the template's other values: `model`, `rules` and `evaluation`."""
    findings = ANALYSES[scored.predictor.problem_type](scored)
    totals = _row_totals(findings.confusions)
    # An example with several labels is in several cells of a row, so its rows would not add up.
    has_matrix = scored.predictor.problem_type != MULTI_LABEL and len(totals) <= _MOST_MATRIX_LABELS
    wrong = [(*pair, times) for pair, times in findings.confusions.most_common() if pair[0] != pair[1]]
    values = {
        "findings": findings,
        "examples": len(scored.dataset),
        "training_examples": None if scored.train is None else len(scored.train),
        "calibration_error": calibration_error(runner_of(scored.predictor).kind, scored.answers, scored.gold),
        "confusions": wrong[:_MOST_CONFUSIONS],
        "other_confusions": len(wrong[_MOST_CONFUSIONS:]),
        "matrix_labels": sorted(totals, key=lambda label: (label is None, -totals[label])) if has_matrix else [],
    }
    return render_page(Path(__file__).with_name("errors.html.jinja"), values | heading, {})


def _row_totals(confusions: Confusions) -> Counter[str | None]:
    """How often each label is the labelled one. One that is only predicted has 0."""
    totals: Counter[str | None] = Counter()
    for (gold, predicted), times in confusions.items():
        totals[gold] += times
        totals[predicted] += 0
    return totals
