"""How fast a text file of vectors is read, against gensim, and how the time grows with its size.

Run: python benchmarks/read_vectors.py    (needs gensim, Linux, and 8 GB free in the temporary folder)

Each load runs in a new process. Its time includes all that `load_facet` imports on the way, but not the import of
`load_facet` or of gensim itself. Its memory is the whole process's peak, the interpreter included.
"""

import argparse
import hashlib
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

DIM = 300
DISTINCT_VECTORS = 5000
# For each kind of file, the word of row n. The last three take the readers' slower paths.
WORDS = {
    "text": lambda row: f"word{row}",
    "binary": lambda row: f"word{row}",
    "text, every word a phrase": lambda row: f"word no{row}",
    "text, every word twice": lambda row: f"word{row // 2}",
}


def write_file(path: Path, kind: str, rows: int) -> None:
    """Values have five decimals, as GloVe's and fastText's have about."""
    values = np.random.default_rng(0).normal(0, 0.4, (DISTINCT_VECTORS, DIM)).astype("<f4")
    if kind == "binary":
        vectors = [vector.tobytes() for vector in values]
    else:
        vectors = [((" %.5f" * DIM)[1:] % tuple(vector)).encode() for vector in values.tolist()]
    with path.open("wb") as stream:
        stream.write(f"{rows} {DIM}\n".encode())
        stream.writelines(
            b"%s %s\n" % (WORDS[kind](row).encode(), vectors[row % DISTINCT_VECTORS]) for row in range(rows)
        )
        os.fsync(stream.fileno())


def load(reader: str, path: str) -> dict[str, Any]:
    if reader == "gensim":
        from gensim.models import KeyedVectors

        read = KeyedVectors.load_word2vec_format
    else:
        from modeling_prism import load_facet as read
    start, start_cpu = time.perf_counter(), time.process_time()
    loaded = read(path)
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - start_cpu
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024
    words, table = (
        (loaded.index_to_key, loaded.vectors) if reader == "gensim" else (loaded.words, loaded.word_table.table.values)
    )
    digest = hashlib.sha256("\n".join(words).encode())
    digest.update(table[:200_000].data)
    return {
        "seconds": round(seconds, 3),
        "cpu_seconds": round(cpu_seconds, 3),
        "peak_mb": round(peak / 1e6, 1),
        "table_mb": round(table.nbytes / 1e6, 1),
        "digest": digest.hexdigest()[:16],
    }


def measure(kind: str, rows: int, readers: dict[str, str]) -> dict[str, Any]:
    """Write one file, and load it with each reader in turn, starting from an empty cache."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "vectors")
        write_file(path, kind, rows)
        results: dict[str, Any] = {"rows": rows, "file_mb": round(path.stat().st_size / 1e6, 1)}
        for name, reader in readers.items():
            command = [sys.executable, "-W", "ignore", __file__, "--load", reader, str(path)]
            environment = {**os.environ, "PRISM_CACHE": str(Path(folder, "cache"))}
            results[name] = json.loads(subprocess.check_output(command, env=environment))
            print(f"{kind}, {rows:,} rows, {name}: {results[name]}", file=sys.stderr)
    return results


def growth(small: dict[str, Any], large: dict[str, Any]) -> dict[str, Any]:
    return {
        "rows": [small["rows"], large["rows"]],
        **{key: [small["first"][key], large["first"][key]] for key in ("seconds", "cpu_seconds", "peak_mb")},
        "cpu_seconds_ratio": round(large["first"]["cpu_seconds"] / small["first"]["cpu_seconds"], 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--output", type=Path, default=Path(__file__).parent / "results" / "read_vectors.json")
    parser.add_argument("--load", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.load:
        print(json.dumps(load(*args.load)))
        return

    once = {"first": "prism"}
    usual = measure("text", args.rows, {**once, "second": "prism", "gensim": "gensim"})
    first, second, gensim = usual["first"], usual["second"], usual["gensim"]
    if not first["digest"] == second["digest"] == gensim["digest"]:
        sys.exit("The readers disagree about the words or the values.")
    tenfold = {"text": growth(usual, measure("text", 10 * args.rows, once))}
    for kind in list(WORDS)[1:]:
        tenfold[kind] = growth(measure(kind, args.rows // 10, once), measure(kind, args.rows, once))
    summary = {
        "times_as_fast_as_gensim": round(gensim["seconds"] / first["seconds"], 1),
        "peak_memory_over_table": round(first["peak_mb"] / first["table_mb"], 2),
        "second_load_seconds": second["seconds"],
    }
    machine = {
        "processor": next(iter(re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())), None),
        "cores": len(os.sched_getaffinity(0)),
        "python": platform.python_version(),
        **{package: version(package) for package in ("gensim", "numpy", "pyarrow")},
    }
    results = {**summary, "dim": DIM, "usual": usual, "tenfold": tenfold, "machine": machine}
    args.output.parent.mkdir(parents=True, exist_ok=True)
    args.output.write_text(json.dumps(results, indent=2) + "\n")
    print(json.dumps(summary, indent=2))


if __name__ == "__main__":
    main()
