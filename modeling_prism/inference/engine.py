"""What runs a network for `Predictor`: a batch of texts goes in, and decoded scores come out."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ..core.decoding import Chain
from ..core.words import has_break, sequence_starts
from ..data.patterns import WordFinder
from ..tasks import Tagging, TaskSpec, softmax, task_from_spec

SCORE_STEPS = 1e6  # scores have six decimals

Part = str | list[str]  # a text, one half of a pair, or the words of a text


class Words(NamedTuple):
    """The words of a batch's parts, one part after another.

    Attributes:
        text: the parts, with a space between them. A list of words has spaces between those too.
        spellings, ids: the words are `spellings[ids]`.
        starts, ends: where they stand in `text`.
    """

    text: str
    spellings: np.ndarray
    ids: np.ndarray
    starts: np.ndarray
    ends: np.ndarray

    def to_list(self) -> list[str]:
        return self.spellings[self.ids].tolist()

    @classmethod
    def cut(cls, parts: Sequence[Part], finder: WordFinder) -> Self:
        words: list[str] = []
        texts, starts, offset = [], [], 0
        for part in parts:
            if isinstance(part, str):
                text, own = part, finder.words(part)
                starts += [offset + start for start in finder.starts(text, own)]
            else:
                text, own = " ".join(part), part
                starts += accumulate([len(word) + 1 for word in own[:-1]], initial=offset) if own else ()
            words += own
            texts.append(text)
            offset += len(text) + 1
        numbers = {word: number for number, word in enumerate(dict.fromkeys(words))}
        ids = np.fromiter(map(numbers.__getitem__, words), dtype=np.int64, count=len(words))
        first = np.array(starts, dtype=np.int64)
        ends = first + np.fromiter(map(len, numbers), dtype=np.int64)[ids]
        return cls(" ".join(texts), np.array(list(numbers), dtype=object), ids, first, ends)


class Batch(NamedTuple):
    """Words, and how they form parts and sequences. A sequence is a part or, for a tagger, what its line breaks leave.

    Attributes:
        text_offsets: where each part starts in `words.text`, and where the next would.
        word_offsets: the number of each part's first word, and the number of words.
        lengths: the number of words in each sequence.
    """

    words: Words
    text_offsets: np.ndarray
    word_offsets: np.ndarray
    lengths: np.ndarray


class Tags(NamedTuple):
    """For each word, the number of its label on the best path, the confidence in it, and all labels' max-marginals."""

    labels: np.ndarray
    confidences: np.ndarray
    marginals: np.ndarray


def best_tags(marginals: np.ndarray) -> Tags:
    return Tags(marginals.argmax(axis=1), softmax(marginals).max(axis=1), marginals)


