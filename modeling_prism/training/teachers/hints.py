"""Hints (Romero et al. 2015): a tagging teacher's inner states, which say far more about a word than its tag does."""

import hashlib
import json
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from filelock import FileLock
from tqdm.auto import tqdm

from ...files.workspace import replacing
from .encoder import TeacherEncoder
from .pieces import Text, by_text
from .ready import TransformerTeacher

DEPTH = 5 / 6  # of the layers. The last ones keep little but the tag
_WIDTH = 64  # the principal components that are kept
_WHITENING = 0.5  # 1 would give all of them the same variance
_OUTSIDE_WEIGHT = 0.2  # of a word that is tagged O, where others have 1
_PART_WORDS = 25_000  # whose full states are held at once
_FEWEST_TEXTS = 50  # in a part. A few documents are no even sample
_TINY = 1e-6


def hints_file(folder: Path, texts: Sequence[Text]) -> Path:
    return folder / f"hints-{hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:8]}.npy"


def hints_for(
    teacher: TransformerTeacher, texts: Sequence[Text], tags: Sequence[Sequence[str]], folder: Path
) -> list[np.ndarray]:
    """For each text, what `Taught.hints` holds. They are made and saved, or loaded if they are there."""
    path = hints_file(folder, texts)
    with FileLock(folder / ".hints.lock"):  # torchrun's other processes wait
        if not path.is_file():
            weights = [np.where(np.array(row) == "O", _OUTSIDE_WEIGHT, 1.0) for row in tags]
            hints = np.concatenate(_made(teacher, texts, weights))
            with replacing(path) as stream:
                np.save(stream, hints)
    return by_text(np.load(path), texts)


def _made(teacher: TransformerTeacher, texts: Sequence[Text], weights: list[np.ndarray]) -> list[np.ndarray]:
    encoder = teacher.encoder.lower_layers(DEPTH)
    parts = min(math.ceil(sum(map(len, texts)) / _PART_WORDS), max(1, len(texts) // _FEWEST_TEXTS))
    hints = [np.empty(0)] * len(texts)
    for first in tqdm(range(parts), desc="Taking hints", unit="part"):
        part = slice(first, None, parts)  # an even sample, so that the first one's axes suit all
        states, weight = _word_states(teacher, encoder, texts[part]), np.concatenate(weights[part])
        if first == 0:
            centre, axes = _components(states, weight)
        rows = np.column_stack([(states - centre) @ axes, weight]).astype(np.float16)
        hints[part] = by_text(rows, texts[part])
    return hints


def _word_states(teacher: TransformerTeacher, encoder: TeacherEncoder, texts: Sequence[Text]) -> np.ndarray:
    """(words, width): the state of each word's first piece, or zeros for a word that the tokenizer deletes."""
    windows = teacher.windows(texts)
    states = np.zeros((sum(map(len, texts)), encoder.model.config.hidden_size), dtype=np.float32)
    of_text = by_text(states, texts)
    for window, pieces in zip(windows, encoder.piece_states(windows), strict=True):
        for word, place in window.first_pieces.items():
            of_text[window.text][word] = pieces[place]
    return states


def _components(states: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centre, and the matrix that takes a centred state to a hint, whose mean squared length is 1."""
    centre = np.average(states, axis=0, weights=weights)
    deviations = np.maximum(states.std(axis=0), _TINY)  # a few of a transformer's columns are huge
    scaled = (states - centre) / deviations
    variances, axes = np.linalg.eigh((scaled.T * weights) @ scaled / weights.sum())  # in rising order
    variances, axes = np.maximum(variances[-_WIDTH:], _TINY), axes[:, -_WIDTH:]
    gains = variances ** (-_WHITENING / 2)
    gains /= np.sqrt(np.sum(variances * gains**2))
    return centre, axes * gains / deviations[:, None]
