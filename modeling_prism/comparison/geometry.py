"""What training did to the space of words: the paper's Figure 1, neighbours, and Figure 3, separation of facets."""

import math
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from statistics import fmean
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from sklearn.cluster import KMeans
from sklearn.manifold import TSNE
from sklearn.metrics import adjusted_mutual_info_score

from ..core.configuration_word_prism import SETTINGS
from ..core.embeddings import Dme, Prism
from ..core.layers import WordBatch
from ..facets.coverage import nearest_words, word_sources
from ..facets.facet import Facet, has_only_shapes
from ..model.collapse import collapses
from ..model.models import PrismModel
from ..model.tokenizer import PrismTokenizer
from .results import TaskSummary, best_of
from .trials import METHOD_FILE, Trial

_NEIGHBOURS = 6
_COUNTED_WORDS = 500_000  # of the training data, among which the commonest are found
_CANDIDATES = 5000  # of those, since a facet may lack some
_CLUSTERED_WORDS, _CLUSTERINGS = 1000, 5
_LEAST_WORDS = 5  # t-SNE needs more points than three times its perplexity
_DRAWN_POINTS = 1200  # t-SNE takes seconds for these, and more would fill the plot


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
    prism: str
    neighbours: dict[str, list[dict[str, float]]] = field(default_factory=dict)
    words: int = 0
    panels: list[dict[str, Any]] = field(default_factory=list)
    untrained: float | None = None
    missing: str | None = None


def describe_geometry(summary: TaskSummary, facets: Mapping[str, Facet], words: Sequence[str]) -> list[Geometry]:
    """The figures of each facet set that has a prism or a DME."""
    found = []
    for names in dict.fromkeys(row.variant.facets for row in summary.rows):
        own = [row for row in summary.rows if row.variant.facets == names]
        prisms = [row for row in own if row.variant.method == "prism"]
        prism = best_of(row for row in prisms if row.variant.projection != "none") or best_of(prisms)
        dme = best_of(row for row in own if row.variant.method in ("dme", "cdme"))
        trials = [next(iter(row.runs)) for row in (dme, prism) if row]
        if trials:
            found.append(_describe(trials, [facets[name] for name in names], words))
    return found


def _describe(trials: Sequence[Trial], facets: Sequence[Facet], words: Sequence[str]) -> Geometry:
    """The last of `trials` is the prism, if there is one."""
    last = trials[-1]
    models = {trial.variant.name: _rebuild(trial, facets) for trial in trials}
    model, tokenizer = models[last.variant.name]
    drawn = [not has_only_shapes(facet) for facet in facets]  # shapes have no neighbours, and are a few points
    facets = list(compress(facets, drawn))
    geometry = Geometry([facet.name for facet in facets], last.variant.name)
    _, text = last.task.first_words("train", _COUNTED_WORDS)
    common = [word for word, _ in Counter(text).most_common(_CANDIDATES)]
    if collapses(model.config):
        spaces = [*facets, model.to_facet(tokenizer)]
        for word in words or content_words(common):
            geometry.neighbours[word] = [_other_neighbours(space, word) for space in spaces]

    shared = shared_words(common, facets, fallbacks=bool(tokenizer.fallbacks))[:_CLUSTERED_WORDS]
    if len(facets) < 2:
        geometry.missing = "One facet has no others to be told from."
    elif any(facet.lstm for facet in facets):
        geometry.missing = "A contextual facet has no single vector for a word."
    elif len(shared) < _LEAST_WORDS:
        geometry.missing = f"Fewer than {_LEAST_WORDS} words of the training data are known to every facet."
    if geometry.missing:
        return geometry

    shown = {"Before projection": facet_vectors(model, tokenizer, shared, projected=False)}
    shown |= {f"After: {name}": facet_vectors(*pair, shared) for name, pair in models.items()}
    for title, vectors in shown.items():
        geometry.panels.append({"title": title, "score": separation(vectors[drawn]), "points": _places(vectors[drawn])})
    geometry.words = len(shared)
    method = model.embeddings.method
    if isinstance(method, Prism) and method.projection != "none":
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(last.seed or 0)
            method.initialise()
        geometry.untrained = separation(facet_vectors(model, tokenizer, shared)[drawn])
    return geometry


