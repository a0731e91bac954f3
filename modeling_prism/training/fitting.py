"""Carrying out a `Plan` in memory: building the model, training it from its last checkpoint, and calibrating it."""

import copy
import hashlib
import json
import tempfile
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from datasets import Dataset, concatenate_datasets
from transformers import IntervalStrategy, SchedulerType, TrainingArguments, set_seed
from transformers.trainer_utils import SaveStrategy

from ..core.errors import InputError
from ..data.base import REGRESSION, SINGLE_LABEL
from ..data.splits import example_keys
from ..distillation import SoftLabels
from ..facets.loading import load_spec
from ..files.folders import RUN_FILE, read_json, resume
from ..files.messages import count, say
from ..model.building import fold_calibration, rebuilt, with_labels
from ..model.models import PrismForSequenceClassification, PrismForTokenClassification, PrismPreTrainedModel
from ..model.tokenizer import PrismTokenizer, add_word_hashes, vocabulary_of
from ..tasks import Calibration, Task, task_for
from . import defaults
from .inputs import Data
from .linear_head import add_linear_model
from .plan import Mode, Plan
from .trainer import STATE_FILE, Learner, PrismTrainer, argument_errors

# The last stage, in which held-out rows are trained on. Its length and rate are shares of the main run's.
_LAST_STAGE_LENGTH, _LAST_STAGE_RATE, _LAST_STAGE_WARMUP = 0.25, 0.5, 0.1
_COSINE_WEIGHT = 0.25  # where a pair regressor's weight on its cosine ends up, for a correlation of 1
_HASHED_ROWS = 256  # of each table, as tables may be gigabytes


@dataclass(frozen=True)
class Fitted:
    """
    Attributes:
        model: calibrated, on the CPU, and not collapsed unless it started so.
        history: `Trainer`'s log.
        predictions: on the validation split, before any of it was trained on.
    """

    model: PrismPreTrainedModel
    tokenizer: PrismTokenizer
    task: Task
    history: list[dict[str, float]]
    predictions: list[Any]


def build_model(plan: Plan, data: Data) -> Learner:
    """The model that the plan starts from: a new one on its facets, or the saved one with the plan's labels."""
    set_seed(plan.seed)
    model_class = PrismForTokenClassification if data.per_word else PrismForSequenceClassification
    head: dict[str, Any] = {"id2label": dict(enumerate(plan.labels)), "text_pair": None, "problem_type": None}
    if not data.per_word:
        head["text_pair"] = data.kind == "pair"
        if data.problem_type != SINGLE_LABEL:  # which transformers takes when none is named
            head["problem_type"] = data.problem_type

    if plan.saved is not None:
        saved, tokenizer = plan.saved
        if plan.mode is Mode.NEW_HEAD:
            model = rebuilt(saved, model_class, **plan.config | head)
        else:
            model = with_labels(saved, plan.labels, **plan.config)
    elif plan.base is not None:
        base, parts = plan.base
        settings = {"token_pattern": plan.token_pattern, "fallbacks": parts.fallbacks}
        tokenizer = PrismTokenizer(words=vocabulary_of(parts), splitters=parts.splitters, **settings)
        model = rebuilt(base, model_class, **plan.config | head)
        add_word_hashes(tokenizer, model.config)
    else:
        facets = [load_spec(spec) for spec in plan.facets]
        if plan.reasons["facets"].startswith("given") and plan.preset != "paper":
            defaults.warn_of_coverage(facets, data)
        tokenizer = PrismTokenizer.from_facets(facets, token_pattern=plan.token_pattern, **plan.tokenizer)
        model = model_class.from_facets(facets, tokenizer, **plan.config | head)

    task = task_for(data.problem_type, plan.labels, data.gold, model.config.thresholds)
    if plan.mode in (Mode.NEW, Mode.NEW_HEAD):
        fold_calibration(model, Calibration(bias=task.initial_bias()))
        if data.problem_type == REGRESSION and getattr(model, "similarity", None) is not None:
            model.get_parameter("classifier.weight").data[0, -1] = _cosine_weight(data)
    else:
        fold_calibration(model, task.standardizing(model.config.label_offset))
    return Learner(model, tokenizer, task)


def _cosine_weight(data: Data) -> float:
    """A start for a pair regressor's weight on its cosine. From 0, the first epoch would be lost.

    The share of their pairs of letters that two texts have in common shows which way the labels go.
    """
    overlaps = []
    for texts in example_keys(data.present()["train"]):
        first, second = (set(pairwise(text.lower())) for text in texts)
        overlaps.append(len(first & second) / max(1, len(first | second)))
    correlation = np.corrcoef(overlaps, data.gold)[0, 1] if np.std(overlaps) else 0.0
    return _COSINE_WEIGHT * float(correlation)


