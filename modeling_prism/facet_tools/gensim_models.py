"""The objectives that gensim fits. They read the stored tokens for each facet, and use no counts."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from tqdm import trange

from ..core.errors import InputError
from ..core.words import DEFAULT_FALLBACKS, NgramSplitter, find_row
from ..facets.facet import Facet
from ..files.messages import import_extra, say
from ..files.tables import PieceTable, Table
from .minibatches import batch_size
from .settings import Job, Settings
from .tokens import Tokens
from .word_lists import Hierarchy

_LONGEST_TEXT = 10_000  # gensim ignores whatever follows
_MIN_N, _MAX_N = 3, 6


def gensim_models() -> Any:
    import_extra("gensim", "gensim", "This objective")
    from gensim import models

    return models


def buckets(words: int) -> int:
    """fastText's two million rows for n-grams would be mostly empty, and 2.4 GB, for a small vocabulary."""
    return min(2_000_000, 10 * words)


@dataclass(frozen=True)
class Lines:
    """The corpus as lists of words, as often as it is iterated. A long line comes in several."""

    tokens: Tokens

    def __iter__(self) -> Iterator[list[str]]:
        words = np.array(self.tokens.words, dtype=object)
        for ranks in self.tokens.texts(longest=_LONGEST_TEXT):
            yield words[ranks].tolist()


@dataclass(frozen=True)
class _Bags:
    tokens: Tokens
    length: int

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[list[tuple[int, int]]]:
        for ranks in self.tokens.texts(documents=True):
            yield list(zip(*(values.tolist() for values in np.unique(ranks, return_counts=True)), strict=True))


def _trained(kind: str, tokens: Tokens, window: int, job: Job, **options: Any) -> Any:
    """The model's vectors, in the order of `tokens.words`."""
    shared = {"vector_size": job.dim, "window": window, "seed": job.seed, "workers": job.threads}
    model = getattr(gensim_models(), kind)(min_count=1, sorted_vocab=0, **shared, **options)
    model.build_vocab_from_freq(dict(zip(tokens.words, tokens.frequencies.tolist(), strict=True)))
    model.train(Lines(tokens), total_words=int(tokens.frequencies.sum()), epochs=job.epochs)
    return model.wv


def fit_cbow(tokens: Tokens, window: int, job: Job) -> np.ndarray:
    return _trained("Word2Vec", tokens, window, job, sg=0, alpha=0.05).vectors


def fit_hierarchical_softmax(tokens: Tokens, window: int, job: Job) -> np.ndarray:
    return _trained("Word2Vec", tokens, window, job, sg=1, hs=1, negative=0).vectors


def fit_fasttext(tokens: Tokens, window: int, job: Job) -> PieceTable:
    splitter = NgramSplitter(words=tokens.words, min_n=_MIN_N, max_n=_MAX_N, buckets=buckets(len(tokens.words)))
    vectors = _trained("FastText", tokens, window, job, sg=1, min_n=_MIN_N, max_n=_MAX_N, bucket=splitter.buckets)
    return PieceTable(splitter, Table(np.concatenate([vectors.vectors_vocab, vectors.vectors_ngrams])))


def fit_lda(tokens: Tokens, window: int, job: Job) -> np.ndarray:
    """The square roots of p(topic | word), so that a cosine is the overlap of two words' topics."""
    models, bags = gensim_models(), _Bags(tokens, sum(1 for _ in tokens.texts(documents=True)))
    if len(bags) < job.dim:
        raise InputError(
            f"The corpus is too small for {job.dim} topics: it has {len(bags):,} documents. Lower --dim or add text. "
            "An empty line, a new file or a new record starts a document."
        )
    options = {"num_topics": job.dim, "id2word": dict(enumerate(tokens.words)), "passes": job.epochs}
    options |= {"random_state": job.seed, "eval_every": None}
    if job.threads > 2:
        model = models.LdaMulticore(bags, workers=job.threads - 1, **options)
    else:
        model = models.LdaModel(bags, **options)
    shares = model.state.get_lambda().T
    return np.sqrt(shares / shares.sum(axis=1, keepdims=True))


# Poincaré embeddings (Nickel and Kiela 2017), fitted by gensim: a hierarchy's nodes as points of the unit ball.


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
