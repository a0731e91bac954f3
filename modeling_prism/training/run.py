"""`train`: from labelled data and facets to a folder with a collapsed model, its scores and its card."""

import json
import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from transformers import TrainingArguments, set_seed

from ..atomic import staged_folder
from ..data.splits import Splits, hold_out, load_splits
from ..errors import InputError, check_choice
from ..export.commands import command_line
from ..export.folders import RESULTS_FILE, check_output_dir, own_files, save_model
from ..export.hub import open_repository, push_folder
from ..export.predictor import Predictor
from ..export.torch_network import TorchNetwork, load_model
from ..facets.facet import Facet
from ..facets.loading import load_spec
from ..pretrained import PrismPreTrainedModel
from ..tokenization_prism import PrismTokenizer
from ..words import TOKEN_PATTERN, word_splitter
from . import checkpoints
from .arguments import sort_keywords, training_arguments
from .building import continued_model, label_list, new_model
from .evaluation import labels_in, score_splits
from .metrics import metric_names
from .presets import DEFAULT_FACETS, PRESETS
from .trainer import PrismTrainer

FacetSpec = str | os.PathLike[str] | Facet

# Arguments that say where results go or how progress shows. A run resumes, and is reproduced, whatever they are.
_INCIDENTAL = ("hub_", "push_to_hub", "resume_from_checkpoint", "disable_tqdm", "log", "report_to", "run_name")


def train(
    *,
    output_dir: str | os.PathLike[str],
    facets: Sequence[FacetSpec] | None = None,
    preset: str = "fast",
    model_name_or_path: str | os.PathLike[str] | None = None,
    token_pattern: str | None = None,
    no_collapse: bool = False,
    overwrite_output_dir: bool = False,
    **settings: Any,
) -> dict[str, float]:
    """Train a tagger or a classifier, save it in `output_dir`, and return its metrics, as `prism train` does.

    Called again after a kill, it goes on from its last checkpoint.

    Args:
        facets: each a `Facet` or `SOURCE[,key=value...]`. By default bert-base-cased and roberta-base.
        preset: "fast" or "paper".
        model_name_or_path: a saved prism to fine-tune, instead of `facets`.
        token_pattern: a regular expression that matches one word.
        no_collapse: keep the facets and their projections apart, so that they can be trained further.
        overwrite_output_dir: replace an earlier result.
        settings: the data (`train_file`, `validation_file`, `test_file`, or `dataset_name`, or `task`), and any field
            of `PrismConfig` or `TrainingArguments`. With `push_to_hub`, the result is uploaded.
    """
    source, config, given = sort_keywords(settings, list(train.__kwdefaults__ or ()))
    check_choice("preset", preset, PRESETS)
    word_splitter(token_pattern or TOKEN_PATTERN)
    if isinstance(facets, str | os.PathLike | Facet):
        facets = [facets]
    if model_name_or_path is not None and facets is not None:
        raise InputError("A saved model brings its own facets. Give --model-name-or-path or --facets, not both.")
    folder = check_output_dir(output_dir, overwrite=overwrite_output_dir)
    if given.get("push_to_hub"):
        wanted = given.get("hub_model_id") or folder.resolve().name
        repo_id = open_repository(wanted, private=given.get("hub_private_repo"), token=given.get("hub_token"))

    saved, tokenizer = (None, None) if model_name_or_path is None else load_model(model_name_or_path)
    if tokenizer is not None and token_pattern not in (None, tokenizer.token_pattern):
        raise InputError("A saved model keeps the token pattern that it was trained with. Leave --token-pattern out.")
    splits = load_splits(source, token_pattern=token_pattern if tokenizer is None else tokenizer.token_pattern)
    if splits.train is None:
        raise InputError(f"{splits.name} has no training split. Give --train-file.")
    if splits.validation is None:
        kept, held = hold_out(splits.train, seed=given.get("data_seed") or 0)  # seeds are compared on the same split
        splits = replace(splits, train=kept, validation=held)
        _say(f"No validation data was given, so {len(held):,} of the training examples are held out for it.")
    assert splits.train is not None
    labels, chosen = label_list(labels_in(splits.train), splits.kind), PRESETS[preset](splits.kind)
    metrics = sorted(metric_names(splits.kind, labels), key=lambda name: name != splits.metric)
    arguments = training_arguments(given, chosen, output_dir=str(folder), examples=len(splits.train), metrics=metrics)

    set_seed(arguments.seed)
    if saved is not None and tokenizer is not None:
        model = continued_model(saved, kind=splits.kind, labels=labels, settings=config)
        tables = [table.data().table for table in saved._embeddings.frozen_tables()]
    else:
        loaded = [load_spec(spec) for spec in (DEFAULT_FACETS if facets is None else facets)]
        tokenizer = PrismTokenizer.from_facets(loaded, token_pattern=token_pattern or TOKEN_PATTERN, **chosen.tokenizer)
        model = new_model(
            loaded, tokenizer, splits.train, kind=splits.kind, labels=labels, settings=chosen.config | config
        )
        tables = [source.table for facet in loaded for source in facet._tables]

    flags = {
        "facets": facets,
        "model_name_or_path": model_name_or_path,
        "preset": preset,
        "token_pattern": token_pattern,
    }
    flags |= {name: value for name, value in settings.items() if not name.startswith(_INCIDENTAL)}
    run = {name: value for name, value in flags.items() if name != "facets" and name not in vars(source)}
    run = checkpoints.fingerprint(run, (splits.train, splits.validation), tables)
    _fit(model, tokenizer, splits, arguments, run, patience=chosen.patience, overwrite=overwrite_output_dir)

    model = model.cpu() if no_collapse or not model._collapses else model.cpu().collapse()
    results = score_splits(Predictor._of(TorchNetwork(model, tokenizer)), splits)
    if arguments.should_save:
        model.config.provenance = {
            "data": splits.name,
            "hub_id": splits.hub_id,
            "sizes": {split: len(dataset) for split, dataset in splits.present().items()},
            "metrics": results,
            "commands": [command_line("train", **flags, no_collapse=no_collapse, output_dir=folder)],
        }
        with staged_folder(folder, stale=[*own_files(folder), *checkpoints.entries(folder)]) as staging:
            save_model(model, tokenizer, staging, name=folder.resolve().name)
            (staging / RESULTS_FILE).write_text(json.dumps(results, indent=2) + "\n", encoding="utf-8")
        if given.get("push_to_hub"):
            _say(f"Pushed: {push_folder(folder, repo_id, token=arguments.hub_token, revision=arguments.hub_revision)}")
    return results


