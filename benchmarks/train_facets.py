"""`prism facets train` beside gensim: time, memory and word similarity.

    taskset -c 1 python benchmarks/train_facets.py --data data --work-dir runs/train-facets

`--data` holds corpus/wikipedia.txt.gz and the pair files in intrinsic/. Each timed step is a process of its own, with
one thread, measured from outside. A killed benchmark repeats only the step that it was in.
"""

import argparse
import gzip
import json
import os
import platform
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from modeling_prism.data.patterns import WordFinder

PAIRS = {"ws_sim": "EN-WS-353-SIM", "ws_rel": "EN-WS-353-REL", "simlex": "EN-SIMLEX-999", "men": "EN-MEN-TR-3k"}
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS"), "1")
SHARES = {"tenth": 10, "quarter": 4, "half": 2, "whole": 1}  # every nth article
TIGHT_GB = 1
NARROW, WIDE = ("w1", "w2", "deps", "deps-labeled"), "w20"

# Step: the corpus, and the flags beside `--lowercase`.
STEPS = {
    "eight windows": ("whole.txt.gz", ""),
    "hilbert-mle": ("whole.txt.gz", "--contexts w5 --objective hilbert-mle"),
    **{f"{share} in {TIGHT_GB} GB": (f"{share}.txt.gz", f"--memory-gb {TIGHT_GB}") for share in SHARES},
    "dependencies": ("parsed.conllu", "--contexts deps deps-labeled"),
    "document": ("whole.txt.gz", "--contexts document"),
    **{name: ("whole.txt.gz", f"--contexts w5 --objective {name}") for name in ("ppmi-svd", "sgns", "glove", "cbow")},
    "tenth, hierarchical-softmax": ("tenth.txt.gz", "--contexts w5 --objective hierarchical-softmax"),
    "tenth, fasttext": ("tenth.txt.gz", "--contexts w5 --objective fasttext"),
    "tenth, lda": ("tenth.txt.gz", "--objective lda"),
}


def paragraphs(corpus: Path) -> Iterator[list[str]]:
    finder = WordFinder()
    with gzip.open(corpus, "rt", encoding="utf-8") as lines:
        yield from (words for words in map(finder.words, lines) if words)


def write_share(corpus: Path, target: Path) -> None:
    articles = gzip.decompress(corpus.read_bytes()).split(b"\n\n")
    target.write_bytes(gzip.compress(b"\n\n".join(articles[:: SHARES[target.name.split(".")[0]]]), compresslevel=1))


def write_tokens(corpus: Path, target: Path) -> None:
    """gensim gets the same words ready split, in its fastest input format, and is not charged for that."""
    with target.open("w", encoding="utf-8") as stream:
        for words in paragraphs(corpus):
            stream.write(" ".join(words).lower() + "\n")


def write_parses(corpus: Path, target: Path) -> None:
    from modeling_prism.facet_tools.tokens import with_trees

    with target.open("w", encoding="utf-8") as stream:
        for tree in with_trees(map("\t".join, paragraphs(corpus)), lambda line: line.split("\t"), "en_core_web_sm"):
            arcs = {dependent: (governor + 1, label) for dependent, governor, label in tree.arcs}
            for place, word in enumerate(tree.words):
                head, label = arcs.get(place, (0, "ROOT"))
                stream.write(f"{place + 1}\t{word}\t_\t_\t_\t_\t{head}\t{label}\t_\t_\n")
            stream.write("\n")


def train_gensim(corpus: Path, target: Path) -> None:
    from gensim.models import Word2Vec

    from modeling_prism.facets.facet import Facet

    model = Word2Vec(corpus_file=str(corpus), sg=1, vector_size=300, window=5, min_count=10, epochs=5, workers=1)
    Facet.from_vectors("w5", model.wv.index_to_key, model.wv.vectors).save(target / "w5")


# Run in processes of their own: on Linux a child's peak memory starts at its parent's.
JOBS = {job.__name__: job for job in (write_share, write_tokens, write_parses, train_gensim)}


def measure(arguments: Sequence[object]) -> dict[str, float]:
    started = time.monotonic()
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.Popen(command, env=os.environ | ONE_THREAD, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return {
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 1),
        "wall_seconds": round(time.monotonic() - started, 1),
        "peak_gb": round(usage.ru_maxrss * 1024 / 1e9, 3),
    }


def prepared(name: str, corpus: Path, work: Path) -> Path:
    if not (work / name).exists():
        job = {"tokens.txt": write_tokens, "parsed.conllu": write_parses}.get(name, write_share)
        partial = work / f"{name}.partial"
        measure([__file__, job.__name__, corpus, partial])
        partial.rename(work / name)
    return work / name


def run_steps(corpus: Path, work: Path) -> dict[str, dict[str, Any]]:
    record = work / "steps.json"
    steps = json.loads(record.read_bytes()) if record.exists() else {}
    for name in ("gensim", *STEPS):
        if name in steps:
            continue
        print(f"== {name}", file=sys.stderr, flush=True)
        shutil.rmtree(work / name, ignore_errors=True)  # a resumed run would look faster than it is
        if name == "gensim":
            steps[name] = measure([__file__, train_gensim.__name__, prepared("tokens.txt", corpus, work), work / name])
        else:
            source, flags = STEPS[name]
            command = ["facets", "train", prepared(source, corpus, work), "--output-dir", work / name, "--lowercase"]
            steps[name] = measure(["-m", "modeling_prism", *command, *flags.split()])
        print(steps[name], file=sys.stderr, flush=True)
        record.with_suffix(".partial").write_text(json.dumps(steps))
        record.with_suffix(".partial").replace(record)
    return steps


