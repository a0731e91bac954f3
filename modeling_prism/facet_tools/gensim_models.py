"""The objectives that gensim fits. They read the stored tokens for each facet, and use no counts."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from tqdm import trange

from ..core.errors import InputError
from ..core.words import DEFAULT_FALLBACKS, NgramSplitter, find_listed
from ..facets.facet import Facet
from ..files.messages import import_extra, say
from ..files.tables import PieceTable, Table
from .minibatches import batch_size
from .settings import Job
from .tokens import Tokens, window_width

_LONGEST_TEXT = 10_000  # gensim ignores whatever follows

POINCARE_NEGATIVES = 10
POINCARE_RATE = 0.3
BURN_IN = 10  # the first of so many epochs run at a tenth of the rate, which settles the points' directions
_LARGEST_BATCH = 50


def import_gensim() -> Any:
    return import_extra("gensim", "gensim", "This objective")


@dataclass(frozen=True)
class Repeatable:
    """A stream that starts again each time that it is iterated, as gensim needs."""

    start: Callable[[], Iterator[Any]]

    def __iter__(self) -> Iterator[Any]:
        return self.start()


def lines(tokens: Tokens) -> Iterator[list[str]]:
    """The corpus as lists of words. A long line comes in several."""
    words = np.array(tokens.words, dtype=object)
    for ranks in tokens.texts(longest=_LONGEST_TEXT):
        yield words[ranks].tolist()


def _train(kind: Any, tokens: Tokens, job: Job, **options: Any) -> Any:
    """The vectors of a model of this class, in the order of `tokens.words`."""
    model = kind(
        vector_size=job.dim,
        window=window_width(tokens, job.context),
        seed=job.seed,
        workers=torch.get_num_threads(),
        min_count=1,
        sorted_vocab=0,
        **options,
    )
    model.build_vocab_from_freq(dict(zip(tokens.words, tokens.frequencies.tolist(), strict=True)))
    model.train(Repeatable(partial(lines, tokens)), total_words=int(tokens.frequencies.sum()), epochs=job.epochs)
    return model.wv


def fit_word2vec(tokens: Tokens, job: Job, **options: Any) -> np.ndarray:
    return _train(import_gensim().models.Word2Vec, tokens, job, **options).vectors


def fit_fasttext(tokens: Tokens, job: Job) -> list[Facet]:
    # fastText's two million rows for n-grams would be mostly empty, and 2.4 GB, for a small vocabulary.
    buckets = min(2_000_000, 10 * len(job.words))
    vectors = _train(import_gensim().models.FastText, tokens, job, sg=1, bucket=buckets)
    table = Table(np.concatenate([vectors.vectors_vocab, vectors.vectors_ngrams]))
    splitter = NgramSplitter(words=job.words, buckets=buckets, min_n=vectors.min_n, max_n=vectors.max_n)
    return [Facet(job.context, piece_tables=[PieceTable(splitter, table)])]


def fit_lda(tokens: Tokens, job: Job) -> np.ndarray:
    """The square roots of p(topic | word), so that a cosine is the overlap of two words' topics."""

    def bags() -> Iterator[list[tuple[int, int]]]:
        for ranks in tokens.texts(documents=True):
            yield sorted(Counter(ranks.tolist()).items())

    documents = sum(1 for _ in tokens.texts(documents=True))
    if documents < job.dim:
        raise InputError(
            f"The corpus is too small for {job.dim} topics: it has {documents:,} documents. Lower --dim or add text. "
            "An empty line, a new file or a new record starts a document."
        )
    models, workers = import_gensim().models, torch.get_num_threads() - 1
    kind = partial(models.LdaMulticore, workers=workers) if workers > 1 else models.LdaModel
    names = dict(enumerate(job.words))
    model = kind(Repeatable(bags), job.dim, names, passes=job.epochs, random_state=job.seed, eval_every=None)
    shares = model.state.get_lambda().T
    return np.sqrt(shares / shares.sum(axis=1, keepdims=True))


def closure(parents: Mapping[str, Sequence[str]], nodes: Iterable[str]) -> list[tuple[str, str]]:
    """An edge from each of these nodes, and from each of their ancestors, to all of its own ancestors."""

    def with_ancestors(node: str) -> list[str]:
        found = [node]
        for each in found:  # the list grows as it is read
            found.extend(parent for parent in parents.get(each, ()) if parent not in found)
        return found

    reached = dict.fromkeys(ancestor for node in nodes for ancestor in with_ancestors(node))
    return [(node, ancestor) for node in reached for ancestor in with_ancestors(node)[1:]]


def tangents(points: np.ndarray) -> np.ndarray:
    """`artanh(|x|) x / |x|`: the same direction, and a length in proportion to the distance from the origin."""
    lengths = np.linalg.norm(points, axis=1, keepdims=True).clip(1e-12, 1 - 1e-12)
    return points * np.arctanh(lengths) / lengths


def fit_poincare(tokens: Tokens, job: Job) -> list[Facet]:
    """Poincaré embeddings (Nickel and Kiela 2017): a hierarchy's nodes as points of the unit ball.

    A word's vector is its point's tangent at the origin, since a prism adds vectors as if space were flat. With a
    corpus, the facet has only the words that it uses, the most frequent first.
    """
    from gensim.models.poincare import PoincareModel

    parents, nodes = job.own_input
    if tokens.length:
        nodes = dict(filter(None, (find_listed(word, nodes.get, DEFAULT_FALLBACKS) for word in job.words)))
    relations = closure(parents, nodes.values())
    if not relations:
        raise InputError(
            f"No word that has a parent in {job.edges} occurs {job.min_count} times in the corpus. "
            "Lower --min-count, or give no corpus, to embed all words."
        )
    say(f"{len(nodes):,} words and their ancestors have {len(relations):,} edges")

    model = PoincareModel(relations, size=job.dim, burn_in=0, seed=job.seed)
    model.negative = min(POINCARE_NEGATIVES, len(model.kv) - max(map(len, model.node_relations.values())))
    for epoch in trange(job.epochs, desc=job.context, leave=False, disable=None):
        model.train_alpha = POINCARE_RATE / 10 if epoch < job.epochs // BURN_IN else POINCARE_RATE
        model.train(epochs=1, batch_size=batch_size(len(relations), _LARGEST_BATCH))
    points = {word: model.kv[node] for word, node in nodes.items() if node in model.kv}
    return [Facet.from_vectors("hierarchy", points, tangents(np.stack(list(points.values()))))]
