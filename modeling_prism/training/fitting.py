"""One training run: from data and facets, or a saved model, to a calibrated model at its best epoch."""

import copy
import json
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from datasets import Dataset, concatenate_datasets
from transformers import IntervalStrategy, SchedulerType, TrainingArguments, set_seed
from transformers.trainer_utils import SaveStrategy

from ..core.configuration_prism import SETTINGS, PrismConfig, label_names
from ..core.errors import InputError, printable
from ..core.pretrained import PrismPreTrainedModel
from ..core.tables import Table
from ..core.tokenization_prism import PrismTokenizer
from ..data.examples import SINGLE_LABEL, count, listing, warn
from ..data.splits import Splits, hold_out
from ..evaluation.metrics import metric_names
from ..evaluation.scoring import gold_labels
from ..facets.facet import tables_of
from . import checkpoints, correcting, defaults
from .arguments import INCIDENTAL, training_arguments
from .batching import Taught, Vary
from .building import continued_model, model_with_new_head, new_model, problem_type_of
from .calibration import Calibration
from .correcting import Kinship
from .hint_head import with_hint_head
from .presets import Preset
from .problems import PROBLEMS, Problem, Verdict
from .progress import metric_name, say
from .recipe import Recipe
from .rehearsal import start_correction
from .trainer import PrismTrainer

# The last stage, in which held-out rows are trained on. Its length and rate are shares of the main run's.
_LAST_STAGE_LENGTH, _LAST_STAGE_RATE, _LAST_STAGE_WARMUP = 0.25, 0.5, 0.1
_LEAST_HELD_OUT_SHARE = 0.03  # of the labelled rows. Fewer add too little to be worth a stage
# Labelled rows are the only ones without a teacher's mistakes, so they are repeated, to this share of its rows.
_LABELLED_SHARE, _MOST_REPEATS = 0.25, 5
_RULED_OUT = -100.0  # a logit. Among log-probabilities, 0 would mean certainty


@dataclass
class HeldOutSplits(Splits):
    """Splits whose validation rows were taken from the training data."""


@dataclass(frozen=True)
class Fitted:
    model: PrismPreTrainedModel  # on the CPU, and not collapsed unless it started so
    tokenizer: PrismTokenizer
    splits: Splits  # with a validation split, held out if there was none
    arguments: TrainingArguments
    history: list[dict[str, float]]  # Trainer's log
    problem: Problem
    verdict: Verdict  # on the validation split, before any of it was trained on
    trained_on_held_out: bool
    kinship: Kinship


class _Start(NamedTuple):
    model: PrismPreTrainedModel
    tokenizer: PrismTokenizer
    tables: list[Table]  # the arrays that the model was made from


def with_validation(splits: Splits, data_seed: int) -> Splits:
    if splits.train is None:
        raise InputError(f"{splits.name} has no training split. Give --train-file.")
    if splits.validation is not None:
        return splits
    train, validation = hold_out(splits.train, seed=data_seed)
    say(f"{splits.name} has no validation data, so {len(validation):,} training examples are held out for it.")
    return HeldOutSplits(**vars(splits) | {"train": train, "validation": validation})


def metrics_for(splits: Splits, recipe: Recipe, labels: list[str] | None = None) -> list[str]:
    """The names of the run's metrics, with the one that picks the best epoch by default first."""
    if labels is None:
        labels = PROBLEMS[splits.problem_type].labels_for(gold_labels(splits.present()["train"]))
    first = splits.metric
    if first is None and recipe.preset_for(splits).adapts and splits.problem_type == SINGLE_LABEL:
        first = "macro_f1"  # accuracy is blind to a rare class
    names = metric_names(splits.problem_type, labels)
    return sorted(names, key=lambda name: name != first)


