"""CoVe (McCann, Bradbury, Xiong and Socher 2017): the encoder of a translation model, as a contextual facet.

The encoder reads frozen word vectors, which here are the corpus's own, by `ppmi-svd` on `w5`.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from ...core.errors import InputError
from ...core.tables import Table, WordTable, chunks
from ...core.words import WordFinder
from ...facets.facet import Facet
from ..progress import say
from .contexts import CONTEXTS
from .counts import count
from .job import Job
from .minibatches import batch_size, check_lines, minimize, seeded
from .networks import MAX_NORM, UNKNOWN, frozen, units, word_softmax
from .settings import Settings
from .svd import ROUNDS, fit_svd
from .tokens import Tokens

LAYERS = 2
DROPOUT = 0.2
RATE = 0.003  # Adam's
LONGEST_SENTENCE = 80  # words. A longer line is seldom one sentence, and costs the square of its length
MOST_TARGET_WORDS = 30_000
_LARGEST_BATCH = 48
_BOUNDARY = UNKNOWN + 1  # before and after each translation
_PADDING = -1

Sentence = list[str]


class Pairs(NamedTuple):
    """`sources` (batch, length) are rows of the static vectors. `targets` (batch, longest) are padded at the end."""

    sources: Tensor
    targets: Tensor


class Translator(nn.Module):
    """A BiLSTM encoder, and an LSTM decoder that attends to its states and is fed its own last output."""

    def __init__(self, static: Tensor, dim: int, target_words: int) -> None:
        super().__init__()
        width = 2 * units(dim)
        self.static = static
        self.encoder = nn.LSTM(dim, units(dim), LAYERS, batch_first=True, dropout=DROPOUT, bidirectional=True)
        self.target_vectors = nn.Embedding(target_words, width)
        self.decoder = nn.ModuleList(nn.LSTMCell(inputs, width) for inputs in [2 * width] + [width] * (LAYERS - 1))
        self.query, self.combine = nn.Linear(width, width), nn.Linear(2 * width, width)
        self.dropout = nn.Dropout(DROPOUT)
        self.softmax = word_softmax(width, target_words)

    def forward(self, batch: Pairs) -> Tensor:
        """The mean cross-entropy of the translations' words."""
        encoded = self.encoder(self.static[batch.sources])[0]
        output = torch.zeros_like(encoded[:, 0])
        memories = [(output, output)] * LAYERS
        outputs = []
        for previous_word in self.target_vectors(batch.targets[:, :-1].clamp(min=0)).unbind(dim=1):
            state = torch.cat([previous_word, output], dim=1)
            for depth, cell in enumerate(self.decoder):
                memories[depth] = cell(state, memories[depth])
                state = memories[depth][0]
            attention = (self.query(state)[:, None] * encoded).sum(dim=2).softmax(dim=1)
            attended = (attention[:, :, None] * encoded).sum(dim=1)
            output = self.combine(torch.cat([attended, state], dim=1)).tanh()
            outputs.append(output)
        wanted = batch.targets[:, 1:]
        real = wanted != _PADDING
        return self.softmax(self.dropout(torch.stack(outputs, dim=1)[real]), wanted[real]).loss


class PairBatches:
    """Shuffled batches whose source sentences have one length, so that the encoder reads no padding."""

    def __init__(self, pairs: Sequence[tuple[Sentence, Sentence]], table: WordTable) -> None:
        counts = Counter(chain.from_iterable(target for _, target in pairs))
        common = [word for word, times in counts.most_common(MOST_TARGET_WORDS) if times > 1]
        numbers = {word: number for number, word in enumerate(common, _BOUNDARY + 1)}
        self.target_words = _BOUNDARY + 1 + len(common)
        self._size = batch_size(len(pairs), _LARGEST_BATCH)
        self._by_length: dict[int, list[tuple[Tensor, Tensor]]] = defaultdict(list)
        for source, target in pairs:
            classes = [_BOUNDARY, *(numbers.get(word, UNKNOWN) for word in target), _BOUNDARY]
            self._by_length[len(source)].append((torch.from_numpy(table.find(source)), torch.tensor(classes)))

    def __call__(self) -> Iterator[Pairs]:
        batches = []
        for alike in self._by_length.values():
            shuffled = [alike[number] for number in torch.randperm(len(alike)).tolist()]
            shuffled.sort(key=lambda pair: len(pair[1]))  # the decoder then reads little padding too
            batches += [shuffled[part] for part in chunks(len(shuffled), self._size)]
        for number in torch.randperm(len(batches)).tolist():
            sources, targets = zip(*batches[number], strict=True)
            yield Pairs(torch.stack(sources), pad_sequence(list(targets), batch_first=True, padding_value=_PADDING))


def _static_vectors(tokens: Tokens, job: Job) -> WordTable:
    """Centred, and scaled so that a coordinate is about 1, as an LSTM expects. An unknown word has zeros."""
    check_lines(tokens, job.name)
    counted = count(tokens, {"w5": CONTEXTS["w5"]}, job.folder, min_count=1, room=job.room, threads=job.threads)
    vectors = fit_svd(counted["w5"], replace(job, epochs=ROUNDS))
    vectors -= vectors.mean(axis=0)
    vectors /= np.sqrt(np.average(np.square(vectors).mean(axis=1), weights=tokens.frequencies)) or 1
    return WordTable(tokens.words, Table(vectors), default=np.zeros(job.dim, dtype=np.float32))


def _sentences(
    translations: Sequence[tuple[str, str]], table: WordTable, settings: Settings
) -> list[tuple[Sentence, Sentence]]:
    """Each pair's words, with the corpus's language first: the side of which the corpus knows more words."""
    finder = WordFinder(settings.token_pattern)
    pairs = [(finder.words(first), finder.words(second)) for first, second in translations]
    pairs = [pair for pair in pairs if all(0 < len(sentence) <= LONGEST_SENTENCE for sentence in pair)]
    if not pairs:
        raise InputError(
            f"{settings.translations} has no pair of sentences of up to {LONGEST_SENTENCE} words. "
            "Write a sentence, a tab and its translation on each line."
        )
    shares = [np.mean(table.find(list(chain.from_iterable(side))) >= 0) for side in zip(*pairs, strict=True)]
    if not max(shares):
        raise InputError(f"The corpus has no word of {settings.translations}. Give one in one of its two languages.")
    if shares[1] > shares[0]:
        pairs = [(second, first) for first, second in pairs]
    side = "second" if shares[1] > shares[0] else "first"
    say(
        f"{len(pairs):,} of {len(translations):,} pairs are short enough. The encoder reads the {side} sentence of "
        f"each, and the corpus has {max(shares):.0%} of those words"
    )
    return [(source, [word.lower() for word in target]) for source, target in pairs]


def fit_cove(
    tokens: Tokens, settings: Settings, job: Job, *, translations: Sequence[tuple[str, str]]
) -> dict[str, Facet]:
    table = _static_vectors(tokens, job)
    batches = PairBatches(_sentences(translations, table, settings), table)
    static = torch.from_numpy(np.vstack([table.table.values, table.unknown]))  # row -1 is the unknown word's
    with seeded(job.seed):
        model = Translator(static, job.dim, batches.target_words)
    minimize(model, torch.optim.Adam(model.parameters(), RATE, fused=True), batches, job, max_norm=MAX_NORM)
    with seeded(job.seed):
        lstm = frozen(model.encoder, (static[batch.sources] for batch in batches()))
    return {"translation": Facet("translation", word_table=table, lstm=lstm)}