def scores(folder: Path, intrinsic: Path) -> dict[str, Any]:
    """`held_out` is over each file's second, fourth... pairs. The defaults were chosen on the others."""
    from modeling_prism.facet_tools.evaluation import evaluate_facet, read_questions
    from modeling_prism.facets.loading import load_facet

    facet = load_facet(folder)
    sets = {key: read_questions(intrinsic / f"{name}.txt.gz") for key, name in PAIRS.items()}
    found = {key: evaluate_facet(facet, pairs) for key, pairs in sets.items()}
    halves = [replace(pairs, items=pairs.items[1::2], scores=pairs.scores[1::2]) for pairs in sets.values()]
    analogies = evaluate_facet(facet, read_questions(intrinsic / "questions-words.txt.gz"))
    figures: dict[str, Any] = {
        "score": np.mean(np.array([each.score for each in found.values()])),
        "held_out": np.mean(np.array([evaluate_facet(facet, half).score for half in halves])),
        **{key: each.score for key, each in found.items()},
        "pair_coverage": sum(each.covered for each in found.values()) / sum(each.total for each in found.values()),
        "analogies": analogies.score,
        "analogy_coverage": analogies.coverage,
    }
    rounded = {key: round(float(value), 4) for key, value in figures.items()}
    return {"words": len(facet.words), "tokens": facet.origin.get("tokens"), **rounded}


def contrast(narrow: Path, wide: Path, pairs_file: Path) -> dict[str, float]:
    """The narrow facet's Spearman less the wide one's on the pairs that both know, with a 95% bootstrap interval."""
    from scipy.stats import spearmanr

    from modeling_prism.facet_tools.evaluation import read_questions
    from modeling_prism.facets.loading import load_facet

    facets, pairs = (load_facet(narrow), load_facet(wide)), read_questions(pairs_file)
    known = set(facets[0].words) & set(facets[1].words)
    kept = [number for number, item in enumerate(pairs.items) if all(word.lower() in known for word in item)]
    columns = [np.array(pairs.scores)[kept]]
    for facet in facets:
        first, second = (facet.embed(pairs.items[number][side].lower() for number in kept) for side in (0, 1))
        columns.append((first * second).sum(axis=1) / np.linalg.norm(first, axis=1) / np.linalg.norm(second, axis=1))
    table, random = np.column_stack(columns), np.random.default_rng(0)

    def difference(rows: np.ndarray) -> float:
        return float(np.subtract(*spearmanr(rows).statistic[0, 1:]))

    low, high = np.percentile([difference(random.choice(table, len(table))) for _ in range(1000)], [2.5, 97.5])
    return {"difference": round(difference(table), 3), "low": round(low, 3), "high": round(high, 3)}


def report(steps: dict[str, dict[str, Any]], work: Path, intrinsic: Path) -> dict[str, Any]:
    for name, step in steps.items():
        folders = sorted((work / name).glob("w5" if name.endswith(" GB") else "*"))
        step["facets"] = {folder.name: scores(folder, intrinsic) for folder in folders}
    survey = {
        f"{name} - {WIDE}": {
            key: contrast(
                work / ("dependencies" if name.startswith("deps") else "eight windows") / name,
                work / "eight windows" / WIDE,
                intrinsic / f"{file}.txt.gz",
            )
            for key, file in PAIRS.items()
        }
        for name in NARROW
    }
    gensim, eight, hilbert = steps["gensim"], steps["eight windows"], steps["hilbert-mle"]
    scaled = [steps[f"{share} in {TIGHT_GB} GB"] for share in SHARES]
    sizes, seconds = [step["facets"]["w5"]["tokens"] for step in scaled], [step["cpu_seconds"] for step in scaled]
    exponent = round(float(np.polyfit(np.log(sizes), np.log(seconds), 1)[0]), 3)
    targets = {
        "eight windows in less time than gensim's one": eight["cpu_seconds"] < gensim["cpu_seconds"],
        "w5 at 0.58 or more": eight["facets"]["w5"]["score"] >= 0.58,
        "eight windows in under 4 GB": eight["peak_gb"] < 4,
        "hilbert-mle at gensim's score or better": hilbert["facets"]["w5"]["score"] >= gensim["facets"]["w5"]["score"],
        "hilbert-mle in no more than gensim's time": hilbert["cpu_seconds"] <= gensim["cpu_seconds"],
        "time grows no faster than the corpus": exponent <= 1,
        "memory stays within the budget": all(step["peak_gb"] <= TIGHT_GB for step in scaled),
    }
    cpu = next(line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name"))
    return {
        "machine": {"cpu": cpu.partition(": ")[2], "cores": os.cpu_count(), "cores_used": len(os.sched_getaffinity(0))},
        "versions": {"python": platform.python_version()}
        | {name: version(name) for name in ("gensim", "numpy", "scipy", "spacy", "torch")},
        "targets": targets,
        "time_exponent": exponent,
        "survey": survey,
        "steps": steps,
    }


def main() -> None:
    if sys.argv[1:2] and sys.argv[1] in JOBS:
        return JOBS[sys.argv[1]](*map(Path, sys.argv[2:]))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work-dir", type=Path, required=True, help="holds the facets; empty it to measure afresh")
    parser.add_argument("--output", type=Path, default=Path(__file__).parent / "results" / "train_facets.json")
    args = parser.parse_args()
    args.work_dir.mkdir(parents=True, exist_ok=True)
    steps = run_steps(args.data / "corpus" / "wikipedia.txt.gz", args.work_dir)
    results = report(steps, args.work_dir, args.data / "intrinsic")
    args.output.write_text(json.dumps(results, indent=2) + "\n")
    print(json.dumps(results["targets"], indent=2))


if __name__ == "__main__":
    main()
