"""What a prism takes from a teacher's hidden states: hints while it trains, and a facet that it keeps."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from torch import Tensor, nn

from ..core.decoding import is_span_scheme
from ..core.errors import InputError
from ..data.language import SENTENCE_ENCODER
from ..evaluation.scoring import labels_in
from ..facets.facet import Facet
from ..files.messages import warn
from ..files.tables import Table, WordTable
from .encoder import Text, split_by_text, without_all_caps
from .teachers import FrozenTeacher, SentenceEncoder, Teacher, TransformerTeacher

HINT_HEAD = "hint_head"
HINT_DEPTH = 5 / 6  # of the layers. The last ones keep little but the tag
HINT_WIDTH, FACET_WIDTH = 64, 256  # the principal components that are kept
HINT_WHITENING, FACET_WHITENING = 0.5, 0.3  # 1 would give all of them the same variance
OUTSIDE_WEIGHT = 0.2  # of the hint for a word that is tagged O, where others have 1
FACET_WORDS = 20_000  # each costs the teacher as much as two or three words of text
_ENOUGH_WORDS = 10_000  # to find the hints' principal axes
_CAPITALISED_SHARE = 0.8  # of the words in spans: CoNLL-2003 has 0.95, WNUT-17 0.74 and NCBI 0.3
_LONGEST_WORD = 40  # characters. Longer ones are addresses and the like, which never recur
_TINY = 1e-6


def tag_with_hints(teacher: TransformerTeacher, texts: Sequence[Text]) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Return each text's logits and its hints (Romero et al. 2015), from one pass of the teacher.

    Whole states would fill the disk, so they are projected at once, on axes that the first texts decide.
    """
    labels = np.array(teacher.task.labels)
    name = f"hints from {min(sum(map(len, texts)), _ENOUGH_WORDS)} words"  # axes from too few must not be kept for more

    def compute(part: list[Text]) -> list[np.ndarray]:
        logits, states = np.hsplit(np.concatenate(teacher.tag(part, HINT_DEPTH)), [len(labels)])

        def find_axes(_: object) -> list[np.ndarray]:
            deviations = np.maximum(states.std(axis=0), _TINY)  # a few of a transformer's columns are huge
            weights = _hint_weights(labels[logits.argmax(axis=1)])
            return [_principal_axes(states / deviations, HINT_WIDTH, HINT_WHITENING, weights) / deviations[:, None]]

        (axes,) = teacher.cache.get(f"axes of {name}", [()], find_axes)
        return split_by_text(np.hstack([logits, states @ axes]), part)

    rows = teacher.cache.get(name, texts, compute, "Labelling")
    return [row[:, : len(labels)] for row in rows], [row[:, len(labels) :] for row in rows]


def weighted_hints(vectors: Sequence[np.ndarray], tags: Sequence[Sequence[str]]) -> list[np.ndarray]:
    """Centre the hints, scale them to a mean squared length of 1, and give each word its weight."""
    rows = np.concatenate(vectors)
    weights = _hint_weights(list(chain.from_iterable(tags)))
    rows -= weights @ rows / weights.sum()
    rows /= max(np.sqrt(weights @ np.square(rows).sum(axis=1) / weights.sum()), _TINY)
    return split_by_text(np.column_stack([rows, weights]).astype(np.float16), tags)


def _hint_weights(tags: Sequence[str] | np.ndarray) -> np.ndarray:
    return np.array([OUTSIDE_WEIGHT if tag == "O" else 1 for tag in tags], dtype=np.float32)


@contextmanager
def with_hint_head(model: Any, hints: Sequence[np.ndarray]) -> Iterator[None]:
    """Within this, a training model's last `hidden_states` are its predictions of the hints.

    The layer is a part of the model and runs in its `forward`, so that the optimiser, checkpoints and DDP all have it.
    """
    head = nn.Linear(model.prism.encoder.output_dim, hints[0].shape[1] - 1)

    def add_predictions(_: nn.Module, __: Any, output: Any) -> None:
        if model.training:
            output.hidden_states += (head(output.hidden_states[-1]),)

    model.add_module(HINT_HEAD, head)
    try:
        with model.register_forward_hook(add_predictions):
            yield
    finally:
        delattr(model, HINT_HEAD)


def hint_loss(predictions: Tensor, hints: Tensor) -> Tensor:
    """Return the weighted sum of squared errors, over the words. The last column of `hints` has their weights."""
    vectors, weights = hints[:, :-1], hints[:, -1]
    return (predictions.float() - vectors).square().sum(dim=1) @ weights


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


def make_facet(name: str, words: list[str], states: np.ndarray, origin: dict[str, Any]) -> Facet:
    """Make a facet of the principal components of each word's state."""
    vectors = (states - states.mean(axis=0)) @ _principal_axes(states, FACET_WIDTH, FACET_WHITENING)
    return Facet(name, word_table=WordTable(words, Table(vectors)), origin=origin)


def sentence_facets(words: list[str], facets: Sequence[Facet], folder: Path, device: torch.device) -> Iterator[Facet]:
    """Yield a facet from the layers of the default sentence encoder, if its input table is among the `facets`.

    It was trained for something other than tagging, and so knows other things about a name than the teacher does.
    """
    for facet in facets:
        if facet.piece_tables and facet.origin.get("source") == SENTENCE_ENCODER:
            origin = {key: value for key, value in facet.origin.items() if key in {"source", "commit", "license"}}
            try:
                encoder = SentenceEncoder(SENTENCE_ENCODER, folder, device, revision=origin.get("commit"))
            except InputError:  # offline, with only its table at hand
                warn(f"The layers of {SENTENCE_ENCODER} cannot be loaded, so they give no facet.")
                return
            yield make_facet(f"{facet.name}-words", words, encoder.vectors(words, "Making a second facet"), origin)


def _principal_axes(rows: np.ndarray, width: int, whitening: float, weights: np.ndarray | None = None) -> np.ndarray:
    """Return the first axes as columns. The very first hold the teacher's answer, so the others are scaled up."""
    variances, axes = np.linalg.eigh(np.cov(rows, rowvar=False, aweights=weights, bias=True))  # in rising order
    shares = np.maximum(variances / max(variances[-1], _TINY**2), _TINY**2)
    return np.asarray((axes * shares ** (-whitening / 2))[:, ::-1][:, :width], dtype=np.float32)
