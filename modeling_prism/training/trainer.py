"""`Trainer` as `prism train` sets it up. The models work with the stock one too."""

import logging
import math
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from datasets import Dataset
from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import Tensor
from torch.nn.functional import cross_entropy
from tqdm.auto import tqdm
from transformers import (
    EarlyStoppingCallback,
    EvalPrediction,
    PrinterCallback,
    ProgressCallback,
    Trainer,
    TrainerCallback,
    TrainerControl,
    TrainerState,
    TrainingArguments,
)
from transformers.utils import SAFE_WEIGHTS_NAME

from ..core.embeddings import EXACT_BETA, retract
from ..core.errors import InputError
from ..core.layers import IGNORED_LABEL, WordBatch
from ..core.modeling_word_prism import watched
from ..distillation import SoftLabels
from ..evaluation.scoring import gold_labels
from ..files.tables import chunks
from ..model.models import PrismPreTrainedModel, raw_scores
from ..model.tokenizer import PrismTokenizer
from ..tasks import SingleLabel, Tagging, Task, ValidationResult
from .augmentation import varied
from .batching import EncodedRows, LengthBatches, class_probabilities, collate, hard_labels
from .muon import muon_optimizer
from .plan import Plan

STATE_FILE = "trainer_state.json"  # Trainer writes it last, so a checkpoint that was cut short has none
_LOGITS_BATCH = 256
_SPREAD_ROWS = 100
_STEPS_BETWEEN_LOSS_CHECKS = 50  # reading the loss makes a GPU wait
_SECONDS_BETWEEN_LOG_LINES = 10  # where the bar cannot redraw itself
_STEPS_BETWEEN_EXACT_RETRACTIONS = 8
_MOST_STEPS, _MOST_BETA = 16, 0.016  # this far, n steps of Equation 2 are much the same as one at n times its beta


@contextmanager
def argument_errors() -> Iterator[None]:
    """For the steps in which transformers first uses the user's arguments, and refuses them in its own ways."""
    try:
        yield
    except (ValueError, TypeError, ImportError, RuntimeError) as error:
        raise InputError(f"The training arguments do not work: {' '.join(str(error).split())}") from error


class Learner(NamedTuple):
    """A model that is ready to be trained, its tokenizer, and its task."""

    model: PrismPreTrainedModel
    tokenizer: PrismTokenizer
    task: Task

    def batches(self, dataset: Dataset) -> Iterator[WordBatch]:
        """The examples in their order, for the model, which this puts in evaluation mode. They need no labels."""
        self.model.eval()
        rows = EncodedRows(dataset, self.tokenizer, labels=lambda _: [0] * len(dataset))
        for part in chunks(len(rows), _LOGITS_BATCH):
            batch = collate([rows[row] for row in range(part.start, part.stop)], per_word=False)
            names = ("input_ids", "attention_mask", "token_type_ids", "piece_ids", "piece_counts")
            ids, mask, types, pieces, counts = (batch[name].to(self.model.device) for name in names)
            yield WordBatch.from_inputs(ids, mask.bool(), types, pieces, counts)

    @torch.no_grad()
    def logits(self, dataset: Dataset) -> list[np.ndarray]:
        """Each example's logits as they are in training, before any decoding, but without dropout."""
        model: Any = self.model
        found: list[np.ndarray] = []
        for batch in self.batches(dataset):
            scores = raw_scores(model, batch)
            if getattr(model, "crf", None) is not None:
                scores = model.crf.by_label(scores)
            parts = scores.split(batch.lengths[:, 0].tolist()) if self.task.per_word else scores
            found += [part.float().cpu().numpy() for part in parts]
        return found

    def spread(self, dataset: Dataset) -> float:
        """How far from undecided the logits are for a sample of the examples, as a root mean square."""
        step = math.ceil(len(dataset) / _SPREAD_ROWS)
        logits = np.vstack(self.logits(dataset.select(range(0, len(dataset), step))))
        if self.task.has_one_label:  # a softmax ignores their mean
            logits -= logits.mean(axis=1, keepdims=True)
        return float(np.sqrt(np.square(logits).mean()))


