"""From a user's flags and data to the `Plan`: every setting of a run, decided once."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import chain
from typing import Any

from datasets import Dataset
from transformers import TrainingArguments

from ..core.configuration_word_prism import SETTINGS, PrismConfig, label_names
from ..core.decoding import check_label_count
from ..core.errors import InputError, check_choice
from ..data.base import REGRESSION, SINGLE_LABEL
from ..data.splits import Splits, example_keys
from ..distillation import Distillation, SoftLabels
from ..evaluation.scoring import gold_labels
from ..files.messages import warn
from ..inference.predictor import Predictor
from ..tasks import TASKS, task_for
from . import defaults
from .defaults import PAPER_FACETS, DataSize, correction_arguments, preset_settings
from .inputs import Data, FacetSpec, Flags, Saved

DEFAULT_FACETS = "default"  # among the facets, it stands for those that would have been chosen
# Arguments that say where results go or how progress shows. A run resumes, and is reproduced, whatever they are.
INCIDENTAL = ("hub_", "push_to_hub", "resume_from_checkpoint", "disable_tqdm", "log", "report_to", "run_name")

_ARGUMENT_DEFAULTS = {
    "eval_strategy": "epoch",
    "logging_steps": 50,
    "max_grad_norm": 5.0,
    "per_device_eval_batch_size": 256,
    "report_to": "none",
    "restore_callback_states_from_checkpoint": True,
    "save_total_limit": 2,
    "disable_tqdm": False,
}
_ERROR_METRICS = ("loss", "mse")
_DROPOUTS = ("dropout", "layer_dropout", "word_dropout", "facet_dropout", "classifier_dropout")
_NO_HEAD = {"crf": False, "classifier_head": "hidden", "thresholds": None}
_HEAD_SETTINGS = ("crf", "classifier_head", "classifier_hidden_size", "line_breaks")

_MULTILINE_SHARE = 0.05  # of the texts. Fewer line breaks are strays
_LEAST_HELD_OUT_SHARE = 0.03  # of the labelled rows. Fewer add too little to be worth a last stage
# Labelled rows are the only ones without a teacher's mistakes, so they are repeated, to this share of its rows.
_LABELLED_SHARE, _MOST_REPEATS = 0.25, 5
_COMPARED_ROWS = 500
_CORRECTION_ROWS = 100  # an epoch. Fewer are repeated, or most batches would have none of them


class Mode(Enum):
    """What a run starts from."""

    NEW = "a new model"
    NEW_HEAD = "the saved model with a new head"
    FINE_TUNE = "the saved model, on a teacher's labels too"
    CORRECT = "the saved model, rehearsing what it knows"


@dataclass(frozen=True, kw_only=True)
class Plan:
    """Every setting of a run. It is printed, saved with the model, and must be the same for a run to resume.

    For each of these three, the first rule that applies decides, and `reasons` says which one did.

    The facets (`choose_facets`), to which a teacher adds its own:
        1. those of a saved model or a base checkpoint;
        2. those given, among which "default" stands for the next two;
        3. with the preset "paper", its own;
        4. English or multilingual ones, by the training texts' language. A tagger's include spellings.
    The token pattern (`_choose_pattern` in inputs.py), chosen as the data is read, since it cuts texts with spans:
        1. that of a saved model;
        2. the one given;
        3. for a tagger with labelled data, unless the preset is "paper", the one that cuts text as its tokens are cut;
        4. the default, of Treebank-style words.
    The epochs, in `arguments`, whose numbers are in defaults.py:
        1. those given, or `max_steps`;
        2. a fixed few for a correction;
        3. with the preset "paper", until `patience` runs out;
        4. a recipe's, which gives fewer for more words an epoch. Data that fills few batches gets more.
           A recipe is for "tagging", a "text" or a "pair", and "accurate" has three of its own. By default, a new
           tagger with a teacher takes "distilled tagging", and a new classifier with one label a text and no teacher
           takes "excerpts", which counts only the words of the excerpts that it reads.

    Attributes:
        facets: not yet loaded, unless a teacher needed them. There are none beside a `base` or a `saved` model.
        labels: the model's, in its order. A saved model's keep their numbers.
        config: fields of `PrismConfig`: the flags over the preset's. For a saved model, only what changes.
        arguments: fields of `TrainingArguments`: the flags over the preset's.
        tokenizer: keywords of `PrismTokenizer.from_facets`.
        repeats: how often each labelled example occurs in an epoch. It is 0 if all labels are a teacher's.
        muon: whether Muon trains the LSTM, and not the optimiser that `arguments` names.
        augment: whether some examples are replaced by variants in each epoch.
        swapped_share: of the entities in those variants, which are replaced by others of their type.
        linear_weight: of a ridge regression on a text's mean meta-embedding, beside the network's weight of 1.
        allows_mistakes: whether the loss allows for wrong classes and missed entities among the labels.
        patience: training stops after this many evaluations without a better score.
        calibrate: whether scores are calibrated on the validation data.
        train_on_held_out: whether a short last stage trains on the held-out rows too.
    """

    mode: Mode
    preset: str
    base: Saved | None
    saved: Saved | None
    facets: Sequence[FacetSpec]
    token_pattern: str
    labels: list[str]
    config: dict[str, Any]
    arguments: dict[str, Any]
    tokenizer: dict[str, Any]
    repeats: int
    muon: bool
    augment: bool
    swapped_share: float
    linear_weight: float
    allows_mistakes: bool
    patience: int | None
    calibrate: bool
    train_on_held_out: bool
    reasons: dict[str, str]

    @property
    def metric(self) -> str:
        """The one that picks the best epoch."""
        return str(self.arguments["metric_for_best_model"]).removeprefix("eval_")

    @property
    def seed(self) -> int:
        return int(self.arguments.get("seed", TrainingArguments.seed))

    def settings(self) -> dict[str, Any]:
        """As flat JSON, all that decides the result but the data, the facets and the device."""
        start = self.saved or self.base
        config = PrismConfig if start is None else start.model.config
        settings: dict[str, Any] = {"preset": self.preset, "token_pattern": self.token_pattern}
        settings |= {name: getattr(config, name) for name in SETTINGS} | self.config
        settings |= {name: value for name, value in self.arguments.items() if not name.startswith(INCIDENTAL)}
        if self.muon:
            settings["optim"] = "muon"
        if self.linear_weight:
            settings["linear_weight"] = self.linear_weight
        del settings["use_cpu"]
        return dict(json.loads(json.dumps(settings, default=str)))


def make_plan(data: Data, flags: Flags, distilled: Distillation | None = None) -> Plan:
    """Decide all that `flags` leave open, from the data and from what a teacher added to it."""
    if data.train is None or data.validation is None:
        raise InputError(f"{data.name} has no training split. Give --train-file.")
    soft = None if distilled is None else distilled.soft_labels
    mode = _choose_mode(data, flags.saved, has_teacher=soft is not None)
    labels = _choose_labels(data, flags.saved, mode, soft)
    facets, facets_reason = choose_facets(data, flags)
    if distilled is not None and distilled.facet is not None:
        facets.append(distilled.facet)
        facets_reason += "; the teacher adds its own"

    # The network and the epochs: the preset's for data of this size, or a correction's.
    size = DataSize(
        data.kind,
        data.problem_type,
        labels=len(labels),
        lengths=_lengths(data.train),
        soft_lengths=[] if soft is None else _lengths(soft.dataset),
        documents=flags.documents,
        is_new_model=mode is Mode.NEW,
    )
    preset = preset_settings(flags.preset, size, flags.config | flags.arguments)
    if mode is Mode.CORRECT and flags.saved is not None:
        has_new_tags = data.per_word and labels != label_names(flags.saved.model.config)
        preset.arguments |= correction_arguments(len(data.train), has_new_tags=has_new_tags)
        preset.augment, preset.why = False, "for a correction"
    if data.per_word:  # it reads line breaks as its training texts have them, or else as the ends of texts
        preset.config["line_breaks"] = "whole" if data.multiline_share >= _MULTILINE_SHARE else "lines"
    has_probabilities = "probabilities" in data.train.column_names
    if has_probabilities:  # they are as soft as they should be
        preset.arguments.pop("label_smoothing_factor", None)
        preset.linear_weight = 0.0
    has_given_length = "num_train_epochs" in flags.arguments or flags.arguments.get("max_steps", -1) > 0

    plan = Plan(
        mode=mode,
        preset=flags.preset,
        base=flags.base,
        saved=flags.saved,
        facets=facets,
        token_pattern=data.token_pattern,
        labels=labels,
        config=_model_settings(preset.config, flags, mode),
        arguments=_trainer_settings(preset.arguments, flags, _metrics(data, flags, labels)),
        tokenizer=preset.tokenizer,
        repeats=_repeats(data.train, mode, soft),
        muon=preset.muon,
        augment=preset.augment,
        swapped_share=preset.swapped_share if soft is None else 0.0,  # a teacher's targets would not follow the words
        linear_weight=preset.linear_weight,
        allows_mistakes=flags.adapts and mode is Mode.NEW and soft is None and not has_probabilities,
        patience=preset.patience,
        calibrate=flags.adapts and mode is not Mode.CORRECT and _can_calibrate(data),
        train_on_held_out=flags.adapts and flags.train_on_held_out and _has_last_stage(data, flags),
        reasons={
            "facets": facets_reason,
            "token pattern": data.pattern_reason,
            "epochs": "given" if has_given_length else preset.why,
        },
    )
    _check_fits_task(plan, data, flags)
    return plan


def choose_facets(data: Splits, flags: Flags) -> tuple[list[FacetSpec], str]:
    """The facets, not yet loaded, and the reason for them."""
    if flags.saved is not None:
        return [], "the saved model's"
    if flags.base is not None:
        return [], "the base checkpoint's"
    if flags.facets is not None and DEFAULT_FACETS not in flags.facets:
        return list(flags.facets), flags.facets_reason
    chosen, reason = defaults.default_facets(data) if flags.adapts else (PAPER_FACETS, "the preset's")
    facets = with_default_facets(flags.facets, chosen)
    return facets, reason if len(facets) == len(chosen) else f"{reason}; the others are given"


def with_default_facets(given: Sequence[FacetSpec] | None, chosen: Sequence[str]) -> list[FacetSpec]:
    """The given facets, with the chosen ones in the place of `default`."""
    if given is None:
        return list(chosen)
    others = [spec for spec in chosen if spec not in given]
    return list(chain.from_iterable(others if spec == DEFAULT_FACETS else [spec] for spec in given))


def _check_fits_task(plan: Plan, data: Data, flags: Flags) -> None:
    for name in ("crf", "documents"):
        if flags.config.get(name) and not data.per_word:
            warn(f"--{name} is for taggers, and does not help a text classifier.")
    if plan.arguments.get("label_smoothing_factor"):
        if not TASKS[data.problem_type].has_one_label:
            raise InputError(f"--label-smoothing-factor does not apply to {data.problem_type}. Leave it out.")
        if data.per_word and plan.settings()["crf"]:
            raise InputError("Label smoothing would replace the CRF's loss. Leave it out, or pass --crf false.")


def _repeats(train: Dataset, mode: Mode, soft: SoftLabels | None) -> int:
    if mode is Mode.CORRECT:
        return max(1, round(_CORRECTION_ROWS / len(train)))
    if soft is None:
        return 1
    if soft.dataset is train:
        return 0
    return max(1, round(min(_LABELLED_SHARE * len(soft.dataset) / len(train), _MOST_REPEATS)))


def _can_calibrate(data: Data) -> bool:
    """Not on rows that are trained on, and not on probabilities, whose likeliest class would be taken for certain."""
    has_probabilities = "probabilities" in data.present()["validation"].column_names
    return data.problem_type != REGRESSION and data.validation_source != "training" and not has_probabilities


def _has_last_stage(data: Data, flags: Flags) -> bool:
    if data.validation_source != "held out" or flags.arguments.get("max_steps", -1) > 0:
        return False
    held_out = len(data.present()["validation"])
    return held_out >= _LEAST_HELD_OUT_SHARE * (len(data.gold) + held_out)


def _choose_mode(data: Data, saved: Saved | None, *, has_teacher: bool) -> Mode:
    if saved is None:
        return Mode.NEW
    config = saved.model.config
    if saved.problem_type != data.problem_type or bool(config.text_pair) != (data.kind == "pair"):
        return Mode.NEW_HEAD
    task = task_for(data.problem_type, label_names(config))
    old = {task.class_of(label) for label in task.labels} - {None}
    new = set(task.classes_in(data.gold))
    # The examples of one class can only be meant as an addition, and so can entities beside the model's own.
    if len(new) > 1 and old.isdisjoint(new) and (not task.has_spans or _renames_entities(data, saved)):
        return Mode.NEW_HEAD
    return Mode.FINE_TUNE if has_teacher else Mode.CORRECT


def _renames_entities(data: Data, saved: Saved) -> bool:
    """Whether the data has its own tags on most of the words that the saved model takes for entities."""
    rows = data.present()["train"][:_COMPARED_ROWS]
    found = chain.from_iterable(answer["tags"] for answer in Predictor.from_model(*saved)(rows["tokens"]))
    given = [tag for tag, own in zip(chain.from_iterable(rows["tags"]), found, strict=True) if own != "O"]
    return 2 * given.count("O") < len(given)


def _choose_labels(data: Data, saved: Saved | None, mode: Mode, soft: SoftLabels | None) -> list[str]:
    task = TASKS[data.problem_type]
    gold = data.gold if soft is None else [*data.gold, *gold_labels(soft.dataset)]
    if saved is None or mode in (Mode.NEW, Mode.NEW_HEAD):
        labels = task.labels_for(gold)
    else:
        old = label_names(saved.model.config)
        given = {label for answer in gold for label in task.labels_of(answer)}
        labels = old + task.ordered(given.difference(old))
    check_label_count(len(labels))  # before the facets are read
    return labels


def _lengths(dataset: Dataset) -> list[int]:
    """Each example's number of words."""
    if "tokens" in dataset.column_names:
        return list(map(len, dataset["tokens"][:]))
    return [len(" ".join(texts).split()) for texts in example_keys(dataset)]


