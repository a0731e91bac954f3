"""What each way to refine a facet does: to word similarity, bias, held-out words and CoNLL-2003.

    taskset -c 1 python benchmarks/refine_facets.py --data data --work-dir runs/refine

`--data` holds vectors/, lexicons/, intrinsic/, corpus/ and conll2003/. It also needs WordNet, spaCy's en_core_web_lg,
bert-base-cased and roberta-base. Each step is saved as it ends, and one that is in `--output` is not run again.
"""

import argparse
import gzip
import json
import os
import random
import re
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from modeling_prism import Facet, PrismTokenizer, load_facet
from modeling_prism.core.configuration_prism import label_names
from modeling_prism.data.splits import DataSource, Splits, load_splits
from modeling_prism.evaluation.scoring import score_splits
from modeling_prism.facet_tools.evaluation import evaluate_facet
from modeling_prism.facet_tools.questions import read_questions
from modeling_prism.facet_tools.refinements.debias import bias_subspace
from modeling_prism.facet_tools.refinements.editing import lengths, with_vectors
from modeling_prism.facet_tools.refinements.run import refine
from modeling_prism.facet_tools.training.run import train_facets
from modeling_prism.facet_tools.word_lists import read_groups, read_words
from modeling_prism.facets.knowing import knows
from modeling_prism.inference.predictor import predictor_for
from modeling_prism.inference.torch_engine import TorchEngine
from modeling_prism.training.building import new_model
from modeling_prism.training.fitting import fit
from modeling_prism.training.recipe import Recipe

PAIRS = {"simlex": "EN-SIMLEX-999", "ws353": "EN-WS-353-ALL", "men": "EN-MEN-TR-3k"}
SPACY, TRANSFORMERS = "spacy:en_core_web_lg", ("google-bert/bert-base-cased", "FacebookAI/roberta-base")
HELD_OUT, SENTENCES = 2000, 5  # the even ones chose the settings, and the odd ones are reported
FILLS = ("centroid", "mimick", "charagram", "nonce", "backoff")
MERGES, MERGED_DIM = ("average", "svd", "cca", "prism"), 100

Figures = dict[str, Any]


