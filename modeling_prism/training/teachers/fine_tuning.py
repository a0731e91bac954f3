"""A bare encoder as a teacher: it is fine-tuned on the labelled data, with the stock `Trainer`."""

import math
import os
import shutil
import sys
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from tqdm.auto import tqdm
from transformers import (
    DataCollatorForTokenClassification,
    DataCollatorWithPadding,
    PrinterCallback,
    Trainer,
    TrainerCallback,
    TrainerState,
    TrainingArguments,
    set_seed,
)

from ...core.errors import InputError
from ...core.modeling_prism import IGNORED_LABEL
from ...core.task_kind import TaskKind
from ...data.splits import example_keys
from ...evaluation.scoring import gold_labels
from ...files.workspace import read_json
from ...inference.torch_engine import quiet_transformers
from .encoder import TeacherEncoder
from .ready import TransformerTeacher, model_class
from .targets import Targets
from .teacher import digest_of

BATCH_SIZE = 16
ENCODER_RATE, HEAD_RATE = 1e-4, 1e-3
FROZEN_SHARE = 1 / 3  # of the layers. The lowest change little in fine-tuning, and frozen they need no backward pass
_USUAL_STEPS = 250  # about what an encoder needs to settle on a thousand examples; the epochs follow from it
_FEWEST_EPOCHS, _MOST_EPOCHS = 2, 20
_MOST_CPU_STEPS = 2000  # about an hour and a half of one core, for short texts
_PASSES_A_STEP = 3.0  # a training step takes as long as so many forward passes
_INT8_SPEED_UP = 1.5  # of a forward pass. Training has none
_STEPS_A_CHECKPOINT = 100
_SEED = 0  # the same for every --seed, so that one teacher serves them all


