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
_AXES_FILE = "axes.npz"


class HintFiles:
    """The hints for some texts. They are saved part by part, and a later run makes only those that it lacks."""

    def __init__(self, texts: Sequence[Text], folder: Path) -> None:
        self._texts = list(dict.fromkeys(texts))
        earlier = (path.parent for path in sorted(folder.glob(f"hints-*/{_AXES_FILE}")) if self._suits(path))
        self._folder = next(earlier, folder / f"hints-{_digest(self._texts)}")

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
                vectors = self._projected(states, texts, tags=np.array(teacher.kind.labels)[logits.argmax(axis=1)])
                _save(self._folder / f"texts-{_digest(texts)}.npz", texts, vectors)
                bar.update(characters(texts))

    def load(self, tags: Mapping[Text, Sequence[str]]) -> Hints:
        """For the texts of `tags`, which decide each word's weight."""
        hints = {}
        for texts, rows in self._saved_parts():
            for text, vectors in zip(texts, by_text(rows, texts), strict=True):
                if text in tags:
                    hints[text] = np.column_stack([vectors, _weights(tags[text])]).astype(np.float16)
        return hints

    def _suits(self, axes_file: Path) -> bool:
        """Whether an earlier run's axes come from enough of these texts. Those of other text would be out of scale."""
        sample, _ = _load(axes_file)
        shared = set(sample).intersection(self._texts)
        return 2 * len(shared) > len(sample) and 2 * characters(shared) > characters(_even_parts(self._texts)[0])

    def _projected(self, states: np.ndarray, texts: list[Text], tags: np.ndarray) -> np.ndarray:
        """The first part sets the axes for all."""
        path = self._folder / _AXES_FILE
        if not path.is_file():
            _save(path, texts, _projection(states, _weights(tags)))
        _, projection = _load(path)
        return np.asarray(states @ projection[:-1] + projection[-1], dtype=np.float16)

    def _saved_parts(self) -> Iterator[tuple[list[Text], np.ndarray]]:
        return map(_load, sorted(self._folder.glob("texts-*.npz")))


def _save(path: Path, texts: list[Text], array: np.ndarray) -> None:
    with replacing(path) as stream:
        np.savez(stream, texts=json.dumps(texts).encode(), array=array)


def _load(path: Path) -> tuple[list[Text], np.ndarray]:
    with np.load(path) as saved:
        return list(map(tuple, json.loads(saved["texts"].item()))), saved["array"]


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
