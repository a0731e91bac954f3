"""The baseline that stands beside a result, so that the user sees whether training was worth it."""

from typing import NamedTuple

from datasets import Dataset

from ..data.examples import TOKEN_CLASSIFICATION
from ..data.splits import Splits
from .scoring import baseline_scores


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
    if splits.problem_type != TOKEN_CLASSIFICATION:
        name, metrics = baseline_scores(dataset, dataset, splits.problem_type)
        return TrivialBaseline(f"{name} of the {split} split", metrics)
    # Each word's commonest tag in the scored split would be nearly the answer itself, so the words are hidden.
    tags = dataset["tags"][:]
    wordless = Dataset.from_dict({"tokens": [[""] * len(each) for each in tags], "tags": tags})
    _, metrics = baseline_scores(wordless, dataset, splits.problem_type)
    return TrivialBaseline(f"the commonest tag of the {split} split", metrics)
