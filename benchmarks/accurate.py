"""Test scores of the `accurate` preset over three seeds, two runs side by side on one thread each.

Run: python benchmarks/accurate.py --data DATA    (finished runs are skipped when it is started again)
"""

import statistics
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from common import ONE_THREAD, THREE, arguments, save, trained

MORE = [*THREE, "google-bert/bert-base-uncased", "FacebookAI/xlm-roberta-base", "openai-community/gpt2"]
GLOVE = "vectors/glove.6B.50d.top100k.txt.gz"
TASKS = {
    "conll2003": ("f1", [*MORE, GLOVE]),
    "semcor": ("token_f1", [*MORE, GLOVE]),
    "sst2": ("accuracy", [*MORE, "google/flan-t5-base", "facebook/bart-large-cnn"]),
}
SEEDS = (1, 2, 3)


def main() -> None:
    args = arguments(__doc__).parse_args()

    def run(task: str, seed: int) -> dict[str, Any]:
        facets = [args.data / facet if facet == GLOVE else facet for facet in TASKS[task][1]]
        flags = ["--task", task, "--data-dir", args.data / task, "--preset", "accurate", "--seed", seed]
        return trained(args.runs / f"accurate-{task}-{seed}", *flags, "--facets", *facets, env=ONE_THREAD)

    with ThreadPoolExecutor(2) as pool:
        started = {(task, seed): pool.submit(run, task, seed) for seed in SEEDS for task in TASKS}
    results = {}
    for task, (metric, facets) in TASKS.items():
        runs = {seed: started[task, seed].result() for seed in SEEDS}
        results[task] = {"metric": metric, "facets": facets, "runs": runs}
        for split in ("eval", "test"):
            scores = [each[f"{split}_{metric}"] for each in runs.values()]
            results[task][split] = {"mean": statistics.fmean(scores), "deviation": statistics.stdev(scores)}
    save("accurate", {"tasks": results})


if __name__ == "__main__":
    main()
