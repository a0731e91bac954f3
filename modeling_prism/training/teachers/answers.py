"""A teacher's logits, kept in a file as they come. It is slow, so it is never asked the same thing twice."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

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


def ask(teacher: Teacher, texts: Sequence[Text], path: Path, title: str) -> list[np.ndarray]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")), path.open("ab") as file:  # torchrun's other processes wait
        known, size = saved_answers(path)
        file.truncate(size)
        due = [text for text in dict.fromkeys(texts) if text not in known]
        due.sort(key=_characters)  # so that each part fills its batches
        interval = 0.1 if sys.stderr.isatty() else 10
        total = sum(map(_characters, due))
        with tqdm(desc=title, total=total, unit="char", unit_scale=True, disable=not due, mininterval=interval) as bar:
            for part in chunks(len(due), _SAVED_EVERY):
                for text, logits in zip(due[part], teacher(due[part]), strict=True):
                    rounded = np.char.mod(f"%.{_DIGITS}g", logits).astype(np.float64)
                    known[text] = rounded.astype(np.float32)  # as a resumed run will read it
                    file.write(json.dumps({"text": text, "logits": rounded.tolist()}).encode() + b"\n")
                file.flush()
                bar.update(sum(map(_characters, due[part])))
    return [known[text] for text in texts]


def _characters(text: Text) -> int:
    return sum(map(len, text))