def resolved_settings(splits: Splits, recipe: Recipe) -> dict[str, Any]:
    """As JSON, the settings that a new model's run would have. Naming a default is then no change."""
    preset = recipe.preset_for(splits)
    config = PrismConfig(**preset.config | recipe.config)
    examples, metrics = len(splits.present()["train"]), metrics_for(splits, recipe)
    arguments = training_arguments(recipe.arguments, preset, output_dir=".", examples=examples, metrics=metrics)
    given = preset.arguments | preset.optimizer_record | recipe.arguments
    given |= {name: getattr(arguments, name) for name in ("num_train_epochs", "per_device_train_batch_size")}
    given["metric_for_best_model"] = metric_name(arguments)
    settings: dict[str, Any] = {"preset": recipe.preset, "token_pattern": recipe.pattern_for(splits)}
    settings |= {name: getattr(config, name) for name in SETTINGS}
    settings |= {name: value for name, value in given.items() if not name.startswith(INCIDENTAL)}
    return dict(json.loads(json.dumps(settings, default=str)))


def fit(splits: Splits, recipe: Recipe, folder: Path, *, overwrite: bool = False) -> Fitted:
    """Train with checkpoints in `folder`, from the last one there if it is this run's. They are left in place."""
    if splits.train is None:
        raise InputError(f"{splits.name} has no training split. Give --train-file.")
    _check_settings(splits, recipe)
    recipe = recipe.for_data(splits)
    kinship = correcting.kinship(recipe, splits)
    labels = _labels(splits, recipe, kinship)
    if recipe.saved is not None and kinship is Kinship.OTHER_TASK and problem_type_of(recipe.saved[0]) is not None:
        dropped = printable(listing(label_names(recipe.saved[0].config)))
        say(f"The data is for another task or has only new labels, so the model loses its own: {dropped}.")
    try:
        splits = with_validation(splits, recipe.data_seed)
    except InputError:  # too few rows
        if kinship is not Kinship.CORRECTION:
            raise
        say("There are too few examples to hold some out, so the validation scores are those of the training data.")
        splits = replace(splits, validation=splits.train)
    train, validation = splits.train, splits.validation
    assert train is not None and validation is not None

    preset = recipe.preset_for(splits)
    seed = recipe.arguments.get("seed", TrainingArguments.seed)
    set_seed(seed)
    problem = PROBLEMS[splits.problem_type](labels, gold_labels(train))
    if not preset.adapts:
        problem.kept = Calibration()
    model, tokenizer, tables = _start(recipe, preset, splits, problem, kinship)
    taught, rows = _in_model_order(recipe.taught, labels), train
    if taught is not None and taught.dataset is train:  # there are no labels but the teacher's
        rows = train.select([])
    elif taught is not None:
        rows = _repeated(train, min(_LABELLED_SHARE * len(taught.dataset), _MOST_REPEATS * len(train)))
    if kinship is Kinship.CORRECTION:
        problem.kept = Calibration(thresholds=model.config.thresholds)
        preset = correcting.for_correction(preset, len(train))
        say("Correcting the model: it keeps its labels, and rehearses what it knows beside the new examples.")
        assert recipe.saved is not None
        old_labels = len(label_names(recipe.saved[0].config))
        taught = start_correction(model, tokenizer, problem, train, old_labels=old_labels, seed=seed)
        rows = _repeated(train, correcting.ROWS_AN_EPOCH)

    examples = len(rows) + (0 if taught is None else len(taught.dataset))
    metrics = metrics_for(splits, recipe, labels)
    arguments = training_arguments(recipe.arguments, preset, output_dir=str(folder), examples=examples, metrics=metrics)
    problem.metric = metric_name(arguments)
    datasets = [rows, validation] if taught is None else [rows, validation, taught.dataset]
    checkpoint = _checkpoint(folder, recipe, preset, arguments, datasets, tables, overwrite=overwrite)

    vary = _varying(recipe.pattern, seed) if preset.recase else None
    trainer_with = partial(
        PrismTrainer, model, tokenizer, problem=problem, hints=recipe.hints, vary=vary, muon=preset.muon
    )
    with with_hint_head(model, recipe.hints):
        trainer = trainer_with(arguments, train=rows, validation=validation, taught=taught, patience=preset.patience)
        trainer.train(checkpoint)
        _check_finite(model)
        verdict = trainer.verdict()

        has_last_stage = _has_last_stage(splits, recipe, preset)
        if has_last_stage:
            epochs = trainer.state.epoch or 0.0
            weight = len(rows) / len(train)
            last_rows, last_taught = _last_stage_rows(rows, validation, taught, epochs=epochs, weight=weight, seed=seed)
            say(f"Now training on the {count(len(validation), 'held-out example')} too.")
            last_arguments = _last_stage_arguments(arguments)
            trainer_with(last_arguments, train=last_rows, taught=last_taught, title="All rows").train()
            _check_finite(model)
    trainer.accelerator.wait_for_everyone()
    verdict.calibration.fold_into(model)
    problem.finish(model)
    history = trainer.state.log_history
    return Fitted(model.cpu().eval(), tokenizer, splits, arguments, history, problem, verdict, has_last_stage, kinship)


