"""What `--teacher` gives: a prism alone, a taught prism and its teacher, with no other flag.

Run: python benchmarks/teachers.py --data DATA --nltk-data NLTK [ROW ...]    (finished runs and stages are skipped)

The labelled examples are drawn at random from the training split, and its other texts are the raw text. One teacher
serves all of a row's seeds. The rows with all labels take a public teacher that was fine-tuned on those labels, and
100,000 words of Wikipedia (CoNLL-2003) or NLTK's whole film reviews (SST-2).

`--only time` times the whole command on all cores, with nothing done before, so run it first and alone.
With the rows of CoNLL-2003, `--plot` draws docs/learning-curve.svg, and needs matplotlib.
"""

import json
from pathlib import Path
from typing import Any, NamedTuple

from common import ROOT, arguments, machine, saved_rows, trained, update_row
from seeds import Files, over_seeds, train_once

from modeling_prism import read_dataset

CONLL = Files("conll2003/eng.train.gz", "conll2003/eng.testa.gz", "conll2003/eng.testb.gz")
NCBI = Files("ncbi/train.tsv.gz", "ncbi/dev.tsv.gz", "ncbi/test.tsv.gz")
BANKING = Files("banking77/train-10-a-class.csv.gz", None, "banking77/test.csv.gz")
SST2 = Files("sst2/sentiment-train.gz", "sst2/sentiment-dev.gz", "sst2/sentiment-test.gz")
WIKIPEDIA = "corpus/wikipedia.txt.gz,limit=100000"
REVIEWS = "corpora/movie_reviews"  # Pang and Lee (2004). Not sentence_polarity, which holds SST's test sentences


class Row(NamedTuple):
    """`labels` is the number of training examples to keep. `raw` is plain text, or labelled data for its texts."""

    files: Files
    labels: int | None
    raw: str
    metric: str = "f1"
    teacher: str = "auto"


ROWS = {
    "conll2003-1000": Row(CONLL, 1000, CONLL.train),
    "banking77-10-a-class": Row(BANKING, None, "banking77/train.csv.gz", "accuracy"),
    "ncbi-500": Row(NCBI, 500, NCBI.train),
    "conll2003-250": Row(CONLL, 250, CONLL.train),
    "conll2003-4000": Row(CONLL, 4000, CONLL.train),
    "conll2003-all": Row(CONLL, None, WIKIPEDIA, teacher="dslim/bert-base-NER"),
    "sst2-all": Row(SST2, None, REVIEWS, "accuracy", "distilbert/distilbert-base-uncased-finetuned-sst-2-english"),
}
CURVE = {250: "conll2003-250", 1000: "conll2003-1000", 4000: "conll2003-4000", 14041: "conll2003-all"}


def prepare(row: Row, data: Path, nltk_data: Path, folder: Path) -> tuple[dict[str, Path], Path]:
    """The keywords that name the labelled files, and the raw text. `prism train` leaves labelled texts out of that."""
    folder.mkdir(parents=True, exist_ok=True)
    files = row.files.keywords(data)
    if row.labels is not None:
        examples = read_dataset(files["train_file"]).shuffle(seed=0).select(range(row.labels))
        files["train_file"] = folder / "few.jsonl"
        files["train_file"].write_text("".join(json.dumps(example) + "\n" for example in examples))
    if row.raw == WIKIPEDIA:
        return files, data / row.raw
    if row.raw == REVIEWS:
        reviews = sorted((nltk_data / REVIEWS).glob("*/*.txt"))
        texts = [line.split() for review in reviews for line in review.read_text(encoding="utf-8").splitlines()]
    else:
        source = read_dataset(data / row.raw)
        texts = source["tokens"][:] if "tokens" in source.column_names else map(str.split, source["text"][:])
    (folder / "raw.txt").write_text("".join(" ".join(words) + "\n" for words in texts), encoding="utf-8")
    return files, folder / "raw.txt"


def taught(folder: Path, seed: int, **keywords: Any) -> dict[str, Any]:
    """A run finds the teacher of an earlier one in its folder."""
    output = folder / f"taught-{seed}"
    output.mkdir(exist_ok=True)
    for entry in sorted(folder.glob("*/teacher-*")):
        if not (output / entry.name).exists():
            (output / entry.name).symlink_to(entry.resolve())
    return train_once(output, seed=seed, **keywords)


def timed(folder: Path, **keywords: Any) -> dict[str, Any]:
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in keywords.items()]
    run = trained(folder / "timed", *flags)
    return {"machine": machine(), "seconds": run["seconds"], "cpu_seconds": run["cpu_seconds"]}


def measure(row: Row, data: Path, nltk_data: Path, folder: Path, seeds: int, only: str | None) -> dict[str, Any]:
    files, raw = prepare(row, data, nltk_data, folder)
    if only == "time":
        return {"time": timed(folder, teacher=row.teacher, unlabeled_file=raw, **files)}
    metrics = [f"eval_{row.metric}", f"test_{row.metric}"]
    results: dict[str, Any] = {"metric": row.metric}
    if only != "alone":
        runs = [taught(folder, seed, teacher=row.teacher, unlabeled_file=raw, **files) for seed in range(seeds)]
        teacher = json.loads((folder / "taught-0" / "config.json").read_text())["provenance"]["teacher"]
        results["taught"] = over_seeds(runs, metrics)
        results["teacher"] = {key: teacher[key] for key in ("name", "fitting", "words")}
        results["teacher"][metrics[1]] = round(100 * teacher["metrics"][metrics[1]], 2)
    if only != "taught":
        runs = [train_once(folder / f"alone-{seed}", seed=seed, **files) for seed in range(seeds)]
        results["alone"] = over_seeds(runs, metrics)
    return results


def plot(rows: dict[str, Any]) -> None:
    """Only what has been measured is drawn."""
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(figsize=(6, 3.6), layout="constrained")
    lines = {
        "teacher": ("its teacher", "^:"),
        "taught": ("a taught prism", "o-"),
        "alone": ("a prism alone", "s-"),
    }
    for key, (label, style) in lines.items():
        points = {size: rows[name][key]["test_f1"] for size, name in CURVE.items() if key in rows.get(name, {})}
        axes.plot(list(points), list(points.values()), style, label=label)
    axes.set(xscale="log", xlabel="Labelled sentences of CoNLL-2003", ylabel="Test F1")
    axes.set_xticks(list(CURVE), [f"{size:,}" for size in CURVE])
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    with pyplot.rc_context({"svg.fonttype": "none", "svg.hashsalt": "prism"}):
        figure.savefig(ROOT / "docs" / "learning-curve.svg", metadata={"Date": None})


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("rows", nargs="*", help=f"any of: {', '.join(ROWS)}")
    parser.add_argument("--nltk-data", type=Path, default=Path("~/nltk_data").expanduser())
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", choices=["alone", "taught", "time"])
    parser.add_argument("--plot", action="store_true", help="without rows, only draw what has been measured")
    args = parser.parse_args()

    for name in args.rows or ([] if args.plot else ROWS):
        figures = measure(ROWS[name], args.data, args.nltk_data, args.runs / name, args.seeds, args.only)
        update_row("teachers", name, figures)
    if args.plot:
        plot(saved_rows("teachers"))


if __name__ == "__main__":
    main()
