"""The objectives. To add one, write a function that fits vectors, or a `Loss`, and list it in `OBJECTIVES`."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import InputError, check_choice
from ..facets.facet import Facet
from .counts import OTHER_CONTEXTS, PAPER_WINDOWS, window_weights
from .descent import dict2vec, fit_by_descent, glove, hilbert_mle, sgns
from .gensim_models import fit_fasttext, fit_lda, fit_poincare, fit_word2vec, import_gensim
from .language_models import fit_char_lm, fit_cove
from .settings import Job
from .svd import ROUNDS, fit_svd
from .window_models import fit_context_selection, fit_exponential_family, fit_gaussians

# The contexts that an objective may take: as a message names them, and as a pattern.
ANY, WINDOWS, SYMMETRIC = "any context", "windows, such as left2", "symmetric windows, such as w5"
_PATTERNS = {ANY: ".*", WINDOWS: "(w|left|right|far).*", SYMMETRIC: "w.*"}


class Objective(NamedTuple):
    """A way to fit vectors.

    Attributes:
        fit: is given a context's `Counts` if `on_counts`, else the `Tokens`, and a `Job`. It returns a row for each
            word, or whole facets that are named for their contexts.
        epochs, contexts: the defaults.
        takes: which other contexts it can fit, if any.
        copies: how many vectors it holds for each word, and on counts for each context too.
    """

    fit: Callable[[Any, Job], np.ndarray | list[Facet]]
    epochs: int = 5
    contexts: Sequence[str] = ("w5",)
    takes: str | None = None
    copies: float = 4
    on_counts: bool = False
    needs_gensim: bool = False


_on_counts = partial(Objective, contexts=PAPER_WINDOWS, takes=ANY, copies=5, on_counts=True)
_by_gensim = partial(Objective, contexts=PAPER_WINDOWS[:5], takes=SYMMETRIC, needs_gensim=True)

OBJECTIVES = {
    "ppmi-svd": _on_counts(fit_svd, epochs=ROUNDS, copies=1.5),
    "hilbert-mle": _on_counts(partial(fit_by_descent, hilbert_mle), epochs=20),
    "sgns": _on_counts(partial(fit_by_descent, sgns), epochs=15),
    "dict2vec": _on_counts(partial(fit_by_descent, dict2vec), epochs=15, takes=WINDOWS),
    "glove": _on_counts(partial(fit_by_descent, glove), epochs=20),
    "cbow": _by_gensim(partial(fit_word2vec, sg=0, alpha=0.05)),
    "hierarchical-softmax": _by_gensim(partial(fit_word2vec, sg=1, hs=1, negative=0)),
    "fasttext": _by_gensim(fit_fasttext, copies=24),
    "lda": Objective(fit_lda, contexts=["document"], copies=12, needs_gensim=True),
    "bernoulli": Objective(partial(fit_exponential_family, poisson=False), takes=SYMMETRIC),
    "poisson": Objective(partial(fit_exponential_family, poisson=True), takes=SYMMETRIC),
    "context-selection": Objective(fit_context_selection, epochs=2, contexts=["w2"], takes=SYMMETRIC),
    "gaussian": Objective(partial(fit_gaussians, components=1), takes=SYMMETRIC),
    "gaussian-mixture": Objective(partial(fit_gaussians, components=2), takes=SYMMETRIC, copies=8),
    "char-lm": Objective(fit_char_lm, epochs=2, contexts=["spelling", "sentence"], copies=1),
    "cove": Objective(fit_cove, epochs=4, contexts=["translation"], copies=1),
    "poincare": Objective(fit_poincare, epochs=30, contexts=["hierarchy"], copies=1, needs_gensim=True),
}


def find_objective(name: str, contexts: Sequence[str]) -> Objective:
    """The objective of this name, if it can run here and can fit these contexts."""
    check_choice("objective", name, OBJECTIVES)
    objective = OBJECTIVES[name]
    for context in contexts:
        if context in objective.contexts:
            continue
        if objective.takes is None:
            raise InputError(f"The objective {name} has contexts of its own: {', '.join(objective.contexts)}.")
        if context not in OTHER_CONTEXTS:
            window_weights(context)  # refuses an unknown one
        if not re.fullmatch(_PATTERNS[objective.takes], context):
            raise InputError(f"The objective {name} takes only {objective.takes}. For {context}, use ppmi-svd or sgns.")
    if objective.needs_gensim:
        import_gensim()
    return objective
