"""Charagram's training on paraphrases: a margin between each pair and the hardest negatives in its batch."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import normalize
from tqdm import tqdm

MARGIN = 0.4
BATCH = 100
RATE = 0.15  # Adagrad's, times the length of a word's vector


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
    rate = RATE * float(np.linalg.norm(fixed + means @ ngrams, axis=1).mean())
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
