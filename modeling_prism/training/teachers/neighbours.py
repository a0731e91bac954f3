"""One step of label propagation (Zhou et al. 2004) over the raw text: texts that a teacher sees alike share a class.

A head that has learned from a few examples draws its borders through clusters of texts. Their votes move it out again.
"""

import numpy as np
import torch

from ...core.tables import chunks

_MOST_VOTERS = 8  # with the text itself
_TEXTS_A_VOTER = 10  # of a class. Among fewer texts, the nearest ones are of other classes too often
_OWN_SHARE = 0.3
_SHARPENING = 2.0  # a head's penalty leaves its probabilities too soft to vote with
_PART = 512  # texts, whose distances to all others are held at once


def with_votes_of_neighbours(logits: list[np.ndarray]) -> list[np.ndarray]:
    """From each text's logits for the classes, its new ones. The neighbours are those with the nearest logits."""
    points = torch.from_numpy(np.stack(logits))
    texts, classes = points.shape
    voters = min(max(texts // (_TEXTS_A_VOTER * classes), 1), _MOST_VOTERS)
    probabilities = torch.softmax(_SHARPENING * points, dim=1)
    mixed = _OWN_SHARE * probabilities
    for part in chunks(texts, _PART):
        nearest = torch.cdist(points[part], points).topk(voters, largest=False).indices
        mixed[part] += (1 - _OWN_SHARE) * probabilities[nearest].mean(dim=1)
    return list(mixed.clamp(min=torch.finfo(mixed.dtype).tiny).log().numpy())
