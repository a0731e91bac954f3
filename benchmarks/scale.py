"""The memory that `prism train` needs at the paper's size: 13 facets of 500,000 words by 300, which are 7.8 GB.

Run: python benchmarks/scale.py --data DATA    (needs Linux, and 10 GB of disk in --runs)

The facets are random. Each has the words of CoNLL-2003's training split; a hundredth of its others are its own.
The figure is the peak of RssAnon and RssShmem, read every 10 ms: all memory but that of mapped files.
"""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import arguments, random_facet, save

from modeling_prism import read_dataset

FACETS, WORDS = 13, 500_000


def main() -> None:
    args = arguments(__doc__).parse_args()
    args.runs.mkdir(parents=True, exist_ok=True)
    train_file = args.data / "conll2003/eng.train.gz"
    real = list(dict.fromkeys(word for words in read_dataset(train_file)["tokens"] for word in words))
    with tempfile.TemporaryDirectory(dir=args.runs) as temporary:
        folders, model = [Path(temporary, str(number)) for number in range(FACETS)], Path(temporary, "model")
        for number, folder in enumerate(folders):
            own = np.random.default_rng(number).random(WORDS - len(real)) < 0.01
            others = (f"word{row}-{number}" if is_own else f"word{row}" for row, is_own in enumerate(own))
            random_facet(number, [*real, *others]).save(folder)
        command = [sys.executable, "-m", "modeling_prism", "train", "--train-file", train_file, "--output-dir", model]
        peak = 0
        with subprocess.Popen([*command, "--num-train-epochs", "1", "--facets", *folders]) as process:
            while process.poll() is None:
                status = Path(f"/proc/{process.pid}/status").read_text()
                peak = max(peak, 1024 * sum(map(int, re.findall(r"Rss(?:Anon|Shmem):\s*(\d+)", status))))
                time.sleep(0.01)
        if process.returncode:
            raise SystemExit(process.returncode)
        sizes = {
            "facets_gb": sum((folder / "facet.safetensors").stat().st_size for folder in folders),
            "collapsed_gb": (model / "model.safetensors").stat().st_size,
            "peak_unmapped_gb": peak,
        }
    save("scale", {name: round(size / 1e9, 2) for name, size in sizes.items()})


if __name__ == "__main__":
    main()
