"""Print the tables of paper/README.md from paper.py's results, with the figures of He et al. (2020) beside them."""

import json
from collections.abc import Iterable, Sequence
from statistics import fmean, stdev
from typing import Any

from common import RESULTS, WINDOWS

TASKS = {
    "semcor": "SemCor",
    "conll2003": "CoNLL-2003",
    "wsj": "WSJ",
    "brown": "Brown",
    "snli": "SNLI",
    "sst2": "SST-2",
}
METRICS = {"semcor": ["token_f1"], "conll2003": ["f1", "token_f1"]}  # accuracy for the others
COLUMNS = {  # each heading with its model
    "table1": {"average": "average", "concat": "concat", "DME": "dme", "prism": "prism"},
    "table1_rate": {"concat": "concat", "slow concat": "slow concat", "prism": "prism"},
    "table2": {
        "average": "average",
        "no projection": "prism (no projection)",
        "unconstrained": "prism (unconstrained)",
        "the paper's beta": "prism (the paper's beta)",
        "kept orthogonal": "prism (kept orthogonal)",
    },
    "table3": {"best window": "best window", "best of all": "best of all"}
    | {name: f"prism on {name}" for name in ("W1-10", "W1-Far", "All windows", "Off the shelf", "All")},
}
PUBLISHED = {
    "table1": {
        "semcor": [65.34, 73.95, 72.09, 73.82],
        "conll2003": [88.92, 90.55, 89.36, 90.74],
        "wsj": [96.63, 97.02, 96.89, 97.04],
        "brown": [98.21, 98.63, 98.58, 98.65],
        "snli": [83.91, 84.03, 85.47, 85.71],
        "sst2": [86.03, 88.15, 87.63, 88.45],
    },
    "table1_rate": {"conll2003": [], "sst2": []},
    "table2": {"semcor": [64.86, 70.05, 71.54, 72.41, None], "conll2003": [86.33, 87.56, 87.68, 88.91, None]},
    "table3": {
        "semcor": [67.55, 70.50, 71.67, 71.78, 72.41, 73.51, 73.82],
        "conll2003": [87.54, 90.39, 88.39, 88.54, 88.91, 89.83, 90.74],
    },
}
CLAIMS = {  # the pairs of columns that the paper's claims are about
    "table1": [("prism", "average"), ("prism", "DME"), ("prism", "concat")],
    "table1_rate": [("slow concat", "concat"), ("prism", "slow concat")],
    "table2": [
        ("unconstrained", "no projection"),
        ("the paper's beta", "unconstrained"),
        ("kept orthogonal", "unconstrained"),
    ],
    "table3": [
        ("W1-Far", "W1-10"),
        ("All windows", "W1-10"),
        ("All windows", "best window"),
        ("All", "Off the shelf"),
        ("All", "best of all"),
    ],
}


def model_name(results: dict[str, Any], name: str) -> str:
    if name not in ("best window", "best of all"):
        return name
    singles = results["validation_of_single_facets"]
    return f"{max(WINDOWS if name == 'best window' else singles, key=singles.get)} alone"


def score(results: dict[str, Any], name: str, metric: str) -> str:
    model = model_name(results, name)
    scores = [100 * run[f"test_{metric}"] for run in results["models"][model]["runs"]]
    text = f"{fmean(scores):.2f} ± {stdev(scores):.2f}"
    return text if model == name else f"{text} ({model.removesuffix(' alone')})"


def difference(results: dict[str, Any], first: str, second: str) -> str:
    names = model_name(results, first), model_name(results, second)
    (pair,) = (pair for pair in results["pairs"] if {pair["model"], pair["against"]} == set(names))
    factor = 100 if pair["model"] == names[0] else -100
    low, high = sorted(factor * end for end in pair["interval"])
    size = f"{factor * pair['difference']:+.2f}"
    return f"{size if pair['outcome'] == 'no real difference' else f'**{size}**'} ({low:+.2f} to {high:+.2f})"


def show(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print("| " + " | ".join(headings) + " |\n" + "|---" * len(headings) + "|")
    print("".join("| " + " | ".join(row) + " |\n" for row in rows))


def main() -> None:
    for table, columns in COLUMNS.items():
        scores, differences = [], []
        for task, published in PUBLISHED[table].items():
            path = RESULTS / "paper" / f"{table}-{task}.json"
            if path.exists():
                results = json.loads(path.read_text())
                title = TASKS[task] if results["task"] == task else f"{TASKS[task]} (a stand-in)"
                for metric in METRICS.get(task, ["accuracy"]):
                    cells = [score(results, name, metric) for name in columns.values()]
                    scores.append([f"{title}, `{metric}`", *cells])
                differences.append([title, *(difference(results, columns[a], columns[b]) for a, b in CLAIMS[table])])
            else:
                scores.append([TASKS[task], *["not run"] * len(columns)])
            if published:
                scores.append(["*published*", *("" if each is None else f"*{each:.2f}*" for each in published)])
        show(["", *columns], scores)
        show(["", *(f"{a} against {b}" for a, b in CLAIMS[table])], differences)


if __name__ == "__main__":
    main()
