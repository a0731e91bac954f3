"""Refinements that give unknown words a vector from their spelling: Mimick and Charagram."""

from array import array
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, cg
from torch import Tensor, nn
from torch.nn.functional import normalize
from tqdm import tqdm

from ..core.errors import InputError
from ..core.words import NgramSplitter
from ..facets.facet import Facet
from ..files.messages import say
from ..files.tables import PieceTable, Table, WordTable, chunks, lengths
from .editing import MOST_FITTED_WORDS, is_uncased, with_vectors, word_table
from .minibatches import batch_size, batches_by_length, seeded
from .unknown_words import Text

CHARACTER_DIM, UNITS, MLP_UNITS = 20, 50, 100
SPELLER_RATE = 0.01  # Adam's, at the start
_LONGEST = 32  # a longer word is read by its two ends
_START, _END, _RARE_CHARACTER = 1, 2, 3

MOST_NGRAMS = 100_000
RIDGE = 0.03
_TOLERANCE = 0.01  # a closer fit takes longer, and spells unseen words no better
_ALL = NgramSplitter(words=[], min_n=2, max_n=6, buckets=2**32)  # so many buckets that n-grams keep apart
MARGIN = 0.4
PARAPHRASE_BATCH = 100
PARAPHRASE_RATE = 0.15  # Adagrad's, times the length of a word's vector