def _check_settings(splits: Splits, recipe: Recipe) -> None:
    for name in ("crf", "documents"):
        if recipe.config.get(name) and not splits.per_word:
            warn(f"--{name} is for taggers, and does not help a text classifier.")


def _labels(splits: Splits, recipe: Recipe, kinship: Kinship) -> list[str]:
    """The model's labels. A saved model's keep their numbers."""
    problem = PROBLEMS[splits.problem_type]
    gold = list(gold_labels(splits.present()["train"]))
    if recipe.taught is not None:
        gold += gold_labels(recipe.taught.dataset)
    if recipe.saved is None or kinship is Kinship.OTHER_TASK:
        return problem.labels_for(gold)
    old = label_names(recipe.saved[0].config)
    found = {label for answer in gold for label in problem.labels_of(answer)}
    return old + problem.ordered(found.difference(old))


def _start(recipe: Recipe, preset: Preset, splits: Splits, problem: Problem, kinship: Kinship) -> _Start:
    kind, train = splits.kind, splits.present()["train"]
    if recipe.saved is None:
        facets = recipe.loaded_facets()
        tokenizer = PrismTokenizer.from_facets(facets, token_pattern=recipe.pattern, **preset.tokenizer)
        task: dict[str, Any] = {"kind": kind, "labels": problem.labels, "problem_type": problem.problem_type}
        model = new_model(facets, tokenizer, settings=preset.config | recipe.config, **task)
        problem.start(model, train, new_head=True)
        return _Start(model, tokenizer, [source.table for facet in facets for source in tables_of(facet)])

    saved, tokenizer = recipe.saved
    new_head = kinship is Kinship.OTHER_TASK
    if new_head:
        model = model_with_new_head(saved, problem, kind=kind, preset=preset.config, settings=recipe.config)
    else:
        model = continued_model(saved, problem, settings=recipe.config)
    problem.start(model, train, new_head=new_head)
    tables = [table.data().table for table in saved.get_input_embeddings().frozen_tables()]
    weights = [Table(weight.detach().float().numpy()) for weight in saved.parameters()]
    return _Start(model, tokenizer, tables + weights)


def _in_model_order(taught: Taught | None, labels: list[str]) -> Taught | None:
    """With a column of the targets for each of the model's labels. One that the teacher lacks is ruled out."""
    if taught is None or taught.labels == labels or len(taught.labels) == len(labels) == 1:
        return taught
    mapping = (np.array(taught.labels)[:, None] == np.array(labels)).astype(np.float32)
    lacking = np.where(mapping.any(axis=0), 0, _RULED_OUT).astype(np.float32)
    return taught._replace(labels=labels, targets=[target @ mapping + lacking for target in taught.targets])


def _repeated(rows: Dataset, wanted: float) -> Dataset:
    """Whole copies of the rows, to about the wanted number."""
    times = max(1, round(wanted / len(rows)))
    return rows.select(list(range(len(rows))) * times)


