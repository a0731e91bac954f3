"""How the time to read labelled data grows with its size, and how much memory a large CoNLL file takes.

Run: python benchmarks/read_data.py

The usual size is that of CoNLL-2003's training split: 14,000 examples of about 14 words. Spans given by
character offsets come from annotation projects, which are smaller: a quarter of that.
Each time is in CPU seconds, and is the better of two runs.

Memory is the peak of a new process while it reads the file, less what it had before, as a multiple of the file's size.
It is measured on CoNLL-2003's four columns, and on two columns of short words, which have the most tokens to a byte.
"""

import argparse
import csv
import gc
import io
import json
import math
import multiprocessing
import platform
import random
import re
import string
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


def write_two_columns(sentences: Sentences, stream: TextIO) -> None:
    for words in sentences:
        stream.writelines(f"{word}\t{'B-PER' if word.istitle() else 'O'}\n" for word in words)
        stream.write("\n")


def invent_short_words(count: int) -> Sentences:
    """Words of 4 letters on average, as in English text, and an emoji now and then."""
    chance = random.Random(0)
    words = ["".join(chance.choices(string.ascii_lowercase, k=chance.randint(1, 7))) for _ in range(200_000)]
    vocabulary = [word.title() if number % 10 == 0 else word for number, word in enumerate(words)] + ["🙂"] * 200
    return [chance.choices(vocabulary, k=chance.randint(3, 25)) for _ in range(count)]


def memory_status(name: str) -> int:
    """In bytes. `VmRSS` is this process's memory now, and `VmHWM` its peak. Linux only."""
    return 1024 * int(re.findall(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def peak_while_reading(path: Path) -> int:
    before = memory_status("VmRSS")
    read_dataset(path)
    return memory_status("VmHWM") - before


def measure_memory(
    write: Callable[[Sentences, TextIO], None], sentences: Sentences, megabytes: int
) -> dict[str, float]:
    part = io.StringIO()
    write(sentences, part)
    data = part.getvalue().encode()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data"
        path.write_bytes(data * math.ceil(megabytes * 1e6 / len(data)))
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            peak = pool.apply(peak_while_reading, [path])
        size = path.stat().st_size
    return {"megabytes": round(size / 1e6), "peak_megabytes": round(peak / 1e6), "times": round(peak / size, 1)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--examples", type=int, default=14000)
    parser.add_argument("--output", type=Path, default=Path(__file__).parent / "results" / "read_data.json")
    parser.add_argument("--megabytes", type=int, default=100, help="the size at which memory is measured")
    args = parser.parse_args()
    memory = {
        "four columns": measure_memory(write_conll, invent(20000), args.megabytes),
        "two columns": measure_memory(write_two_columns, invent_short_words(40000), args.megabytes),
    }
    for name, found in memory.items():
        print(f"CoNLL, {name}: {found['peak_megabytes']} MB to read {found['megabytes']} MB ({found['times']} times)")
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
    args.output.write_text(json.dumps({"formats": formats, "memory": memory, "machine": machine}, indent=2) + "\n")


if __name__ == "__main__":
    main()
