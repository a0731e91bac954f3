"""The CoNLL-2003 tagger as a small ONNX export: its size, its F1, and how soon its predict.py gives a first answer.

Run: python benchmarks/small_export.py --data DATA    (after taggers.py, whose tagger it uses)
"""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from common import arguments, save

from modeling_prism import Predictor, read_dataset
from modeling_prism.cli import main as prism
from modeling_prism.evaluation.scoring import score_dataset
from modeling_prism.files.folders import folder_size

OPTIONS = ["--format", "onnx", "--dtype", "int8"]


def describe(folder: Path, test: Any) -> dict[str, float]:
    f1 = score_dataset(Predictor(folder), test)[0].metrics["f1"]
    return {"megabytes": round(folder_size(folder) / 1e6, 1), "test_f1": f1}


def first_answer(script: Path) -> float:
    """The median of five starts, in seconds."""
    times = []
    for _ in range(5):
        started = time.perf_counter()
        with subprocess.Popen([sys.executable, script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            assert process.stdin and process.stdout
            process.stdin.write(b"Ana flew to Oslo.\n")
            process.stdin.flush()
            assert json.loads(process.stdout.readline())["entities"]
            times.append(time.perf_counter() - started)
    return round(statistics.median(times), 2)


def peak_megabytes(small: Path, texts: str) -> int:
    """The most memory that predict.py held while it answered these lines. Needs Linux."""
    with subprocess.Popen(
        [sys.executable, small / "predict.py"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL
    ) as process:
        assert process.stdin
        process.stdin.write(texts.encode())
        process.stdin.flush()
        status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) // 1000


def main() -> None:
    args = arguments(__doc__).parse_args()
    model, small, data = args.runs / "conll2003-0", args.runs / "conll2003-small", args.data / "conll2003"
    test = read_dataset(data / "eng.testb.gz")
    if prism(["export", str(model), *OPTIONS, "--output-dir", str(small), "--overwrite-output-dir"]):
        raise SystemExit(2)
    before = describe(model, test)
    after = describe(small, test) | {"first_answer_seconds": first_answer(small / "predict.py")}
    texts = "".join(" ".join(words) + "\n" for words in test["tokens"])
    after |= {f"peak_megabytes_on_{copies}_test_sets": peak_megabytes(small, texts * copies) for copies in (2, 20)}
    save("small_export", {"options": " ".join(OPTIONS), "before": before, "after": after})


if __name__ == "__main__":
    main()
