"""What the benchmarks of the models share."""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
import time
import timeit
from functools import partial
from operator import matmul
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
RESULTS = ROOT / "benchmarks" / "results"
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}
THREE = ["spacy:en_core_web_lg", "google-bert/bert-base-cased", "FacebookAI/roberta-base"]
GLOVE = "vectors/glove.6B.50d.top100k.txt.gz"  # in the data folder
WINDOWS = ("w1", "w2", "w5", "w10", "w20", "far", "left", "right", "deps")


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=True, help="a folder with conll2003/, sst2/ and so on")
    parser.add_argument("--runs", type=Path, default=ROOT / "runs", help="where the trained models are kept")
    return parser


def trained(folder: Path, *flags: object, env: dict[str, str] | None = None) -> dict[str, Any]:
    """The metrics of `prism train` and the time that the whole command took. A finished run is not repeated."""
    record = folder.with_name(f"{folder.name}.json")
    if not record.exists():
        command = [sys.executable, "-m", "modeling_prism", "train", "--output-dir", folder, "--overwrite-output-dir"]
        started, words = time.perf_counter(), list(map(str, (*command, *flags)))
        with subprocess.Popen(words, stdout=subprocess.PIPE, env=os.environ | (env or {})) as process:
            printed, (_, failed, used) = process.stdout.read(), os.wait4(process.pid, 0)
        if failed:
            raise SystemExit(f"{folder.name} failed.")
        times = {"seconds": round(time.perf_counter() - started), "cpu_seconds": round(used.ru_utime + used.ru_stime)}
        record.write_text(json.dumps(times | json.loads(printed)))
    return dict(json.loads(record.read_text()))


def random_facet(seed: int, words: list[str]) -> Any:
    import numpy as np  # not at the top, so that a benchmark can still set the number of threads

    from modeling_prism import Facet

    values = np.random.default_rng(seed).random((len(words), 300), dtype=np.float32) - 0.5
    return Facet.from_vectors(f"random-{seed}", words, values)


def matrix_rate() -> float:
    """Operations a second in a large float32 product: the better of torch's and NumPy's."""
    import torch

    matrix = torch.randn(2048, 2048)
    best = min(min(timeit.repeat(partial(matmul, each, each), number=1)) for each in (matrix, matrix.numpy()))
    return 2 * 2048**3 / best


def machine() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{found[1] if found else platform.processor()}, {os.cpu_count()} cores"


def save(name: str, results: dict[str, Any]) -> None:
    RESULTS.mkdir(exist_ok=True)
    text = json.dumps({"machine": machine(), **results}, indent=2)
    (RESULTS / f"{name}.json").write_text(text + "\n")
    print(text)


def saved_rows(name: str) -> dict[str, Any]:
    path = RESULTS / f"{name}.json"
    return json.loads(path.read_text())["rows"] if path.exists() else {}


def update_row(name: str, row: str, figures: dict[str, Any]) -> None:
    """Add figures to one row of a results file, and keep the rest, which other runs may have written meanwhile."""
    rows = saved_rows(name)
    rows[row] = rows.get(row, {}) | figures
    save(name, {"rows": rows})
