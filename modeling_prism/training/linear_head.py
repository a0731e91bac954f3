"""A ridge regression on a text's mean meta-embedding, added to the weights that a classifier's head has for that mean.

The mean of a long text differs little from text to text. So it needs large weights, which a few hundred steps of
gradient descent do not reach. Added to the head, the regression costs nothing when the model predicts.
"""

from typing import cast

import numpy as np
import torch
from datasets import Dataset

from ..core.layers import pool
from ..evaluation.scoring import gold_labels
from .trainer import Learner

_PENALTY = 1.0  # for means of length 1
_MOST_ROWS = 5000


@torch.no_grad()
def add_linear_model(learner: Learner, rows: Dataset, weight: float) -> None:
    """Fit it to the rows, and add it so that its scores spread `weight` times as far as the network's."""
    from sklearn.linear_model import Ridge  # it takes a second, and taggers do without it
    from sklearn.utils.class_weight import compute_sample_weight

    model, _, task = learner
    rows = rows.select(np.random.default_rng(0).permutation(len(rows))[:_MOST_ROWS])
    parts = []
    for batch in learner.batches(rows):
        vectors, index = model.get_input_embeddings().embed(batch)
        parts.append(pool(vectors, index, batch.lengths, "mean")[:, 0])
    means = torch.cat(parts).double().cpu().numpy()
    centre = means.mean(axis=0)
    means -= centre

    classes = np.array(task.targets(gold_labels(rows)))
    one_hot = np.eye(len(task.labels))[classes] - 1 / len(task.labels)
    unit_means = means / np.linalg.norm(means, axis=1, keepdims=True).clip(min=1e-6)
    ridge = Ridge(_PENALTY, fit_intercept=False)
    ridge.fit(unit_means, one_hot, sample_weight=compute_sample_weight("balanced", classes))

    spread = max((means @ ridge.coef_.T).std(), 1e-6)
    coefficients = weight * learner.spread(rows) / spread * ridge.coef_
    head = cast(torch.nn.Linear, model.classifier)
    head.weight[:, -len(centre) :] += head.weight.new_tensor(coefficients)
    head.bias -= head.bias.new_tensor(coefficients @ centre)
