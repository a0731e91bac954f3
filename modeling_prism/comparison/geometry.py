"""What training did to the space of words: the paper's Figure 1, neighbours, and Figure 3, separation of facets."""

import math
import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import compress
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from safetensors.torch import load_file

from ..core.configuration_word_prism import SETTINGS
from ..core.embeddings import Dme, Prism
from ..core.layers import WordBatch
from ..facets.coverage import nearest_words, word_sources
from ..facets.facet import Facet, has_only_shapes
from ..files.folders import read_json, write_json
from ..model.collapse import collapses
from ..model.models import PrismModel
from ..model.tokenizer import PrismTokenizer
from .results import TaskSummary, best_of
from .trials import METHOD_FILE, Trial, digest_of

_NEIGHBOURS = 6
_CLUSTERED_WORDS, _CLUSTERINGS = 1000, 5
_LEAST_WORDS = 5  # t-SNE needs more points than three times its perplexity
_DRAWN_POINTS = 1200  # t-SNE takes seconds for these, and more would fill the plot
_REVISION = 2  # raise it when the figures change, so that kept ones are drawn again


@dataclass
class Geometry:
    """The figures of one facet set on one task, from the first seed of its best prism and its best DME.

    Attributes:
        neighbours: for each word, its neighbours with their cosines in each facet, in order, and last in the prism.
        words: how many words were clustered.
        panels: each with a `title`, a k-means `score`, and `points`: (facets, words, 2), from 0 to 1.
        untrained: the k-means score after the random rotations that a prism starts from.
        missing: why there are no panels.
    """

    facets: list[str]
    prism: str | None
    neighbours: dict[str, list[dict[str, float]]] = field(default_factory=dict)
    words: int = 0
    panels: list[dict[str, Any]] = field(default_factory=list)
    untrained: float | None = None
    missing: str | None = None


def describe_geometry(summary: TaskSummary, facets: Mapping[str, Facet], words: Sequence[str]) -> list[Geometry]:
    """For each facet set with a prism or a DME. It is kept with their runs, since t-SNE is slow."""
    found = []
    for names in dict.fromkeys(row.variant.facets for row in summary.rows):
        own = [row for row in summary.rows if row.variant.facets == names]
        prisms = [row for row in own if row.variant.method == "prism"]
        prism = best_of(row for row in prisms if row.variant.projection != "none") or best_of(prisms)
        dme = best_of(row for row in own if row.variant.method in ("dme", "cdme"))
        trials = [next(iter(row.runs)) for row in (dme, prism) if row is not None]
        if not trials:
            continue
        models = [(trial.variant.name, trial.fingerprint) for trial in trials]
        key = digest_of([models, words, _REVISION])
        cache = trials[-1].folder / f"figures-{key[:10]}.json"
        geometry = _cached(cache)
        if geometry is None:
            geometry = _describe(trials, [facets[name] for name in names], words)
            write_json(cache, asdict(geometry))
        found.append(geometry)
    return found


def _cached(cache: Path) -> Geometry | None:
    try:
        return Geometry(**read_json(cache))
    except TypeError:
        return None