def _rebuild(trial: Trial, facets: Sequence[Facet]) -> tuple[PrismModel, PrismTokenizer]:
    """A model with the run's meta-embeddings. Its encoder is untrained."""
    assert trial.plan is not None
    tokenizer = PrismTokenizer.from_facets(facets, token_pattern=trial.plan.token_pattern, **trial.plan.tokenizer)
    model = PrismModel.from_facets(facets, tokenizer, **{name: trial.fingerprint[name] for name in SETTINGS})
    model.get_submodule("embeddings.method").load_state_dict(load_file(trial.folder / METHOD_FILE))
    return model.eval(), tokenizer


def content_words(common: list[str]) -> list[str]:
    """The two longest of the hundred commonest words. Short ones are mostly function words, with dull neighbours."""
    return sorted(filter(str.isalpha, common[:100]), key=len, reverse=True)[:2]


def shared_words(words: list[str], facets: Sequence[Facet], *, fallbacks: bool) -> list[str]:
    """Those that every facet knows. Unknown words share one vector, which would be a cluster."""
    unknown = ["missing"] if fallbacks else ["missing", "fallback"]
    for facet in facets:
        words = list(compress(words, ~np.isin(word_sources(facet, words), unknown)))
    return words


def _other_neighbours(facet: Facet, word: str) -> dict[str, float]:
    """Without the word in other cases, which is always close and may be its own fallback."""
    found = nearest_words(facet, word, 2 * _NEIGHBOURS)
    others = [other for other in found if other.casefold() != word.casefold()]
    return {other: found[other] for other in others[:_NEIGHBOURS]}


@torch.no_grad()
def facet_vectors(model: PrismModel, tokenizer: PrismTokenizer, words: list[str], projected: bool = True) -> np.ndarray:
    """The words' vectors in each facet, (facets, words, width): P_f w_f + b_f, or else w_f as the model gets them."""
    inputs = tokenizer([words], is_split_into_words=True, return_tensors="pt")
    ids = inputs["input_ids"]
    batch = WordBatch.from_inputs(ids, torch.ones_like(ids).bool(), None, inputs["piece_ids"], inputs["piece_counts"])
    given = [each[batch.index] for each in model.embeddings.look_up(batch)]
    method = model.embeddings.method
    if projected and isinstance(method, Dme):
        return np.stack([project(each) for project, each in zip(method.maps, given, strict=True)])
    if projected and isinstance(method, Prism) and method.projection != "none":
        return (method.stack(given) @ method.matrices.mT + method.bias[:, None]).numpy()
    return torch.nn.utils.rnn.pad_sequence([each.T for each in given], batch_first=True).mT.numpy()


def separation(vectors: np.ndarray) -> float:
    """The adjusted mutual information of k-means clusters with the facets: 1 if they are the same, 0 by chance."""
    facets, words, _ = vectors.shape
    points, owners = np.vstack(list(vectors)), np.arange(facets).repeat(words)
    with warnings.catch_warnings(action="ignore"):  # that equal points give fewer clusters
        found = [KMeans(facets, n_init=3, random_state=seed).fit_predict(points) for seed in range(_CLUSTERINGS)]
    return fmean(adjusted_mutual_info_score(owners, clusters) for clusters in found)


def _places(vectors: np.ndarray) -> np.ndarray:
    """The places by t-SNE of evenly spaced words: (facets, words, 2), centred in the unit square."""
    facets, words, width = vectors.shape
    points = vectors[:, :: math.ceil(facets * words / _DRAWN_POINTS)].reshape(-1, width)
    has_principal_axes = width > 1 and points.std(axis=0).any()
    tsne = TSNE(
        perplexity=min(30, (len(points) - 1) / 3),
        init="pca" if has_principal_axes else "random",
        max_iter=500,
        random_state=0,
    )
    flat = tsne.fit_transform(points)
    flat -= (flat.min(axis=0) + flat.max(axis=0)) / 2
    return 0.5 + flat.reshape(facets, -1, 2) / (2 * flat.max() or 1)
