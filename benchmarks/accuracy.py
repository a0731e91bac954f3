"""Test scores and training times of the `fast` preset. Finished runs are skipped when it is started again.

Run: python benchmarks/accuracy.py --data DATA

Each time is that of the whole `prism train` command, from its start to the saved model, with the facets downloaded.
The taggers run alone, on all cores. The two classifiers run side by side, on one thread each.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

from common import ONE_THREAD, THREE, arguments, save, trained

CONLL = ("conll2003/eng.{}.gz", "train", "testa", "testb")
RUNS = {
    "conll2003": (CONLL, THREE),
    "conll2003-default": (CONLL, []),
    "sst2": (("sst2/sentiment-{}.gz", "train", "dev", "test"), THREE),
    "snli-subset": (("snli/snli_1.0_{}.jsonl.gz", "train.subset", "dev", "test"), THREE),
}


def main() -> None:
    args = arguments(__doc__).parse_args()

    def run(name: str, env: dict[str, str] | None = None) -> tuple[str, dict[str, Any]]:
        (pattern, *parts), facets = RUNS[name]
        flags = ["--facets", *facets] if facets else []
        for split, part in zip(("train", "validation", "test"), parts, strict=True):
            flags += [f"--{split}-file", args.data / pattern.format(part)]
        return name, {"facets": facets or "default", **trained(args.runs / name, *flags, env=env)}

    taggers = dict(map(run, ("conll2003", "conll2003-default")))
    with ThreadPoolExecutor(2) as pool:
        classifiers = dict(pool.map(run, ("sst2", "snli-subset"), [ONE_THREAD] * 2))
    save("accuracy", {"runs": taggers | classifiers})


if __name__ == "__main__":
    main()
