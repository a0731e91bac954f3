"""Wrong labels and the next texts to label, on the suite.

Run: python benchmarks/review.py find --data DATA      how many planted mistakes `prism review` lists first
     python benchmarks/review.py choose --data DATA    what 300 chosen texts gain over 300 random ones
     python benchmarks/review.py train --data DATA     what wrong labels and missing entities cost a model

A finished run is skipped when the command is started again. Use one thread: the times are CPU seconds.
"""

import contextlib
import io
import json
import random
import time
from pathlib import Path
from typing import Any

from common import arguments, update_row
from suite import TAGGING, as_string, parsed, prism_answers, read_rows, scores

WRONG_SHARE, MISSING_SHARE, CHOSEN = 0.1, 0.2, 300
DEFAULT_JOBS = {
    "find": ("clinc", "banking", "finance", "conll", "ncbi", "snips"),
    "choose": ("conll", "clinc", "banking"),
    "train": ("clinc", "finance", "conll", "snips"),
}
Row = dict[str, Any]


def spans_of(tags: list[str]) -> list[tuple[int, int, str]]:
    spans: list[tuple[int, int, str]] = []
    for place, tag in enumerate(tags):
        if tag.startswith("I-") and spans and spans[-1][1:] == (place, tag[2:]):
            spans[-1] = (spans[-1][0], place + 1, tag[2:])
        elif tag != "O":
            spans.append((place, place + 1, tag[2:]))
    return spans


def with_spans(row: Row, spans: list[tuple[int, int, str]]) -> Row:
    tags = ["O"] * len(row["tokens"])
    for start, end, kind in spans:
        tags[start:end] = [f"B-{kind}", *[f"I-{kind}"] * (end - start - 1)]
    return row | {"tags": tags}


def with_a_mistake(row: Row, kinds: list[str], rng: random.Random) -> tuple[Row, str]:
    """One of the row's entities gets another type, gets another border, or is left out."""
    spans = spans_of(row["tags"])
    start, end, kind = spans.pop(rng.randrange(len(spans)))
    borders = [(start + 1, end), (start, end - 1)] * (end - start > 1)
    borders += [(start - 1, end)] * (start > 0 and row["tags"][start - 1] == "O")
    borders += [(start, end + 1)] * (row["tags"][end : end + 1] == ["O"])
    replacements = {
        "type": [[(start, end, other)] for other in kinds if other != kind],
        "border": [[(*border, kind)] for border in borders],
        "missing": [[]],
    }
    mistake = rng.choice([name for name, options in replacements.items() if options])
    return with_spans(row, spans + rng.choice(replacements[mistake])), mistake


def with_wrong_labels(rows: list[Row], seed: int) -> tuple[list[Row], dict[int, str]]:
    """A tenth of the rows get a mistake. Also gives the kind of each one's, by its line."""
    rng, rows, planted = random.Random(seed), list(rows), {}
    is_tagged = "tags" in rows[0]
    labels = sorted(
        {kind for row in rows for *_, kind in spans_of(row["tags"])} if is_tagged else {row["label"] for row in rows}
    )
    able = [number for number, row in enumerate(rows) if not is_tagged or spans_of(row["tags"])]
    for number in rng.sample(able, round(WRONG_SHARE * len(rows))):
        if is_tagged:
            rows[number], planted[number + 1] = with_a_mistake(rows[number], labels, rng)
        else:
            others = [label for label in labels if label != rows[number]["label"]]
            rows[number], planted[number + 1] = rows[number] | {"label": rng.choice(others)}, "label"
    return rows, planted


def with_missing_entities(rows: list[Row], seed: int) -> list[Row]:
    rng = random.Random(seed)
    return [with_spans(row, [span for span in spans_of(row["tags"]) if rng.random() >= MISSING_SHARE]) for row in rows]


def write_rows(path: Path, rows: list[Row]) -> Path:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def review(*words: object) -> list[Row]:
    from modeling_prism.cli import main as prism

    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert prism(["review", *map(str, words)]) == 0
    return [json.loads(line) for line in printed.getvalue().splitlines()]