@dataclass
class Bench:
    data: Path
    work: Path
    wordnet: Path

    @cached_property
    def glove(self) -> Facet:
        return load_facet(self.data / "vectors" / "glove.6B.50d.top100k.txt.gz")

    @property
    def lexicons(self) -> dict[str, Path]:
        folder = self.data / "lexicons" / "retrofitting"
        return {"ppdb": folder / "ppdb-xl.txt.gz", "framenet": folder / "framenet.txt.gz", "wordnet": self.wordnet}

    def written(self, name: str, lines: Callable[[], Sequence[str]]) -> Path:
        if not (path := self.work / name).exists():
            path.with_suffix(".partial").write_text("\n".join(lines()) + "\n", encoding="utf-8")
            path.with_suffix(".partial").replace(path)
        return path

    def saved(self, name: str, make: Callable[[], Facet]) -> Facet:
        if not (self.work / name / "facet.json").exists():
            make().save(self.work / name)
        return load_facet(self.work / name)

    @property
    def articles(self) -> list[str]:
        return gzip.decompress((self.data / "corpus" / "wikipedia.txt.gz").read_bytes()).decode().split("\n\n")

    def similarity(self, facet: Facet, part: slice = slice(None)) -> Figures:
        sets = {key: read_questions(self.data / "intrinsic" / f"{name}.txt.gz") for key, name in PAIRS.items()}
        return {
            key: evaluate_facet(facet, replace(pairs, items=pairs.items[part], scores=pairs.scores[part])).score
            for key, pairs in sets.items()
        }

    def retrofit(self, lexicon: str) -> Figures:
        return self.similarity(refine("retrofit", [self.glove], lexicon=self.lexicons[lexicon]))

    def debias(self, soft: float | None = None, refined: bool = True) -> Figures:
        """Direct bias is the mean absolute cosine with GloVe's gender direction, or with one found `anew`."""
        folder = self.data / "lexicons" / "debiaswe"
        pairs, keep = folder / "definitional_pairs.json.gz", folder / "gender_specific_full.json.gz"
        options = {"soft": soft} if soft else {"keep": keep, "equalize": folder / "equalize_pairs.json.gz"}
        facet = refine("debias", [self.glove], pairs=pairs, **options) if refined else self.glove
        listed, specific = set(self.glove.words), {word.lower() for word in read_words(keep)}
        jobs = [row[0] for row in json.loads(gzip.decompress((folder / "professions.json.gz").read_bytes()))]
        jobs = [job for job in jobs if job in listed]
        neutral = [job for job in jobs if job not in specific]

        gender, anew = (bias_subspace(each, read_groups(pairs))[0] for each in (self.glove, facet))
        vectors, before = unit(facet.embed(neutral)), unit(self.glove.embed(neutral)) @ gender
        nearest = np.argsort(-vectors @ vectors.T, axis=1)[:, 1:11]
        return {
            "neutral_professions": len(neutral),
            "direct_bias": np.abs(vectors @ gender).mean(),
            "direct_bias_anew": np.abs(vectors @ anew).mean(),
            "professions": len(jobs),
            "direct_bias_of_all": np.abs(unit(facet.embed(jobs)) @ gender).mean(),
            "neighbours_tell_old_bias": np.corrcoef(before, before[nearest].mean(axis=1))[0, 1],
            **self.similarity(facet),
        }

    @cached_property
    def held_out(self) -> dict[str, list[str]]:
        """Words from beyond GloVe's first 20,000, each with its first few sentences in the corpus."""

        def choose() -> list[str]:
            found: dict[str, list[str]] = {word: [] for word in self.glove.words[20_000:] if word.isalpha()}
            for article in self.articles:
                for sentence in re.split(r"(?<=[.?!]) |\n", article):
                    for word in found.keys() & sentence.lower().split():
                        found[word].append(sentence)
            chosen = random.Random(0).sample([word for word in found if len(found[word]) >= SENTENCES], HELD_OUT)
            return [json.dumps({word: found[word][:SENTENCES] for word in chosen})]

        return dict(json.loads(self.written("held-out.json", choose).read_bytes()))

    def recover(self, method: str, *others: str, sentences: int = 0, half: int = 1, **options: Any) -> Figures:
        """How near the held-out words land to their true vectors, and at what rank among all of GloVe's."""
        rest = [word for word in self.glove.words if word not in self.held_out]
        facet = without = Facet.from_vectors("glove", rest, self.glove.embed(rest))
        if method in ("mimick", "backoff"):
            options["text"] = self.written("held-out.txt", lambda: list(self.held_out))
        elif method == "nonce":
            lines = list(dict.fromkeys(line for found in self.held_out.values() for line in found[:sentences]))
            options["text"] = self.written(f"contexts-{sentences}.txt", lambda: lines)
        if method in FILLS[1:]:
            facet = refine(method, [without, *others], **options)
        words = list(self.held_out)[half::2]
        true, guessed, centroid = self.glove.embed(words), facet.embed(words), without.embed(words)
        if method == "rare mean":
            guessed = np.tile(without.embed(rest[20_000:]).mean(axis=0), (len(words), 1))
        cosines, distances = (unit(guessed) * unit(true)).sum(axis=1), lengths(guessed - true)
        ranks = 1 + (unit(guessed) @ unit(without.embed(rest)).T > cosines[:, None]).sum(axis=1)
        figures = {"cosine": cosines.mean(), "distance": distances.mean(), "median_rank": np.median(ranks)}
        figures["nearer_than_centroid"] = (distances < lengths(centroid - true)).mean()
        return figures | (self.similarity(facet) if method == "charagram" else {})

    def skip_gram(self, objective: str, share: int) -> Figures:
        """On every `share`th article. The first, third... pairs chose the settings, and `held_out` is the others."""
        corpus = self.written(f"articles-{share}.txt", lambda: ["\n\n".join(self.articles[::share])])
        options: Figures = {"definitions": self.wordnet} if objective == "dict2vec" else {}
        options |= {"objective": objective, "contexts": ["w5"], "dim": 100, "lowercase": True}
        facet = load_facet(train_facets(corpus, self.work / f"{objective}-{share}", **options)["w5"])
        retrofitted = refine("retrofit", [facet], lexicon=self.wordnet)
        figures = {"held_out": self.similarity(facet, slice(1, None, 2)), "retrofitted": self.similarity(retrofitted)}
        return {"tokens": facet.origin["tokens"], **self.similarity(facet), **figures}

    @cached_property
    def conll(self) -> Splits:
        train, validation, test = (self.data / "conll2003" / f"eng.{name}.gz" for name in ("train", "testa", "testb"))
        return load_splits(DataSource(train, validation, test))

    def sentences(self, split: str) -> list[list[str]]:
        return list(self.conll.present()[split]["tokens"][:])

    def conll_text(self, *splits: str) -> Figures:
        """The options that give these splits' sentences, without their labels, as `--text`."""
        lines = [" ".join(words) for split in splits for words in self.sentences(split)]
        return {"text": self.written(f"conll-{'-'.join(splits)}.txt", lambda: lines), "token_pattern": r"\S+"}

    def filled(self, method: str) -> tuple[Facet, Facet | None]:
        """GloVe filled without a look at validation or test text, and with that look where the method needs text."""
        if method == "centroid":
            return self.glove, None
        if method in ("charagram", "backoff"):
            specs = [self.glove, SPACY] if method == "backoff" else [self.glove]
            return self.saved(method, lambda: refine(method, specs)), None
        later = self.conll_text("validation", "test")
        blind = self.saved(method, lambda: refine(method, [self.glove], **self.conll_text("train")))

        def with_later_words() -> Facet:
            more = refine(method, [self.glove], **later)
            added = [word for word, known in zip(more.words, knows(blind, more.words), strict=True) if not known]
            assert blind.word_table is not None
            return Facet(method, word_table=with_vectors(blind.word_table, added, more.embed(added)))

        return blind, self.saved(f"{method}-later", with_later_words)

    def tag(self, facets: list[Facet], seed: int, later: Facet | None = None, **config: Any) -> Figures:
        """`later` has more words, none of them in the training data, so the same trained weights serve it."""
        arguments = {"seed": seed, "num_train_epochs": 4, "disable_tqdm": True, "logging_strategy": "no"}
        recipe = Recipe(facets=facets, preset="fast-0.1", config={"facet_dropout": 0.0, **config}, arguments=arguments)
        with TemporaryDirectory(dir=self.work) as folder:
            fitted = fit(self.conll, recipe, Path(folder))
        model, tokenizer = fitted.model, fitted.tokenizer
        models = {"": (model, tokenizer)}
        if later is not None:
            wider, labels = PrismTokenizer.from_facets([later]), label_names(model.config)
            task = {"kind": "tagging", "problem_type": "token_classification", "labels": labels}
            twin = new_model([later], wider, settings=config, **task).eval()
            twin.load_state_dict(dict(model.named_parameters()), strict=False)
            models["with_test_text_"] = twin, wider
        figures: Figures = {}
        for prefix, (each, its_tokenizer) in models.items():
            scores = score_splits(predictor_for(TorchEngine(each.collapse(), its_tokenizer)), self.conll)
            figures |= {prefix + key: scores[key] for key in ("eval_f1", "test_f1")}
        return figures

    def tag_filled(self, method: str, seed: int) -> Figures:
        facet, later = self.filled(method)
        words = [word for sentence in self.sentences("test") for word in sentence]
        figures = {"unknown_test_tokens": 1 - knows(facet, words).mean()}
        return figures | self.tag([facet], seed, later, embedding_dim=facet.dim)

    def tag_merged(self, method: str, seed: int) -> Figures:
        facets = [self.glove, *map(load_facet, TRANSFORMERS)]
        if method in ("svd", "cca"):  # an average of one facet is that facet, so nothing is learned on top of the merge
            facets, method = [self.saved(method, lambda: refine(method, facets, dim=MERGED_DIM))], "average"
        return self.tag(facets, seed, method=method, embedding_dim=MERGED_DIM)

    def steps(self, seeds: Sequence[int]) -> dict[str, Callable[[], Figures]]:
        steps: dict[str, Callable[[], Figures]] = {
            "glove": partial(self.debias, refined=False),
            **{f"retrofit {name}": partial(self.retrofit, name) for name in self.lexicons},
            "debias hard": self.debias,
            **{f"debias soft {weight}": partial(self.debias, weight) for weight in (0.1, 1, 10)},
            **{f"recover {name}": partial(self.recover, name) for name in ("centroid", "rare mean", *FILLS[1:3])},
            "recover charagram ppdb": partial(self.recover, "charagram", lexicon=self.lexicons["ppdb"]),
            **{f"recover nonce {n}": partial(self.recover, "nonce", sentences=n) for n in (2, SENTENCES)},
            "recover backoff spacy": partial(self.recover, "backoff", SPACY),
            "recover backoff bert": partial(self.recover, "backoff", TRANSFORMERS[0]),
            **{name: partial(self.skip_gram, name, 4) for name in ("sgns", "dict2vec")},
        }
        for seed in seeds:
            steps |= {f"conll {name} {seed}": partial(self.tag_filled, name, seed) for name in FILLS}
            steps |= {f"conll {name} {seed}": partial(self.tag_merged, name, seed) for name in MERGES}
        return steps


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / lengths(vectors)


