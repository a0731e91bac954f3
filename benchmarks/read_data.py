"""How the time to read labelled data grows with its size.

Run: python benchmarks/read_data.py

The usual size is that of CoNLL-2003's training split: 14,000 examples of about 14 words. Spans given by
character offsets come from annotation projects, which are smaller: a quarter of that.
Each time is in CPU seconds, and is the better of two runs.
"""

import argparse
import csv
import gc
import json
import platform
import random
import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import TextIO

from modeling_prism import read_dataset

Sentences = list[list[str]]


def write_conll(sentences: Sentences, stream: TextIO) -> None:
    for words in sentences:
        stream.writelines(f"{word} NN I-NP {'I-PER' if word.istitle() else 'O'}\n" for word in words)
        stream.write("\n")


def write_csv(sentences: Sentences, stream: TextIO) -> None:
    csv.writer(stream).writerows([("text", "label"), *((", ".join(words), len(words) % 3) for words in sentences)])


def write_json_lines(sentences: Sentences, stream: TextIO) -> None:
    stream.writelines(json.dumps({"text": " ".join(words), "label": len(words) % 3}) + "\n" for words in sentences)


def write_offsets(sentences: Sentences, stream: TextIO) -> None:
    for words in sentences:
        stream.write(json.dumps({"text": " ".join(words), "label": [[0, len(words[0]), "PER"]]}) + "\n")


WRITERS: dict[str, Callable[[Sentences, TextIO], None]] = {
    "CoNLL": write_conll,
    "CSV": write_csv,
    "JSON Lines": write_json_lines,
    "character offsets": write_offsets,
}


def invent(count: int) -> Sentences:
    chance = random.Random(0)
    vocabulary = [f"{'Name' if number % 6 == 0 else 'word'}{number}" for number in range(20000)]
    return [chance.choices(vocabulary, k=chance.randint(3, 25)) for _ in range(count)]


def measure(name: str, count: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data"
        with path.open("w", encoding="utf-8", newline="") as stream:
            WRITERS[name](invent(count), stream)
        times = []
        for _ in range(2):
            gc.collect()
            start = time.process_time()
            found = len(read_dataset(path))
            times.append(time.process_time() - start)
            if found != count:
                raise SystemExit(f"{name}: read {found} examples of {count}.")
        return {"examples": count, "megabytes": round(path.stat().st_size / 1e6, 1), "seconds": round(min(times), 3)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--examples", type=int, default=14000)
    parser.add_argument("--output", type=Path, default=Path(__file__).parent / "results" / "read_data.json")
    args = parser.parse_args()
    formats = {}
    for name in WRITERS:
        count = args.examples // 4 if name == "character offsets" else args.examples
        usual, tenfold = measure(name, count), measure(name, 10 * count)
        growth = round(tenfold["seconds"] / usual["seconds"], 1)
        formats[name] = {"usual": usual, "tenfold": tenfold, "growth": growth}
        print(
            f"{name}: {usual['seconds']:.2f} s, and {tenfold['seconds']:.2f} s for ten times as much ({growth} times)"
        )
    about = Path("/proc/cpuinfo")
    processors = re.findall(r"model name\s*: (.*)", about.read_text()) if about.exists() else [platform.processor()]
    machine = {"processor": next(iter(processors), None), "python": platform.python_version()}
    args.output.parent.mkdir(parents=True, exist_ok=True)
    args.output.write_text(json.dumps({"formats": formats, "machine": machine}, indent=2) + "\n")


if __name__ == "__main__":
    main()
