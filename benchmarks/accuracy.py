"""Test scores and training times of the `fast` preset. Finished runs are skipped when it is started again.

Run: python benchmarks/accuracy.py --data DATA

Each time is that of the whole `prism train` command, from its start to the saved model, with the facets downloaded.
"""

import json
import os
import subprocess
import sys
import time

from common import arguments, save

THREE = ["spacy:en_core_web_lg", "google-bert/bert-base-cased", "FacebookAI/roberta-base"]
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
        record = args.runs / f"{name}.json"
        if not record.exists():
            command = [sys.executable, "-m", "modeling_prism", "train", "--output-dir", args.runs / name]
            for split, part in zip(("train", "validation", "test"), parts, strict=True):
                command += [f"--{split}-file", args.data / pattern.format(part)]
            command += ["--overwrite-output-dir", *(["--facets", *facets] if facets else [])]
            started, cpu = time.perf_counter(), sum(os.times()[2:4])
            metrics = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
            times = {"seconds": round(time.perf_counter() - started), "cpu_seconds": round(sum(os.times()[2:4]) - cpu)}
            record.write_text(json.dumps({"facets": facets or "default", **times, **metrics}))
        results[name] = json.loads(record.read_text())
    save("accuracy", {"runs": results})


if __name__ == "__main__":
    main()
