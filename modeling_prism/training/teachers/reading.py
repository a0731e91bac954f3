"""How a teacher reads the raw text. A tagger also gives hints, and may read the text again in passages."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from datasets import Dataset

from ...data.splits import example_keys
from ...files.messages import count
from ..batching import Hints
from ..recipe import Recipe
from . import context
from .answers import ask, open_answers, unanswered
from .fine_tuning import FineTunedTeacher
from .forecast import characters
from .hints import HintFiles
from .pieces import Text
from .raw_text import RawText
from .ready import TransformerTeacher
from .teacher import Teacher


class Reading:
    """
    Args:
        large_train: the training data, if it has many labels. It then gets hints too, and passages don't pay.

    Attributes:
        gives_hints: whether the prism learns the teacher's inner states too.
    """

    def __init__(
        self, teacher: Teacher, raw: RawText, recipe: Recipe, folder: Path, *, large_train: Dataset | None
    ) -> None:
        self._teacher, self._raw = teacher, raw
        self._answers_file, self._passages_file = folder.with_suffix(".jsonl"), folder / "passages.jsonl"

        wants_passages = isinstance(teacher, FineTunedTeacher) and teacher.kind.per_word and large_train is None
        can_join = not recipe.documents and not raw.is_sample  # a document has its context, and a sample has lost it
        in_passages = wants_passages and can_join and context.is_running_text(raw.texts)
        self._passages = context.joined(raw.texts) if in_passages else []

        self.gives_hints = _is_tagger_with_layers(teacher) and bool(raw.texts) and recipe.saved is None
        self._hinted_labelled: dict[Text, Sequence[str]] = {}  # with their tags
        if self.gives_hints and large_train is not None:
            self._hinted_labelled = _tagged_sample(large_train, most_words=raw.budget)
        self._hint_files = HintFiles([*self._hinted_labelled, *raw.texts] if self.gives_hints else [], folder)

    def work_left(self) -> dict[str, float]:
        """As `forecast` takes it."""
        unread = self._hint_files.unread()
        labelled = characters(text for text in unread if text in self._hinted_labelled)
        # One pass gives a raw text's labels and its hints, so the larger lack is the work.
        raw = max(characters(unread) - labelled, unanswered(self._raw.texts, self._answers_file))
        return {
            f"label {count(self._raw.words, 'word')}": raw,
            "label them again, among the lines around them": unanswered(self._passages, self._passages_file),
            "read the training data, for hints": labelled,
        }

    def logits(self) -> list[np.ndarray]:
        """For each raw text."""
        if self.gives_hints:
            self._make_hints()
        alone = ask(self._teacher, self._raw.texts, self._answers_file, "Labelling")
        if not self._passages:
            return alone
        in_passages = ask(self._teacher, self._passages, self._passages_file, "Labelling in passages")
        return context.mean_of_readings(alone, in_passages)

    def hints(self, tags: Sequence[Sequence[str]]) -> Hints | None:
        """After `logits`, given the tags that they came to."""
        if not self.gives_hints:
            return None
        return self._hint_files.load(dict(zip(self._raw.texts, tags, strict=True)) | self._hinted_labelled)

    def _make_hints(self) -> None:
        assert isinstance(self._teacher, TransformerTeacher)
        with open_answers(self._answers_file) as answers:

            def keep_logits(text: Text, logits: np.ndarray) -> None:
                if text not in answers.known and text not in self._hinted_labelled:  # those need no answer
                    answers.add(text, logits)

            self._hint_files.make(self._teacher, keep_logits)


def _is_tagger_with_layers(teacher: Teacher) -> bool:
    if not (isinstance(teacher, TransformerTeacher) and teacher.kind.per_word):
        return False
    return bool(getattr(teacher.encoder.model.config, "num_hidden_layers", 1))  # a mere table has no inner states


def _tagged_sample(train: Dataset, *, most_words: int) -> dict[Text, Sequence[str]]:
    """The sentences with their tags, or an even sample of them if they have more words than that."""
    tagged = list(zip(example_keys(train), train["tags"][:], strict=True))
    words = sum(len(text) for text, _ in tagged)
    kept = len(tagged) * min(words, most_words) // words
    return dict(tagged[row * len(tagged) // kept] for row in range(kept))
