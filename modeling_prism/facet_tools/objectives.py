"""The objectives. To add one, write a function that fits vectors, or a `Loss`, and list it in `OBJECTIVES`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..core.errors import InputError
from ..facets.facet import Facet
from ..files.tables import PieceTable
from . import gensim_models
from .contexts import CONTEXTS, PAPER_WINDOWS, Window, find_context, tapered
from .counts import Counts
from .descent import Loss, descend, dict2vec, glove, hilbert_mle, sgns
from .gensim_models import fit_poincare
from .language_models import fit_char_lm, fit_cove
from .settings import Job, Vectors
from .svd import ROUNDS, SPARE, fit_svd
from .tokens import Tokens
from .window_models import BERNOULLI, POISSON, fit_context_selection, fit_exponential_family, fit_gaussians


@dataclass(frozen=True)
class CountObjective:
    """Fits the counts of any context. `copies` is how many vectors it holds for each word and for each context."""

    fit: Callable[[Counts, Job], np.ndarray]
    epochs: int
    copies: float
    contexts: tuple[str, ...] = PAPER_WINDOWS
    needs_gensim: bool = False

    def floats(self, counts: Counts, dim: int) -> int:
        return int(self.copies * sum(counts.shape) * (dim + SPARE))


@dataclass(frozen=True)
class StreamObjective:
    """Passes over the tokens, given a window's width. `rows` is how many vectors it holds for so many words."""

    fit: Callable[[Tokens, int, Job], np.ndarray | Vectors | PieceTable]
    epochs: int = 5
    rows: Callable[[int], int] = lambda words: 4 * words
    contexts: tuple[str, ...] = ("w5",)
    needs_gensim: bool = False


@dataclass(frozen=True)
class ModelObjective:
    """Has `contexts` of its own, and one fit gives a facet for each.

    `fit` takes the tokens, the settings and the job, and as a keyword the content of the file in `OWN_INPUTS`.
    """

    fit: Callable[..., dict[str, Facet]]
    epochs: int
    contexts: tuple[str, ...]
    needs_gensim: bool = False
    needs_corpus: bool = True


Objective = CountObjective | StreamObjective | ModelObjective


def _by_descent(make_loss: Callable[[Counts], Loss], counts: Counts, job: Job) -> np.ndarray:
    """Where words and contexts are the same thing, their two vectors estimate one, and their mean does so better.

    The centroid is taken away: it holds the constant in the optimum, and makes all cosines high.
    """
    words, contexts = descend(counts, make_loss(counts), job)
    vectors = (words + contexts) / 2 if job.symmetric else words
    vectors = vectors[:, : job.dim]  # without the biases
    return vectors - vectors.mean(axis=0, where=counts.row_sums[:, None] > 0)


def _fit_dict2vec(counts: Counts, job: Job) -> np.ndarray:
    cells, loss = dict2vec(counts, job.pairs)
    return _by_descent(lambda _: loss, cells, job)


_by_gensim = partial(StreamObjective, contexts=("w1", "w2", "w5", "w10", "w20"), needs_gensim=True)

OBJECTIVES: dict[str, Objective] = {
    "ppmi-svd": CountObjective(fit_svd, epochs=ROUNDS, copies=1.5),
    "hilbert-mle": CountObjective(partial(_by_descent, hilbert_mle), epochs=20, copies=5),
    "sgns": CountObjective(partial(_by_descent, sgns), epochs=15, copies=5),
    "dict2vec": CountObjective(_fit_dict2vec, epochs=15, copies=5),
    "glove": CountObjective(partial(_by_descent, glove), epochs=20, copies=5),
    "cbow": _by_gensim(gensim_models.fit_cbow),
    "hierarchical-softmax": _by_gensim(gensim_models.fit_hierarchical_softmax),
    "fasttext": _by_gensim(gensim_models.fit_fasttext, rows=lambda words: 4 * words + 2 * gensim_models.buckets(words)),
    "lda": _by_gensim(gensim_models.fit_lda, rows=lambda words: 12 * words, contexts=("document",)),
    "bernoulli": StreamObjective(partial(fit_exponential_family, BERNOULLI)),
    "poisson": StreamObjective(partial(fit_exponential_family, POISSON)),
    "context-selection": StreamObjective(fit_context_selection, epochs=2, contexts=("w2",)),
    "gaussian": StreamObjective(partial(fit_gaussians, 1)),
    "gaussian-mixture": StreamObjective(partial(fit_gaussians, 2), rows=lambda words: 8 * words),
    "char-lm": ModelObjective(fit_char_lm, epochs=2, contexts=("spelling", "sentence")),
    "cove": ModelObjective(fit_cove, epochs=4, contexts=("translation",)),
    "poincare": ModelObjective(fit_poincare, epochs=30, contexts=("hierarchy",), needs_gensim=True, needs_corpus=False),
}


def check_contexts(name: str, contexts: Sequence[str]) -> None:
    """Refuse a context that is unknown, or that the objective of this name cannot fit."""
    objective = OBJECTIVES[name]
    for each in contexts:
        if isinstance(objective, ModelObjective):
            if each not in objective.contexts:
                raise InputError(
                    f"The objective {name} has contexts of its own: {', '.join(objective.contexts)}. "
                    f"Leave --contexts out, or choose among those instead of {each}."
                )
            continue
        context = find_context(each)
        if name == "dict2vec" and not isinstance(context, Window):
            raise InputError(f"The objective dict2vec takes only windows, such as w5. For {each}, use sgns.")
        if isinstance(objective, CountObjective):
            continue
        if "document" in objective.contexts:
            usable = "the context document"
            fits = context is CONTEXTS["document"]
        else:
            usable = "symmetric windows such as w5"
            fits = isinstance(context, Window) and context == tapered(context.reach)
        if not fits:
            others = ", ".join(other for other, entry in OBJECTIVES.items() if isinstance(entry, CountObjective))
            raise InputError(f"The objective {name} takes only {usable}. For {each}, use one of: {others}.")
