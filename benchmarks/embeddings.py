"""Every kind of embedding on one small corpus: its cost, its word similarity, and what it adds to the default tagger.

    python benchmarks/embeddings.py --data data --nltk-data ~/nltk_data

`--data` holds corpus/wikipedia.txt.gz, intrinsic/ and conll2003/, and `--nltk-data` has wordnet and comtrans unpacked.
A cost is the process's CPU-seconds on one thread, from reading the text to the saved facet. Finished steps are kept.
"""

import gzip
import json
import shutil
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import embedding_checks as checks
import numpy as np
import torch
from common import arguments, save
from threadpoolctl import threadpool_limits
from train_facets import PAIRS

from modeling_prism import Facet, load_facet
from modeling_prism.data.splits import DataSource, Splits, load_splits
from modeling_prism.evaluation.scoring import score_splits
from modeling_prism.facet_tools.evaluation import evaluate_facet
from modeling_prism.facet_tools.questions import read_questions
from modeling_prism.facet_tools.training import char_lm, context_selection, minibatches
from modeling_prism.facet_tools.training.run import train_facets
from modeling_prism.files.workspace import read_json, write_json
from modeling_prism.inference.predictor import predictor_for
from modeling_prism.inference.torch_engine import TorchEngine
from modeling_prism.training.fitting import fit
from modeling_prism.training.presets import default_facets
from modeling_prism.training.recipe import Recipe

EVERY = 16  # the corpus is every sixteenth article
SENTENCES, VALIDATION_SENTENCES = 1000, 200
SYSTEMS: dict[str, dict[str, Any]] = {
    "w2": {"contexts": ["w2"]},
    "substitutes": {"contexts": ["substitutes"]},
    "cbow": {"objective": "cbow", "contexts": ["w5"]},
    "bernoulli": {"objective": "bernoulli", "epochs": 3},
    "poisson": {"objective": "poisson", "epochs": 3},
    "gaussian": {"objective": "gaussian", "epochs": 3},
    "gaussian-mixture": {"objective": "gaussian-mixture", "epochs": 3},
    "char-lm": {"objective": "char-lm", "epochs": 1, "dim": 100},
    "cove": {"objective": "cove", "epochs": 1, "dim": 100, "translations": "comtrans/alignment-de-en.txt"},
    "context-selection": {"objective": "context-selection"},
    "poincare": {"objective": "poincare", "epochs": 10, "dim": 10, "edges": "wordnet"},
    "deps": {"contexts": ["deps"]},
}
CHECKS = {
    "context-selection": checks.context_selection,
    "gaussian": checks.gaussian,
    "gaussian-mixture": checks.gaussian_mixture,
    "char-lm": checks.language_model,
    "poincare": checks.mammals,
}


def similarity(folder: Path, intrinsic: Path) -> dict[str, Any]:
    """On each file's second, fourth... pairs. Settings were chosen on the others."""
    facet, found = load_facet(folder), {}
    for key, name in PAIRS.items():
        pairs = read_questions(intrinsic / f"{name}.txt.gz")
        found[key] = evaluate_facet(facet, replace(pairs, items=pairs.items[1::2], scores=pairs.scores[1::2]))
    return {
        "score": round(float(np.mean([each.score for each in found.values()])), 3),
        **{key: round(each.score, 3) for key, each in found.items()},
        "coverage": round(sum(each.covered for each in found.values()) / sum(each.total for each in found.values()), 3),
    }


