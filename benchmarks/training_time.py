"""The CPU time of `prism train` on CoNLL-2003 with no flags, beside that of another checkout, on one thread.

Run: python benchmarks/training_time.py --data DATA --baseline CHECKOUT

Each time is that of the whole command, with the facets already downloaded. The two take turns, with three seeds, and
the figures are means. Run it on an idle machine. A finished run is not repeated: delete RUNS/training-time to
measure again.
"""

from pathlib import Path
from statistics import fmean

from common import ONE_THREAD, ROOT, arguments, save, trained

FILES = {"train": "eng.train.gz", "validation": "eng.testa.gz", "test": "eng.testb.gz"}
SEEDS = (42, 0, 1)  # the first is the default
FIGURES = ("cpu_seconds", "eval_f1", "test_f1")


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--baseline", type=Path, required=True, help="a checkout of the release to compare with")
    args = parser.parse_args()
    runs = args.runs.resolve() / "training-time"
    runs.mkdir(parents=True, exist_ok=True)
    flags = [word for split, name in FILES.items() for word in (f"--{split}-file", args.data / "conll2003" / name)]

    checkouts = {"now": ROOT, "baseline": args.baseline.resolve()}
    records: dict[str, list[dict[str, float]]] = {name: [] for name in checkouts}
    for seed in SEEDS:
        for name, checkout in checkouts.items():
            # PYTHONSAFEPATH keeps the current folder's package from hiding the checkout's.
            env = ONE_THREAD | {"PYTHONPATH": str(checkout), "PYTHONSAFEPATH": "1"}
            record = trained(runs / f"{name}-{seed}", *flags, "--seed", seed, env=env)
            records[name].append({key: record[key] for key in FIGURES})
    results = {
        name: {key: round(fmean(record[key] for record in each), 4) for key in FIGURES} | {"seeds": each}
        for name, each in records.items()
    }
    ratio = results["now"]["cpu_seconds"] / results["baseline"]["cpu_seconds"]
    save("training_time", {**results, "ratio": round(ratio, 3)})


if __name__ == "__main__":
    main()
