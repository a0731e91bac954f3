"""Facets from a language model and from a translation model."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from ..core.errors import InputError
from ..data.patterns import WordFinder
from ..facets.facet import Facet
from ..files.messages import say
from ..files.tables import FacetLstm, Table, WordTable, chunks
from .contexts import CONTEXTS
from .counts import count
from .editing import MOST_FITTED_WORDS
from .minibatches import SHUFFLED, batch_size, check_lines, minimize, seeded
from .settings import Job, Settings
from .svd import ROUNDS, fit_svd
from .tokens import ABSENT, Tokens
from .unknown_words import charagram

# What the language model and the translation model share.


UNKNOWN = 0  # among the words that a network predicts. The others follow, the most frequent first
MAX_NORM = 5.0  # of a batch's gradient
_CUTOFFS = (500, 3000, 15_000)
_SAMPLED_STATES = 20_000
_NARROW = 32  # a state narrower than this is not halved again for each group of rarer words


def word_softmax(width: int, words: int) -> nn.AdaptiveLogSoftmaxWithLoss:
    """An exact distribution over `words` classes, which spends little time on the rare ones (Grave et al. 2017)."""
    cutoffs = [cutoff for cutoff in _CUTOFFS if cutoff < words] or [words - 1]
    return nn.AdaptiveLogSoftmaxWithLoss(width, words, cutoffs, div_value=1 if width < _NARROW else 2, head_bias=True)


@torch.no_grad()
def frozen(lstm: nn.LSTM, batches: Iterable[Tensor]) -> FacetLstm:
    """A trained BiLSTM as part of a facet. Its states are measured on the first of `batches` (texts, words, dim)."""
    states: list[Tensor] = []
    for vectors in batches:
        states.append(lstm(vectors)[0].flatten(0, 1))
        if sum(map(len, states)) >= _SAMPLED_STATES:
            break
    weights = {name: weight.numpy() for name, weight in lstm.state_dict().items()}
    return FacetLstm.from_states(weights, torch.cat(states).numpy())


def units(dim: int) -> int:
    """In each direction of a BiLSTM whose states are `dim` wide, or one more if that is odd."""
    return (dim + 1) // 2


# A language model that reads spellings (Kim, Jernite, Sontag and Rush 2016): a character CNN, a highway and an LSTM.
# Two LSTMs, one for each direction, share the CNN and the softmax. Together they are a BiLSTM, and a contextual facet.


CHARACTER_DIM = 15
FILTER_WIDTHS = (1, 2, 3, 4, 5, 6)
LONGEST_WORD = 16  # a longer word is read by its two ends
RUN = 32  # words that the LSTMs read from a zero state, about as many as a sentence has
LANGUAGE_MODEL_RATE = 0.005  # Adam's
_RUNS_PER_BATCH = 16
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
    size = batch_size(tokens.total // length, _RUNS_PER_BATCH)
    for segment in tokens.segments(SHUFFLED):
        words = torch.from_numpy(segment.words[segment.words != ABSENT]).long()
        count, spare = divmod(len(words), length)
        start = int(torch.randint(spare + 1, ()))  # so that no word is always left over
        runs = words[start : start + count * length].view(count, length)[torch.randperm(count)]
        yield from (runs[part] for part in chunks(count, size))


def train_language_model(model: LanguageModel, tokens: Tokens, job: Job) -> None:
    optimizer = torch.optim.Adam(model.parameters(), LANGUAGE_MODEL_RATE, fused=True)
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


# CoVe (McCann, Bradbury, Xiong and Socher 2017): the encoder of a translation model, as a contextual facet.
# The encoder reads frozen word vectors, which here are the corpus's own, by `ppmi-svd` on `w5`.


LAYERS = 2
DROPOUT = 0.2
TRANSLATOR_RATE = 0.003  # Adam's
LONGEST_SENTENCE = 80  # words. A longer line is seldom one sentence, and costs the square of its length
MOST_TARGET_WORDS = 30_000
_PAIRS_PER_BATCH = 48
_BOUNDARY = UNKNOWN + 1  # before and after each translation
_NO_TARGET = -1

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
        real = wanted != _NO_TARGET
        return self.softmax(self.dropout(torch.stack(outputs, dim=1)[real]), wanted[real]).loss


class PairBatches:
    """Shuffled batches whose source sentences have one length, so that the encoder reads no padding."""

    def __init__(self, pairs: Sequence[tuple[Sentence, Sentence]], table: WordTable) -> None:
        counts = Counter(chain.from_iterable(target for _, target in pairs))
        common = [word for word, times in counts.most_common(MOST_TARGET_WORDS) if times > 1]
        numbers = {word: number for number, word in enumerate(common, _BOUNDARY + 1)}
        self.target_words = _BOUNDARY + 1 + len(common)
        self._size = batch_size(len(pairs), _PAIRS_PER_BATCH)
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
            yield Pairs(torch.stack(sources), pad_sequence(list(targets), batch_first=True, padding_value=_NO_TARGET))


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
    minimize(model, torch.optim.Adam(model.parameters(), TRANSLATOR_RATE, fused=True), batches, job, max_norm=MAX_NORM)
    with seeded(job.seed):
        lstm = frozen(model.encoder, (static[batch.sources] for batch in batches()))
    return {"translation": Facet("translation", word_table=table, lstm=lstm)}