def measure(name: str, work: Path, data: Path, corpora: Path) -> dict[str, Any]:
    options = {"lowercase": True, "min_count": checks.MIN_COUNT, "dim": 50} | SYSTEMS[name]
    options |= {key: corpora / options[key] for key in ("translations", "edges") if key in options}
    shutil.rmtree(work / name, ignore_errors=True)  # a resumed run would look faster than it is
    with ExitStack() as stack:  # two checks need the module that was trained, which no facet holds
        spies = [patch.object(each, "minimize", wraps=minibatches.minimize) for each in (char_lm, context_selection)]
        spies = list(map(stack.enter_context, spies))
        started = time.process_time()
        folders = train_facets(work / "corpus.txt", work / name, **options)
        seconds = time.process_time() - started
    module, _, _, job = next((spy.call_args.args for spy in spies if spy.called), [None] * 4)
    folder = next(iter(folders.values()))
    origin = load_facet(folder).origin
    result = {"cpu_seconds": round(seconds, 1), "tokens": origin["tokens"], "facets": list(folders)}
    result |= {key: origin["training"][key] for key in ("dim", "epochs")}
    result["similarity"] = similarity(folder, data / "intrinsic")
    if name in CHECKS:
        with TemporaryDirectory(dir=work) as scratch:
            texts = work / "corpus.txt", work / "held-out.txt"
            result["check"] = CHECKS[name](
                checks.Trained(folder, module, job, *texts, corpora / "wordnet", Path(scratch))
            )
    return result


@cache
def conll(data: Path) -> Splits:
    splits = load_splits(DataSource(*(data / "conll2003" / f"eng.{name}.gz" for name in ("train", "testa", "testb"))))
    train = splits.train.shuffle(seed=0).select(range(SENTENCES))
    return replace(
        splits, train=train, validation=splits.validation.shuffle(seed=0).select(range(VALIDATION_SENTENCES))
    )


@cache
def usual_facets() -> list[Facet]:
    return list(map(load_facet, default_facets("tagging")))


def tagger_f1(added: list[Path], seed: int, epochs: int, data: Path, work: Path) -> float:
    """On the whole test set, with the default facets and these."""
    settings = {"seed": seed, "num_train_epochs": epochs, "disable_tqdm": True, "logging_strategy": "no"}
    recipe = Recipe(facets=[*usual_facets(), *map(load_facet, added)], arguments=settings)
    with TemporaryDirectory(dir=work) as folder:
        fitted = fit(conll(data), recipe, Path(folder))
    predictor = predictor_for(TorchEngine(fitted.model.eval(), fitted.tokenizer))
    return round(100 * score_splits(predictor, conll(data))["test_f1"], 2)


def kept(record: Path, compute: Callable[..., Any], *given: Any) -> Any:
    if not record.exists():
        write_json(record, compute(*given))
        print(record.stem, json.dumps(read_json(record)), flush=True)
    return read_json(record)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--nltk-data", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=2, help="for each tagger")
    parser.add_argument("--epochs", type=int, default=10, help="for each tagger; by default `prism train` would run 30")
    args = parser.parse_args()
    torch.set_num_threads(1)
    threadpool_limits(1)
    work = args.runs / "embeddings"
    work.mkdir(parents=True, exist_ok=True)
    articles = gzip.decompress((args.data / "corpus" / "wikipedia.txt.gz").read_bytes()).split(b"\n\n")
    (work / "corpus.txt").write_bytes(b"\n\n".join(articles[::EVERY]))
    (work / "held-out.txt").write_bytes(b"\n\n".join(articles[EVERY // 2 :: EVERY]))

    corpora = args.nltk_data / "corpora"
    systems = {name: kept(work / f"{name}.json", measure, name, work, args.data, corpora) for name in SYSTEMS}
    rows = {"none": []} | {
        f"{name}/{each}": [work / name / each] for name in SYSTEMS for each in systems[name]["facets"]
    }
    scores: dict[str, list[float]] = {row: [] for row in rows}
    for seed in range(args.seeds):
        for row, added in rows.items():
            record = work / f"tagger {row.replace('/', ' ')}, {args.epochs} epochs, seed {seed}.json"
            scores[row].append(kept(record, tagger_f1, added, seed, args.epochs, args.data, work))
    tagger = {"sentences": SENTENCES, "epochs": args.epochs, "facets": default_facets("tagging"), "test_f1": scores}
    save("embeddings", {"systems": systems, "tagger": tagger})


if __name__ == "__main__":
    main()
