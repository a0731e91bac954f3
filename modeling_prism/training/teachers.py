"""A teacher labels texts: any transformers tagger or classifier, or another prism."""

import hashlib
import json
import os
import warnings
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any, Protocol

import numpy as np
import torch
from transformers import AutoModelForSequenceClassification, AutoModelForTokenClassification, AutoTokenizer

from ..core.errors import InputError
from ..files.hub import fetch_folder
from ..inference.predictor import Predictor
from ..inference.torch_network import TorchNetwork, load_model, quiet_transformers

Text = tuple[str, ...]  # a tagger's words, or a classifier's one or two texts

_HEADS: dict[str, Any] = {
    "ForTokenClassification": AutoModelForTokenClassification,
    "ForSequenceClassification": AutoModelForSequenceClassification,
}
_LONGEST, _BATCH_PIECES = 512, 4096


class Teacher(Protocol):
    tagging: bool
    labels: list[str]
    digest: str  # changes with the weights

    def __call__(self, texts: Sequence[Text]) -> list[Any]:
        """Each text's label, or its words' tags, in the teacher's own scheme."""


def load_teacher(source: str | os.PathLike[str]) -> Teacher:
    try:
        config = json.loads((fetch_folder(source, patterns=["config.json"]) / "config.json").read_bytes())
        is_prism, saved_as = config.get("model_type") == "prism", "".join(config.get("architectures") or ())
    except InputError:
        raise
    except (OSError, ValueError, AttributeError, TypeError) as error:
        raise InputError(f"The teacher {source} has no readable config.json. Give a transformers model.") from error
    head = next((head for head in _HEADS if saved_as.endswith(head)), None)
    if head is None:
        raise InputError(
            f"The teacher {source} is neither a tagger nor a text classifier. Give a fine-tuned model, "
            "such as dslim/bert-base-NER. To use a model's embeddings, pass it to --facets."
        )
    return _Prism(source) if is_prism else _Transformer(source, head)


def _digest(model: torch.nn.Module, labels: list[str]) -> str:
    digest = hashlib.sha256(json.dumps(labels).encode())
    for weight in model.state_dict().values():
        digest.update(weight.flatten()[:: max(1, weight.numel() // 256)].float().cpu().numpy().tobytes())
    return digest.hexdigest()


class _Prism:
    def __init__(self, source: str | os.PathLike[str]) -> None:
        model, tokenizer = load_model(source)
        self._predictor = Predictor._of(TorchNetwork(model, tokenizer))
        self.tagging, self.labels = self._predictor._task.kind == "tagging", model.config._labels
        self.digest = _digest(model, self.labels)

    def __call__(self, texts: Sequence[Text]) -> list[Any]:
        results = self._predictor(text if self.tagging or len(text) > 1 else text[0] for text in texts)
        return [result["tags" if self.tagging else "label"] for result in results]


class _Transformer:
    def __init__(self, source: str | os.PathLike[str], head: str) -> None:
        name = os.path.expanduser(source)  # noqa: PTH111 - it may be a Hub id
        try:
            with quiet_transformers():
                self._tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
                self._model, report = _HEADS[head].from_pretrained(
                    name, trust_remote_code=False, output_loading_info=True
                )
        except Exception as error:  # each architecture fails in its own way
            cause = str(error).strip().partition("\n")[0]
            raise InputError(f"The teacher {source} cannot be loaded ({cause}). Give another.") from error
        config, tokenizer = self._model.config, self._tokenizer
        if missing := report["missing_keys"]:
            raise InputError(f"The teacher {source} lacks the weights {min(missing)}. Give a fine-tuned model.")
        if config.num_labels < 2 or config.problem_type in ("regression", "multi_label_classification"):
            raise InputError(f"The teacher {source} does not choose one class for each text. Give one that does.")
        if not tokenizer.is_fast or len(tokenizer) <= len(tokenizer.all_special_ids):
            raise InputError(f"The teacher {source} has no fast tokenizer. Save one beside it, with tokenizer.json.")
        self._model.to(torch.accelerator.current_accelerator(check_available=True) or "cpu").eval()
        self.tagging = head == "ForTokenClassification"
        self.labels = [config.id2label[number] for number in range(config.num_labels)]
        self.digest = _digest(self._model, self.labels)
        positions = getattr(config, "max_position_embeddings", 0) - 2  # RoBERTa's first two are not for text
        self._longest = min(tokenizer.model_max_length, positions if positions > 0 else _LONGEST)

    def __call__(self, texts: Sequence[Text]) -> list[Any]:
        return self._tags(texts) if self.tagging else self._classes(texts)

    def _classes(self, texts: Sequence[Text]) -> list[str]:
        encoded = self._tokenizer(*map(list, zip(*texts, strict=True)), truncation=True, max_length=self._longest)
        if any(encoding.overflowing for encoding in encoded.encodings):
            warnings.warn(f"The teacher reads only the first {self._longest} pieces of a longer text.", stacklevel=2)
        found = dict(self._best(encoded))
        return [self.labels[found[row]] for row in range(len(texts))]

    def _tags(self, texts: Sequence[Text]) -> list[list[str]]:
        """A word takes its first piece's tag. A long text is read in windows, of which the most central one counts."""
        windows = {"max_length": self._longest, "stride": self._longest // 4, "return_overflowing_tokens": True}
        encoded = self._tokenizer([" ".join(words) for words in texts], truncation=True, **windows)
        ends = [np.fromiter(accumulate(len(word) + 1 for word in words), np.int64) - 1 for words in texts]
        unread = "O" if "O" in self.labels else self.labels[0]  # for a word that the teacher's tokenizer deletes
        tags, ranks = [[unread] * len(words) for words in texts], [[(-np.inf, 0)] * len(words) for words in texts]
        for row, best in self._best(encoded):
            text, encoding = encoded["overflow_to_sample_mapping"][row], encoded.encodings[row]
            last_end = 0
            for place, (_, end) in enumerate(encoding.offsets):
                word = int(np.searchsorted(ends[text], end))
                if encoding.special_tokens_mask[place] or end <= ends[text][word] - len(texts[text][word]):
                    continue  # no part of a word, such as a piece for the space before it
                if end == last_end:
                    continue  # a later byte of the same character
                last_end = end
                if (rank := (-end, min(place, len(encoding) - place))) > ranks[text][word]:
                    tags[text][word], ranks[text][word] = self.labels[best[place]], rank
        return tags

    @torch.inference_mode()
    def _best(self, encoded: Any) -> Iterator[tuple[int, Any]]:
        """Each row's number and the argmax of its logits. Rows of one length run together, so none needs padding."""
        lengths = np.array(list(map(len, encoded["input_ids"])))
        names = [name for name in self._tokenizer.model_input_names if name in encoded]
        most = _BATCH_PIECES if self.tagging or self._model.config.pad_token_id is not None else 1  # as GPT-2 demands
        for length in np.unique(lengths[lengths > 0]):
            alike = np.flatnonzero(lengths == length)
            for rows in np.array_split(alike, min(len(alike), -(-len(alike) * length // most))):
                inputs = {name: torch.tensor([encoded[name][row] for row in rows]) for name in names}
                logits = self._model(**{name: each.to(self._model.device) for name, each in inputs.items()}).logits
                yield from zip(rows.tolist(), logits.argmax(dim=-1).tolist(), strict=True)
