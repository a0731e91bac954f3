"""From raw text to predictions, with a saved model or an ONNX export. Needs torch only for the first."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate, chain
from typing import Any, NamedTuple, Self

import numpy as np

from ..core.decoding import Chain, max_marginals
from ..core.errors import InputError
from ..core.spans import is_span_scheme, tags_to_spans
from ..core.words import DOCUMENT_SPACE_PATTERN, SPACE_PATTERN, WordFinder, valid_unicode
from ..files.hub import fetch_folder
from ..files.names import TASK_FILE
from .network import Network
from .onnx_network import OnnxNetwork

BATCH_SIZE = 4096
_BATCH_WORDS = 65536  # a batch ends here too, so that long texts don't raise the memory needed

Text = str | Sequence[str]


class _Words(NamedTuple):
    text: str
    words: list[str]
    second: list[str]
    finder: WordFinder | None  # None if the words were given, and the text is those with spaces between


class Predictor:
    """Tags or classifies texts, and gives the objects that `prism predict` prints.

    Args:
        model: a folder or a Hub id, of a saved model or of an ONNX export.
        batch_size: the most texts to run at once. It changes the speed and the memory, not the results.
        threads: for the network. By default all cores.
    """

    def __init__(
        self, model: str | os.PathLike[str], *, batch_size: int = BATCH_SIZE, threads: int | None = None
    ) -> None:
        for name, value in (("batch_size", batch_size), ("threads", threads)):
            if value is not None and (not isinstance(value, int) or value < 1):
                raise InputError(f"{name} must be a whole number above 0, not {value!r}.")
        self._rebuild = partial(type(self), model, batch_size=batch_size, threads=threads)
        folder = fetch_folder(model, patterns=["*.json", "*.safetensors", "*.onnx"])
        if (folder / TASK_FILE).exists():
            self._set_up(OnnxNetwork(folder, threads=threads), batch_size)
        else:
            from .torch_network import TorchNetwork, load_model

            self._set_up(TorchNetwork(*load_model(model), threads=threads), batch_size)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._rebuild, ()  # another process loads the model for itself

    @classmethod
    def _of(cls, network: Network) -> Self:
        predictor = cls.__new__(cls)
        predictor._set_up(network, BATCH_SIZE)
        return predictor

    def _set_up(self, network: Network, batch_size: int) -> None:
        self._network, self._task, self._batch_size = network, network.task, batch_size or BATCH_SIZE
        given = DOCUMENT_SPACE_PATTERN if self._task.documents else SPACE_PATTERN
        self._finders = {False: WordFinder(network.task.token_pattern), True: WordFinder(given)}
        self._decode = partial(max_marginals, labels=self._task.labels)
        if self._task.transitions is not None:
            self._decode = partial(Chain(self._task.labels).max_marginals, transitions=np.array(self._task.transitions))

    def __call__(self, texts: Iterable[Text], *, pretokenized: bool = False) -> list[dict[str, Any]]:
        """One object for each text, in order.

        A tagger gives `tokens`, `tags` and `entities`, and a classifier `label` and `score`. A tagger also takes a
        text as a list of words. A pair is two strings, or one with a tab between its parts.

        Args:
            pretokenized: split texts on spaces only.
        """
        if isinstance(texts, str | bytes | Mapping):
            raise InputError(f"A Predictor takes a list of texts, not one {type(texts).__name__}: {texts!r:.60}.")
        batches = self._batches(self._split(text, pretokenized) for text in texts)
        return [result for batch in batches for result in self._predict(batch)]

    def _split(self, text: Text, pretokenized: bool) -> _Words:
        kind, second = self._task.kind, ""
        if not isinstance(text, str):
            if not isinstance(text, list | tuple) or not all(isinstance(part, str) for part in text):
                raise InputError(f"A text must be a string, not {text!r:.60}.")
            if kind == "tagging":
                words = list(map(valid_unicode, text))
                return _Words(" ".join(words), words, [], None)
            if kind != "pair" or len(text) != 2:
                wanted = "pairs of two texts" if kind == "pair" else "single texts"
                raise InputError(f"This model classifies {wanted}, and was given {len(text)} at once: {text!r:.60}.")
            text, second = text
        elif kind == "pair":
            if text.count("\t") != 1:
                raise InputError(f"This model classifies pairs. Part the two texts with one tab: {text!r:.60}.")
            text, second = text.split("\t")
        text, finder = valid_unicode(text), self._finders[pretokenized]
        return _Words(text, finder.words(text), finder.words(valid_unicode(second)) if second else [], finder)

    def _batches(self, texts: Iterable[_Words]) -> Iterator[list[_Words]]:
        batch, words = [], 0
        for text in texts:
            batch.append(text)
            words += len(text.words) + len(text.second)
            if len(batch) >= self._batch_size or words >= _BATCH_WORDS:
                yield batch
                batch, words = [], 0
        if batch:
            yield batch

    def _predict(self, batch: list[_Words]) -> Iterator[dict[str, Any]]:
        words = list(chain.from_iterable(text.words + text.second for text in batch))
        distinct = {word: number for number, word in enumerate(dict.fromkeys(words))}
        index = np.fromiter(map(distinct.__getitem__, words), dtype=np.int64, count=len(words))
        lengths = np.array([(len(text.words), len(text.second)) for text in batch], dtype=np.int64)
        scores, labels = self._network.scores(list(distinct), index, lengths), self._task.labels
        if self._task.kind == "tagging":
            scores = self._decode(scores, lengths[:, 0])
        best = np.array(labels, dtype=object)[scores.argmax(axis=1)].tolist()
        confidences = (1 / np.exp(scores - scores.max(axis=1, keepdims=True)).sum(axis=1)).tolist()
        if self._task.kind != "tagging":
            yield from ({"label": label, "score": round(p, 6)} for label, p in zip(best, confidences, strict=True))
            return
        has_spans, done = is_span_scheme(labels), 0
        for text in batch:
            own = slice(done, done := done + len(text.words))
            entities = _entities(text, best[own], confidences[own]) if has_spans else []
            yield {"tokens": text.words, "tags": best[own], "entities": entities}


def _entities(found: _Words, tags: list[str], confidences: list[float]) -> list[dict[str, Any]]:
    text, words, _, finder = found
    if not (spans := tags_to_spans(tags)):
        return []
    if finder is None:
        starts = list(accumulate((len(word) + 1 for word in words), initial=0))
    else:
        starts = finder.starts(text, words[: spans[-1][2]])
    entities = []
    for kind, first, stop in spans:
        start, end = starts[first], starts[stop - 1] + len(words[stop - 1])
        score = round(sum(confidences[first:stop]) / (stop - first), 6)
        entities.append({"entity_group": kind, "word": text[start:end], "start": start, "end": end, "score": score})
    return entities