def _metrics(data: Data, flags: Flags, labels: list[str]) -> list[str]:
    """The names of the run's metrics, with the one that picks the best epoch by default first."""
    first = data.metric
    if first is None and flags.adapts and data.problem_type == SINGLE_LABEL:
        first = "macro_f1"  # accuracy is blind to a rare class
    return sorted(task_for(data.problem_type, labels).metric_names, key=lambda name: name != first)


def _model_settings(preset: dict[str, Any], flags: Flags, mode: Mode) -> dict[str, Any]:
    """A saved model keeps its shape, and takes from the preset only a new head."""
    if flags.saved is None or mode is Mode.NEW:
        return preset | flags.config
    model, new_head = flags.saved.model, mode is Mode.NEW_HEAD
    changeable = ("beta", *_DROPOUTS, *(_HEAD_SETTINGS if new_head else ()))
    for name, value in flags.config.items():
        if name not in changeable and value != getattr(model.config, name):
            raise InputError(
                f"{model.name_or_path} has {name}={getattr(model.config, name)!r}, which fine-tuning cannot change. "
                "Leave that setting out, or train a new model with --facets."
            )
    head = _NO_HEAD | {name: preset[name] for name in _HEAD_SETTINGS if name in preset}
    return (head if new_head else {}) | flags.config


