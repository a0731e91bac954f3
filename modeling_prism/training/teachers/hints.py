"""Hints (Romero et al. 2015): a tagging teacher's inner states, which say far more about a word than its tag does."""

import hashlib
import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from ...files.workspace import replacing
from ..batching import Hints
from .answers import progress
from .forecast import characters
from .pieces import Text, by_text
from .ready import TransformerTeacher

_DEPTH = 5 / 6  # of the layers. The last ones keep little but the tag
_WIDTH = 64  # the principal components that are kept
_WHITENING = 0.5  # 1 would give all of them the same variance
_OUTSIDE_WEIGHT = 0.2  # of a word that is tagged O, where others have 1
_PART_WORDS = 25_000  # whose full states are held at once
_FEWEST_TEXTS = 50  # in a part. A few documents are no even sample
_TINY = 1e-6


class HintFiles:
    """The hints for some texts. They are saved part by part, and a later run makes only those that it lacks."""

    def __init__(self, texts: Sequence[Text], folder: Path) -> None:
        self._texts = list(dict.fromkeys(texts))
        is_small = len(_even_parts(self._texts)) == 1  # its axes would not do for a later run with more text
        self._folder = folder / (f"hints-{_digest(self._texts)}" if is_small else "hints")

    def unread(self) -> list[Text]:
        saved = {text for texts, _ in self._saved_parts() for text in texts}
        return [text for text in self._texts if text not in saved]

    def make(self, teacher: TransformerTeacher, keep_logits: Callable[[Text, np.ndarray], None]) -> None:
        """The same pass gives each text's logits, which saves the teacher another."""
        self._folder.mkdir(parents=True, exist_ok=True)
        unread = self.unread()
        with progress("Labelling, with hints", unread) as bar:
            for texts in _even_parts(unread):
                logits, states = teacher.with_states(texts, _DEPTH)
                for text, its_logits in zip(texts, by_text(logits, texts), strict=True):
                    keep_logits(text, its_logits)
                vectors = self._projected(states, tags=np.array(teacher.kind.labels)[logits.argmax(axis=1)])
                with replacing(self._folder / f"{_digest(texts)}.npz") as stream:
                    np.savez(stream, texts=json.dumps(texts).encode(), vectors=vectors)
                bar.update(characters(texts))

    def load(self, tags: Mapping[Text, Sequence[str]]) -> Hints:
        """For the texts of `tags`, which decide each word's weight."""
        hints = {}
        for texts, part in self._saved_parts():
            for text, vectors in zip(texts, by_text(part["vectors"], texts), strict=True):
                if text in tags:
                    hints[text] = np.column_stack([vectors, _weights(tags[text])]).astype(np.float16)
        return hints

    def _projected(self, states: np.ndarray, tags: np.ndarray) -> np.ndarray:
        """The first part sets the axes for all."""
        path = self._folder / "projection.npy"
        if not path.is_file():
            with replacing(path) as stream:
                np.save(stream, _projection(states, _weights(tags)))
        projection = np.load(path)
        return np.asarray(states @ projection[:-1] + projection[-1], dtype=np.float16)

    def _saved_parts(self) -> Iterator[tuple[list[Text], Mapping[str, np.ndarray]]]:
        for path in self._folder.glob("[0-9a-f]*.npz"):  # not one that a kill left half written
            with np.load(path) as part:
                yield list(map(tuple, json.loads(part["texts"].item()))), part


def _even_parts(texts: list[Text]) -> list[list[Text]]:
    parts = min(math.ceil(sum(map(len, texts)) / _PART_WORDS), max(1, len(texts) // _FEWEST_TEXTS))
    return [texts[first::parts] for first in range(parts)]


def _digest(texts: Sequence[Text]) -> str:
    return hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:8]


def _weights(tags: Sequence[str] | np.ndarray) -> np.ndarray:
    return np.where(np.asarray(tags, dtype=str) == "O", _OUTSIDE_WEIGHT, 1.0)


def _projection(states: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The matrix that takes a state to a hint, with its bias as a last row. Hints have a mean squared length of 1."""
    centre = np.average(states, axis=0, weights=weights)
    deviations = np.maximum(states.std(axis=0), _TINY)  # a few of a transformer's columns are huge
    scaled = (states - centre) / deviations
    variances, axes = np.linalg.eigh((scaled.T * weights) @ scaled / weights.sum())  # in rising order
    variances, axes = np.maximum(variances[-_WIDTH:], _TINY), axes[:, -_WIDTH:]
    gains = variances ** (-_WHITENING / 2)
    gains /= np.sqrt(np.sum(variances * gains**2))
    matrix = axes * gains / deviations[:, None]
    return np.vstack([matrix, -centre @ matrix])