def _fit(
    model: PrismPreTrainedModel,
    tokenizer: PrismTokenizer,
    splits: Splits,
    arguments: TrainingArguments,
    run: dict[str, Any],
    *,
    patience: int | None,
    overwrite: bool,
) -> None:
    """Train `model`, from the output folder's last checkpoint if that is this run's, and leave it at its best epoch."""
    checkpoint: str | Path | None = arguments.resume_from_checkpoint
    if isinstance(checkpoint, str) and checkpoint.lower() != "true":
        if not Path(checkpoint, "trainer_state.json").is_file():
            raise InputError(f"{checkpoint} is not a checkpoint. Leave the flag out: a killed run resumes by itself.")
    else:
        with arguments.main_process_first():
            checkpoint = checkpoints.begin(Path(str(arguments.output_dir)), run, overwrite=overwrite)
    if checkpoint is not None:
        _say(f"Resuming from {checkpoint}.")
    trainer = PrismTrainer(
        model, tokenizer, arguments, train=splits.train, validation=splits.validation, patience=patience
    )
    trainer.train(resume_from_checkpoint=None if checkpoint is None else str(checkpoint))
    trainer.accelerator.wait_for_everyone()
    if not all(parameter.isfinite().all() for parameter in model.parameters()):
        raise InputError("Training diverged: the weights are not finite. Lower --learning-rate.")


def _say(message: str) -> None:
    print(message, file=sys.stderr)
