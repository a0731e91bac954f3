"""The facet that a transformer lends: its state for each word of a list, out of context."""

import hashlib
import json
import os
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from datasets import Dataset
from filelock import FileLock
from torch import Tensor
from tqdm.auto import tqdm
from transformers import AutoModel

from ...core.errors import InputError
from ...core.spans import is_span_scheme
from ...core.tables import Table, WordTable, chunks
from ...data.language import SENTENCE_ENCODER
from ...evaluation.scoring import labels_in
from ...facets.facet import Facet
from ...facets.folder import Folder
from ...facets.loading import load_facet
from ...files.hub import fetch_folder
from ...files.messages import say
from ...files.names import CARD_FILE, FACET_FILES
from .encoder import TeacherEncoder
from .pieces import PieceWindow, Text, is_shouted, word_windows

MOST_WORDS = 20_000  # each costs the teacher as much as two or three words of text
_WIDTH = 256  # the principal components that are kept
_WHITENING = 0.3  # 1 would give all of them the same variance
_TINY = 1e-12
_CAPITALISED_SHARE = 0.8  # of the words in spans: CoNLL-2003 has 0.95, WNUT-17 0.74 and NCBI 0.3
_LONGEST_WORD = 40  # characters; longer ones are addresses and the like, which never recur
_PART = 2048  # words


def spans_are_capitalised(train: Dataset) -> bool:
    """If they are, the teacher has little to say about other words."""
    if "tags" not in train.column_names or not is_span_scheme(labels_in(train)):
        return False
    tagged = zip(chain.from_iterable(train["tokens"][:]), chain.from_iterable(train["tags"][:]), strict=True)
    inside = [word for word, tag in tagged if tag != "O" and word[:1].isalpha()]
    return sum(word[0].isupper() for word in inside) > _CAPITALISED_SHARE * len(inside)


def choose_words(seen: Iterable[str], facets: Sequence[Facet], *, only_capitalised: bool) -> list[str]:
    """The words `seen` twice or more in the training data and the raw text, the commonest first, and the facets'.

    Words that are seen once stand in for those of new text. If all had a row, the prism could not do without one.
    """
    repeated = [word for word, times in Counter(map(_spelling, seen)).most_common() if times > 1]
    names = _by_rank(_names(facet.words) for facet in facets) if only_capitalised else ()
    others = _by_rank(facet.words for facet in facets)
    words = (word for word in chain(repeated, names, others) if 0 < len(word) <= _LONGEST_WORD and word[0].isalpha())
    if only_capitalised:
        words = (word for word in words if word[0].isupper())
    return list(islice(dict.fromkeys(map(_spelling, words)), MOST_WORDS))


def _by_rank(lists: Iterable[Sequence[str]]) -> Iterable[str]:
    return chain.from_iterable(zip_longest(*lists, fillvalue=""))


def _names(words: Sequence[str]) -> list[str]:
    """Of words by falling frequency, the capitalised ones that are commoner so than in lower case."""
    rank = {word: place for place, word in enumerate(words)}
    return [word for word in words if word[:1].isupper() and rank[word] < rank.get(word.lower(), len(words))]


def _spelling(word: str) -> str:
    """A word in capitals finds the row of its title case when it is looked up."""
    return word.title() if is_shouted(word) else word


class Lender(NamedTuple):
    """
    Attributes:
        name: the facet's, as is `origin`.
        per_word: whether the model is a tagger. Otherwise it reads each word as a whole text.
        folder: where its facets are kept.
    """

    encoder: TeacherEncoder
    name: str
    origin: dict[str, Any]
    per_word: bool
    folder: Path

    def has_made(self, words: Sequence[str]) -> bool:
        return all((self._path(words) / name).is_file() for name in FACET_FILES)

    def facet(self, words: list[str]) -> Facet:
        """Make the facet and save it, or load the one that is there."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / ".facet.lock"):  # torchrun's other processes wait
            if not self.has_made(words):
                states = (_tagger_states if self.per_word else _classifier_states)(self.encoder, words)
                table = WordTable(words, Table(_principal_components(states)))
                Facet(self.name, word_table=table, origin=self.origin).save(self._path(words))
        return load_facet(self._path(words), name=self.name)

    def _path(self, words: Sequence[str]) -> Path:
        asked = [_framed(word) for word in words] if self.per_word else words
        return self.folder / f"facet-{hashlib.sha256(json.dumps(asked).encode()).hexdigest()[:8]}"


def licence_of(source: str | os.PathLike[str]) -> dict[str, str]:
    """For a facet's origin, from the card of the model that lends it."""
    try:
        path = fetch_folder(source, patterns=[CARD_FILE, "config.json"])
    except InputError:  # offline, where transformers has not kept the card
        return {}
    return Folder(path, str(source), path.name).card_license()


