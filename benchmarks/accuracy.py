"""Test scores and training times of the `fast` preset. Finished runs are skipped when it is started again.

Run: python benchmarks/accuracy.py --data DATA

Each time is that of the whole `prism train` command, from its start to the saved model, with the facets downloaded.
"""

from common import THREE, arguments, save, trained

CONLL = ("conll2003/eng.{}.gz", "train", "testa", "testb")
RUNS = {
    "conll2003": (CONLL, THREE),
    "conll2003-default": (CONLL, []),
    "sst2": (("sst2/sentiment-{}.gz", "train", "dev", "test"), THREE),
    "snli-subset": (("snli/snli_1.0_{}.jsonl.gz", "train.subset", "dev", "test"), THREE),
}


def main() -> None:
    args, results = arguments(__doc__).parse_args(), {}
    for name, ((pattern, *parts), facets) in RUNS.items():
        flags = ["--facets", *facets] if facets else []
        for split, part in zip(("train", "validation", "test"), parts, strict=True):
            flags += [f"--{split}-file", args.data / pattern.format(part)]
        results[name] = {"facets": facets or "default", **trained(args.runs / name, *flags)}
    save("accuracy", {"runs": results})


if __name__ == "__main__":
    main()
