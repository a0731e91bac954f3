"""Fine-tuning a saved model: what the new data is to it, and the schedule for a correction."""

from enum import Enum, auto

from ..core.configuration_prism import label_names
from ..data.splits import Splits
from ..evaluation.scoring import gold_labels
from .building import problem_type_of
from .presets import Preset
from .problems import PROBLEMS
from .recipe import Recipe

_FEW_ROWS = 200  # below this, plain fine-tuning makes a model forget more than it learns
ROWS_AN_EPOCH = 100  # fewer rows are repeated, or most batches would have none of them
_SCHEDULE = {"learning_rate": 5e-4, "num_train_epochs": 4, "per_device_train_batch_size": 32, "warmup_steps": 10}


class Kinship(Enum):
    """What the data is to the model that a run starts from."""

    OTHER_TASK = auto()  # or there is no saved model
    SAME_TASK = auto()
    CORRECTION = auto()  # the same task, but with too few rows or classes to keep what the model knows


def kinship(recipe: Recipe, splits: Splits) -> Kinship:
    if recipe.saved is None:
        return Kinship.OTHER_TASK
    model = recipe.saved[0]
    if problem_type_of(model) != splits.problem_type:
        return Kinship.OTHER_TASK
    if not splits.per_word and bool(model.config.text_pair) != (splits.kind == "pair"):
        return Kinship.OTHER_TASK

    gold = gold_labels(splits.present()["train"])
    problem = PROBLEMS[splits.problem_type](label_names(model.config), gold)
    old = {problem.class_of(label) for label in problem.labels} - {None}
    new = set(problem.classes_in(gold))
    can_stand_alone = problem.per_word or len(new) > 1  # the examples of one class can only be meant as an addition
    if new and can_stand_alone and old.isdisjoint(new):
        return Kinship.OTHER_TASK
    if recipe.taught is None and (len(gold) < _FEW_ROWS or not old <= new):
        return Kinship.CORRECTION
    return Kinship.SAME_TASK


def for_correction(preset: Preset, rows: int) -> Preset:
    arguments = preset.arguments | _SCHEDULE if rows < _FEW_ROWS else preset.arguments
    return preset._replace(arguments=arguments, min_steps=0, recase=False)
