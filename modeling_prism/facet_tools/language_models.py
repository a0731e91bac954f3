"""Contextual facets, from a language model that reads spellings and from a translation model."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, scaled_dot_product_attention
from torch.nn.utils.rnn import pad_sequence
from torch.optim import Adam

from ..core.errors import InputError
from ..data.patterns import WordFinder
from ..facets.facet import Facet
from ..files.messages import say
from ..files.tables import FacetLstm, Table, WordTable, chunks
from .counts import count
from .editing import MOST_FITTED_WORDS
from .minibatches import batch_size, batches_by_length, minimize
from .settings import Job
from .spelling_models import charagram, spell
from .svd import ROUNDS, fit_svd
from .tokens import Tokens, window_width

UNKNOWN = 0  # among the words that a network predicts. The others follow, the most frequent first
MAX_NORM = 5.0  # of a batch's gradient
_CUTOFFS = (500, 3000, 15_000)
_NARROW = 32  # a state narrower than this is not halved again for each group of rarer words
_SAMPLED_STATES = 20_000

CHARACTER_DIM = 15
FILTER_WIDTHS = (1, 2, 3, 4, 5, 6)
LONGEST_WORD = 16  # a longer word is read by its two ends
RUN = 32  # words that the LSTMs read from a zero state, about as many as a sentence has
LANGUAGE_MODEL_RATE = 0.005  # Adam's
_RUNS_PER_BATCH = 16

LAYERS = 2
DROPOUT = 0.2
TRANSLATOR_RATE = 0.003  # Adam's
LONGEST_SENTENCE = 80  # words. A longer line is seldom one sentence, and costs the square of its length
MOST_TARGET_WORDS = 30_000
_PAIRS_PER_BATCH = 48
_BOUNDARY = UNKNOWN + 1  # before and after each translation
_NO_TARGET = -1


def word_softmax(width: int, words: int) -> nn.AdaptiveLogSoftmaxWithLoss:
    """An exact distribution over `words` classes, which spends little time on the rare ones (Grave et al. 2017)."""
    cutoffs = [cutoff for cutoff in _CUTOFFS if cutoff < words] or [words - 1]
    return nn.AdaptiveLogSoftmaxWithLoss(width, words, cutoffs, div_value=1 if width < _NARROW else 2, head_bias=True)


def frozen(lstm: nn.LSTM, batches: Iterable[Tensor]) -> FacetLstm:
    """A trained BiLSTM as part of a facet. Its states are measured on the first of `batches` (texts, words, dim)."""
    states: list[Tensor] = []
    for vectors in batches:
        states.append(lstm(vectors)[0].flatten(0, 1))
        if sum(map(len, states)) >= _SAMPLED_STATES:
            break
    weights = {name: weight.numpy() for name, weight in lstm.state_dict().items()}
    return FacetLstm.from_states(weights, torch.cat(states).numpy())


class CharacterCnn(nn.Module):
    """The vectors of the numbered `words` from their spellings alone, by convolutions and a highway layer."""

    def __init__(self, words: Sequence[str], dim: int) -> None:
        super().__init__()
        self.spellings = spell(words, LONGEST_WORD)
        self.characters = nn.Embedding(int(self.spellings.max()) + 1, CHARACTER_DIM, padding_idx=0)
        # `dim` filters in all, shared out in proportion to their widths
        ends = np.rint(dim * np.cumsum(FILTER_WIDTHS) / sum(FILTER_WIDTHS))
        sizes = zip(FILTER_WIDTHS, np.diff(ends, prepend=0), strict=True)
        self.filters = nn.ModuleList(nn.Conv1d(CHARACTER_DIM, int(size), width) for width, size in sizes if size)
        self.transform = nn.Linear(dim, dim)
        self.gate = nn.Linear(dim, dim)
        nn.init.constant_(self.gate.bias, -2)  # at first, most of the input passes unchanged

    def forward(self, words: Tensor) -> Tensor:
        distinct, index = words.unique(return_inverse=True)
        characters = self.characters(self.spellings[distinct]).mT
        features = torch.hstack([each(characters).max(dim=2).values for each in self.filters]).tanh()
        return embedding(index, features.lerp(self.transform(features).relu(), self.gate(features).sigmoid()))


class LanguageModel(nn.Module):
    """Two LSTMs, one for each direction, which share their `inputs` and the softmax. Together they are a BiLSTM.

    `inputs` maps the numbers of words to vectors. The model predicts the first `predicted` words, and the rest as one.
    """

    def __init__(self, inputs: nn.Module, dim: int, predicted: int) -> None:
        super().__init__()
        self.inputs, self.predicted = inputs, predicted
        self.lstm = nn.LSTM(dim, (dim + 1) // 2, batch_first=True, bidirectional=True)
        self.softmax = word_softmax(self.lstm.hidden_size, 1 + predicted)

    def forward(self, runs: Tensor) -> Tensor:
        """The mean cross-entropy of each word of `runs` (batch, length), told from those before it and those after."""
        forwards, backwards = self.lstm(self.inputs(runs))[0].chunk(2, dim=2)
        classes = torch.where(runs < self.predicted, 1 + runs, UNKNOWN)
        states = torch.cat([forwards[:, :-1], backwards[:, 1:]])
        targets = torch.cat([classes[:, 1:], classes[:, :-1]])
        return self.softmax(states.flatten(0, 1), targets.flatten()).loss


def shuffled_runs(tokens: Tokens) -> Iterator[Tensor]:
    """Batches of `RUN` consecutive words, which go on from one line to the next."""
    length = min(RUN, tokens.total)
    size = batch_size(tokens.total // length, _RUNS_PER_BATCH)
    for segment in tokens.segments():
        words = torch.from_numpy(segment[segment >= 0]).long()
        count, spare = divmod(len(words), length)
        start = torch.randint(spare + 1, ())  # so that no word is always left over
        runs = words[start : start + count * length].view(count, length)[torch.randperm(count)]
        for part in chunks(count, size):
            yield runs[part]


def fit_char_lm(tokens: Tokens, job: Job) -> list[Facet]:
    """A language model on spellings (Kim et al. 2016). `spelling` is static, and `sentence` adds the BiLSTM.

    A facet holds tables, not a CNN. So the corpus's words, rare ones too, get the CNN's vectors, and character n-grams
    that are fitted to those stand in for it on any other word.
    """
    if tokens.total < 2:
        raise InputError("A language model needs at least two words. Add text.")
    every = Tokens(tokens.folder)  # with the rare words, after the others
    cnn = CharacterCnn(every.words, job.dim)
    model = LanguageModel(cnn, job.dim, predicted=len(job.words))
    optimizer = Adam(model.parameters(), LANGUAGE_MODEL_RATE, fused=True)
    minimize(model, optimizer, partial(shuffled_runs, every), job, MAX_NORM)

    words = every.words[: job.max_vocab or max(len(job.words), MOST_FITTED_WORDS)]
    vectors = torch.cat([cnn(numbers) for numbers in torch.arange(len(words)).split(4096)])
    spelling = charagram(Facet.from_vectors("spelling", words, vectors.numpy()))
    lstm = frozen(model.lstm, map(cnn, shuffled_runs(every)))
    return [spelling, Facet("sentence", word_table=spelling.word_table, piece_tables=spelling.piece_tables, lstm=lstm)]


class Translator(nn.Module):
    """A BiLSTM encoder, and an LSTM decoder that attends to its states."""

    def __init__(self, dim: int, target_words: int) -> None:
        super().__init__()
        self.encoder = nn.LSTM(dim, (dim + 1) // 2, LAYERS, batch_first=True, dropout=DROPOUT, bidirectional=True)
        width = 2 * self.encoder.hidden_size
        self.target_vectors = nn.Embedding(target_words, width)
        self.decoder = nn.LSTM(width, width, LAYERS, batch_first=True)
        self.query = nn.Linear(width, width)
        self.combine = nn.Sequential(nn.Linear(2 * width, width), nn.Tanh(), nn.Dropout(DROPOUT))
        self.softmax = word_softmax(width, target_words)

    def forward(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        """The mean cross-entropy of the words of `targets` (batch, longest), given `sources` (batch, length, dim)."""
        sources, targets = batch
        encoded, _ = self.encoder(sources)
        states, _ = self.decoder(self.target_vectors(targets[:, :-1].clamp(min=0)))
        attended = scaled_dot_product_attention(self.query(states), encoded, encoded, scale=1)
        wanted = targets[:, 1:]
        real = wanted != _NO_TARGET
        return self.softmax(self.combine(torch.dstack([attended, states])[real]), wanted[real]).loss


def fit_cove(tokens: Tokens, job: Job) -> list[Facet]:
    """CoVe (McCann, Bradbury, Xiong and Socher 2017): the encoder of a translation model, as a contextual facet.

    The encoder reads frozen word vectors, which here are the corpus's own, by `ppmi-svd` on `w5`.
    """
    # The vectors are centred, and scaled so that a coordinate is about 1, as an LSTM expects.
    window_width(tokens, "w5")  # refuses a corpus without windows
    counts = count(tokens, "w5", job.folder, room=job.room, threads=torch.get_num_threads())
    vectors = fit_svd(counts, replace(job, epochs=ROUNDS))
    vectors -= vectors.mean(axis=0)
    vectors /= np.sqrt(np.average(np.square(vectors).mean(axis=1), weights=tokens.frequencies)) or 1
    table = WordTable(job.words, Table(vectors))  # an unknown word gets the centroid, which is zero

    sources, translations = _sentences(table, job)
    times = Counter(word.lower() for word in chain.from_iterable(translations))
    common = [word for word, number in times.most_common(MOST_TARGET_WORDS) if number > 1]
    classes = {word: number for number, word in enumerate(common, _BOUNDARY + 1)}
    targets = [
        torch.tensor([_BOUNDARY, *(classes.get(word.lower(), UNKNOWN) for word in words), _BOUNDARY])
        for words in translations
    ]

    def batches() -> Iterator[tuple[Tensor, Tensor]]:
        size = batch_size(len(sources), _PAIRS_PER_BATCH)
        for places in batches_by_length(np.array(list(map(len, sources))), size, list(map(len, targets))):
            embedded = np.stack([table.embed(sources[place]) for place in places])
            padded = pad_sequence([targets[place] for place in places], batch_first=True, padding_value=_NO_TARGET)
            yield torch.from_numpy(embedded), padded

    model = Translator(job.dim, _BOUNDARY + 1 + len(common))
    minimize(model, Adam(model.parameters(), TRANSLATOR_RATE, fused=True), batches, job, MAX_NORM)
    lstm = frozen(model.encoder, (embedded for embedded, _ in batches()))
    return [Facet("translation", word_table=table, lstm=lstm)]


def _sentences(table: WordTable, job: Job) -> tuple[Sequence[list[str]], Sequence[list[str]]]:
    """The words of the sources and of their translations. The source is the side of which the corpus knows more."""
    split = WordFinder(job.token_pattern).words
    pairs = [(split(first), split(second)) for first, second in job.own_input]
    pairs = [pair for pair in pairs if all(0 < len(sentence) <= LONGEST_SENTENCE for sentence in pair)]
    if not pairs:
        raise InputError(
            f"{job.translations} has no pair of sentences of up to {LONGEST_SENTENCE} words. "
            "Write a sentence, a tab and its translation on each line."
        )
    sides = list(zip(*pairs, strict=True))
    shares = [np.mean(table.find(list(chain(*side))) >= 0) for side in sides]
    source = np.argmax(shares)
    if not shares[source]:
        raise InputError(f"The corpus has no word of {job.translations}. Give one in one of its two languages.")
    say(
        f"{len(pairs):,} of {len(job.own_input):,} pairs are short enough. The encoder reads the "
        f"{'second' if source else 'first'} sentence of each, and the corpus has {shares[source]:.0%} of those words"
    )
    return sides[source], sides[1 - source]
