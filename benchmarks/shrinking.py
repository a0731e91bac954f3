"""What `prism export --dtype pq` costs in score and in speed, and how small it makes models of several kinds.

Run: python benchmarks/shrinking.py --data DATA --nltk-data NLTK [ROW ...]    (finished runs are skipped)

With `--time`, it only times the first seed's model and its export under the native engine, which take turns.
"""

import time
from pathlib import Path
from typing import Any, NamedTuple

from common import arguments, update_row
from seeds import Files, over_seeds, train_once

from modeling_prism import Predictor
from modeling_prism.data.splits import DataSource
from modeling_prism.evaluation.scoring import gold_labels, inputs_of, load_held_out, predict_dataset
from modeling_prism.export.formats import export_model
from modeling_prism.files.folders import folder_size
from modeling_prism.training.defaults import ENGLISH_FACETS

CONLL = Files(*(f"conll2003/eng.{part}.gz" for part in ("train", "testa", "testb")))
CHINESE = Files(*(f"uner-chinese/{part}.iob2.gz" for part in ("train", "dev", "test")))
SEEDS, ROUNDS = 3, 7
WITH_SPACY = [*ENGLISH_FACETS, "word-shapes", "word-clusters", "en_core_web_lg"]


class Row(NamedTuple):
    files: Files
    facets: list[str] | None = None
    max_vocab: int | None = None
    metric: str = "f1"
    in_nltk: bool = False


ROWS = {
    "conll2003": Row(CONLL),
    "conll2003-spacy": Row(CONLL, WITH_SPACY, max_vocab=350_000),  # about the most that fit 50 MB
    "chinese": Row(CHINESE),
    "spanish": Row(Files(*(f"corpora/conll2002/esp.{part}" for part in ("train", "testa", "testb"))), in_nltk=True),
    "banking77": Row(Files("banking77/train.csv.gz", None, "banking77/test.csv.gz"), metric="accuracy"),
}


def held_out(predictor: Predictor, file: Path) -> Any:
    return load_held_out(predictor, DataSource(test_file=file))[0].test


def scores(model: Path, files: dict[str, Path], metric: str) -> dict[str, float]:
    predictor = Predictor(model, threads=1)
    found = {}
    for name, file in files.items():
        if name != "train_file":
            dataset = held_out(predictor, file)
            scored = predictor.task.score(predict_dataset(predictor, dataset), gold_labels(dataset))
            found[name.removesuffix("_file")] = scored.metrics[metric]
    return found


def measure(name: str, files: dict[str, Path], runs: Path) -> dict[str, Any]:
    row, results = ROWS[name], []
    for seed in range(SEEDS):
        model, small = runs / f"{name}-{seed}", runs / f"{name}-{seed}-pq"
        training_files = {split: file for split, file in files.items() if split != "test_file"}
        run = train_once(model, seed=seed, facets=row.facets, **training_files)
        export_model(model, small, form="transformers", dtype="pq", max_vocab=row.max_vocab, overwrite=True)
        found = scores(model, files, row.metric)
        found |= {f"pq_{split}": score for split, score in scores(small, files, row.metric).items()}
        results.append(run | found)

    as_onnx = runs / f"{name}-pq-onnx"
    export_model(small, as_onnx, form="onnx", overwrite=True)
    folders = {"float32": model, "pq": small, "pq_onnx": as_onnx}
    sizes = {form: round(folder_size(folder) / 1e6, 1) for form, folder in folders.items()}
    return {"megabytes": sizes, **over_seeds(results, list(found))}


def speed_ratio(model: Path, small: Path, test_file: Path) -> float:
    """The export's words a second over the model's. Each round starts with nothing cached, and the best one counts."""
    texts = inputs_of(held_out(Predictor(model), test_file))
    best = dict.fromkeys((model, small), float("inf"))
    for folder in [model, small] * ROUNDS:
        predictor = Predictor(folder, engine="native", threads=1)
        started = time.perf_counter()
        predictor(texts)
        best[folder] = min(best[folder], time.perf_counter() - started)
    return round(best[model] / best[small], 2)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("names", nargs="*", default=list(ROWS), help=f"any of: {', '.join(ROWS)}")
    parser.add_argument("--nltk-data", type=Path, default=Path("~/nltk_data").expanduser())
    parser.add_argument("--time", action="store_true")
    args = parser.parse_args()

    for name in args.names:
        files = ROWS[name].files.keywords(args.nltk_data if ROWS[name].in_nltk else args.data)
        if args.time:
            ratio = speed_ratio(args.runs / f"{name}-0", args.runs / f"{name}-0-pq", files["test_file"])
            update_row("shrinking", name, {"speed_ratio": ratio})
        else:
            update_row("shrinking", name, measure(name, files, args.runs))


if __name__ == "__main__":
    main()