def _trainer_settings(preset: dict[str, Any], flags: Flags, metrics: list[str]) -> dict[str, Any]:
    """The user's arguments over the preset's, and those that follow from them."""
    given = flags.arguments
    settings: dict[str, Any] = _ARGUMENT_DEFAULTS | {"metric_for_best_model": metrics[0]} | preset
    if "lr_scheduler_type" in given:
        settings.pop("lr_scheduler_kwargs", None)
    if "eval_steps" in given or "save_steps" in given:
        every = given.get("eval_steps") or given.get("save_steps")
        settings |= {"eval_strategy": "steps", "eval_steps": every, "save_steps": every}
    if given.get("save_strategy") == "steps":
        settings |= {"eval_strategy": "steps", "eval_steps": settings.get("eval_steps", 500)}
    settings |= given | {"use_cpu": flags.use_cpu}  # without use_cpu, torchrun would start separate runs
    settings.setdefault("save_strategy", "epoch" if settings["eval_strategy"] == "no" else settings["eval_strategy"])
    settings.setdefault("load_best_model_at_end", "no" not in (settings["eval_strategy"], settings["save_strategy"]))
    metric = settings["metric_for_best_model"] = str(settings["metric_for_best_model"]).removeprefix("eval_")
    check_choice("metric", metric, [*metrics, "loss"])
    settings.setdefault("greater_is_better", metric not in _ERROR_METRICS)
    return settings
