"""A run's labelled data, read with the token pattern that its model will have."""

import warnings
from dataclasses import replace
from typing import Any

from ..core.configuration_prism import label_names
from ..data.splits import DataSource, Splits, load_splits
from .building import problem_type_of
from .recipe import Recipe


def data_and_pattern(source: DataSource, recipe: Recipe) -> tuple[Splits, Recipe]:
    """Texts with character offsets must be cut as the model will cut them, which only the training data tells."""
    with warnings.catch_warnings(record=True) as doubts:
        splits = _read_data(source, recipe)
    if splits.cut_by_pattern and splits.train is not None:
        read_with, recipe = recipe.pattern, replace(recipe, token_pattern=recipe.pattern_for(splits))
        if recipe.pattern != read_with:
            return _read_data(source, recipe), recipe  # which has its own warnings, of spans that end inside a token
    for doubt in doubts:
        warnings.showwarning(doubt.message, doubt.category, doubt.filename, doubt.lineno)
    return splits, recipe


def _read_data(source: DataSource, recipe: Recipe) -> Splits:
    options: dict[str, Any] = {"token_pattern": recipe.pattern, "documents": recipe.documents}
    if recipe.saved is not None:
        model = recipe.saved[0]
        options |= {"model_problem_type": problem_type_of(model), "model_labels": label_names(model.config)}
    return load_splits(source, **options)
