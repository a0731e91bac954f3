"""`Trainer` as `prism train` sets it up. The models work with the stock one too."""

import logging
import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from safetensors.torch import save_file
from tqdm.auto import tqdm
from transformers import (
    DataCollatorForTokenClassification,
    DataCollatorWithPadding,
    EarlyStoppingCallback,
    EvalPrediction,
    PrinterCallback,
    ProgressCallback,
    Trainer,
    TrainerCallback,
    TrainerState,
    TrainingArguments,
)
from transformers.utils import SAFE_WEIGHTS_NAME

from ..core.errors import InputError
from ..core.modeling_prism import IGNORED_LABEL, PrismForTokenClassification
from ..core.orthogonal import unwatched
from ..core.pretrained import PrismPreTrainedModel
from ..core.tokenization_prism import PrismTokenizer
from ..evaluation.metrics import score
from ..evaluation.scoring import gold_labels, labels_in
from .arguments import blaming_arguments
from .retraction import Retraction


class PrismTrainer(Trainer):
    """Encodes the data sets, scores with our metrics, and leaves the frozen tables out of its checkpoints."""

    def __init__(
        self,
        model: PrismPreTrainedModel,
        tokenizer: PrismTokenizer,
        arguments: TrainingArguments,
        *,
        train: Dataset,
        validation: Dataset,
        patience: int | None,
    ) -> None:
        tagging, labels = isinstance(model, PrismForTokenClassification), model.config._labels
        if tagging and model.config.crf and arguments.label_smoothing_factor:
            raise InputError("Label smoothing would replace the CRF's loss. Leave it out, or pass --crf false.")
        label2id = dict.fromkeys(labels_in(validation), IGNORED_LABEL) | {label: n for n, label in enumerate(labels)}
        encoded_train, encoded_validation = (tokenizer.encode_dataset(each, label2id) for each in (train, validation))
        self._lengths = [len(ids) for ids in encoded_train["input_ids"][:]]
        self._tagging = tagging
        self._mean_length = max(1.0, float(np.mean(self._lengths)))
        self._frozen_keys = [name for name in model.state_dict() if ".tables." in name]
        gold = gold_labels(validation)

        def compute_metrics(output: EvalPrediction) -> dict[str, float]:
            predicted = np.array(labels, dtype=object)[np.maximum(output.predictions, 0)].tolist()
            if tagging:
                predicted = [tags[: len(right)] for tags, right in zip(predicted, gold, strict=True)]
            return score("tagging" if tagging else "text", labels, predicted, gold).metrics

        with blaming_arguments():
            super().__init__(
                model,
                arguments,
                data_collator=(DataCollatorForTokenClassification if tagging else DataCollatorWithPadding)(tokenizer),
                train_dataset=encoded_train,
                eval_dataset=encoded_validation,
                compute_metrics=compute_metrics,
                preprocess_logits_for_metrics=lambda logits, _: logits.argmax(dim=-1),
            )
        self.remove_callback(PrinterCallback)
        self.remove_callback(ProgressCallback)
        self.add_callback(_Progress())
        self.add_callback(_LaterOfEquals())
        if patience is not None and arguments.load_best_model_at_end:
            self.add_callback(EarlyStoppingCallback(patience))

    def train(self, *args: Any, **kwargs: Any) -> Any:
        assert self.model is not None
        with unwatched(self.model) as taken:
            for matrices, beta in taken:
                self.add_callback(Retraction(matrices, beta))
            return super().train(*args, **kwargs)

    def _get_train_sampler(self, train_dataset: Any = None) -> Any:
        if self.args.train_sampling_strategy != "group_by_length":
            return super()._get_train_sampler(train_dataset)
        seed = self.args.seed if self.args.data_seed is None else self.args.data_seed
        return _LengthBatches(self._lengths, self.args.train_batch_size, seed)

    def _get_eval_sampler(self, eval_dataset: Any) -> None:
        return None  # in order: grouping by length would part the predictions from their gold labels

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        drop_last, self.args.dataloader_drop_last = self.args.dataloader_drop_last, False  # every example is scored
        try:
            return super().get_eval_dataloader(eval_dataset)
        finally:
            self.args.dataloader_drop_last = drop_last

    def create_optimizer(self, *args: Any, **kwargs: Any) -> Any:
        with blaming_arguments():
            return super().create_optimizer(*args, **kwargs)

    def get_decay_parameter_names(self, model: torch.nn.Module) -> list[str]:
        return [name for name in super().get_decay_parameter_names(model) if "embeddings.method." not in name]

    def create_scheduler(self, num_training_steps: int, optimizer: Any = None) -> Any:
        defaults: dict[str, dict[str, Any]] = {
            "warmup_stable_decay": {"num_decay_steps": num_training_steps // 2, "decay_type": "linear"},
            "reduce_lr_on_plateau": {"mode": "max" if self.args.greater_is_better else "min"},
        }
        given: Any = self.args.lr_scheduler_kwargs or {}
        self.args.lr_scheduler_kwargs = defaults.get(self.args.lr_scheduler_type, {}) | given
        with blaming_arguments():
            return super().create_scheduler(num_training_steps, optimizer)

    def compute_loss(self, model: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        """Every word counts the same. A batch's mean would favour the words of short texts, which are batched apart."""
        result = super().compute_loss(model, inputs, *args, **kwargs)
        if model.training and self._tagging:
            return result * inputs["attention_mask"].sum() / (self._mean_length * self.args.train_batch_size)
        return result

    def training_step(self, *args: Any, **kwargs: Any) -> torch.Tensor:
        loss = super().training_step(*args, **kwargs)
        if self.state.global_step % 50 == 1 and not loss.isfinite():
            raise InputError(f"The loss is {loss.item()} at step {self.state.global_step}. Lower --learning-rate.")
        return loss

    def _save_checkpoint(self, *args: Any, **kwargs: Any) -> None:
        rotation = logging.getLogger("transformers.trainer_utils")  # warns of the file system if epochs take under 1 s
        was_disabled, rotation.disabled = rotation.disabled, True
        try:
            super()._save_checkpoint(*args, **kwargs)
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


class _LengthBatches(torch.utils.data.Sampler[int]):
    """Batches of texts of about one length, in random order. The stock sampler runs from long to short."""

    def __init__(self, lengths: Sequence[int], batch_size: int, seed: int) -> None:
        self._lengths, self._batch_size, self._seed, self._epoch = np.array(lengths), batch_size, seed, 0

    def set_epoch(self, epoch: int) -> None:
        self._epoch = epoch

    def __len__(self) -> int:
        return len(self._lengths)

    def __iter__(self) -> Any:
        random = np.random.default_rng([self._seed, self._epoch])
        whole = len(self) - len(self) % self._batch_size
        order, rest = np.split(random.permutation(len(self)), [whole])
        blurred = self._lengths[order] * random.uniform(0.9, 1.11, whole)  # so that batches differ between epochs
        batches = order[np.argsort(blurred, kind="stable")].reshape(-1, self._batch_size)
        return iter([*random.permutation(batches).ravel().tolist(), *rest.tolist()])


class _LaterOfEquals(TrainerCallback):
    """Of equal scores, the later one counts as the best. A small validation set is often solved by the first epoch."""

    def on_evaluate(self, args: TrainingArguments, state: TrainerState, control: Any, **given: Any) -> None:
        name = str(args.metric_for_best_model).removeprefix("eval_")
        if control.should_save and given["metrics"].get(f"eval_{name}", math.nan) == state.best_metric:
            state.best_global_step = state.global_step


class _Progress(TrainerCallback):
    """One bar and a line for each evaluation, on standard error. The stock callbacks print to standard output."""

    def on_train_begin(self, args: TrainingArguments, state: TrainerState, *_: Any, **__: Any) -> None:
        self._bar = tqdm(
            desc="Training",
            total=state.max_steps,
            initial=state.global_step,
            unit="step",
            disable=args.disable_tqdm or not state.is_world_process_zero,
            mininterval=0.1 if sys.stderr.isatty() else 10,
        )

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self._bar.update()

    def on_log(self, args: TrainingArguments, state: TrainerState, *_: Any, logs: dict[str, float], **__: Any) -> None:  # type: ignore[override]
        if "loss" in logs:
            self._bar.set_postfix(loss=f"{logs['loss']:.4f}", refresh=False)
        elif "eval_loss" in logs and state.is_world_process_zero:
            name = str(args.metric_for_best_model).removeprefix("eval_")
            value = logs.get(f"eval_{name}", math.nan)
            tqdm.write(f"Epoch {state.epoch or 0:.3g}: validation {name} {value:.4f}", file=sys.stderr)

    def on_train_end(self, *_: Any, **__: Any) -> None:
        self._bar.close()
