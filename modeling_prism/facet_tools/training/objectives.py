"""The objectives. To add one, write a function that fits vectors, or a `Loss`, and list it in `OBJECTIVES`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...core.errors import InputError
from ...core.tables import PieceTable
from . import gensim_models, losses
from .contexts import CONTEXTS, PAPER_WINDOWS, Context, Window, tapered
from .counts import Counts
from .descent import descend
from .dict2vec import dict2vec
from .job import Job
from .svd import SPARE, fit_svd
from .tokens import Tokens


@dataclass(frozen=True)
class CountObjective:
    """Fits the counts of any context. `copies` is how many vectors it holds for each word and for each context."""

    fit: Callable[[Counts, Job], np.ndarray]
    epochs: int
    copies: float
    contexts: tuple[str, ...] = PAPER_WINDOWS

    def floats(self, counts: Counts, dim: int) -> int:
        return int(self.copies * sum(counts.shape) * (dim + SPARE))


@dataclass(frozen=True)
class StreamObjective:
    """gensim fits it to the tokens, given a window's width. `rows` is how many vectors it holds for so many words."""

    fit: Callable[[Tokens, int, Job], np.ndarray | PieceTable]
    epochs: int = 5
    rows: Callable[[int], int] = lambda words: 4 * words
    contexts: tuple[str, ...] = ("w1", "w2", "w5", "w10", "w20")

    def width(self, objective: str, name: str, context: Context) -> int:
        """The width of a context that gensim can use, and 0 for the document."""
        if "document" in self.contexts:
            if context is CONTEXTS["document"]:
                return 0
            usable = "the context document"
        elif isinstance(context, Window) and context == tapered(context.reach):
            return context.reach
        else:
            usable = "symmetric windows such as w5"
        others = ", ".join(other for other, entry in OBJECTIVES.items() if isinstance(entry, CountObjective))
        raise InputError(f"The objective {objective} takes only {usable}. For {name}, use one of: {others}.")


def _by_descent(make_loss: Callable[[Counts], losses.Loss], counts: Counts, job: Job) -> np.ndarray:
    """Where words and contexts are the same thing, their two vectors estimate one, and their mean does so better.

    The centroid is taken away: it holds the constant in the optimum, and makes all cosines high.
    """
    words, contexts = descend(counts, make_loss(counts), job)
    vectors = ((words + contexts) / 2 if job.symmetric else words)[:, : job.dim]
    return vectors - vectors.mean(axis=0, where=counts.row_sums[:, None] > 0)


def _fit_dict2vec(counts: Counts, job: Job) -> np.ndarray:
    cells, loss = dict2vec(counts, job.pairs)
    return _by_descent(lambda _: loss, cells, job)


OBJECTIVES: dict[str, CountObjective | StreamObjective] = {
    "ppmi-svd": CountObjective(fit_svd, epochs=8, copies=1.5),
    "hilbert-mle": CountObjective(partial(_by_descent, losses.hilbert_mle), epochs=20, copies=5),
    "sgns": CountObjective(partial(_by_descent, losses.sgns), epochs=15, copies=5),
    "dict2vec": CountObjective(_fit_dict2vec, epochs=15, copies=5),
    "glove": CountObjective(partial(_by_descent, losses.glove), epochs=20, copies=5),
    "cbow": StreamObjective(gensim_models.fit_cbow),
    "hierarchical-softmax": StreamObjective(gensim_models.fit_hierarchical_softmax),
    "fasttext": StreamObjective(
        gensim_models.fit_fasttext, rows=lambda words: 4 * words + 2 * gensim_models.buckets(words)
    ),
    "lda": StreamObjective(gensim_models.fit_lda, rows=lambda words: 12 * words, contexts=("document",)),
}
