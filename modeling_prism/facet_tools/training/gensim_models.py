"""The objectives that gensim fits. They read the stored tokens for each facet, and use no counts."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.errors import InputError, import_extra
from ...core.splitters import NgramSplitter
from ...core.tables import PieceTable, Table
from .job import Job
from .tokens import Tokens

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
