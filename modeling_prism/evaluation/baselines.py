"""What stands beside a result, so that the user sees whether training was worth it.

The trivial baseline learns nothing. TF-IDF on words and letters under a linear model is what a user would try before a
neural classifier. What it has to choose, it chooses on validation data, as a prism does.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from datasets import Dataset
from scipy import sparse

from ..core.errors import InputError
from ..data.splits import Splits
from ..tasks import TASKS, Regression, Task, task_for
from ..tasks.metrics import Counts
from .scoring import baseline_scores, gold_labels, labels_in, measure_of, score_splits

# scikit-learn's C, and the inverse of ridge regression's alpha. Rows of unit length want more than the default of 1.
_INVERSE_PENALTIES = (2.0, 20.0)
_RIDGE_ALPHAS = (0.3, 1.0, 3.0, 10.0)
# How much of each class's log frequency is taken off its score. At 1 the classes count as equally common.
_PRIOR_CORRECTIONS = (0.0, 0.25, 0.5, 0.75, 1.0)
# A pair's cosine is one column among thousands, and this keeps the penalty from shrinking it like a rare word.
_COSINE_WEIGHT = 3.0


class TrivialBaseline(NamedTuple):
    name: str
    metrics: dict[str, float]

    def to_json(self) -> dict[str, object]:
        return {"name": self.name, "metrics": self.metrics}


def trivial_baseline(splits: Splits, split: str) -> TrivialBaseline:
    """On `split`, from the training labels. Without those it takes the split's own, which can only favour it."""
    dataset = splits.present()[split]
    if splits.train is not None:
        return TrivialBaseline(*baseline_scores(splits.train, dataset, splits.problem_type))
    if not splits.per_word:
        name, metrics = baseline_scores(dataset, dataset, splits.problem_type)
        return TrivialBaseline(f"{name} of the {split} split", metrics)
    # Each word's commonest tag in the scored split would be nearly the answer itself, so the words are hidden.
    tags = dataset["tags"][:]
    wordless = Dataset.from_dict({"tokens": [[""] * len(each) for each in tags], "tags": tags})
    _, metrics = baseline_scores(wordless, dataset, splits.problem_type)
    return TrivialBaseline(f"the commonest tag of the {split} split", metrics)


def tfidf_scores(splits: Splits, metric: str | None = None) -> dict[str, float] | None:
    """TF-IDF's metrics on the validation and the test split, as all_results.json names them. None for a tagger."""
    train, validation = splits.train, splits.validation
    if splits.per_word or train is None or validation is None:
        return None
    names = TASKS[splits.problem_type].metric_names
    metric = metric if metric in names else names[0]
    model = TfidfModel(train, validation, problem_type=splits.problem_type, metric=str(metric))
    return score_splits(splits, model.task, model.predict)


class _Head(NamedTuple):
    weights: np.ndarray  # (features, outputs)
    bias: np.ndarray


class TfidfModel:
    """Logistic regression for each label, or ridge regression for numbers. The result has no luck in it.

    It reads word 1- and 2-grams, and letter 2- to 5-grams. A pair has their products, differences and cosines.

    Args:
        train: has the columns `text`, perhaps `text_pair`, and `label`, as `validation` does.
        metric: chooses the penalty, and how much rare classes are favoured.
    """

    def __init__(self, train: Dataset, validation: Dataset, *, problem_type: str, metric: str) -> None:
        from sklearn.feature_extraction.text import TfidfVectorizer

        texts = [text for name in ("text", "text_pair") if name in train.column_names for text in train[name][:]]
        if not any(text.strip() for text in texts):
            raise InputError("Every training text is empty, so TF-IDF has nothing to count.")
        words = TfidfVectorizer(token_pattern=r"\w+|[^\w\s]", ngram_range=(1, 2), sublinear_tf=True)
        letters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
        self.vectorizers = [words.fit(texts), letters.fit(texts)]
        self.task = task_for(problem_type, sorted(labels_in(train)))

        held_features = self._features(validation)
        held_gold = gold_labels(validation)

        def merit(head: _Head) -> float:
            scores = self.task.score(self._answers(head, held_features), held_gold)
            return measure_of(metric).merit(scores.metrics[metric])

        heads = _heads(self.task, self._features(train), gold_labels(train), held_features, held_gold)
        self.head = max(heads, key=merit)
        self.width = len(self.head.weights)
        # The bytes of the weights and the inverse document frequencies, in float32.
        self.size = 4 * (self.head.weights.size + self.head.bias.size + words.idf_.size + letters.idf_.size)

    def predict(self, dataset: Dataset) -> list[Any]:
        """An answer for each row, in the form of the `label` column."""
        return self._answers(self.head, self._features(dataset))

    def _answers(self, head: _Head, features: sparse.csr_matrix) -> list[Any]:
        outputs = features @ head.weights + head.bias
        return self.task.predictions(outputs, np.ones(len(outputs)))

    def _features(self, dataset: Dataset) -> sparse.csr_matrix:
        blocks = []
        for vectorizer in self.vectorizers:
            first = vectorizer.transform(dataset["text"][:])
            if "text_pair" not in dataset.column_names:
                blocks.append(first)
                continue
            second = vectorizer.transform(dataset["text_pair"][:])
            product = first.multiply(second)
            cosine = sparse.csr_matrix(product.sum(axis=1))
            blocks += [product, abs(first - second), _COSINE_WEIGHT * cosine]
        return sparse.hstack(blocks, format="csr")


def _heads(
    task: Task, features: sparse.csr_matrix, gold: list[Any], held_features: sparse.csr_matrix, held_gold: list[Any]
) -> Iterator[_Head]:
    """The linear models to choose among. A multi-label one has its thresholds, from held-out rows, in its bias."""
    from sklearn.linear_model import LogisticRegression, Ridge

    if isinstance(task, Regression):
        for alpha in _RIDGE_ALPHAS:
            ridge = Ridge(alpha=alpha).fit(features, gold)
            yield _Head(ridge.coef_[:, None], np.array([ridge.intercept_]))
        return

    targets = np.array([[label in task.labels_of(each) for label in task.labels] for each in gold])
    for inverse_penalty in _INVERSE_PENALTIES:
        regression = LogisticRegression(C=inverse_penalty, solver="liblinear", dual=True, tol=0.01, random_state=0)
        weights = np.zeros((features.shape[1], len(task.labels)))
        bias = np.ones(len(task.labels))  # stays for a label that every example has
        for column in np.flatnonzero(~targets.all(axis=0)):
            regression.fit(features, targets[:, column])
            weights[:, column] = regression.coef_[0]
            bias[column] = regression.intercept_[0]
        if task.has_one_label:
            for correction in _PRIOR_CORRECTIONS:
                yield _Head(weights, bias - correction * np.log(targets.mean(axis=0)))
        else:
            outputs = held_features @ weights + bias
            held_targets = np.array(task.targets(held_gold), dtype=bool)
            yield _Head(weights, bias - list(map(_best_threshold, outputs.T, held_targets.T)))


def _best_threshold(outputs: np.ndarray, target: np.ndarray) -> float:
    """The output above which a label has its best F1: halfway between two examples' outputs."""
    if not target.any() or target.all():
        return 0.0
    order = np.argsort(-outputs)
    found = target[order].cumsum()[:-1]
    predicted = np.arange(1, len(target))
    last = Counts(predicted, target.sum(), found).f1().argmax()
    return float(outputs[order[last : last + 2]].mean())
