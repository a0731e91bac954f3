"""Teachers that have a head already: any transformers tagger, classifier or regressor, or another prism."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForSequenceClassification, AutoModelForTokenClassification

from ...core.errors import InputError
from ...core.tables import chunks
from ...core.task_kind import TaskKind, TaskSpec
from ...core.task_kinds import task_kind
from ...inference.torch_engine import load_model, task_spec, with_head
from .encoder import TeacherEncoder
from .pieces import PieceWindow, Text, text_windows, without_capitals, word_windows
from .teacher import Teacher, digest_of

_UNREAD_MARGIN = 10.0  # the logit that makes O certain, for a word that the teacher's tokenizer deletes
_PRISM_BATCH = 128  # texts


def model_class(per_word: bool) -> Any:
    return AutoModelForTokenClassification if per_word else AutoModelForSequenceClassification


class TransformerTeacher(Teacher):
    encoder: TeacherEncoder

    def __init__(self, encoder: TeacherEncoder, kind: TaskKind) -> None:
        self.encoder, self.kind = encoder, kind
        self.digest = digest_of(encoder.model, kind.labels)

    @classmethod
    def load(cls, source: str | os.PathLike[str], *, per_word: bool) -> "TransformerTeacher":
        encoder = TeacherEncoder(source, model_class(per_word))
        if encoder.missing:
            raise InputError(f"The teacher {source} lacks the weights {encoder.missing[0]}. Give a fine-tuned model.")
        config = encoder.model.config
        labels = [config.id2label[number] for number in range(config.num_labels)]
        problem_type = config.problem_type or ("regression" if len(labels) == 1 else None)
        if problem_type == "regression" and len(labels) > 1:
            raise InputError(f"The teacher {source} predicts {len(labels)} numbers. Give a regressor of one.")
        spec = TaskSpec("tagging" if per_word else "text", labels, token_pattern="", problem_type=problem_type)
        return cls(encoder, task_kind(spec))

    def windows(self, texts: Sequence[Text]) -> list[PieceWindow]:
        if not self.kind.per_word:
            return text_windows(self.encoder.tokenizer, texts, self.encoder.longest)
        if getattr(self.encoder.model.config, "without_capitals", False):  # a teacher that we fitted that way
            texts = [without_capitals(words) for words in texts]
        return word_windows(self.encoder.tokenizer, texts, self.encoder.longest)

    def __call__(self, texts: Sequence[Text]) -> list[np.ndarray]:
        windows = self.windows(texts)
        outputs = self.encoder.logits(windows)
        labels = len(self.kind.labels)
        if self.kind.per_word:
            return self._by_word(texts, windows, outputs, width=labels)
        return [logits if logits.size else np.zeros(labels, dtype=np.float32) for logits in outputs]

    def with_states(self, texts: Sequence[Text], depth: float) -> tuple[np.ndarray, np.ndarray]:
        """For all words of the texts: a tagger's logits, and its states after that share of its layers."""
        windows, labels = self.windows(texts), len(self.kind.labels)
        outputs = self.encoder.logits_and_states(windows, depth)
        by_text = self._by_word(texts, windows, outputs, width=labels + self.encoder.model.config.hidden_size)
        logits, states = np.hsplit(np.concatenate(by_text), [labels])
        return logits, states

    def _by_word(
        self, texts: Sequence[Text], windows: list[PieceWindow], outputs: list[np.ndarray], *, width: int
    ) -> list[np.ndarray]:
        """For each text, (words, width): the output at each word's first piece. Its first columns are the logits."""
        labels = self.kind.labels
        unread = np.zeros(width, dtype=np.float32)
        unread[labels.index("O") if "O" in labels else 0] = _UNREAD_MARGIN
        answers = [np.tile(unread, (len(words), 1)) for words in texts]
        for window, output in zip(windows, outputs, strict=True):
            for word, place in window.first_pieces.items():
                answers[window.text][word] = output[place]
        return answers


class PrismTeacher(Teacher):
    def __init__(self, source: str | os.PathLike[str]) -> None:
        model, self._tokenizer = load_model(source)
        self._model = with_head(model).eval()
        self.kind = task_kind(task_spec(self._model, self._tokenizer)._replace(transitions=None))  # logits are decoded
        self.digest = digest_of(model, self.kind.labels)

    @torch.inference_mode()
    def __call__(self, texts: Sequence[Text]) -> list[np.ndarray]:
        per_word = self.kind.per_word
        answers: list[np.ndarray] = []
        for part in chunks(len(texts), _PRISM_BATCH):
            batch = texts[part]
            columns = [list(map(list, batch))] if per_word else list(map(list, zip(*batch, strict=True)))
            inputs = self._tokenizer(
                *columns, is_split_into_words=per_word, padding=True, padding_side="right", return_tensors="pt"
            )
            for text, logits in zip(batch, self._model(**inputs).logits.float().numpy(), strict=True):
                answers.append(logits[: len(text)] if per_word else logits)
        return answers