def _varying(pattern: str, seed: int) -> Vary:
    return lambda dataset, epoch: defaults.varied(dataset, pattern=pattern, seed=[seed, epoch])


def _checkpoint(
    folder: Path,
    recipe: Recipe,
    preset: Preset,
    arguments: TrainingArguments,
    datasets: list[Dataset],
    tables: list[Table],
    *,
    overwrite: bool,
) -> str | None:
    """The one to go on from, if there is one."""
    checkpoint: str | Path | None = arguments.resume_from_checkpoint
    if isinstance(checkpoint, str) and checkpoint.lower() != "true":
        if not Path(checkpoint, checkpoints.STATE_FILE).is_file():
            raise InputError(
                f"{checkpoint} is not a checkpoint. Leave --resume-from-checkpoint out: a killed run resumes by itself."
            )
    else:
        settings = {name: value for name, value in recipe.arguments.items() if not name.startswith(INCIDENTAL)}
        settings |= {"preset": recipe.preset, "token_pattern": recipe.pattern, **recipe.config}
        settings |= preset.optimizer_record
        if recipe.hints is not None:
            settings["hints"] = True  # other checkpoints lack the layer for them
        run = checkpoints.fingerprint(settings, datasets, tables)
        with arguments.main_process_first():
            checkpoint = checkpoints.begin(folder, run, overwrite=overwrite)
    if checkpoint is None:
        return None
    say(f"Resuming from {checkpoint}.")
    return str(checkpoint)


def _check_finite(model: PrismPreTrainedModel) -> None:
    if not all(parameter.isfinite().all() for parameter in model.parameters()):
        raise InputError("Training diverged: the weights are not finite. Lower --learning-rate.")


def _has_last_stage(splits: Splits, recipe: Recipe, preset: Preset) -> bool:
    if not (isinstance(splits, HeldOutSplits) and recipe.train_on_held_out and preset.adapts):
        return False
    if recipe.arguments.get("max_steps", -1) > 0:  # the user has fixed the number of steps
        return False
    sizes = {split: len(dataset) for split, dataset in splits.present().items()}
    return sizes["validation"] >= _LEAST_HELD_OUT_SHARE * (sizes["train"] + sizes["validation"])


def _last_stage_rows(
    train: Dataset, held_out: Dataset, taught: Taught | None, *, epochs: float, weight: float, seed: int
) -> tuple[Dataset, Taught | None]:
    """One pass over these is the last stage. Held-out rows come twice as often as the others, to catch up.

    Args:
        epochs: those of the main run.
        weight: how often each labelled row occurs in `train`.
    """
    random = np.random.default_rng(seed)
    passes = _LAST_STAGE_LENGTH * epochs

    def drawn(dataset: Dataset, times: float) -> list[int]:
        """Row numbers: all of them, over and over, to `times` their number."""
        wanted = max(1, round(times * len(dataset)))
        return np.resize(random.permutation(len(dataset)), wanted).tolist()

    parts = [train.select(drawn(train, passes)), held_out.select(drawn(held_out, max(1.0, 2 * passes * weight)))]
    if taught is None or taught.fades:
        return concatenate_datasets(parts), None
    return concatenate_datasets(parts), taught.select(drawn(taught.dataset, passes))


def _last_stage_arguments(arguments: TrainingArguments) -> TrainingArguments:
    """It is short and has no checkpoints: after a kill, it starts again from the main run's last."""
    last = copy.copy(arguments)
    last.num_train_epochs = 1
    last.learning_rate *= _LAST_STAGE_RATE
    last.lr_scheduler_type, last.lr_scheduler_kwargs = SchedulerType.LINEAR, None
    last.warmup_steps = _LAST_STAGE_WARMUP
    last.eval_strategy, last.save_strategy = IntervalStrategy.NO, SaveStrategy.NO
    last.load_best_model_at_end = last.eval_on_start = last.dataloader_drop_last = False
    return last
