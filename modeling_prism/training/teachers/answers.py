"""A teacher's logits, kept in a file as they come. It is slow, so it is never asked the same thing twice."""

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from filelock import FileLock
from tqdm.auto import tqdm

from ...core.tables import chunks
from .forecast import characters
from .pieces import Text
from .teacher import Teacher

_SAVED_EVERY = 1024  # texts
_DIGITS = 5  # significant ones: more than a logit needs, and enough for a regressor's value on any scale


def saved_answers(path: Path) -> tuple[dict[Text, np.ndarray], int]:
    """The answers in the file, and the bytes that they take. A line that a kill cut short ends them."""
    known: dict[Text, np.ndarray] = {}
    size = 0
    if not path.is_file():
        return known, size
    with path.open("rb") as file:
        for line in file:
            try:
                record = json.loads(line[:-1])  # without its line feed, a line is not whole
                known[tuple(record["text"])] = np.array(record["logits"], dtype=np.float32)
            except (ValueError, LookupError, TypeError):
                break
            size += len(line)
    return known, size


def unanswered(texts: Sequence[Text], path: Path) -> int:
    """The characters of the texts that the file has no answer for."""
    known, _ = saved_answers(path)
    return characters(text for text in texts if text not in known)


class Answers:
    """A file that is open for more. `known` has each text's logits, as a resumed run will read them."""

    def __init__(self, file: IO[bytes], known: dict[Text, np.ndarray]) -> None:
        self._file, self.known = file, known

    def add(self, text: Text, logits: np.ndarray) -> None:
        rounded = np.char.mod(f"%.{_DIGITS}g", logits).astype(np.float64)
        self.known[text] = rounded.astype(np.float32)
        self._file.write(json.dumps({"text": text, "logits": rounded.tolist()}).encode() + b"\n")
        self._file.flush()


@contextmanager
def open_answers(path: Path) -> Iterator[Answers]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")), path.open("ab") as file:  # torchrun's other processes wait
        known, size = saved_answers(path)
        file.truncate(size)
        yield Answers(file, known)


def progress(title: str, texts: Sequence[Text]) -> tqdm:
    """A bar for reading these texts, in `characters`."""
    interval = 0.1 if sys.stderr.isatty() else 10
    total = characters(texts)
    return tqdm(desc=title, total=total, unit="char", unit_scale=True, disable=not texts, mininterval=interval)


def ask(teacher: Teacher, texts: Sequence[Text], path: Path, title: str) -> list[np.ndarray]:
    with open_answers(path) as answers:
        due = [text for text in dict.fromkeys(texts) if text not in answers.known]
        due.sort(key=lambda text: characters([text]))  # so that each part fills its batches
        with progress(title, due) as bar:
            for part in chunks(len(due), _SAVED_EVERY):
                for text, logits in zip(due[part], teacher(due[part]), strict=True):
                    answers.add(text, logits)
                bar.update(characters(due[part]))
    return [answers.known[text] for text in texts]
