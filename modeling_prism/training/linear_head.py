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
_ROUNDING = 1e-4  # of the means' size. Those of the same words in another order differ by less


@torch.no_grad()
def add_linear_model(learner: Learner, rows: Dataset, weight: float) -> None:
    """Fit it to the rows, and add it so that its scores spread `weight` times as far as the network's."""
    from sklearn.linear_model import Ridge  # it takes a second, and taggers do without it
    from sklearn.utils.class_weight import compute_sample_weight

    model, _, task = learner
    rows = rows.select(np.random.default_rng(0).permutation(len(rows))[:_MOST_ROWS])
    means, has_words = [], []
    for batch in learner.batches(rows):
        vectors, index = model.get_input_embeddings().embed(batch)
        means.append(pool(vectors, index, batch.lengths, "mean")[:, 0].cpu())
        has_words += (batch.lengths[:, 0] > 0).tolist()
    # An empty text's zeros would lie far from all the other means, and set the scale for them.
    features = torch.cat(means).double().numpy()[has_words]
    classes = np.array(task.targets(gold_labels(rows)))[has_words]
    if not len(features) or features.std(axis=0).max() <= _ROUNDING * np.abs(features).max():
        return
    centre = features.mean(axis=0)
    features -= centre

    one_hot = np.eye(len(task.labels))[classes] - 1 / len(task.labels)
    lengths = np.linalg.norm(features, axis=1, keepdims=True)
    ridge = Ridge(_PENALTY, fit_intercept=False)
    ridge.fit(features / lengths.clip(min=1e-6), one_hot, sample_weight=compute_sample_weight("balanced", classes))

    spread = ridge.predict(features).std()
    if spread <= _ROUNDING * lengths.mean():  # the classes have the same mean
        return
    coefficients = weight * learner.spread(rows) / spread * ridge.coef_
    head = cast(torch.nn.Linear, model.classifier)
    head.weight[:, -len(centre) :] += head.weight.new_tensor(coefficients)
    head.bias.sub_(head.bias.new_tensor(coefficients @ centre))
