"""One training run: from data and facets, or a saved model, to a model at its best epoch."""

import os
import sys
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from transformers import TrainingArguments, set_seed

from ..core.errors import InputError, check_choice
from ..core.pretrained import PrismPreTrainedModel
from ..core.tables import Table
from ..core.tokenization_prism import PrismTokenizer
from ..core.words import DOCUMENT_PATTERN, TOKEN_PATTERN, word_splitter
from ..data.splits import Splits, hold_out
from ..evaluation.metrics import metric_names
from ..evaluation.scoring import labels_in
from ..facets.facet import Facet
from ..facets.loading import load_spec
from . import checkpoints
from .arguments import INCIDENTAL, training_arguments
from .building import continued_model, label_list, new_model
from .presets import DEFAULT_FACETS, PRESETS, Preset, for_documents
from .trainer import PrismTrainer

FacetSpec = str | os.PathLike[str] | Facet


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """
    Attributes:
        saved: a model to fine-tune and its tokenizer, instead of `facets`.
        config: fields of `PrismConfig`, over the preset's.
        arguments: fields of `TrainingArguments`, over the preset's.
    """

    facets: Sequence[FacetSpec] | None = None
    saved: tuple[PrismPreTrainedModel, PrismTokenizer] | None = None
    preset: str = "fast"
    token_pattern: str | None = None
    config: dict[str, Any] = field(default_factory=dict)
    arguments: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_choice("preset", self.preset, PRESETS)
        word_splitter(self.pattern)
        if self.saved is not None and self.token_pattern not in (None, self.pattern):
            raise InputError(
                "A saved model keeps the token pattern that it was trained with. Leave --token-pattern out."
            )

    @property
    def documents(self) -> bool:
        return bool(self.config.get("documents")) if self.saved is None else self.saved[0].config.documents

    @property
    def pattern(self) -> str:
        if self.saved is not None:
            return self.saved[1].token_pattern
        return self.token_pattern or (DOCUMENT_PATTERN if self.documents else TOKEN_PATTERN)

    @property
    def data_seed(self) -> int:
        """For the held-out validation split, which is the same for every `seed`."""
        return self.arguments.get("data_seed") or 0

    def preset_for(self, splits: Splits) -> Preset:
        preset = PRESETS[self.preset](splits.kind)
        if self.documents and splits.kind == "tagging":
            return for_documents(preset, [max(len(words), 1) for words in splits.present()["train"]["tokens"][:]])
        return preset

    def loaded_facets(self) -> list[Facet]:
        return [load_spec(spec) for spec in (DEFAULT_FACETS if self.facets is None else self.facets)]


class Fitted(NamedTuple):
    model: PrismPreTrainedModel  # on the CPU, and not collapsed unless it started so
    tokenizer: PrismTokenizer
    splits: Splits  # with a validation split, held out if there was none
    arguments: TrainingArguments
    history: list[dict[str, float]]  # Trainer's log


def say(message: str) -> None:
    print(message, file=sys.stderr)


def with_validation(splits: Splits, data_seed: int) -> Splits:
    if splits.train is None:
        raise InputError(f"{splits.name} has no training split. Give --train-file.")
    if splits.validation is not None:
        return splits
    train, validation = hold_out(splits.train, seed=data_seed)
    say(f"{splits.name} has no validation data, so {len(validation):,} training examples are held out for it.")
    return replace(splits, train=train, validation=validation)


def fit(splits: Splits, recipe: Recipe, folder: Path, *, overwrite: bool = False) -> Fitted:
    """Train with checkpoints in `folder`, from the last one there if it is this run's. They are left in place."""
    splits = with_validation(splits, recipe.data_seed)
    train, validation = splits.train, splits.validation
    assert train is not None and validation is not None
    for name in ("crf", "documents"):
        if recipe.config.get(name) and splits.kind != "tagging":
            warnings.warn(f"--{name} is for taggers, and does not help a text classifier.", stacklevel=2)
    labels, preset = label_list(labels_in(train), splits.kind), recipe.preset_for(splits)
    metrics = sorted(metric_names(splits.kind, labels), key=lambda name: name != splits.metric)
    arguments = training_arguments(
        recipe.arguments, preset, output_dir=str(folder), examples=len(train), metrics=metrics
    )

    set_seed(arguments.seed)
    model, tokenizer, tables = _starting_model(recipe, preset, splits.kind, labels)
    checkpoint: str | Path | None = arguments.resume_from_checkpoint
    if isinstance(checkpoint, str) and checkpoint.lower() != "true":
        if not Path(checkpoint, "trainer_state.json").is_file():
            raise InputError(f"{checkpoint} is not a checkpoint. Leave the flag out: a killed run resumes by itself.")
    else:
        settings = {name: value for name, value in recipe.arguments.items() if not name.startswith(INCIDENTAL)}
        settings |= {"preset": recipe.preset, "token_pattern": recipe.token_pattern, **recipe.config}
        run = checkpoints.fingerprint(settings, (train, validation), tables)
        with arguments.main_process_first():
            checkpoint = checkpoints.begin(folder, run, overwrite=overwrite)
    if checkpoint is not None:
        say(f"Resuming from {checkpoint}.")

    trainer = PrismTrainer(model, tokenizer, arguments, train=train, validation=validation, patience=preset.patience)
    trainer.train(resume_from_checkpoint=None if checkpoint is None else str(checkpoint))
    trainer.accelerator.wait_for_everyone()
    if not all(parameter.isfinite().all() for parameter in model.parameters()):
        raise InputError("Training diverged: the weights are not finite. Lower --learning-rate.")
    return Fitted(model.cpu().eval(), tokenizer, splits, arguments, trainer.state.log_history)


def _starting_model(
    recipe: Recipe, preset: Preset, kind: str, labels: Sequence[str]
) -> tuple[PrismPreTrainedModel, PrismTokenizer, list[Table]]:
    """The model, its tokenizer, and the arrays that it was made from."""
    if recipe.saved is not None:
        saved, tokenizer = recipe.saved
        model = continued_model(saved, kind=kind, labels=labels, settings=recipe.config)
        weights = [Table(weight.detach().float().numpy()) for weight in saved.parameters()]
        return model, tokenizer, [table.data().table for table in saved._embeddings.frozen_tables()] + weights
    facets = recipe.loaded_facets()
    tokenizer = PrismTokenizer.from_facets(facets, token_pattern=recipe.pattern, **preset.tokenizer)
    model = new_model(facets, tokenizer, kind=kind, labels=labels, settings=preset.config | recipe.config)
    return model, tokenizer, [source.table for facet in facets for source in facet._tables]
