"""Sorting the keywords of `train` into the data's, the model's and `Trainer`'s."""

import difflib
import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from numbers import Real
from typing import Any, NamedTuple

import torch
from transformers import TrainingArguments

from ..core.configuration_prism import SETTINGS, PrismConfig
from ..core.errors import InputError, check_choice
from ..data.splits import DataSource
from .presets import Preset, for_size
from .progress import say

_DEFAULTS = {
    "eval_strategy": "epoch",
    "logging_steps": 50,
    "max_grad_norm": 5.0,
    "per_device_eval_batch_size": 256,
    "report_to": "none",
    "restore_callback_states_from_checkpoint": True,
    "save_total_limit": 2,
    "disable_tqdm": False,
}
# Arguments that say where results go or how progress shows. A run resumes, and is reproduced, whatever they are.
INCIDENTAL = ("hub_", "push_to_hub", "resume_from_checkpoint", "disable_tqdm", "log", "report_to", "run_name")
_UNSUPPORTED = (
    "batch_eval_metrics",
    "eval_do_concat_batches",
    "gradient_checkpointing",
    "neftune_noise_alpha",
    "prediction_loss_only",
)
_ERROR_METRICS = ("loss", "mse")
_POSITIVE = ("per_device_train_batch_size", "per_device_eval_batch_size", "gradient_accumulation_steps")
_RANGES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    **dict.fromkeys((*_POSITIVE, "num_train_epochs"), ("a number above 0", lambda value: 0 < value < math.inf)),
    **dict.fromkeys(("seed", "data_seed"), ("a whole number from 0 to 2**32 - 1", lambda value: 0 <= value < 2**32)),
    "learning_rate": ("a number from 0 up", lambda value: 0 <= value < math.inf),
}


@contextmanager
def argument_errors() -> Iterator[None]:
    """For the steps in which transformers first uses the user's arguments, and refuses them in its own ways."""
    try:
        yield
    except (ValueError, TypeError, ImportError, RuntimeError) as error:
        raise InputError(f"The training arguments do not work: {' '.join(str(error).split())}") from error


class Keywords(NamedTuple):
    source: DataSource
    config: dict[str, Any]
    arguments: dict[str, Any]


def sort_keywords(keywords: dict[str, Any], own: list[str]) -> Keywords:
    """`own` are the keywords that `train` has taken already, to suggest for a misspelt one."""
    groups = [
        [field.name for field in fields(DataSource)],
        SETTINGS,
        [f.name for f in fields(TrainingArguments) if f.init],
    ]
    known = [name for group in groups for name in group]
    for name in keywords:
        if name not in known:
            close = difflib.get_close_matches(name, known + own, n=1)
            advice = f"Did you mean {close[0]}?" if close else "See `prism train --help`."
            raise InputError(f"There is no setting {name}. {advice}")
    data, config, arguments = ({name: keywords[name] for name in group if name in keywords} for group in groups)
    PrismConfig(**config)  # a mistake shows before the facets are read
    for name, value in arguments.items():
        _check_argument(name, value)
    return Keywords(DataSource(**data), config, arguments)


def _check_argument(name: str, value: Any) -> None:
    if name in _UNSUPPORTED and value != getattr(TrainingArguments, name):
        raise InputError(f"{name} does not apply to a prism. Leave it out.")
    if name in _RANGES and value is not None:
        wanted, holds = _RANGES[name]
        if not (isinstance(value, Real) and holds(value)):
            raise InputError(f"{name} must be {wanted}, not {value!r}.")


def default_arguments() -> dict[str, Any]:
    """What each field of `TrainingArguments` is when neither a preset nor the user sets it."""
    return {each.name: each.default for each in fields(TrainingArguments)} | _DEFAULTS


def training_arguments(
    given: dict[str, Any], preset: Preset, *, output_dir: str, examples: int, metrics: list[str]
) -> TrainingArguments:
    """The user's arguments over the preset's. The first of `metrics` picks the best epoch unless they say otherwise."""
    settings: dict[str, Any] = _DEFAULTS | {"metric_for_best_model": metrics[0]} | for_size(preset, examples).arguments
    if "lr_scheduler_type" in given:
        settings.pop("lr_scheduler_kwargs", None)
    if "eval_steps" in given or "save_steps" in given:
        every = given.get("eval_steps") or given.get("save_steps")
        settings |= {"eval_strategy": "steps", "eval_steps": every, "save_steps": every}
    if given.get("save_strategy") == "steps":
        settings |= {"eval_strategy": "steps", "eval_steps": settings.get("eval_steps", 500)}
    if torch.accelerator.current_accelerator(check_available=True) is None:
        settings |= {"use_cpu": True, "dataloader_pin_memory": False}  # without use_cpu, torchrun starts separate runs
    settings |= given
    settings.setdefault("save_strategy", "epoch" if settings["eval_strategy"] == "no" else settings["eval_strategy"])
    settings.setdefault("load_best_model_at_end", "no" not in (settings["eval_strategy"], settings["save_strategy"]))
    metric = str(settings["metric_for_best_model"]).removeprefix("eval_")
    check_choice("metric", metric, [*metrics, "loss"])
    settings.setdefault("greater_is_better", metric not in _ERROR_METRICS)
    if "num_train_epochs" not in given:
        batch = settings["per_device_train_batch_size"] * settings.get("gradient_accumulation_steps", 1)
        steps_an_epoch = math.ceil(examples / batch / int(os.environ.get("WORLD_SIZE", 1)))
        needed = math.ceil(preset.min_steps / steps_an_epoch)
        settings["num_train_epochs"] = max(settings["num_train_epochs"], min(needed, preset.most_epochs))
    settings.update(output_dir=output_dir, push_to_hub=False)  # we push, at the end
    with argument_errors():
        arguments = TrainingArguments(**settings)
    if arguments.n_gpu > 1:  # Trainer would use DataParallel, which copies every table to every GPU at each step
        say("Training on one GPU. To use several, start the command with torchrun.")
        arguments._n_gpu = 1
    return arguments