def _describe(trials: Sequence[Trial], facets: Sequence[Facet], words: Sequence[str]) -> Geometry:
    """The last of `trials` is the prism, if there is one."""
    models = {trial: _rebuild(trial, facets) for trial in trials}
    has_words = [not has_only_shapes(facet) for facet in facets]  # shapes have no neighbours, and are a few points
    facets = list(compress(facets, has_words))
    last = trials[-1]
    model, tokenizer = models[last]
    uses = label_uses(last.task.dataset("train"), tokenizer.tokenize)
    geometry = Geometry([facet.name for facet in facets], prism=None)
    if collapses(model.config):
        geometry.prism = last.variant.name
        spaces = [*facets, model.to_facet(tokenizer)]
        for word in words or telling_words(uses):
            geometry.neighbours[word] = [_other_neighbours(space, word) for space in spaces]

    shared = shared_words(uses, facets, _CLUSTERED_WORDS, fallbacks=bool(tokenizer.fallbacks))
    if len(facets) < 2:
        geometry.missing = "One facet has no others to be told from."
    elif any(facet.lstm is not None for facet in facets):
        geometry.missing = "A contextual facet has no single vector for a word."
    elif len(shared) < _LEAST_WORDS:
        geometry.missing = f"Fewer than {_LEAST_WORDS} words of the training data are known to every facet."
    else:
        stacks = {trial: facet_vectors(*models[trial], shared) for trial in trials}
        shown = {"Before projection": stacks[last][0][has_words]}
        shown |= {f"After: {trial.variant.name}": stacks[trial][1][has_words] for trial in trials}
        geometry.words = len(shared)
        geometry.panels = [
            {"title": title, "score": separation(vectors), "points": _flattened(vectors)}
            for title, vectors in shown.items()
        ]
        method = model.embeddings.method
        if isinstance(method, Prism) and method.projection != "none":
            with torch.random.fork_rng(devices=[]):
                torch.manual_seed(last.seed or 0)
                method.initialise()
            geometry.untrained = separation(facet_vectors(model, tokenizer, shared)[1][has_words])
    return geometry


def _rebuild(trial: Trial, facets: Sequence[Facet]) -> tuple[PrismModel, PrismTokenizer]:
    """A model with the run's meta-embeddings. Its encoder is untrained."""
    assert trial.plan is not None
    tokenizer = PrismTokenizer.from_facets(facets, token_pattern=trial.plan.token_pattern, **trial.plan.tokenizer)
    model = PrismModel.from_facets(facets, tokenizer, **{name: trial.fingerprint[name] for name in SETTINGS})
    model.get_submodule("embeddings.method").load_state_dict(load_file(trial.folder / METHOD_FILE))
    return model.eval(), tokenizer


def _other_neighbours(facet: Facet, word: str) -> dict[str, float]:
    """Without the word in other cases, which is always close and may be its own fallback."""
    found = nearest_words(facet, word, 2 * _NEIGHBOURS)
    others = [other for other in found if other.casefold() != word.casefold()]
    return {other: found[other] for other in others[:_NEIGHBOURS]}


