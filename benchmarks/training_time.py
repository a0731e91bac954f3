"""The CPU time of `prism train` on CoNLL-2003 with no flags, beside that of another checkout, on one thread.

Run: python benchmarks/training_time.py --data DATA --baseline CHECKOUT

Each time is that of the whole command, with the facets already downloaded. Run it on an idle machine. A finished run
is not repeated: delete RUNS/training-time to measure again.
"""

from pathlib import Path

from common import ONE_THREAD, ROOT, arguments, save, trained

FILES = {"train": "eng.train.gz", "validation": "eng.testa.gz", "test": "eng.testb.gz"}


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--baseline", type=Path, required=True, help="a checkout of the release to compare with")
    args = parser.parse_args()
    runs = args.runs.resolve() / "training-time"
    runs.mkdir(parents=True, exist_ok=True)
    flags = [word for split, name in FILES.items() for word in (f"--{split}-file", args.data / "conll2003" / name)]

    results = {}
    for name, checkout in (("now", ROOT), ("baseline", args.baseline.resolve())):
        # PYTHONSAFEPATH keeps the current folder's package from hiding the checkout's.
        record = trained(runs / name, *flags, env=ONE_THREAD | {"PYTHONPATH": str(checkout), "PYTHONSAFEPATH": "1"})
        results[name] = {key: record[key] for key in ("cpu_seconds", "eval_f1", "test_f1")}
    ratio = results["now"]["cpu_seconds"] / results["baseline"]["cpu_seconds"]
    save("training_time", {**results, "ratio": round(ratio, 3)})


if __name__ == "__main__":
    main()