def find_entities(
    tags: np.ndarray,
    confidences: np.ndarray,
    types: np.ndarray,
    continued: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    text_offsets: np.ndarray,
    word_offsets: np.ndarray,
    lengths: np.ndarray,
    min_score: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The entities that a batch's tags mark. One under `min_score` is left out, and its `tags` are set to 0, for O.

    The arguments are `TaggerAnswers`' and a `Batch`'s. The native engine compiles this function as it stands.

    Returns:
        entities: (4, entities) each one's type, where its text starts in the batch's, and its start and end in that.
        scores: the mean confidence in each one's tags.
        offsets: the number of each text's first entity, and the number of entities.
    """
    entities, scores = np.empty((4, len(tags)), np.int64), np.empty(len(tags), np.float64)
    offsets = np.zeros(len(word_offsets), np.int64)
    count = text = word = end = 0
    for length in lengths:
        end += length
        while word < end:
            first, kind, total = word, types[tags[word]], np.float64(confidences[word])
            word += 1
            if kind < 0:
                continue
            while word < end and continued[tags[word]] == kind:
                total += confidences[word]
                word += 1
            scores[count] = np.rint(total / (word - first) * SCORE_STEPS) / SCORE_STEPS
            if scores[count] < min_score:
                for place in range(first, word):
                    tags[place] = 0
                continue
            while word_offsets[text + 1] <= first:
                text += 1
            entities[0, count], entities[1, count] = kind, text_offsets[text]
            entities[2, count] = starts[first] - text_offsets[text]
            entities[3, count] = ends[word - 1] - text_offsets[text]
            offsets[text + 1] += 1
            count += 1
    for text in range(1, len(offsets)):
        offsets[text] += offsets[text - 1]
    return entities[:, :count], scores[:count], offsets


class Engine:
    """A subclass gives `scores`, or does all of `prepare` in its own way."""

    name: ClassVar[str]
    threads = 1  # how many batches to run side by side: more than 1 only if the engine has no threads of its own
    find_entities = staticmethod(find_entities)

    def __init__(self, spec: TaskSpec) -> None:
        self.spec, self.task = spec, task_from_spec(spec)

    def prepare(self, parts: Sequence[Part], finder: WordFinder) -> tuple[Batch, Callable[[], Any]]:
        """Cut the texts, and return the rest of the work, for any thread: it gives `Tags`, or what a task decodes."""
        batch = self.batch(parts, Words.cut(parts, finder))
        return batch, partial(self._decoded_scores, batch)

    def batch(self, parts: Sequence[Part], words: Words) -> Batch:
        sizes = [len(part if isinstance(part, str) else " ".join(part)) + 1 for part in parts]
        starts = list(accumulate(sizes, initial=0))
        text_offsets = np.array(starts, dtype=np.int64)
        sequence_offsets = word_offsets = words.starts.searchsorted(text_offsets)
        if self.task.per_word and not self.spec.documents and has_break(words.text):
            breaks = [
                start + offset
                for part, start in zip(parts, starts, strict=False)
                if isinstance(part, str)
                for offset in sequence_starts(part, self.spec.line_breaks)
            ]
            sequence_offsets = words.starts.searchsorted(sorted(starts + breaks))
        return Batch(words, text_offsets, word_offsets, sequence_offsets[1:] - sequence_offsets[:-1])

    def _decoded_scores(self, batch: Batch) -> Any:
        lengths = batch.lengths
        by_text = lengths.reshape(-1, 2) if self.spec.takes_pairs else np.column_stack([lengths, 0 * lengths])
        scores = self.scores(batch.words.spellings.tolist(), batch.words.ids, by_text)
        if isinstance(self.task, Tagging):
            return best_tags(self.task.chain.max_marginals(scores, lengths, self.task.transitions))
        return self.task.decode(scores, lengths)

    def scores(self, words: list[str], index: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """The raw scores: (words, the chain's tags) from a tagger, and (texts, labels) otherwise.

        Args:
            words, index: the distinct words, and which of them stands at each place, one text after another.
            lengths: (texts, 2) the number of words in each text and in its second part, if it is a pair.
        """
        raise NotImplementedError


def spec_from_config(
    config: Mapping[str, Any], is_tagger: bool, token_pattern: str, weight: Callable[..., np.ndarray]
) -> TaskSpec:
    """From a model's config.json. `weight` gives one of its weights, by the name and the shape."""
    id2label = config.get("id2label") or {0: "LABEL_0", 1: "LABEL_1"}  # transformers leaves its default out
    names = {int(number): str(label) for number, label in id2label.items()}
    labels = [names[number] for number in range(len(names))]
    if not is_tagger:
        settings = {key: config[key] for key in ("problem_type", "thresholds", "label_offset") if key in config}
        return TaskSpec("pair" if config.get("text_pair") else "text", labels, token_pattern, **settings)
    settings = {key: config[key] for key in ("documents", "line_breaks") if key in config}
    if config.get("crf"):
        size = len(Chain(labels).tags) + 1
        settings["transitions"] = weight("crf.transitions", size, size).tolist()
    return TaskSpec("tagging", labels, token_pattern, **settings)
