"""The time of `prism train` with no flags on the suite's 1,000 CoNLL sentences, beside another checkout's.

Run: python benchmarks/training_time.py --data DATA --baseline CHECKOUT

Each time is that of the whole command on one thread, with the facets already downloaded and the machine idle. With
`--rounds`, the two take turns. The models are then scored on the validation data, outside the time.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean

from common import ONE_THREAD, ROOT, arguments, save


def prism(checkout: Path, *words: object) -> tuple[str, dict[str, float]]:
    """Run a checkout's command, and return its output and its times."""
    # PYTHONSAFEPATH keeps the current folder's package from hiding the checkout's.
    env = os.environ | ONE_THREAD | {"PYTHONPATH": str(checkout), "PYTHONSAFEPATH": "1"}
    started, before = time.perf_counter(), os.times()
    command = [sys.executable, "-m", "modeling_prism", *map(str, words)]
    printed = subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True, check=True).stdout
    after = os.times()
    cpu_seconds = after.children_user + after.children_system - before.children_user - before.children_system
    return printed, {"seconds": time.perf_counter() - started, "cpu_seconds": cpu_seconds}


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--baseline", type=Path, required=True, help="a checkout of the release to compare with")
    parser.add_argument("--rounds", type=int, default=1)
    args = parser.parse_args()
    job = args.data / "suite" / "conll"
    checkouts = {"now": ROOT, "baseline": args.baseline.resolve()}

    runs: dict[str, list[dict[str, float]]] = {name: [] for name in checkouts}
    for _ in range(args.rounds):
        for name, checkout in checkouts.items():
            with tempfile.TemporaryDirectory() as folder:
                _, times = prism(checkout, "train", "--train-file", job / "train.jsonl.gz", "--output-dir", folder)
                scores, _ = prism(ROOT, "eval", folder, "--test-file", job / "dev.jsonl.gz", "--json")
            runs[name].append(times | {"dev_f1": json.loads(scores)["f1"]})
    means = {name: {key: round(fmean(run[key] for run in each), 3) for key in each[0]} for name, each in runs.items()}
    speed_up = {key: round(means["baseline"][key] / means["now"][key], 2) for key in ("seconds", "cpu_seconds")}
    save("training_time", {**means, "speed_up": speed_up})


if __name__ == "__main__":
    main()
