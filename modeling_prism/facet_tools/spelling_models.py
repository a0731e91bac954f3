"""The parts of Mimick and Charagram that need torch."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch.nn.functional import normalize
from tqdm import tqdm

from ..files.tables import chunks

# Mimick's network, which maps a word's characters to its vector.


CHARACTER_DIM, UNITS, MLP_UNITS = 20, 50, 100
SPELLER_RATE = 0.01
_LONGEST = 32  # a longer word is read by its two ends


class Speller(nn.Module):
    """A character BiLSTM and an MLP. Characters that occur once in `words`, or never, share a vector."""

    def __init__(self, words: Iterable[str], dim: int) -> None:
        super().__init__()
        common = [character for character, count in Counter("".join(words)).items() if count > 1]
        self.numbers = {character: number for number, character in enumerate(common, 1)}
        self.characters = nn.Embedding(len(common) + 1, CHARACTER_DIM)
        self.lstm = nn.LSTM(CHARACTER_DIM, UNITS, batch_first=True, bidirectional=True)
        self.mlp = nn.Sequential(nn.Linear(2 * UNITS, MLP_UNITS), nn.Tanh(), nn.Linear(MLP_UNITS, dim))

    def batches(self, words: Sequence[str], size: int) -> list[tuple[Tensor, Tensor]]:
        """Places in `words` and the characters there. A batch's words have one length, so none is padded."""
        alike: dict[int, list[list[int]]] = {}
        for place in torch.randperm(len(words)).tolist():
            word = words[place]
            word = word if len(word) <= _LONGEST else word[: _LONGEST // 2] + word[-_LONGEST // 2 :]
            alike.setdefault(len(word), []).append([place, *(self.numbers.get(each, 0) for each in word or " ")])
        blocks = (torch.tensor(rows[part]) for rows in alike.values() for part in chunks(len(rows), size))
        return [(block[:, 0], block[:, 1:]) for block in blocks]

    def forward(self, characters: Tensor) -> Tensor:
        """(words, length) to (words, dim)."""
        _, (last, _) = self.lstm(self.characters(characters))
        return self.mlp(torch.cat(tuple(last), dim=1))


def spell(new: Sequence[str], known: Sequence[str], targets: np.ndarray, epochs: int, seed: int) -> np.ndarray:
    """Vectors for the `new` words, from a `Speller` fitted to the `targets` of the `known` ones."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        speller = Speller(known, targets.shape[1])
        _fit(speller, known, torch.from_numpy(targets), epochs)
        vectors = torch.empty(len(new), targets.shape[1])
        with torch.no_grad():
            for places, characters in speller.batches(new, 1024):
                vectors[places] = speller(characters)
    return vectors.numpy()


@torch.enable_grad()
def _fit(speller: Speller, words: Sequence[str], targets: Tensor, epochs: int) -> None:
    size = min(128, max(16, len(words) // 100))
    batches = speller.batches(words, size)
    order = torch.cat([torch.randperm(len(batches)) for _ in range(epochs)]).tolist()
    optimizer = torch.optim.Adam(speller.parameters(), fused=True)
    for step, number in enumerate(tqdm(order, "mimick", leave=False, disable=None)):
        places, characters = batches[number]
        optimizer.param_groups[0]["lr"] = SPELLER_RATE * (1 - step / len(order))
        optimizer.zero_grad()
        ((speller(characters) - targets[places]).square().mean(dim=1).sum() / size).backward()
        optimizer.step()


# Charagram's training on paraphrases: a margin between each pair and the hardest negatives in its batch.


MARGIN = 0.4
BATCH = 100
PARAPHRASE_RATE = 0.15  # Adagrad's, times the length of a word's vector


def margin_loss(vectors: Tensor, words: Tensor) -> Tensor:
    """The two halves of `vectors` are pairs. `words` numbers them, so that no copy of a pair's word is its negative."""
    units = normalize(vectors, dim=1)
    cosines, half = units @ units.T, len(words) // 2
    own = (words[:, None] == words) | (words.roll(half)[:, None] == words)
    hardest = cosines.masked_fill(own, -2).max(dim=1).values
    return (MARGIN - cosines.diagonal(half).repeat(2) + hardest).relu().sum()


@torch.enable_grad()
def train_on_paraphrases(
    ngrams: np.ndarray,
    lexicon: Mapping[str, Sequence[str]],
    parts: Callable[[list[str]], tuple[np.ndarray, csr_array]],
    epochs: int,
    seed: int,
) -> np.ndarray:
    """Trained n-gram vectors. `parts` gives words' vectors as `fixed + means @ ngrams`."""
    numbers: dict[str, int] = {}
    links = [
        [numbers.setdefault(w, len(numbers)) for w in (word, other)] for word in lexicon for other in lexicon[word]
    ]
    pairs = np.unique(np.sort(links, axis=1), axis=0)
    fixed, means = parts(list(numbers))
    rate = PARAPHRASE_RATE * float(np.linalg.norm(fixed + means @ ngrams, axis=1).mean())
    ngrams, squares = ngrams.copy(), np.zeros((len(ngrams), 1), dtype=np.float32)
    random, count = np.random.default_rng(seed), max(1, len(pairs) // BATCH)
    batches = (batch.T.ravel() for _ in range(epochs) for batch in np.array_split(random.permutation(pairs), count))
    for words in tqdm(batches, "paraphrases", epochs * count, leave=False, disable=None):
        block = means[words]
        used, columns = np.unique(block.indices, return_inverse=True)
        block = csr_array((block.data, columns, block.indptr), (len(words), len(used)))
        vectors = torch.from_numpy(fixed[words] + block @ ngrams[used]).requires_grad_()
        slopes = block.T @ torch.autograd.grad(margin_loss(vectors, torch.from_numpy(words)), vectors)[0].numpy()
        squares[used] += np.square(slopes).sum(axis=1, keepdims=True)  # one sum for a row, to save memory
        ngrams[used] -= rate * slopes / np.sqrt(squares[used] + 1e-20)
    return ngrams