def sentence_lender(facets: Sequence[Facet], folder: Path) -> Lender | None:
    """The small sentence encoder, if its input table is a facet. Its layers know names that the table only spells."""
    facet = next((each for each in facets if each.piece_tables and each.origin.get("source") == SENTENCE_ENCODER), None)
    if facet is None:
        return None
    origin = {key: value for key, value in facet.origin.items() if key in {"source", "commit", "license"}}
    revision = origin.get("commit", "main")
    try:
        encoder = TeacherEncoder(SENTENCE_ENCODER, AutoModel, revision=revision)
    except InputError:  # offline, with only its table at hand
        warnings.warn(f"The layers of {SENTENCE_ENCODER} cannot be loaded, so they lend no facet.", stacklevel=2)
        return None
    name = f"{facet.name}-words"
    say(f"The layers of {SENTENCE_ENCODER} lend a second facet, {name}.")
    return Lender(encoder, name, origin, per_word=False, folder=folder / f"sentence-encoder-{revision[:8]}")


def _framed(word: str) -> Text:
    """Alone, a word reads as a whole text, and its states say more about that than about the word."""
    return "(", word, ")"


def _tagger_states(encoder: TeacherEncoder, words: Sequence[str]) -> np.ndarray:
    """The mean of each word's pieces in the middle layer. Higher ones keep little but its tag without context."""
    by_pieces = defaultdict(list)
    for window in word_windows(encoder.tokenizer, list(map(_framed, words)), encoder.longest):
        start, stop = window.first_pieces.get(1), window.first_pieces.get(2)  # the word's, and the closing bracket's
        if start is not None:
            by_pieces[start, stop].append(window)
    return _mean_states(encoder.lower_layers(1 / 2), by_pieces, len(words))


def _classifier_states(encoder: TeacherEncoder, words: Sequence[str]) -> np.ndarray:
    """The mean of the last layer for each word as a whole text, from which a classifier has learned to answer."""
    windows = word_windows(encoder.tokenizer, [(word,) for word in words], encoder.longest)
    return _mean_states(encoder, {(0, None): [window for window in windows if window.first_pieces]}, len(words))


def _mean_states(
    encoder: TeacherEncoder, by_pieces: Mapping[tuple[int, int | None], list[PieceWindow]], words: int
) -> np.ndarray:
    """`by_pieces` groups the words' windows by the start and the stop of the pieces to average."""
    states = np.zeros((words, encoder.model.config.hidden_size), dtype=np.float32)
    with tqdm(desc="Making a facet", total=words, unit="word", mininterval=1) as bar:
        for (start, stop), windows in by_pieces.items():
            windows.sort(key=lambda window: window.length)  # so that a part fills its batches
            for part in chunks(len(windows), _PART):
                rows = [window.text for window in windows[part]]
                states[rows] = encoder.states(windows[part], partial(_mean, pieces=slice(start, stop)))
                bar.update(len(rows))
    return states


def _mean(states: Tensor, pieces: slice) -> Tensor:
    return states[:, pieces].mean(dim=1)


def _principal_components(vectors: np.ndarray) -> np.ndarray:
    centred = vectors - vectors.mean(axis=0)
    variances, axes = np.linalg.eigh((centred.T @ centred).astype(np.float64))  # in rising order
    # The first few hold the teacher's answer and most of the variance. Evened out a little, the others count too.
    shares = np.maximum(variances / max(variances[-1], _TINY), _TINY)
    return centred @ (axes * shares ** (-_WHITENING / 2))[:, ::-1][:, :_WIDTH].astype(np.float32)