@torch.no_grad()
def facet_vectors(model: PrismModel, tokenizer: PrismTokenizer, words: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """The words' vectors in each facet, (facets, words, width): w_f as the model gets them, and P_f w_f + b_f."""
    inputs = tokenizer([words], is_split_into_words=True, return_tensors="pt")
    ids = inputs["input_ids"]
    batch = WordBatch.from_inputs(ids, torch.ones_like(ids).bool(), None, inputs["piece_ids"], inputs["piece_counts"])
    given = [each[batch.index] for each in model.embeddings.look_up(batch)]
    method = model.embeddings.method
    width = max(each.shape[1] for each in given)
    before = after = torch.stack([torch.nn.functional.pad(each, (0, width - each.shape[1])) for each in given])
    if isinstance(method, Dme):
        after = torch.stack([project(each) for project, each in zip(method.maps, given, strict=True)])
    elif isinstance(method, Prism) and method.projection != "none":
        after = method.stack(given) @ method.matrices.mT + method.bias[:, None]
    return before.numpy(), after.numpy()


def separation(vectors: np.ndarray) -> float:
    """The adjusted mutual information of k-means clusters with the facets: 1 if they are the same, 0 by chance."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.metrics import adjusted_mutual_info_score

    facets, words, width = vectors.shape
    points = vectors.reshape(-1, width)
    owners = np.repeat(np.arange(facets), words)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        found = [KMeans(facets, n_init=3, random_state=seed).fit_predict(points) for seed in range(_CLUSTERINGS)]
    return float(np.mean([adjusted_mutual_info_score(owners, clusters) for clusters in found]))


def _flattened(vectors: np.ndarray) -> list[Any]:
    """The places by t-SNE of evenly spaced words: (facets, words, 2), centred in the unit square."""
    from sklearn.manifold import TSNE

    facets, words, width = vectors.shape
    step = math.ceil(facets * words / _DRAWN_POINTS)
    points = vectors[:, ::step].reshape(-1, width)
    has_principal_axes = width > 1 and points.std(axis=0).any()
    tsne = TSNE(
        perplexity=min(30, (len(points) - 1) / 3),
        init="pca" if has_principal_axes else "random",
        max_iter=500,
        random_state=0,
    )
    flat = tsne.fit_transform(points).astype(np.float64)
    centred = flat - (flat.min(axis=0) + flat.max(axis=0)) / 2
    extent = 2 * np.abs(centred).max() or 1
    places = (0.5 + centred / extent).round(3)
    return list(places.reshape(facets, -1, 2).tolist())


# Which words of the training data the report's figures show.


_TELLING_WORDS = 2
_SHORTEST_TELLING = 4  # letters: shorter English words are mostly function words, with dull neighbours
_SAMPLED_EXAMPLES = 20_000
_CANDIDATES_PER_WORD = 5  # a word may be listed once for each of its labels, and a facet may lack it

LabelUses = Counter[tuple[str, str]]


def label_uses(train: Dataset, tokenize: Callable[[str], list[str]]) -> LabelUses:
    """How often each word occurs with each label, in examples from all over the training data."""
    rows = train[:: math.ceil(len(train) / _SAMPLED_EXAMPLES)]
    uses: LabelUses = Counter()
    if "tokens" in rows:
        for words, tags in zip(rows["tokens"], rows["tags"], strict=True):
            uses.update(zip(words, tags, strict=True))
        return uses
    texts = rows.get("text_pair", rows["text"])  # in entailment, the second text says more about the label
    for text, labels in zip(texts, _label_lists(rows["label"]), strict=True):
        uses.update((word, label) for word in tokenize(text) for label in labels)
    return uses


def _label_lists(answers: Sequence[Any]) -> list[list[str]]:
    """A number is labelled as high or low, and an example without labels as O."""
    if isinstance(answers[0], str):
        return [[label] for label in answers]
    if isinstance(answers[0], list):
        return [labels or ["O"] for labels in answers]
    mean = fmean(answers)
    return [["high" if value > mean else "low"] for value in answers]


def telling_words(uses: LabelUses) -> list[str]:
    """The words that say most about a label, by mutual information, and each about another one."""
    words: Counter[str] = Counter()
    labels: Counter[str] = Counter()
    for (word, label), count in uses.items():
        words[word] += count
        labels[label] += count
    total = words.total()

    def evidence(use: tuple[str, str]) -> tuple[bool, float]:
        word, label = use
        is_content_word = word.isalpha() and (len(word) >= _SHORTEST_TELLING or not word.isascii())
        information = uses[use] * math.log(uses[use] * total / (words[word] * labels[label]))
        return label != "O" and is_content_word, information

    chosen: dict[str, str] = {}
    for word, label in sorted(uses, key=evidence, reverse=True):
        if len(chosen) < _TELLING_WORDS and word not in chosen.values():
            chosen.setdefault(label, word)
    return list(chosen.values())


def shared_words(uses: LabelUses, facets: Sequence[Facet], most: int, *, fallbacks: bool) -> list[str]:
    """The commonest words that every facet knows. Unknown words share one vector, which would be a cluster."""
    commonest = uses.most_common(_CANDIDATES_PER_WORD * most)
    words = list(dict.fromkeys(word for (word, _), _ in commonest))
    unknown = ["missing"] if fallbacks else ["missing", "fallback"]
    for facet in facets:
        is_unknown = np.isin(word_sources(facet, words), unknown)
        words = [word for word, dropped in zip(words, is_unknown, strict=True) if not dropped]
    return words[:most]