def trained(job: str, rows: list[Row], folder: Path, scored: list[Row], **keywords: Any) -> dict[str, float]:
    """The F1 on `scored` of a model of these rows, and its training time. It is kept in `folder`."""
    from modeling_prism import Predictor, train

    record = folder.with_name(f"{folder.name}.json")
    if not record.exists():
        started = time.process_time()
        file = write_rows(folder.with_name(f"{folder.name}.jsonl"), rows)
        train(train_file=file, output_dir=folder, overwrite_output_dir=True, disable_tqdm=True, **keywords)
        record.write_text(json.dumps({"cpu_seconds": round(time.process_time() - started, 1)}))
    predict = prism_answers(Predictor(folder, threads=1))
    return json.loads(record.read_text()) | {"f1": scores(predict, job, scored, all_forms=False)["clean"]}


def find(job: str, data: Path, folder: Path, seed: int, keywords: dict[str, Any]) -> dict[str, Any]:
    rows, planted = with_wrong_labels(read_rows(data, "train"), seed)
    started = time.process_time()
    listed = review("--train-file", write_rows(folder / "planted.jsonl", rows), "--count", len(planted))
    seconds = time.process_time() - started
    found = [planted[row["line"]] for row in listed if row["line"] in planted]
    kinds = list(planted.values())
    return {
        "planted": len(planted),
        "found": len(found),
        "by_kind": {kind: [found.count(kind), kinds.count(kind)] for kind in sorted(set(kinds))},
        "cpu_seconds": round(seconds, 1),
        "training_cpu_seconds": trained(job, rows, folder / "wrong", read_rows(data, "dev"), seed=seed)["cpu_seconds"],
    }


def choose(job: str, data: Path, folder: Path, seed: int, keywords: dict[str, Any]) -> dict[str, Any]:
    """From half of `train`. `dev` is the raw text, and its labels are the corrections. The scores are on `test`."""
    rows, pool, test = (read_rows(data, split) for split in ("train", "dev", "test"))
    rows = rows[::2]
    figures: dict[str, Any] = {"before": trained(job, rows, folder / "half", test, seed=seed)["f1"]}
    texts = [" ".join((as_string(row).text if job in TAGGING else row["text"]).split()) for row in pool]
    (folder / "raw.txt").write_text("\n".join(texts))
    listed = review(folder / "half", "--unlabeled-file", folder / "raw.txt", "--count", CHOSEN)
    ways = {
        "chosen": [row["line"] - 1 for row in listed],
        "random": random.Random(seed).sample(range(len(pool)), CHOSEN),
    }
    for way, numbers in ways.items():
        figures[way] = trained(job, rows + [pool[number] for number in numbers], folder / way, test, seed=seed)["f1"]
        figures[f"{way}_words"] = sum(len(texts[number].split()) for number in numbers)
    return figures


def train(job: str, data: Path, folder: Path, seed: int, keywords: dict[str, Any]) -> dict[str, Any]:
    """The scores are on `dev`, whose labels stay as they are."""
    rows, dev = read_rows(data, "train"), read_rows(data, "dev")
    versions = {"clean": rows, "wrong": with_wrong_labels(rows, seed)[0]}
    if job in TAGGING:
        versions["missing"] = with_missing_entities(rows, seed)
    suffix = "".join(f"-{name}={value}" for name, value in keywords.items())
    return {
        name: trained(job, version, folder / f"{name}{suffix}", dev, seed=seed, **keywords)["f1"]
        for name, version in versions.items()
    }


def main() -> None:
    experiments = {"find": find, "choose": choose, "train": train}
    parser = arguments(__doc__)
    parser.add_argument("experiment", choices=experiments)
    parser.add_argument("--jobs", nargs="+", help="classifying ones, or tagging ones with tokens")
    parser.add_argument("--seed", type=int, default=42)
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=JSON", help="keywords of `train`, to try a cure")
    args = parser.parse_args()

    keywords = {name: parsed(value) for name, value in (pair.split("=", 1) for pair in args.set)}
    for job in args.jobs or DEFAULT_JOBS[args.experiment]:
        folder = args.runs / "review" / f"{job}-{args.seed}"
        folder.mkdir(parents=True, exist_ok=True)
        figures = experiments[args.experiment](job, args.data / "suite" / job, folder, args.seed, keywords)
        update_row("review", ", ".join([args.experiment, job, f"seed {args.seed}", *args.set]), figures)


if __name__ == "__main__":
    main()
