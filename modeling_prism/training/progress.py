"""What a run tells the user while it works. All of it goes to standard error."""

import math
import sys
from typing import Any

from tqdm.auto import tqdm
from transformers import TrainerCallback, TrainerState, TrainingArguments

from ..core.errors import for_caller

_SECONDS_BETWEEN_LOG_LINES = 10  # where the bar cannot redraw itself


def say(message: str) -> None:
    print(for_caller(message), file=sys.stderr)


def metric_name(arguments: TrainingArguments) -> str:
    """That of the metric which picks the best epoch."""
    return str(arguments.metric_for_best_model).removeprefix("eval_")


class Progress(TrainerCallback):
    """One bar, and a line for each evaluation. The stock callbacks print to standard output."""

    def __init__(self, title: str) -> None:
        self._title = title

    def on_train_begin(self, args: TrainingArguments, state: TrainerState, *_: Any, **__: Any) -> None:
        self._bar = tqdm(
            desc=self._title,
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
            name = metric_name(args)
            value = logs.get(f"eval_{name}", math.nan)
            tqdm.write(f"Epoch {state.epoch or 0:.3g}: validation {name} {value:.4f}", file=sys.stderr)

    def on_train_end(self, *_: Any, **__: Any) -> None:
        self._bar.close()
