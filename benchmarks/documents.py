"""CoNLL-2003 with `--documents` over three seeds, and what those taggers score when a text comes in another form.

Run: python benchmarks/documents.py --data DATA    (finished runs are skipped when it is started again)
"""

from concurrent.futures import ThreadPoolExecutor
from statistics import fmean
from typing import Any

from accurate import GLOVE, MORE, SEEDS
from common import ONE_THREAD, arguments, save, trained

from modeling_prism import Predictor
from modeling_prism.core.words import LINE_BREAK
from modeling_prism.data.splits import DataSource, load_splits
from modeling_prism.evaluation.scoring import score_splits

OPTIONS = ["--task", "conll2003", "--preset", "accurate-0.1", "--documents", "--hidden-size", "256"]


def without_line_breaks(row: dict[str, list[str]]) -> dict[str, list[str]]:
    kept = [place for place, token in enumerate(row["tokens"]) if token != LINE_BREAK]
    return {name: [values[place] for place in kept] for name, values in row.items()}


def main() -> None:
    args = arguments(__doc__).parse_args()
    source = DataSource(task="conll2003", data_dir=args.data / "conll2003")
    forms = {"sentences": load_splits(source), "one_line": (joined := load_splits(source, documents=True))}
    for split, dataset in joined.present().items():
        setattr(joined, split, dataset.map(without_line_breaks))

    def run(seed: int) -> dict[str, Any]:
        folder, facets = args.runs / f"documents-{seed}", [*MORE, args.data / GLOVE]
        flags = [*OPTIONS, "--data-dir", source.data_dir, "--seed", seed, "--facets", *facets]
        result = trained(folder, *flags, env=ONE_THREAD)
        for form, splits in forms.items():
            scores = score_splits(Predictor(folder, threads=1), splits)
            result |= {f"{form}_{name}": scores[name] for name in ("eval_f1", "test_f1")}
        return result

    with ThreadPoolExecutor(2) as pool:
        runs = dict(zip(SEEDS, pool.map(run, SEEDS), strict=True))
    means = {name: fmean(run[name] for run in runs.values()) for name in runs[1] if name.endswith("_f1")}
    save("documents", {"options": " ".join(OPTIONS), "means": means, "runs": runs})


if __name__ == "__main__":
    main()
