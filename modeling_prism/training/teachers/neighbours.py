"""One step of label propagation (Zhou et al. 2004) over the raw text: texts that a teacher sees alike share a class.

A head that has learned from a few examples draws its borders through clusters of texts. Their votes move it out again.
"""

import math

import numpy as np
import torch

from ...core.tables import chunks

_MOST_VOTERS = 8  # with the text itself
_TEXTS_A_VOTER = 10  # of a class. Among fewer texts, the nearest ones are of other classes too often
_OWN_SHARE = 0.3
_SHARPENING = 2.0  # a head's penalty leaves its probabilities too soft to vote with
_MOST_COMPARED = 20_000  # texts. The time grows with their square, so more vote in groups
_PART = 512  # texts, whose distances to all others are held at once


def with_votes_of_neighbours(logits: list[np.ndarray]) -> list[np.ndarray]:
    """From each text's logits for the classes, its new ones. The neighbours are those with the nearest logits."""
    points = torch.from_numpy(np.stack(logits))
    groups = math.ceil(len(points) / _MOST_COMPARED)
    voted = torch.empty_like(points)
    for first in range(groups):
        voted[first::groups] = _voted(points[first::groups].contiguous())
    return list(voted.clamp(min=torch.finfo(voted.dtype).tiny).log().numpy())


def _voted(points: torch.Tensor) -> torch.Tensor:
    """(texts, classes) logits to probabilities."""
    texts, classes = points.shape
    voters = min(max(texts // (_TEXTS_A_VOTER * classes), 1), _MOST_VOTERS)
    own = torch.softmax(_SHARPENING * points, dim=1)
    votes = torch.empty_like(own)
    for part in chunks(texts, _PART):
        nearest = torch.cdist(points[part], points).topk(voters, largest=False).indices
        votes[part] = own[nearest].mean(dim=1)
    # A rare class would be outvoted, however sure the teacher is of it.
    best = points.argmax(dim=1)
    is_rare = best.bincount()[best] < 2 * _TEXTS_A_VOTER
    votes[is_rare] = own[is_rare]
    return _OWN_SHARE * own + (1 - _OWN_SHARE) * votes
