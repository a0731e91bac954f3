"""A fitted tagger's further readings of the raw text. Each costs as much as the first, which pays with few labels."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..recipe import Recipe
from . import context, hints
from .answers import ask, unanswered
from .fine_tuning import FineTunedTeacher
from .forecast import characters
from .raw_text import RawText
from .teacher import Teacher


class Rereading:
    """
    Attributes:
        passages: the raw text with its lines joined, or none if the teacher does not read it so.
        gives_hints: whether the prism learns the teacher's inner states too.
    """

    def __init__(self, teacher: Teacher, raw: RawText, recipe: Recipe, folder: Path, *, has_many_labels: bool) -> None:
        self._teacher, self._texts, self._folder = teacher, raw.texts, folder
        self._passages_file = folder / "passages.jsonl"
        is_due = isinstance(teacher, FineTunedTeacher) and teacher.kind.per_word and not has_many_labels
        # A document has its context already, and a sample has lost it.
        in_passages = is_due and not recipe.documents and not raw.is_sample and context.is_running_text(raw.texts)
        self.passages = context.joined(raw.texts) if in_passages else []
        self.gives_hints = is_due and bool(raw.texts) and recipe.saved is None

    def work_left(self) -> dict[str, float]:
        """As `forecast` takes it."""
        lacks_hints = self.gives_hints and not hints.hints_file(self._folder, self._texts).is_file()
        return {
            "label them again, among the lines around them": unanswered(self.passages, self._passages_file),
            "take hints from its states": hints.DEPTH * characters(self._texts) if lacks_hints else 0,
        }

    def revised(self, logits: list[np.ndarray]) -> list[np.ndarray]:
        if not self.passages:
            return logits
        in_passages = ask(self._teacher, self.passages, self._passages_file, "Labelling in passages")
        return context.mean_of_readings(logits, in_passages)

    def hints(self, tags: Sequence[Sequence[str]]) -> list[np.ndarray] | None:
        if self.gives_hints and isinstance(self._teacher, FineTunedTeacher):
            return hints.hints_for(self._teacher, self._texts, tags, self._folder)
        return None
