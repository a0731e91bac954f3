"""What `--teacher` gives: a prism alone, a taught prism and its teacher.

Run: python benchmarks/teachers.py --data DATA --nltk-data NLTK [ROW ...]    (finished runs and stages are skipped)

The labelled examples are drawn at random from the training split, and its other texts are the raw text. One teacher
serves all of a row's seeds. The rows with all labels take a public teacher that was fine-tuned on those labels, and
NLTK's Reuters news of 1987 (CoNLL-2003) or its whole film reviews (SST-2). Those that end in `tuned` also have flags,
and need spaCy's en_core_web_lg.

`--only time` times the whole command on all cores, with nothing done before, so run it first and alone.
With the rows of CoNLL-2003, `--plot` draws docs/learning-curve.svg, and needs matplotlib.
"""

import html
import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from common import GLOVE, ROOT, arguments, machine, saved_rows, trained, update_row
from seeds import Files, over_seeds, train_once

from modeling_prism import read_dataset
from modeling_prism.training.defaults import ENGLISH_FACETS

CONLL = Files("conll2003/eng.train.gz", "conll2003/eng.testa.gz", "conll2003/eng.testb.gz")
NCBI = Files("ncbi/train.tsv.gz", "ncbi/dev.tsv.gz", "ncbi/test.tsv.gz")
CHINESE = Files("uner-chinese/train.iob2.gz", "uner-chinese/dev.iob2.gz", "uner-chinese/test.iob2.gz")
EWT = Files(*(f"ud-ewt/en_ewt-ud-{split}.conllu.gz" for split in ("train", "dev", "test")))
BANKING = Files("banking77/train-10-a-class.csv.gz", None, "banking77/test.csv.gz")
SST2 = Files("sst2/sentiment-train.gz", "sst2/sentiment-dev.gz", "sst2/sentiment-test.gz")
NEWS = "corpora/reuters"  # Reuters-21578, nine years older than CoNLL-2003's stories
REVIEWS = "corpora/movie_reviews"  # Pang and Lee (2004). Not sentence_polarity, which holds SST's test sentences
NER_TEACHER, SST2_TEACHER = "dslim/bert-base-NER", "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
MORE_FACETS = ["spacy:en_core_web_lg", *ENGLISH_FACETS]


class Row(NamedTuple):
    """
    Attributes:
        labels: the number of training examples to keep.
        raw: a corpus of NLTK's, or labelled data for its texts.
        limit: the budget of raw words, if it is not the default.
        flags: more keywords of `train`, for the prism alone too.
    """

    files: Files
    labels: int | None
    raw: str
    metric: str = "f1"
    teacher: str = "auto"
    limit: int | None = None
    flags: dict[str, Any] = {}  # noqa: RUF012 - never changed


ROWS = {
    "conll2003-1000": Row(CONLL, 1000, CONLL.train),
    "banking77-10-a-class": Row(BANKING, None, "banking77/train.csv.gz", "accuracy"),
    "ncbi-500": Row(NCBI, 500, NCBI.train),
    "chinese-500": Row(CHINESE, 500, CHINESE.train),
    "ud-ewt-500": Row(EWT, 500, EWT.train, "accuracy"),
    "conll2003-250": Row(CONLL, 250, CONLL.train),
    "conll2003-4000": Row(CONLL, 4000, CONLL.train),
    "conll2003-all": Row(CONLL, None, NEWS, teacher=NER_TEACHER),
    "sst2-all": Row(SST2, None, REVIEWS, "accuracy", SST2_TEACHER),
    "conll2003-tuned": Row(
        CONLL,
        None,
        NEWS,
        teacher=NER_TEACHER,
        flags={
            "facets": [*MORE_FACETS, GLOVE, "word-shapes", "word-clusters"],
            "hidden_size": 384,
            "num_train_epochs": 16,
            "weight_decay": 0.3,
            "learning_rate": 4e-3,
        },
    ),
    "sst2-tuned": Row(
        SST2,
        None,
        REVIEWS,
        "accuracy",
        SST2_TEACHER,
        limit=2_000_000,
        flags={"facets": MORE_FACETS, "num_train_epochs": 5},
    ),
}
CURVE = {250: "conll2003-250", 1000: "conll2003-1000", 4000: "conll2003-4000", 14041: "conll2003-all"}


def prepare(row: Row, data: Path, folder: Path) -> dict[str, Any]:
    """The keywords of `train` for a prism alone."""
    keywords = row.files.keywords(data) | row.flags
    if "facets" in keywords:
        keywords["facets"] = [data / facet if facet == GLOVE else facet for facet in keywords["facets"]]
    if row.labels is not None:
        examples = read_dataset(keywords["train_file"]).shuffle(seed=0).select(range(row.labels))
        keywords["train_file"] = folder / "few.jsonl"
        keywords["train_file"].write_text("".join(json.dumps(example) + "\n" for example in examples))
    return keywords


def paragraphs(story: str) -> list[str]:
    """A Reuters story's headline and paragraphs, which are mostly one sentence each."""
    story = re.sub("[<>]", "", html.unescape(story))  # they mark companies
    headline, _, body = story.partition("\n")
    return [headline, *re.split(r"\n {6}", body)]  # other lines are indented less


def raw_texts(name: str, data: Path, nltk_data: Path) -> list[list[str]]:
    """Each text's words. `prism train` leaves out those that are labelled."""
    if name == REVIEWS:
        reviews = sorted((nltk_data / REVIEWS).glob("*/*.txt"))
        return [line.split() for review in reviews for line in review.read_text(encoding="utf-8").splitlines()]
    if name == NEWS:
        stories = sorted((nltk_data / NEWS).glob("*/*"))
        return [part.split() for story in stories for part in paragraphs(story.read_text(encoding="latin-1"))]
    source = read_dataset(data / name)
    return source["tokens"][:] if "tokens" in source.column_names else list(map(str.split, source["text"][:]))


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
    folder.mkdir(parents=True, exist_ok=True)
    keywords, raw_file = prepare(row, data, folder), folder / "raw.txt"
    raw_file.write_text("".join(" ".join(words) + "\n" for words in raw_texts(row.raw, data, nltk_data)), "utf-8")
    raw = raw_file if row.limit is None else f"{raw_file},limit={row.limit}"
    if only == "time":
        return {"time": timed(folder, teacher=row.teacher, unlabeled_file=raw, **keywords)}
    metrics = [f"eval_{row.metric}", f"test_{row.metric}"]
    results: dict[str, Any] = {"metric": row.metric}
    if only != "alone":
        runs = [taught(folder, seed, teacher=row.teacher, unlabeled_file=raw, **keywords) for seed in range(seeds)]
        teacher = json.loads((folder / "taught-0" / "config.json").read_text())["provenance"]["teacher"]
        results["taught"] = over_seeds(runs, metrics)
        results["teacher"] = {key: teacher[key] for key in ("name", "fitting", "words")}
        results["teacher"][metrics[1]] = round(100 * teacher["metrics"][metrics[1]], 2)
    if only != "taught":
        runs = [train_once(folder / f"alone-{seed}", seed=seed, **keywords) for seed in range(seeds)]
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
