"""Mimick's network, which maps a word's characters to its vector."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from ...core.tables import chunks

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
        optimizer.param_groups[0]["lr"] = RATE * (1 - step / len(order))
        optimizer.zero_grad()
        ((speller(characters) - targets[places]).square().mean(dim=1).sum() / size).backward()
        optimizer.step()
