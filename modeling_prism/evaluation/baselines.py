"""What stands beside a result, so that the user sees whether training was worth it.

The trivial baseline learns nothing. TF-IDF on words and letters under a linear model is what a user would try before a
neural classifier. What it has to choose, it chooses on validation data, as a prism does.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from datasets import Dataset
from scipy import sparse

from ..core.errors import InputError
from ..data.splits import Splits
from ..tasks import MultiLabel, Regression, SingleLabel, Tagging, task_for
from ..tasks.metrics import Counts
from .bootstrap import plain_score
from .scoring import PREFIXES, baseline_scores, gold_labels, labels_in, measure_of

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
    if splits.problem_type != Tagging.problem_type:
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
    task = task_for(splits.problem_type, sorted(labels_in(train)))
    metric = metric if metric in task.metric_names else task.metric_names[0]
    model = fit_tfidf(train, validation, problem_type=task.problem_type, metric=str(metric))
    return {
        PREFIXES[split] + name: value
        for split, dataset in splits.present().items()
        if split in PREFIXES
        for name, value in task.score(model.predict(dataset), gold_labels(dataset)).metrics.items()
    }


class TfidfFeatures:
    """Word 1- and 2-grams, and letter 2- to 5-grams. A pair has their products, differences and cosines."""

    def __init__(self, train: Dataset) -> None:
        from sklearn.feature_extraction.text import TfidfVectorizer

        texts = [text for name in ("text", "text_pair") if name in train.column_names for text in train[name][:]]
        words = TfidfVectorizer(token_pattern=r"\w+|[^\w\s]", ngram_range=(1, 2), sublinear_tf=True)
        letters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
        if not any(text.strip() for text in texts):
            raise InputError("Every training text is empty, so TF-IDF has nothing to count.")
        self.vectorizers = [words.fit(texts), letters.fit(texts)]

    def __call__(self, dataset: Dataset) -> sparse.csr_matrix:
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


@dataclass(frozen=True)
class LinearHead:
    """`weights` is (features, outputs). A multi-label head gives the labels whose outputs are above zero."""

    problem_type: str
    labels: list[str]
    weights: np.ndarray
    bias: np.ndarray

    def __call__(self, features: sparse.csr_matrix) -> list[Any]:
        outputs = features @ self.weights + self.bias
        if self.problem_type == Regression.problem_type:
            return list(outputs[:, 0].tolist())
        if self.problem_type == MultiLabel.problem_type:
            return [[self.labels[column] for column in np.flatnonzero(row > 0)] for row in outputs]
        return [self.labels[column] for column in outputs.argmax(axis=1)]


@dataclass(frozen=True)
class TfidfModel:
    features: TfidfFeatures
    head: LinearHead

    def predict(self, dataset: Dataset) -> list[Any]:
        """An answer for each row, in the form of the `label` column."""
        return self.head(self.features(dataset))

    @property
    def width(self) -> int:
        return len(self.head.weights)

    @property
    def size(self) -> int:
        """The bytes of the weights and the inverse document frequencies, in float32."""
        frequencies = sum(len(vectorizer.idf_) for vectorizer in self.features.vectorizers)
        return 4 * (self.head.weights.size + self.head.bias.size + frequencies)


def fit_tfidf(train: Dataset, validation: Dataset, *, problem_type: str, metric: str) -> TfidfModel:
    """Logistic regression for each label, or ridge regression for numbers. The result has no luck in it.

    Args:
        train: has the columns `text`, perhaps `text_pair`, and `label`, as `validation` does.
        metric: chooses the penalty, and how much rare classes are favoured.
    """
    features = TfidfFeatures(train)
    labelled = (features(train), train["label"][:], features(validation), validation["label"][:])
    return TfidfModel(features, fit_head(*labelled, problem_type=problem_type, metric=metric))


def fit_head(
    train_features: sparse.csr_matrix,
    train_answers: Sequence[Any],
    held_features: sparse.csr_matrix,
    held_answers: Sequence[Any],
    *,
    problem_type: str,
    metric: str,
) -> LinearHead:
    """The linear model that does best on the held-out rows. The features may be dense too."""
    if problem_type == Regression.problem_type:
        heads = _ridge_heads(train_features, train_answers)
    elif problem_type == MultiLabel.problem_type:
        heads = _multi_label_heads(train_features, train_answers, held_features, held_answers)
    else:
        heads = _single_label_heads(train_features, train_answers)

    def merit(head: LinearHead) -> float:
        return measure_of(metric).merit(plain_score(metric, head(held_features), held_answers))

    return max(heads, key=merit)


def _ridge_heads(features: sparse.csr_matrix, values: Sequence[float]) -> Iterator[LinearHead]:
    from sklearn.linear_model import Ridge

    for alpha in _RIDGE_ALPHAS:
        ridge = Ridge(alpha=alpha).fit(features, values)
        yield LinearHead(Regression.problem_type, [], ridge.coef_[:, None], np.array([ridge.intercept_]))


def _single_label_heads(features: sparse.csr_matrix, answers: Sequence[str]) -> Iterator[LinearHead]:
    labels = sorted(set(answers))
    targets = _indicators([[answer] for answer in answers], labels)
    log_frequencies = np.log(targets.mean(axis=0))
    for inverse_penalty in _INVERSE_PENALTIES:
        weights, bias = _one_against_the_rest(features, targets, inverse_penalty)
        for correction in _PRIOR_CORRECTIONS:
            yield LinearHead(SingleLabel.problem_type, labels, weights, bias - correction * log_frequencies)


def _multi_label_heads(
    features: sparse.csr_matrix,
    answers: Sequence[Sequence[str]],
    held_features: sparse.csr_matrix,
    held_answers: Sequence[Sequence[str]],
) -> Iterator[LinearHead]:
    labels = sorted(set().union(*answers))
    targets, held_targets = _indicators(answers, labels), _indicators(held_answers, labels)
    for inverse_penalty in _INVERSE_PENALTIES:
        weights, bias = _one_against_the_rest(features, targets, inverse_penalty)
        outputs = held_features @ weights + bias
        thresholds = [_best_threshold(*columns) for columns in zip(outputs.T, held_targets.T, strict=True)]
        yield LinearHead(MultiLabel.problem_type, labels, weights, bias - np.array(thresholds))


def _indicators(answers: Sequence[Sequence[str]], labels: Sequence[str]) -> np.ndarray:
    """(examples, labels), true where the example has the label."""
    return np.array([[label in answer for label in labels] for answer in answers], dtype=bool)


def _one_against_the_rest(
    features: sparse.csr_matrix, targets: np.ndarray, inverse_penalty: float
) -> tuple[np.ndarray, np.ndarray]:
    """The weights and biases of a logistic regression for each column of `targets`."""
    from sklearn.linear_model import LogisticRegression

    weights = np.zeros((features.shape[1], targets.shape[1]))
    bias = np.ones(targets.shape[1])  # stays for a label that every example has
    for column, target in enumerate(targets.T):
        if not target.all():
            regression = LogisticRegression(C=inverse_penalty, solver="liblinear", dual=True, tol=0.01, random_state=0)
            regression.fit(features, target)
            weights[:, column] = regression.coef_[0]
            bias[column] = regression.intercept_[0]
    return weights, bias


def _best_threshold(outputs: np.ndarray, target: np.ndarray) -> float:
    """The output above which a label has its best F1: halfway between two examples' outputs."""
    if not target.any() or target.all():
        return 0.0
    order = np.argsort(-outputs)
    found = target[order].cumsum()[:-1]
    predicted = np.arange(1, len(target))
    last = Counts(predicted, target.sum(), found).f1().argmax()
    return float(outputs[order[last : last + 2]].mean())
