"""Mimick (Pinter et al. 2017). Use it for unknown words that you can list, when only their spelling is at hand."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from ...core.tables import chunks
from ...facets.facet import Facet
from .editing import MOST_FITTED_WORDS, with_vectors, word_table
from .text import Text

CHARACTER_DIM, UNITS, MLP_UNITS = 20, 50, 100
RATE = 0.01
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


def mimick(facet: Facet, *, text: Text, epochs: int = 8, seed: int = 0) -> Facet:
    """Fit a `Speller` to the facet by squared error, and add its vectors for the unknown words of `text`."""
    table = word_table(facet, "mimick")
    new, known = text.new_words(table), table.words[:MOST_FITTED_WORDS]
    targets = table.embed(known) - table.unknown
    spread = float(np.sqrt(np.square(targets).mean())) or 1.0
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        speller = Speller(known, facet.dim)
        _fit(speller, known, torch.from_numpy(targets / spread), epochs)
        vectors = torch.empty(len(new), facet.dim)
        with torch.no_grad():
            for places, characters in speller.batches(new, 1024):
                vectors[places] = speller(characters)
    return Facet(facet.name, word_table=with_vectors(table, new, vectors.numpy() * spread + table.unknown))


@torch.enable_grad()
def _fit(speller: Speller, words: Sequence[str], targets: Tensor, epochs: int) -> None:
    size = min(128, max(16, len(words) // 100))
    batches = speller.batches(words, size)
    order = torch.cat([torch.randperm(len(batches)) for _ in range(epochs)]).tolist()
    optimizer = torch.optim.Adam(speller.parameters(), fused=True)
    for step, number in enumerate(tqdm(order, "mimick", leave=False, disable=None)):
        places, characters = batches[number]
        optimizer.param_groups[0]["lr"] = RATE * (1 - step / len(order))
        optimizer.zero_grad()
        ((speller(characters) - targets[places]).square().mean(dim=1).sum() / size).backward()
        optimizer.step()
