"""A language model that reads spellings (Kim, Jernite, Sontag and Rush 2016): a character CNN, a highway and an LSTM.

Two LSTMs, one for each direction, share the CNN and the softmax. Together they are a BiLSTM, and a contextual facet.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ...core.errors import InputError
from ...core.tables import chunks
from ...facets.facet import Facet
from ..refinements.charagram import charagram
from ..refinements.editing import MOST_FITTED_WORDS
from .job import Job
from .minibatches import SHUFFLED, batch_size, minimize, seeded
from .networks import MAX_NORM, UNKNOWN, frozen, units, word_softmax
from .settings import Settings
from .tokens import ABSENT, Tokens

CHARACTER_DIM = 15
FILTER_WIDTHS = (1, 2, 3, 4, 5, 6)
LONGEST_WORD = 16  # a longer word is read by its two ends
RUN = 32  # words that the LSTMs read from a zero state, about as many as a sentence has
RATE = 0.005  # Adam's
_LARGEST_BATCH = 16
_PADDING, _START, _END, _RARE_CHARACTER = range(4)


class Highway(nn.Module):
    def __init__(self, dim: int) -> None:
        super().__init__()
        self.transform, self.gate = nn.Linear(dim, dim), nn.Linear(dim, dim)
        nn.init.constant_(self.gate.bias, -2)  # at first, most of the input passes unchanged

    def forward(self, vectors: Tensor) -> Tensor:
        gate = self.gate(vectors).sigmoid()
        return gate * self.transform(vectors).relu() + (1 - gate) * vectors


class CharacterCnn(nn.Module):
    """The vectors of the numbered `words`, from their spellings alone."""

    def __init__(self, words: Sequence[str], dim: int) -> None:
        super().__init__()
        common = [character for character, count in Counter("".join(words)).items() if count > 1]
        self._numbers = {character: number for number, character in enumerate(common, _RARE_CHARACTER + 1)}
        self._spellings = self.spell(words)
        self.characters = nn.Embedding(_RARE_CHARACTER + 1 + len(common), CHARACTER_DIM, padding_idx=_PADDING)
        # `dim` filters in all, shared out in proportion to their widths
        ends = np.rint(dim * np.cumsum(FILTER_WIDTHS) / sum(FILTER_WIDTHS)).astype(int)
        sizes = zip(FILTER_WIDTHS, np.diff(ends, prepend=0).tolist(), strict=True)
        self.filters = nn.ModuleList(nn.Conv1d(CHARACTER_DIM, count, width) for width, count in sizes if count)
        self.highway = Highway(dim)

    def spell(self, words: Sequence[str]) -> Tensor:
        """(words, LONGEST_WORD + 2): the characters' numbers, between two marks."""
        spellings = np.full((len(words), LONGEST_WORD + 2), _PADDING, dtype=np.int32)
        for row, word in zip(spellings, words, strict=True):
            if len(word) > LONGEST_WORD:
                word = word[: LONGEST_WORD // 2] + word[-LONGEST_WORD // 2 :]
            row[: len(word) + 2] = [_START, *(self._numbers.get(each, _RARE_CHARACTER) for each in word), _END]
        return torch.from_numpy(spellings)

    def read(self, spellings: Tensor) -> Tensor:
        characters = self.characters(spellings).mT
        features = torch.cat([each(characters).max(dim=2).values for each in self.filters], dim=1)
        return self.highway(features.tanh())

    def forward(self, words: Tensor) -> Tensor:
        distinct, index = words.unique(return_inverse=True)
        return nn.functional.embedding(index, self.read(self._spellings[distinct]))


class LanguageModel(nn.Module):
    """`inputs` maps the numbers of words to vectors. It predicts the first `predicted` words, and the rest as one."""

    def __init__(self, inputs: nn.Module, dim: int, predicted: int) -> None:
        super().__init__()
        self.inputs, self.predicted = inputs, predicted
        self.lstm = nn.LSTM(dim, units(dim), batch_first=True, bidirectional=True)
        self.softmax = word_softmax(units(dim), 1 + predicted)

    def forward(self, runs: Tensor) -> Tensor:
        return self.cross_entropy(runs, self.inputs(runs))

    def cross_entropy(self, runs: Tensor, vectors: Tensor) -> Tensor:
        """The mean over each word of `runs` (batch, length), told from those before it and from those after."""
        forwards, backwards = self.lstm(vectors)[0].chunk(2, dim=2)
        classes = torch.where(runs < self.predicted, 1 + runs, UNKNOWN)
        states = torch.cat([forwards[:, :-1], backwards[:, 1:]])
        targets = torch.cat([classes[:, 1:], classes[:, :-1]])
        return self.softmax(states.flatten(0, 1), targets.flatten()).loss


def shuffled_runs(tokens: Tokens) -> Iterator[Tensor]:
    """Batches of `RUN` consecutive words, which go on from one line to the next."""
    length = min(RUN, tokens.total)
    size = batch_size(tokens.total // length, _LARGEST_BATCH)
    for segment in tokens.segments(SHUFFLED):
        words = torch.from_numpy(segment.words[segment.words != ABSENT]).long()
        count, spare = divmod(len(words), length)
        start = int(torch.randint(spare + 1, ()))  # so that no word is always left over
        runs = words[start : start + count * length].view(count, length)[torch.randperm(count)]
        yield from (runs[part] for part in chunks(count, size))


def train_language_model(model: LanguageModel, tokens: Tokens, job: Job) -> None:
    optimizer = torch.optim.Adam(model.parameters(), RATE, fused=True)
    minimize(model, optimizer, lambda: shuffled_runs(tokens), job, max_norm=MAX_NORM)


def fit_char_lm(tokens: Tokens, settings: Settings, job: Job) -> dict[str, Facet]:
    """`spelling` is static, and `sentence` adds the BiLSTM.

    A facet holds tables, not a CNN. So the corpus's words, rare ones too, get the CNN's vectors, and character n-grams
    that are fitted to those stand in for it on any other word.
    """
    if tokens.total < 2:
        raise InputError("A language model needs at least two words. Add text.")
    every = tokens.with_rare_words()
    with seeded(job.seed):
        cnn = CharacterCnn(every.words, job.dim)
        model = LanguageModel(cnn, job.dim, predicted=len(tokens.words))
    train_language_model(model, every, job)
    words = every.words[: settings.max_vocab or max(len(tokens.words), MOST_FITTED_WORDS)]
    with torch.no_grad():
        vectors = torch.cat([cnn(numbers) for numbers in torch.arange(len(words)).split(4096)])
    spelling = charagram(Facet.from_vectors("spelling", words, vectors.numpy()))
    with seeded(job.seed):
        lstm = frozen(model.lstm, map(cnn, shuffled_runs(every)))
    sentence = Facet("sentence", word_table=spelling.word_table, piece_tables=spelling.piece_tables, lstm=lstm)
    return {"spelling": spelling, "sentence": sentence}