class FineTunedTeacher(TransformerTeacher):
    fitting = "fine-tuned"

    def __init__(self, source: str | os.PathLike[str], kind: TaskKind, train: Dataset) -> None:
        settings: dict[str, Any] = {
            "id2label": dict(enumerate(kind.labels)),
            "label2id": {label: number for number, label in enumerate(kind.labels)},
        }
        if not kind.per_word:
            settings["problem_type"] = kind.problem_type
        set_seed(_SEED)  # for the new head
        # Not with add_prefix_space: after a leading space, RoBERTa mistags a text's first word far more often.
        self.encoder, self.kind = TeacherEncoder(source, model_class(kind.per_word), **settings), kind
        model, tokenizer = self.encoder.model, self.encoder.tokenizer
        prefix = f"{model.base_model_prefix}."
        if lacking := [name for name in self.encoder.missing if name.startswith(prefix) and ".pooler." not in name]:
            raise InputError(f"The teacher {source} lacks the weights {lacking[0]}. Give a pretrained encoder.")
        if tokenizer.pad_token is None or model.config.is_encoder_decoder:
            raise InputError(f"The teacher {source} is not an encoder such as BERT or RoBERTa. Give one, or auto.")
        model.config.without_capitals = kind.per_word
        self.digest = digest_of(model.get_input_embeddings(), self.fitting, kind.labels, train.to_dict())

    def passes_to_fit(self, examples: int, folder: Path) -> float:
        if (folder / "model").is_dir():
            return 0.0
        checkpoint = _last_checkpoint(folder / "unfinished")
        steps_left = self._steps(examples) - (0 if checkpoint is None else _step_of(checkpoint))
        passes_a_step = _PASSES_A_STEP * (_INT8_SPEED_UP if self.encoder.reads_in_int8 else 1)
        return passes_a_step * steps_left / math.ceil(examples / BATCH_SIZE)

    def _steps(self, examples: int) -> int:
        steps_an_epoch = math.ceil(examples / BATCH_SIZE)
        epochs = min(max(round(_USUAL_STEPS / steps_an_epoch), _FEWEST_EPOCHS), _MOST_EPOCHS)
        steps = epochs * steps_an_epoch
        return min(steps, _MOST_CPU_STEPS) if self.encoder.on_cpu else steps

    def fit(self, train: Dataset, folder: Path) -> None:
        """The result is an ordinary transformers model in `folder`/model, which can be a ready teacher later."""
        finished, unfinished = folder / "model", folder / "unfinished"
        if not finished.is_dir():
            targets = Targets(self.kind, gold_labels(train))
            trainer = self._trainer(self._rows(train, targets), self._steps(len(train)), unfinished)
            checkpoint = _last_checkpoint(unfinished)
            with quiet_transformers():
                trainer.train(resume_from_checkpoint=None if checkpoint is None else str(checkpoint))
                if trainer.is_world_process_zero():
                    if targets.are_scaled:
                        targets.unscale(_last_linear(self.encoder.model))
                    trainer.save_model(str(unfinished / "model"))
                    (unfinished / "model").rename(finished)
                    shutil.rmtree(unfinished)
            trainer.accelerator.wait_for_everyone()
        # Loaded again, so that a resumed run has the very same teacher.
        self.encoder = TeacherEncoder(finished, model_class(self.kind.per_word))

    def _rows(self, train: Dataset, targets: Targets) -> list[dict[str, Any]]:
        rows = []
        for window in self.windows(example_keys(train)):
            labels = targets.values[window.text]
            if self.kind.per_word:
                by_place = {place: labels[word] for word, place in window.first_pieces.items()}
                if not by_place:
                    continue  # its loss would be NaN
                labels = [by_place.get(place, IGNORED_LABEL) for place in range(window.length)]
            rows.append({**window.inputs, "labels": labels})
        return rows

    def _trainer(self, rows: list[dict[str, Any]], steps: int, folder: Path) -> Trainer:
        model, tokenizer = self.encoder.model, self.encoder.tokenizer
        _freeze_lowest(model)
        pretrained = set(model.base_model.parameters())
        trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        groups = [
            {"params": [parameter for parameter in trained if parameter in pretrained], "lr": ENCODER_RATE},
            {"params": [parameter for parameter in trained if parameter not in pretrained], "lr": HEAD_RATE},
        ]
        arguments = TrainingArguments(
            str(folder),
            max_steps=steps,
            per_device_train_batch_size=BATCH_SIZE,
            train_sampling_strategy="group_by_length",
            warmup_steps=0.1,  # of all steps
            bf16=self.encoder.has_bfloat16,
            use_cpu=self.encoder.on_cpu,
            dataloader_pin_memory=not self.encoder.on_cpu,
            save_steps=_STEPS_A_CHECKPOINT,
            save_total_limit=1,
            report_to="none",
            disable_tqdm=True,
            seed=_SEED,
        )
        collator = DataCollatorForTokenClassification if self.kind.per_word else DataCollatorWithPadding
        trainer = Trainer(
            model,
            arguments,
            data_collator=collator(tokenizer),
            train_dataset=rows,
            processing_class=tokenizer,
            optimizers=(torch.optim.AdamW(groups, fused=True), None),
            callbacks=[_ProgressBar()],
        )
        trainer.remove_callback(PrinterCallback)  # it prints to standard output, which is for the result
        return trainer


def _freeze_lowest(model: Any) -> None:
    """Freeze the embeddings and the lowest layers. The layers are the encoder's longest list of modules."""
    model.get_input_embeddings().requires_grad_(False)
    getattr(model.base_model, "embeddings", torch.nn.Identity()).requires_grad_(False)
    lists = [module for module in model.base_model.modules() if isinstance(module, torch.nn.ModuleList)]
    layers = max(lists, key=len, default=torch.nn.ModuleList())
    layers[: int(FROZEN_SHARE * len(layers))].requires_grad_(False)


def _last_linear(model: torch.nn.Module) -> torch.nn.Linear:
    return [module for module in model.modules() if isinstance(module, torch.nn.Linear)][-1]


def _step_of(checkpoint: Path) -> int:
    return int(checkpoint.name.removeprefix("checkpoint-"))


def _last_checkpoint(folder: Path) -> Path | None:
    """`Trainer` writes the state last, so a checkpoint that a kill cut short has none."""
    whole = [state.parent for state in folder.glob("checkpoint-*/trainer_state.json") if read_json(state)]
    return max(whole, key=_step_of, default=None)


class _ProgressBar(TrainerCallback):
    def on_train_begin(self, args: TrainingArguments, state: TrainerState, *_: Any, **__: Any) -> None:
        self._bar = tqdm(
            desc="Fitting the teacher",
            total=state.max_steps,
            initial=state.global_step,
            unit="step",
            disable=not state.is_world_process_zero,
            mininterval=0.1 if sys.stderr.isatty() else 10,
        )

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self._bar.update()

    def on_train_end(self, *_: Any, **__: Any) -> None:
        self._bar.close()