def targets(steps: dict[str, Figures]) -> dict[str, bool]:
    glove, hard, centroid = steps["glove"], steps["debias hard"], steps["recover centroid"]
    found = {
        "retrofit raises SimLex by 0.10": steps["retrofit ppdb"]["simlex"] - glove["simlex"] >= 0.10,
        "hard debiasing cuts direct bias by 90%": hard["direct_bias"] <= 0.1 * glove["direct_bias"],
        "and moves similarity by under 0.01": all(abs(hard[key] - glove[key]) < 0.01 for key in PAIRS),
        "dict2vec beats skip-gram": all(steps["dict2vec"][key] > steps["sgns"][key] for key in PAIRS),
    }
    for name, step in steps.items():
        if name.startswith("recover") and name.split()[1] in FILLS[1:]:
            nearer = step["distance"] < centroid["distance"] and step["cosine"] > centroid["cosine"]
            found[f"{name}: nearer than the centroid"] = nearer
    return found


def conll_means(steps: dict[str, Figures]) -> dict[str, Figures]:
    means = {}
    for name in (*FILLS, *MERGES):
        if runs := [step for key, step in steps.items() if key.startswith(f"conll {name} ")]:
            means[name] = {"seeds": len(runs)} | {key: round(fmean(run[key] for run in runs), 4) for key in runs[0]}
    return means


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work-dir", type=Path, required=True)
    parser.add_argument("--wordnet", type=Path, default=Path("/usr/share/wordnet"))
    parser.add_argument("--seeds", type=int, nargs="*", default=[1, 2, 3])
    parser.add_argument("--only", default="", metavar="REGEX", help="run only the steps whose names match")
    parser.add_argument("--output", type=Path, default=Path(__file__).parent / "results" / "refine_facets.json")
    args = parser.parse_args()
    args.work_dir.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    cpu = next(line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name"))
    results: Figures = {
        "machine": {"cpu": cpu.partition(": ")[2], "cores": os.cpu_count(), "cores_used": len(os.sched_getaffinity(0))},
        "versions": {name: version(name) for name in ("numpy", "scipy", "torch", "transformers")},
    }
    done = json.loads(args.output.read_bytes())["steps"] if args.output.exists() else {}
    steps = Bench(args.data, args.work_dir, args.wordnet).steps(args.seeds)
    for name, step in steps.items():
        if name in done or not re.search(args.only, name):
            continue
        started = time.process_time()
        figures = step() | {"cpu_seconds": round(time.process_time() - started, 1)}
        done[name] = json.loads(json.dumps(figures, default=float), parse_float=lambda text: round(float(text), 4))
        print(name, done[name], file=sys.stderr, flush=True)
        if all(key in done for key in steps if not key.startswith("conll")):
            results["targets"] = targets(done)
        text = json.dumps(results | {"conll": conll_means(done), "steps": done}, indent=2)
        args.output.with_suffix(".partial").write_text(text + "\n")
        args.output.with_suffix(".partial").replace(args.output)
    print(args.output)


if __name__ == "__main__":
    main()
