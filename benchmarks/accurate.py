"""Test scores of the `accurate-0.1` preset with many facets, over three seeds. Two runs go side by side.

Run: python benchmarks/accurate.py --data DATA    (finished runs are skipped when it is started again)
"""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from statistics import fmean
from typing import Any

from common import GLOVE, ONE_THREAD, RESULTS, THREE, arguments, save, trained

MORE = [*THREE, "google-bert/bert-base-uncased", "FacebookAI/xlm-roberta-base", "openai-community/gpt2"]
TASKS = {
    "conll2003": ("f1", [*MORE, GLOVE]),
    "semcor": ("token_f1", [*MORE, GLOVE]),
    "sst2": ("accuracy", [*MORE, "google/flan-t5-base", "facebook/bart-large-cnn"]),
}
SEEDS = (1, 2, 3)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="only the runs whose names, as sst2-1, match")
    args = parser.parse_args()

    def run(task: str, seed: int) -> dict[str, Any]:
        facets = [args.data / facet if facet == GLOVE else facet for facet in TASKS[task][1]]
        flags = ["--task", task, "--data-dir", args.data / task, "--preset", "accurate-0.1", "--seed", seed]
        return trained(args.runs / f"accurate-{task}-{seed}", *flags, "--facets", *facets, env=ONE_THREAD)

    wanted = [(task, seed) for seed in SEEDS for task in TASKS if re.search(args.only, f"{task}-{seed}")]
    with ThreadPoolExecutor(2) as pool:
        started = {key: pool.submit(run, *key) for key in wanted}
    results, earlier = {}, RESULTS / "accurate.json"
    kept = json.loads(earlier.read_text())["tasks"] if earlier.exists() else {}  # for those that --only leaves out
    for task, (metric, facets) in TASKS.items():
        new = {str(seed): started[task, seed].result() for seed in SEEDS if (task, seed) in started}
        if runs := kept.get(task, {}).get("runs", {}) | new:
            means = {key: fmean(run[key] for run in runs.values()) for key in (f"eval_{metric}", f"test_{metric}")}
            results[task] = {"facets": facets, "means": means, "runs": runs}
    save("accurate", {"tasks": results})


if __name__ == "__main__":
    main()