def fit(
    data: Data,
    plan: Plan,
    folder: Path | None = None,
    *,
    learner: Learner | None = None,
    soft: SoftLabels | None = None,
    overwrite: bool = False,
) -> Fitted:
    """Train and calibrate a model: `learner`, or else the one that `build_model` gives.

    Args:
        folder: for checkpoints, which are left there. The run goes on from the last one, if it has the same plan.
        soft: further examples, with another model's scores as their targets.
        overwrite: start again if the checkpoints are another run's.
    """
    learner = learner or build_model(plan, data)
    model, tokenizer, task = learner
    train, validation = data.present()["train"], data.present()["validation"]
    rows = train.select(list(range(len(train))) * plan.repeats)
    datasets = [rows, validation]
    if soft is not None:
        soft = soft.with_labels(plan.labels)
        datasets.append(soft.dataset)

    place = tempfile.TemporaryDirectory(prefix="prism-") if folder is None else nullcontext(str(folder))
    with place as output_dir:
        arguments = _training_arguments(plan, output_dir)
        key = plan.settings() | _digests(model, plan, datasets)
        with arguments.main_process_first():
            checkpoint = _find_checkpoint(Path(output_dir), key, arguments.resume_from_checkpoint, overwrite)
        if checkpoint is not None:
            say(f"Resuming from {checkpoint}.")
        trainer = PrismTrainer(learner, plan, arguments, train=rows, validation=validation, soft=soft)
        trainer.train(checkpoint)
        head = model.get_submodule("classifier")
        network_alone = copy.deepcopy(head.state_dict())
        if plan.linear_weight:
            add_linear_model(learner, train, plan.linear_weight)
        result = trainer.validate()

        calibration = result.calibration
        if plan.train_on_held_out:
            say(f"Now training on the {count(len(validation), 'held-out example')} too.")
            spread = learner.spread(train)
            head.load_state_dict(network_alone)
            _last_stage(learner, plan, trainer, rows, validation, soft)
            if plan.linear_weight:
                add_linear_model(learner, concatenate_datasets([train, validation]), plan.linear_weight)
            if plan.calibrate:  # no row is left to calibrate on, but the logits' growth shows on any rows
                calibration = calibration._replace(scale=calibration.scale * spread / learner.spread(train))
        trainer.accelerator.wait_for_everyone()
    fold_calibration(model, calibration)
    return Fitted(model.cpu().eval(), tokenizer, task, trainer.state.log_history, result.predictions)


def _training_arguments(plan: Plan, output_dir: str) -> TrainingArguments:
    fixed: dict[str, Any] = {"output_dir": output_dir, "push_to_hub": False}  # `train` pushes, at the end
    if plan.arguments["use_cpu"]:
        fixed["dataloader_pin_memory"] = False
    with argument_errors():
        arguments = TrainingArguments(**plan.arguments | fixed)
    if arguments.n_gpu > 1:  # Trainer would use DataParallel, which copies every table to every GPU at each step
        say("Training on one GPU. To use several, start the command with torchrun.")
        arguments._n_gpu = 1
    return arguments


def _digests(model: PrismPreTrainedModel, plan: Plan, datasets: Sequence[Dataset]) -> dict[str, str]:
    """Hashes of the data, and of the facets with a saved model's weights."""
    data = hashlib.sha256(json.dumps([dataset.to_dict() for dataset in datasets]).encode())
    arrays = [each.table.values for each in model.table_data()]
    if plan.saved is not None:
        arrays += [weight.detach().float().numpy().ravel() for weight in plan.saved.model.parameters()]
    facets = hashlib.sha256()
    for array in arrays:
        facets.update(array[:: max(1, len(array) // _HASHED_ROWS)].tobytes())
    return {"data": data.hexdigest(), "facets": facets.hexdigest()}


def checkpoints_in(folder: Path) -> list[Path]:
    """Those that a run of ours left, the earliest first."""
    if not (folder / RUN_FILE).exists():
        return []
    folders = [entry for entry in folder.glob("checkpoint-*") if entry.is_dir()]
    steps = {entry: entry.name.removeprefix("checkpoint-") for entry in folders}
    return sorted((entry for entry in folders if steps[entry].isdecimal()), key=lambda entry: int(steps[entry]))


def _find_checkpoint(folder: Path, key: dict[str, Any], named: Any, overwrite: bool) -> str | None:
    """Mark `folder` as the run's with this key, and return the checkpoint to go on from: the named one or its last."""
    checkpoints = checkpoints_in(folder)
    if foreign := sorted(set(folder.glob("checkpoint-*")) - set(checkpoints)):  # Trainer would delete them
        raise InputError(f"{foreign[0]} is not from a run of prism train. Choose another --output-dir.")
    if isinstance(named, str | Path) and str(named).lower() != "true":
        if not Path(named, STATE_FILE).is_file():
            raise InputError(
                f"{named} is not a checkpoint. Leave --resume-from-checkpoint out: a killed run resumes by itself."
            )
        resume(folder, key, if_changed="restart", work=[])
        return str(named)
    if not resume(folder, key, if_changed="restart" if overwrite else "refuse", work=checkpoints):
        return None
    return next((str(each) for each in reversed(checkpoints) if read_json(each / STATE_FILE)), None)


def _last_stage(
    learner: Learner, plan: Plan, main: PrismTrainer, train: Dataset, held_out: Dataset, soft: SoftLabels | None
) -> None:
    """Train on, with the held-out rows too. They come twice as often as the others, to catch up.

    It is short and has no checkpoints: after a kill, it starts again from the `main` run's last.
    """
    random = np.random.default_rng(plan.seed)

    def drawn(dataset: Dataset, times: float) -> list[int]:
        """Row numbers: all of them, over and over, to `times` their number."""
        wanted = max(1, round(times * len(dataset)))
        return np.resize(random.permutation(len(dataset)), wanted).tolist()

    passes = _LAST_STAGE_LENGTH * (main.state.epoch or 0)
    train = train.select(drawn(train, passes))
    held_out = held_out.select(drawn(held_out, max(1, 2 * passes * plan.repeats)))
    if soft is not None:
        soft = soft.select(drawn(soft.dataset, passes))

    last = copy.copy(main.args)
    last.num_train_epochs = 1
    last.learning_rate *= _LAST_STAGE_RATE
    last.lr_scheduler_type, last.lr_scheduler_kwargs = SchedulerType.LINEAR, None
    last.warmup_steps = _LAST_STAGE_WARMUP
    last.eval_strategy, last.save_strategy = IntervalStrategy.NO, SaveStrategy.NO
    last.load_best_model_at_end = last.eval_on_start = last.dataloader_drop_last = False
    PrismTrainer(learner, plan, last, train=concatenate_datasets([train, held_out]), soft=soft).train()