class PrismTrainer(Trainer):
    """Encodes the data sets, scores with our metrics, and leaves the frozen tables out of its checkpoints.

    Args:
        soft: more examples, whose targets have a column for each of the task's labels.
    """

    def __init__(
        self,
        learner: Learner,
        plan: Plan,
        arguments: TrainingArguments,
        *,
        train: Dataset,
        validation: Dataset | None = None,
        soft: SoftLabels | None = None,
    ) -> None:
        model, tokenizer, task = learner
        vary = partial(_variants, plan) if plan.augment else None
        labels = partial(class_probabilities if "probabilities" in train.column_names else hard_labels, task)
        rows = partial(EncodedRows, tokenizer=tokenizer, labels=labels, vary=vary)
        self._parts = [rows(train)] if len(train) else []
        if soft is not None:
            self._parts.append(rows(soft.dataset, soft=soft))
        self._task, self._plan, self._soft = task, plan, soft
        self._takes_evidence = soft is not None and soft.is_evidence and model.config.crf
        has_outside_tag = task.has_spans and "O" in task.label2id
        self._allows_missed_entities = plan.allows_mistakes and has_outside_tag and model.config.crf
        self._mean_length = max(1.0, float(np.concatenate([part.lengths for part in self._parts]).mean()))
        self._frozen_keys = [name for name in model.state_dict() if ".tables." in name]
        self._gold, eval_rows = [], None
        if validation is not None:
            self._gold = gold_labels(validation)
            eval_rows = EncodedRows(validation, tokenizer, partial(hard_labels, task))

        with argument_errors():
            super().__init__(
                model,
                arguments,
                data_collator=partial(collate, per_word=task.per_word),
                train_dataset=torch.utils.data.ConcatDataset(self._parts),
                eval_dataset=eval_rows,
                compute_metrics=self._metrics,
                preprocess_logits_for_metrics=lambda logits, _: task.condense(logits),
            )
        self.remove_callback(PrinterCallback)
        self.remove_callback(ProgressCallback)
        self.add_callback(Progress())
        self.add_callback(_NewEpoch(self._parts))
        self.add_callback(_LaterOfEquals())
        if plan.patience is not None and arguments.load_best_model_at_end:
            self.add_callback(EarlyStoppingCallback(plan.patience))

    def train(self, resume_from_checkpoint: Any = None, *args: Any, **kwargs: Any) -> Any:
        if resume_from_checkpoint is not None and self._has_ended(resume_from_checkpoint):
            return None
        model = cast(PrismPreTrainedModel, self.model)
        matrices = getattr(model.get_input_embeddings().method, "matrices", None)
        if matrices is not None and model.config.projection == "orthogonal":
            self.add_callback(Retraction(matrices, model.config.beta))
        watched.discard(model.base_model)  # the callback stands in for its hook
        try:
            output = super().train(resume_from_checkpoint, *args, **kwargs)
        finally:
            watched.add(model.base_model)
        if not all(parameter.isfinite().all() for parameter in model.parameters()):
            raise InputError("Training diverged: the weights are not finite. Lower --learning-rate.")
        return output

    def _has_ended(self, checkpoint: str) -> bool:
        """Whether training ended at this checkpoint. If so, load its result: the stock loop would take a step."""
        if checkpoint == str(self.args.resume_from_checkpoint):
            return False  # a checkpoint that the user names may be meant to go on for longer
        state: Any = TrainerState.load_from_json(f"{checkpoint}/{STATE_FILE}")
        if not state.stateful_callbacks["TrainerControl"]["args"]["should_training_stop"]:
            return False
        self.state = state
        if self.args.load_best_model_at_end and state.best_global_step:
            checkpoint = f"{self.args.output_dir}/checkpoint-{state.best_global_step}"
        self._load_from_checkpoint(checkpoint)
        return True

    def validate(self) -> ValidationResult:
        """The validation result of the model as it is now."""
        self.predict(self.eval_dataset)  # type: ignore[arg-type]
        return self._result

    def _metrics(self, output: EvalPrediction) -> dict[str, float]:
        outputs = np.asarray(output.predictions)
        self._result = self._task.evaluate(outputs, self._gold, self._plan.metric, self._plan.calibrate)
        return dict(self._result.metrics)

    def _get_train_sampler(self, train_dataset: Any = None) -> Any:
        if self.args.train_sampling_strategy != "group_by_length":
            return super()._get_train_sampler(train_dataset)
        seed = self.args.seed if self.args.data_seed is None else self.args.data_seed
        return LengthBatches(self._parts, self.args.train_batch_size, seed)

    def _get_eval_sampler(self, eval_dataset: Any) -> None:
        return None  # in order: grouping by length would separate the predictions from their gold labels

    def _get_dataloader(self, *args: Any, is_training: bool = False, **kwargs: Any) -> Any:
        drop_last = self.args.dataloader_drop_last
        self.args.dataloader_drop_last = drop_last and is_training  # every example is scored
        try:
            return super()._get_dataloader(*args, is_training=is_training, **kwargs)  # type: ignore[misc]
        finally:
            self.args.dataloader_drop_last = drop_last

    def create_optimizer(self, *args: Any, **kwargs: Any) -> Any:
        with argument_errors():
            if self._plan.muon and self.optimizer is None and self.model is not None:
                self.optimizer = muon_optimizer(self.model, self.get_decay_parameter_names(self.model), self.args)
            return super().create_optimizer(*args, **kwargs)

    def get_decay_parameter_names(self, model: torch.nn.Module) -> list[str]:
        names = super().get_decay_parameter_names(model)
        return [name for name in names if "embeddings.method." not in name]

    def create_scheduler(self, num_training_steps: int, optimizer: Any = None) -> Any:
        after_warmup = max(0, num_training_steps - self.args.get_warmup_steps(num_training_steps))
        decay_steps = after_warmup if self._plan.muon else num_training_steps // 2
        defaults: dict[str, dict[str, Any]] = {
            "warmup_stable_decay": {"num_decay_steps": decay_steps, "decay_type": "linear"},
            "reduce_lr_on_plateau": {"mode": "max" if self.args.greater_is_better else "min"},
        }
        given: Any = self.args.lr_scheduler_kwargs or {}
        self.args.lr_scheduler_kwargs = defaults.get(self.args.lr_scheduler_type, {}) | given
        with argument_errors():
            return super().create_scheduler(num_training_steps, optimizer)

    def floating_point_ops(self, inputs: Any) -> int:
        return 0  # the stock estimate is a transformer's, and counts the parameters anew at each step

    def compute_loss(self, model: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        if not model.training:
            return super().compute_loss(model, inputs, *args, **kwargs)
        if self._task.per_word:
            # Every word counts the same. A batch's mean would favour the words of short texts, which are batched apart.
            return self._tagger_loss(model, inputs) / (self._mean_length * self.args.train_batch_size)
        return self._classifier_loss(model, inputs) / len(inputs["input_ids"])

    def _classifier_loss(self, model: Any, inputs: dict[str, Tensor]) -> Tensor:
        """The sum over the batch's texts."""
        labels, targets = inputs.pop("labels"), inputs.pop("targets", None)
        is_soft, is_labelled = self._kinds_of_rows(inputs.pop("is_soft", None), labels)
        logits = model(**inputs).logits
        total = self._text_loss(logits[is_labelled].float(), labels[is_labelled])
        return total + self._soft_loss(logits[is_soft], targets)

    def _tagger_loss(self, model: Any, inputs: dict[str, Tensor]) -> Tensor:
        """The sum over the batch's words."""
        labels, targets = inputs.pop("labels"), inputs.pop("targets", None)
        is_soft, is_labelled = self._kinds_of_rows(inputs.pop("is_soft", None), labels)
        is_word = inputs["attention_mask"].bool()
        is_soft_word = is_soft[:, None] & is_word
        evidence = None
        if self._takes_evidence and targets is not None:  # the teacher's probabilities stand in for its labels
            evidence = _as_evidence(targets, is_soft_word[is_word])
            is_labelled = ~is_soft
        labels = labels.masked_fill(~is_labelled[:, None], IGNORED_LABEL)
        if self._allows_missed_entities:  # an O then only makes an entity unlikely
            evidence = cast(Tagging, self._task).missing_entity_evidence(labels[is_word])
            labels = labels.masked_fill(labels == self._task.label2id["O"], IGNORED_LABEL)

        output = model(**inputs, labels=labels, _evidence=evidence)
        mean = output.loss
        if self.label_smoother is not None and is_labelled.any():
            mean = self.label_smoother(output, labels)
        total = mean * (labels != IGNORED_LABEL).sum().clamp(min=1)  # the count that the model divides by
        if evidence is None:
            total = total + self._soft_loss(output.logits[is_soft_word], targets)
        return total

    def _kinds_of_rows(self, is_soft: Tensor | None, labels: Tensor) -> tuple[Tensor, Tensor]:
        """The rows that have a teacher's targets, and those whose labels count. A row can be of both kinds."""
        if is_soft is None:
            is_soft = labels.new_zeros(len(labels), dtype=torch.bool)
        return is_soft, ~is_soft | bool(self._soft is None or self._soft.hard_weight)

    def _soft_loss(self, logits: Tensor, targets: Tensor | None) -> Tensor | float:
        if self._soft is None or targets is None:
            return 0.0
        return self._soft.loss(logits.float(), targets)

    def _text_loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        if not len(labels):
            return logits.sum()
        if not isinstance(self._task, SingleLabel):
            return len(labels) * self._task.loss(logits, labels)
        losses = cross_entropy(logits, labels, label_smoothing=self.args.label_smoothing_factor, reduction="none")
        if self._plan.allows_mistakes:
            losses = losses * self._task.label_weights(logits, labels)
        return losses.sum()

    def training_step(self, *args: Any, **kwargs: Any) -> Tensor:
        loss = super().training_step(*args, **kwargs)
        if self.state.global_step % _STEPS_BETWEEN_LOSS_CHECKS == 1 and not loss.isfinite():
            raise InputError(f"The loss is {loss.item()} at step {self.state.global_step}. Lower --learning-rate.")
        return loss

    def _save_checkpoint(self, *args: Any, **kwargs: Any) -> None:
        rotation = logging.getLogger("transformers.trainer_utils")  # warns of the file system if epochs take under 1 s
        was_disabled, rotation.disabled = rotation.disabled, True
        try:
            super()._save_checkpoint(*args, **kwargs)
        except (OSError, SafetensorError, RuntimeError) as error:  # the last is how torch.save reports a full disk
            checkpoint = Path(str(self.args.output_dir), f"checkpoint-{self.state.global_step}")
            shutil.rmtree(checkpoint, ignore_errors=True)
            raise OSError(
                f"Could not write {checkpoint} ({' '.join(str(error).split())}). If the disk is full, free some space. "
                "The same command then goes on from the last whole checkpoint."
            ) from error
        finally:
            rotation.disabled = was_disabled

    def _save(self, output_dir: str | None = None, state_dict: Any = None) -> None:
        if self.args.should_save and output_dir is not None:
            Path(output_dir).mkdir(parents=True, exist_ok=True)
            state = self.accelerator.unwrap_model(self.model).state_dict()
            kept = {name: tensor.contiguous() for name, tensor in state.items() if name not in self._frozen_keys}
            save_file(kept, Path(output_dir) / SAFE_WEIGHTS_NAME, metadata={"format": "pt"})

    def _issue_warnings_after_load(self, load_result: Any) -> None:
        missing = [name for name in load_result.missing_keys if name not in self._frozen_keys]
        super()._issue_warnings_after_load(load_result._replace(missing_keys=missing))


def _variants(plan: Plan, rows: Dataset, epoch: int) -> tuple[list[int], Dataset]:
    return varied(rows, pattern=plan.token_pattern, seed=[plan.seed, epoch], swapped_share=plan.swapped_share)


def _as_evidence(targets: Tensor, is_soft: Tensor) -> Tensor:
    """(words, labels) for `Crf.loss`. A word without a teacher's targets gets zeros, which favour no label."""
    evidence = targets.new_zeros(len(is_soft), targets.shape[1])
    evidence[is_soft] = targets.log_softmax(dim=1)
    return evidence


class _NewEpoch(TrainerCallback):
    def __init__(self, parts: list[EncodedRows]) -> None:
        self._parts = parts

    def on_epoch_begin(self, args: TrainingArguments, state: TrainerState, *_: Any, **__: Any) -> None:
        for part in self._parts:
            part.begin_epoch(int(state.epoch or 0))


class _LaterOfEquals(TrainerCallback):
    """Of equal scores, the later one counts as the best. A small validation set is often solved by the first epoch."""

    def on_evaluate(self, args: TrainingArguments, state: TrainerState, control: Any, **given: Any) -> None:
        value = given["metrics"].get(f"eval_{args.metric_for_best_model}", math.nan)
        if control.should_save and value == state.best_metric:
            state.best_global_step = state.global_step


class Retraction(TrainerCallback):
    """Retracts the projections every few steps, as doing so after each can cost as much as the rest of the step.

    It catches up before each evaluation, each checkpoint and the end.
    """

    def __init__(self, matrices: Tensor, beta: float) -> None:
        self._matrices, self._beta, self._due = matrices, beta, 0
        loose_steps = max((steps for steps in range(1, _MOST_STEPS + 1) if steps * beta <= _MOST_BETA), default=1)
        self._every = _STEPS_BETWEEN_EXACT_RETRACTIONS if beta == EXACT_BETA else loose_steps

    def on_step_end(self, args: Any, state: Any, control: TrainerControl, **_: Any) -> None:
        self._due += 1
        if self._due == self._every or control.should_evaluate or control.should_save or control.should_training_stop:
            self.on_epoch_end()

    def on_epoch_end(self, *_: Any, **__: Any) -> None:
        if self._due:
            retract(self._matrices, min(self._due * self._beta, EXACT_BETA))
            self._due = 0


class Progress(TrainerCallback):
    """One bar, and a line for each evaluation. The stock callbacks print to standard output."""

    def on_train_begin(self, args: TrainingArguments, state: TrainerState, *_: Any, **__: Any) -> None:
        self._bar = tqdm(
            desc="Training",
            total=state.max_steps,
            initial=state.global_step,
            unit="step",
            disable=args.disable_tqdm or not state.is_world_process_zero,
            mininterval=0.1 if sys.stderr.isatty() else _SECONDS_BETWEEN_LOG_LINES,
        )

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self._bar.update()

    def on_log(self, args: TrainingArguments, state: TrainerState, *_: Any, logs: dict[str, float], **__: Any) -> None:  # type: ignore[override]
        if "loss" in logs:
            self._bar.set_postfix(loss=f"{logs['loss']:.4f}", refresh=False)
        elif "eval_loss" in logs and state.is_world_process_zero:
            name = args.metric_for_best_model
            value = logs.get(f"eval_{name}", math.nan)
            tqdm.write(f"Epoch {state.epoch or 0:.3g}: validation {name} {value:.4f}", file=sys.stderr)

    def on_train_end(self, *_: Any, **__: Any) -> None:
        self._bar.close()
