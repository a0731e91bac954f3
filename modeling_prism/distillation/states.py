"""The facet that a prism keeps of its teacher: which words it lists, and the teacher's states for them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, islice, zip_longest
from typing import Any

import numpy as np
from datasets import Dataset

from ..core.decoding import is_span_scheme
from ..evaluation.scoring import labels_in
from ..facets.facet import Facet
from ..files.tables import Table, WordTable
from .encoder import Text, without_all_caps
from .teachers import FrozenTeacher, Teacher, TransformerTeacher

FACET_WORDS = 20_000  # each costs the teacher as much as two or three words of text
_WIDTH = 256  # the principal components that are kept
_WHITENING = 0.3  # 1 would give all of them the same variance
_CAPITALISED_SHARE = 0.8  # of the words in spans: CoNLL-2003 has 0.95, WNUT-17 0.74 and NCBI 0.3
_LONGEST_WORD = 40  # characters. Longer ones are addresses and the like, which never recur
_TINY = 1e-12


def facet_words(seen: Iterable[str], facets: Sequence[Facet], train: Dataset) -> list[str]:
    """Choose the words of a teacher's facet among those of the other facets, since a saved model lists them.

    Those that are `seen` twice or more are taken first, and then the commonest. Words that are seen once stand in
    for those of new text: if all had a row, the prism would not learn to do without one.
    """
    public = _by_rank(facet.words for facet in facets)
    if _spans_are_capitalised(train):  # the teacher then has little to say about other words
        proper_nouns = _by_rank(_proper_nouns(facet.words) for facet in facets)
        public = [word for word in proper_nouns + public if word[0].isupper()]
    listed = dict.fromkeys(_spelling(word) for word in public if word[0].isalpha() and len(word) <= _LONGEST_WORD)
    counts = Counter(map(_spelling, seen))
    repeated = [word for word, times in counts.most_common() if times > 1 and word in listed]
    chosen = set(islice(dict.fromkeys(chain(repeated, listed)), FACET_WORDS))
    return [word for word in listed if word in chosen]  # in an order that says nothing about the user's text


def _by_rank(lists: Iterable[Sequence[str]]) -> list[str]:
    return [word for words in zip_longest(*lists) for word in words if word]


def _spelling(word: str) -> str:
    """A word in capitals finds the row of its title case when it is looked up."""
    return without_all_caps([word])[0] if word.isupper() else word


def _spans_are_capitalised(train: Dataset) -> bool:
    if "tags" not in train.column_names or not is_span_scheme(labels_in(train)):
        return False
    tagged = zip(chain.from_iterable(train["tokens"][:]), chain.from_iterable(train["tags"][:]), strict=True)
    inside = [word for word, tag in tagged if tag != "O" and word[:1].isalpha()]
    return sum(word[0].isupper() for word in inside) > _CAPITALISED_SHARE * len(inside)


def _proper_nouns(words: Sequence[str]) -> list[str]:
    """Of words by falling frequency, return the capitalised ones that are commoner so than in lower case."""
    rank = {word: place for place, word in enumerate(words)}
    return [word for word in words if word[:1].isupper() and rank[word] < rank.get(word.lower(), len(words))]


def word_states(teacher: Teacher, words: Sequence[str]) -> np.ndarray:
    """Return (words, width): the mean of the teacher's states for each word, out of context.

    A classifier reads the word alone, and gives its last layer. A tagger's last layers keep little but the tag, so it
    gives its middle one. It reads the word in brackets, or the states would say mostly that the text is short.
    """
    if isinstance(teacher, FrozenTeacher):
        return teacher.encoder.vectors(words, "Making a facet")
    assert isinstance(teacher, TransformerTeacher)
    per_word = teacher.task.per_word
    encoder = teacher.encoder.lower_half() if per_word else teacher.encoder

    def compute(texts: list[Text]) -> list[np.ndarray]:
        means = np.zeros((len(texts), encoder.model.config.hidden_size), dtype=np.float32)
        windows = [window for window in encoder.word_windows(texts) if int(per_word) in window.first_pieces]
        for window, states in encoder.run(windows, lambda inputs: encoder.model.base_model(**inputs).last_hidden_state):
            pieces = slice(window.first_pieces[1], window.first_pieces.get(2)) if per_word else slice(None)
            means[window.text] = states[pieces].mean(axis=0)
        return list(means)

    texts = [("(", word, ")") if per_word else (word,) for word in words]
    return np.stack(teacher.cache.get("word states", texts, compute, "Making a facet"))


def make_facet(words: list[str], states: np.ndarray, origin: dict[str, Any]) -> Facet:
    """Make a facet of the states' principal components. The very first hold the answer, so the others are scaled up."""
    variances, axes = np.linalg.eigh(np.cov(states, rowvar=False, bias=True))  # in rising order
    shares = np.maximum(variances / max(variances[-1], _TINY), _TINY)
    axes = (axes * shares ** (-_WHITENING / 2))[:, ::-1][:, :_WIDTH]
    vectors = (states - states.mean(axis=0)) @ axes.astype(np.float32)
    return Facet("teacher", word_table=WordTable(words, Table(vectors)), origin=origin)