def spell(words: Sequence[str], longest: int, known: int | None = None) -> Tensor:
    """(words, longest + 2): the characters' numbers between two marks, and then zeros.

    Characters that occur once in the first `known` words, or never, share a number. A long word loses its middle.
    """
    common = [character for character, count in Counter("".join(words[:known])).items() if count > 1]
    numbers = {character: number for number, character in enumerate(common, _RARE_CHARACTER + 1)}
    spellings = np.zeros((len(words), longest + 2), dtype=np.int32)
    for row, word in zip(spellings, words, strict=True):
        if len(word) > longest:
            word = word[: longest // 2] + word[-longest // 2 :]
        row[: len(word) + 2] = [_START, *(numbers.get(each, _RARE_CHARACTER) for each in word), _END]
    return torch.from_numpy(spellings)


class Speller(nn.Module):
    """A character BiLSTM and an MLP."""

    def __init__(self, characters: int, dim: int) -> None:
        super().__init__()
        self.characters = nn.Embedding(characters, CHARACTER_DIM)
        self.lstm = nn.LSTM(CHARACTER_DIM, UNITS, batch_first=True, bidirectional=True)
        self.mlp = nn.Sequential(nn.Linear(2 * UNITS, MLP_UNITS), nn.Tanh(), nn.Linear(MLP_UNITS, dim))

    def forward(self, spellings: Tensor) -> Tensor:
        """(words, dim) for the spellings of words of one length, which it reads without their marks."""
        end = max(2, int(spellings[0].count_nonzero()) - 1)
        _, (last, _) = self.lstm(self.characters(spellings[:, 1:end]))
        return self.mlp(torch.hstack(tuple(last)))


@torch.enable_grad()
def mimick(facet: Facet, *, text: Text, epochs: int = 8, seed: int = 0) -> Facet:
    """Mimick (Pinter et al. 2017): fit a `Speller` by squared error, and let it add the unknown words of `text`.

    Use it for unknown words that you can list, when only their spelling is at hand.
    """
    table = word_table(facet, "mimick")
    known, new = table.words[:MOST_FITTED_WORDS], text.new_words(table)
    targets = torch.from_numpy(table.embed(known) - table.unknown)
    spread = float(targets.square().mean().sqrt()) or 1.0
    spellings = spell(known + new, _LONGEST, known=len(known))
    sizes = spellings.count_nonzero(dim=1).numpy()
    size = max(16, batch_size(len(known), 128))
    with seeded(seed):
        speller = Speller(int(spellings.max()) + 1, facet.dim)
        batches = [places for _ in range(epochs) for places in batches_by_length(sizes[: len(known)], size)]
        new_batches = batches_by_length(sizes[len(known) :], 1024)

    optimizer = torch.optim.Adam(speller.parameters(), fused=True)
    for step, places in enumerate(tqdm(batches, "mimick", leave=False, disable=None)):
        optimizer.param_groups[0]["lr"] = SPELLER_RATE * (1 - step / len(batches))
        optimizer.zero_grad()
        errors = speller(spellings[places]) - targets[places] / spread
        (errors.square().mean(dim=1).sum() / size).backward()
        optimizer.step()

    vectors = np.empty((len(new), facet.dim), dtype=np.float32)
    for places in new_batches:
        vectors[places] = speller(spellings[len(known) + places]).detach()
    return Facet(facet.name, word_table=with_vectors(table, new, vectors * spread + table.unknown))


def charagram(
    facet: Facet, *, lexicon: Mapping[str, Sequence[str]] | None = None, epochs: int | None = None, seed: int = 0
) -> Facet:
    """Charagram (Wieting et al. 2016) made linear: the centroid plus the mean of a word's n-gram vectors.

    Use it for unknown words that you cannot list beforehand. The n-grams are fitted to the facet. A listed word also
    has a row, for what its n-grams miss, so it keeps its vector. With a `lexicon` of paraphrases, the n-grams are then
    trained on those, and all words move.
    """
    table = word_table(facet, "charagram")
    if lexicon is None and epochs is not None:
        raise InputError("charagram has epochs only with --lexicon. Leave --epochs out.")
    words = table.words[:MOST_FITTED_WORDS]
    bags = _bags(words)
    kept = [bucket for bucket, count in Counter(chain.from_iterable(bags)).most_common(MOST_NGRAMS) if count > 1]
    if not kept:
        raise InputError(f"No two words of {facet.name} share a character n-gram. Give a facet with more words.")
    rows = {bucket: row for row, bucket in enumerate(kept)}
    if is_uncased(table):
        _share_with_capitals(rows, words, bags)

    def means(bags: list[array]) -> csr_array:
        """The matrix that takes the mean of the rows of each bag of buckets."""
        found = [[rows[bucket] for bucket in bag if bucket in rows] for bag in bags]
        sizes = np.array(list(map(len, found)))
        columns = np.fromiter(chain(*found), np.int32)
        pointers = np.append(0, sizes.cumsum())
        return csr_array((1 / sizes.repeat(sizes), columns, pointers), (len(bags), len(kept)), np.float32)

    ngrams = _ridge(means(bags), table.embed(words) - table.unknown)
    say(f"{len(kept):,} n-grams are fitted on {len(words):,} words.")
    rest = table.embed(table.words)
    for part in chunks(len(rest), MOST_FITTED_WORDS):
        rest[part] -= means(_bags(table.words[part]) if part.start else bags) @ ngrams
    listed = WordTable(table.words, Table(rest), None, table.unknown, table.fallbacks)

    if lexicon is not None:
        _train_on_paraphrases(ngrams, lexicon, listed, lambda some: means(_bags(some)), epochs or 1, seed)
    pieces = PieceTable(replace(_ALL, kept=list(rows)), Table(ngrams[list(rows.values())]))
    return Facet(facet.name, word_table=listed, piece_tables=[pieces])


def _bags(words: Sequence[str]) -> list[array]:
    """The buckets of each word's n-grams. As lists, they would take ten times the memory."""
    return [array("I", bag) for word in words for bag in _ALL.split([word])]


def _share_with_capitals(rows: dict[int, int], words: list[str], bags: list[array]) -> None:
    """Let "Oslo" and "OSLO" share the rows of "oslo", so that the lower-case fallback still gives its vector."""
    for word, bag in zip(words, bags, strict=True):
        for capitals in _ALL.split([word.title(), word.upper()]):
            if len(capitals) == len(bag):  # or the n-grams would not line up
                for own, other in zip(bag, capitals, strict=True):
                    if own in rows:
                        rows.setdefault(other, rows[own])


def _ridge(matrix: csr_array, targets: np.ndarray) -> np.ndarray:
    """The X that minimises `|matrix X - targets|^2 + RIDGE |X|^2`, by conjugate gradients on all columns at once."""
    transposed = matrix.T.tocsr()
    diagonal = transposed.power(2).sum(axis=1)[:, None] + RIDGE
    right = transposed @ targets

    def flattened(function: Callable[[np.ndarray], np.ndarray]) -> LinearOperator:
        return LinearOperator((right.size, right.size), lambda x: function(x.reshape(right.shape)), dtype=np.float32)

    normal = flattened(lambda x: transposed @ (matrix @ x) + RIDGE * x)
    solution, _ = cg(normal, right.ravel(), rtol=_TOLERANCE, maxiter=200, M=flattened(lambda x: x / diagonal))
    return solution.reshape(right.shape)


def margin_loss(vectors: Tensor, words: Tensor) -> Tensor:
    """A margin between each pair and the hardest negatives in its batch.

    The two halves of `vectors` are the pairs. `words` numbers them, so that no copy of a pair's word is its negative.
    """
    units = normalize(vectors, dim=1)
    cosines, half = units @ units.T, len(words) // 2
    own = (words[:, None] == words) | (words.roll(half)[:, None] == words)
    hardest = cosines.masked_fill(own, -2).max(dim=1).values
    return (MARGIN - cosines.diagonal(half).repeat(2) + hardest).relu().sum()


@torch.enable_grad()
def _train_on_paraphrases(
    ngrams: np.ndarray,
    lexicon: Mapping[str, Sequence[str]],
    listed: WordTable,
    means_of: Callable[[list[str]], csr_array],
    epochs: int,
    seed: int,
) -> None:
    """Move the n-gram vectors by Adagrad. Words' vectors are `listed.embed(words) + means_of(words) @ ngrams`."""
    words = list(dict.fromkeys(chain(lexicon, *lexicon.values())))
    numbers = {word: number for number, word in enumerate(words)}
    links = [(numbers[word], numbers[other]) for word in lexicon for other in lexicon[word]]
    pairs = np.unique(np.sort(links), axis=0)
    fixed, means = listed.embed(words), means_of(words)
    rate = PARAPHRASE_RATE * lengths(fixed + means @ ngrams).mean()
    squares = np.full_like(ngrams[:, :1], 1e-20)  # one sum for a row, to save memory
    random = np.random.default_rng(seed)
    for _ in range(epochs):
        batches = np.array_split(random.permutation(pairs), max(1, len(pairs) // PARAPHRASE_BATCH))
        for batch in tqdm(batches, "paraphrases", leave=False, disable=None):
            own = batch.T.ravel()
            block = means[own]
            used = np.unique(block.indices)
            vectors = torch.from_numpy(fixed[own] + block @ ngrams).requires_grad_()
            margin_loss(vectors, torch.from_numpy(own)).backward()
            slopes = block[:, used].T @ np.asarray(vectors.grad)
            squares[used] += np.square(slopes).sum(axis=1, keepdims=True)
            ngrams[used] -= rate * slopes / np.sqrt(squares[used])
