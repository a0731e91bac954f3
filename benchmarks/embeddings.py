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
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import Mock, patch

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
from modeling_prism.training.defaults.facets import ENGLISH_FACETS
from modeling_prism.training.fitting import fit, resolved_settings
from modeling_prism.training.recipe import Recipe

EVERY = 16  # the corpus is every sixteenth article
SENTENCES, VALIDATION_SENTENCES = 1000, 200
NOISE_SEEDS = 3  # for the tagger without an added facet, whose spread says what a gain must exceed
BASELINES = ("w2", "deps", "cbow")  # for their similarity only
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
    """On each file's second, fourth... pairs. The others are for choosing settings."""
    facet, found = load_facet(folder), {}
    for key, name in PAIRS.items():
        pairs = read_questions(intrinsic / f"{name}.txt.gz")
        found[key] = evaluate_facet(facet, replace(pairs, items=pairs.items[1::2], scores=pairs.scores[1::2]))
    return {
        "score": round(float(np.mean([each.score for each in found.values()])), 3),
        **{key: round(each.score, 3) for key, each in found.items()},
        "coverage": round(sum(each.covered for each in found.values()) / sum(each.total for each in found.values()), 3),
    }


def train(name: str, work: Path, data: Path, corpora: Path) -> dict[str, Any]:
    options = {"lowercase": True, "min_count": checks.MIN_COUNT, "dim": 50} | SYSTEMS[name]
    for key in options.keys() & {"translations", "edges"}:
        options[key] = corpora / options[key]
    shutil.rmtree(work / name, ignore_errors=True)  # a resumed run would look faster than it is
    spy = Mock(wraps=minibatches.minimize)  # two checks need the module that was trained, which no facet holds
    with patch.object(char_lm, "minimize", spy), patch.object(context_selection, "minimize", spy):
        started = time.process_time()
        folders = train_facets(work / "corpus.txt", work / name, **options)
        seconds = time.process_time() - started
    if spy.called:
        module, _, _, job = spy.call_args.args
        torch.save((module, job), work / name / checks.MODULE_FILE)
    first = next(iter(folders.values()))
    origin = load_facet(first).origin
    return {
        "cpu_seconds": round(seconds, 1),
        "tokens": origin["tokens"],
        "dim": origin["training"]["dim"],
        "epochs": origin["training"]["epochs"],
        "facets": list(folders),
        "similarity": similarity(first, data / "intrinsic"),
    }


def check(name: str, facet: str, work: Path, corpora: Path) -> dict[str, Any]:
    with TemporaryDirectory(dir=work) as scratch:
        texts = work / "corpus.txt", work / "held-out.txt"
        return CHECKS[name](checks.Trained(work / name / facet, *texts, corpora / "wordnet", Path(scratch)))


@cache
def conll(data: Path) -> Splits:
    splits = load_splits(DataSource(*(data / "conll2003" / f"eng.{name}.gz" for name in ("train", "testa", "testb"))))
    train = splits.train.shuffle(seed=0).select(range(SENTENCES))
    return replace(
        splits, train=train, validation=splits.validation.shuffle(seed=0).select(range(VALIDATION_SENTENCES))
    )


@cache
def usual_facets() -> list[Facet]:
    return list(map(load_facet, ENGLISH_FACETS))


def tagger_f1(added: list[Path], seed: int, data: Path, work: Path) -> float:
    """On the whole test set, with the default facets and these."""
    settings = {"seed": seed, "disable_tqdm": True, "logging_strategy": "no"}
    recipe = Recipe(facets=[*usual_facets(), *map(load_facet, added)], arguments=settings)
    with TemporaryDirectory(dir=work) as folder:
        fitted = fit(conll(data), recipe, Path(folder))
    predictor = predictor_for(TorchEngine(fitted.model, fitted.tokenizer))
    return round(100 * score_splits(predictor, replace(conll(data), validation=None))["test_f1"], 2)


def kept(record: Path, compute: Callable[..., Any], *given: Any) -> Any:
    if not record.exists():
        started = time.process_time()
        write_json(record, compute(*given))
        print(f"{record.stem}, {time.process_time() - started:.0f} s:", json.dumps(read_json(record)), flush=True)
    return read_json(record)


def write_corpora(data: Path, work: Path) -> None:
    articles = gzip.decompress((data / "corpus" / "wikipedia.txt.gz").read_bytes()).split(b"\n\n")
    (work / "corpus.txt").write_bytes(b"\n\n".join(articles[::EVERY]))
    (work / "held-out.txt").write_bytes(b"\n\n".join(articles[EVERY // 2 :: EVERY]))


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--nltk-data", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=1, help="for the tagger with each facet")
    args = parser.parse_args()
    torch.set_num_threads(1)
    threadpool_limits(1)
    work, corpora = args.runs / "embeddings", args.nltk_data / "corpora"
    work.mkdir(parents=True, exist_ok=True)
    write_corpora(args.data, work)

    systems = {}
    for name in SYSTEMS:
        systems[name] = kept(work / f"{name}.json", train, name, work, args.data, corpora)
        if name in CHECKS:
            facet = systems[name]["facets"][0]
            systems[name]["check"] = kept(work / f"{name} check.json", check, name, facet, work, corpora)

    def taggers(title: str, added: list[Path], seeds: int) -> list[float]:
        records = [work / f"tagger, {title}, seed {seed}.json" for seed in range(seeds)]
        return [kept(record, tagger_f1, added, seed, args.data, work) for seed, record in enumerate(records)]

    scores = {"none": taggers("none", [], max(args.seeds, NOISE_SEEDS))}
    for name in SYSTEMS:
        if name not in BASELINES:
            for facet in systems[name]["facets"]:
                scores[f"{name}/{facet}"] = taggers(f"{name} {facet}", [work / name / facet], args.seeds)
    tagger = {
        "sentences": SENTENCES,
        "validation_sentences": VALIDATION_SENTENCES,
        "facets": ENGLISH_FACETS,
        "settings": resolved_settings(conll(args.data), Recipe()),
        "test_f1": scores,
    }
    save("embeddings", {"systems": systems, "tagger": tagger})


if __name__ == "__main__":
    main()
