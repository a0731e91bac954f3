"""Poincaré embeddings (Nickel and Kiela 2017), fitted by gensim: a hierarchy's nodes as points of the unit ball."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from tqdm import trange

from ...core.errors import InputError
from ...core.words import DEFAULT_FALLBACKS, find_row
from ...facets.facet import Facet
from ..hierarchies import Hierarchy
from ..progress import say
from .gensim_models import gensim_models
from .job import Job
from .minibatches import batch_size
from .settings import Settings
from .tokens import Tokens

NEGATIVES = 10
RATE = 0.3
BURN_IN = 10  # the first of so many epochs run at a tenth of the rate, which settles the points' directions
_LARGEST_BATCH = 50


def closure(parents: Mapping[str, Sequence[str]], nodes: Iterable[str]) -> list[tuple[str, str]]:
    """An edge from each of these nodes, and from each of their ancestors, to all of its own ancestors."""

    def with_ancestors(start: Iterable[str]) -> list[str]:
        found = list(dict.fromkeys(start))
        seen = set(found)
        for node in found:  # the list grows as it is read
            new = [parent for parent in dict.fromkeys(parents.get(node, ())) if parent not in seen]
            found += new
            seen.update(new)
        return found

    return [(node, ancestor) for node in with_ancestors(nodes) for ancestor in with_ancestors([node])[1:]]


def tangents(points: np.ndarray) -> np.ndarray:
    """`artanh(|x|) x / |x|`: the same direction, and a length in proportion to the distance from the origin."""
    lengths = np.linalg.norm(points, axis=1, keepdims=True).clip(1e-12, 1 - 1e-12)
    return points * np.arctanh(lengths) / lengths


def _wanted_words(hierarchy: Hierarchy, tokens: Tokens | None, settings: Settings) -> list[str]:
    """With a corpus, the hierarchy's words that it uses, the most frequent first."""
    words = list(hierarchy.nodes)
    if tokens is None:
        return words
    index = {word: row for row, word in enumerate(words)}
    rows = dict.fromkeys(find_row(word, index, DEFAULT_FALLBACKS) for word in tokens.words)
    used = [words[row] for row in rows if row >= 0]
    if not used:
        raise InputError(
            f"No word of {settings.edges} occurs {settings.min_count} times in the corpus. "
            "Lower --min-count, or give no corpus, to embed all of them."
        )
    say(f"The corpus has {len(used):,} of the hierarchy's {len(words):,} words. Without a corpus, all are embedded")
    return used


def fit_poincare(tokens: Tokens | None, settings: Settings, job: Job, *, edges: Hierarchy) -> dict[str, Facet]:
    """A word's vector is its point's tangent at the origin, since a prism adds vectors as if space were flat."""
    words = _wanted_words(edges, tokens, settings)
    relations = closure(edges.parents, (edges.nodes[word] for word in words))
    if not relations:
        raise InputError(f"No word of the corpus has a parent in {settings.edges}. Give no corpus, to embed all words.")
    gensim_models()
    from gensim.models.poincare import PoincareModel

    model = PoincareModel(relations, size=job.dim, burn_in=0, seed=job.seed)
    model.negative = min(NEGATIVES, len(model.kv) - max(map(len, model.node_relations.values())))
    say(f"{len(model.kv):,} nodes have {len(relations):,} edges to their ancestors")
    for epoch in trange(job.epochs, desc=job.name, leave=False, disable=None):
        model.train_alpha = RATE / 10 if epoch < job.epochs // BURN_IN else RATE
        model.train(epochs=1, batch_size=batch_size(len(relations), _LARGEST_BATCH))
    words = [word for word in words if edges.nodes[word] in model.kv.key_to_index]
    points = model.kv.vectors[[model.kv.key_to_index[edges.nodes[word]] for word in words]]
    return {"hierarchy": Facet.from_vectors("hierarchy", words, tangents(points))}
