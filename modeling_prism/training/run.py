"""`train`: from labelled data and facets to a folder with a collapsed model, its scores and its card."""

import json
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..core.errors import InputError
from ..core.saving import staged_folder
from ..data.splits import DataSource, load_splits
from ..evaluation.scoring import score_splits
from ..facets.facet import Facet
from ..files.folders import check_output_dir, own_files
from ..files.names import RESULTS_FILE
from ..inference.predictor import Predictor
from ..inference.torch_network import TorchNetwork, load_model
from ..publishing.commands import command_line, without_folders
from ..publishing.hub import open_repository, push_folder
from ..publishing.model_folder import save_model
from . import checkpoints
from .arguments import INCIDENTAL, sort_keywords
from .distillation import Lesson, distil
from .fitting import FacetSpec, Recipe, fit, say


def train(
    *,
    output_dir: str | os.PathLike[str],
    facets: Sequence[FacetSpec] | None = None,
    preset: str = "fast",
    model_name_or_path: str | os.PathLike[str] | None = None,
    teacher: str | os.PathLike[str] | None = None,
    unlabeled_file: str | os.PathLike[str] | None = None,
    token_pattern: str | None = None,
    no_collapse: bool = False,
    overwrite_output_dir: bool = False,
    **settings: Any,
) -> dict[str, float]:
    """Train a tagger or a classifier, save it in `output_dir`, and return its metrics, as `prism train` does.

    Called again after a kill, it goes on from its last checkpoint.

    Args:
        facets: each a `Facet` or `SOURCE[,key=value...]`. By default bert-base-cased and roberta-base.
        preset: "fast", "accurate" or "paper".
        model_name_or_path: a saved prism to fine-tune, instead of `facets`.
        teacher: a tagger or classifier, as a folder or a Hub id, that labels `unlabeled_file` for training.
        unlabeled_file: one text a line. With it, labelled data is optional.
        token_pattern: a regular expression that matches one word.
        no_collapse: keep the facets and their projections apart, so that they can be trained further.
        overwrite_output_dir: replace an earlier result.
        settings: the data (`train_file`, `validation_file`, `test_file`, or `dataset_name`, or `task`), `PrismConfig`'s
            settings and the fields of `TrainingArguments`. With `push_to_hub`, the result is uploaded.
    """
    source, config, given = sort_keywords(settings, list(train.__kwdefaults__ or ()))
    if isinstance(facets, str | os.PathLike | Facet):
        facets = [facets]
    if model_name_or_path is not None and facets is not None:
        raise InputError("A saved model brings its own facets. Give --model-name-or-path or --facets, not both.")
    if (teacher is None) != (unlabeled_file is None):
        raise InputError("--teacher labels the texts of --unlabeled-file. Give both, or neither.")
    folder = check_output_dir(output_dir, overwrite=overwrite_output_dir, inputs=[*(facets or ()), teacher])
    saved = None if model_name_or_path is None else load_model(model_name_or_path)
    recipe = Recipe(
        facets=facets, saved=saved, preset=preset, token_pattern=token_pattern, config=config, arguments=given
    )
    only_teacher = teacher is not None and source == DataSource(encoding=source.encoding)
    splits = None if only_teacher else load_splits(source, token_pattern=recipe.pattern, documents=recipe.documents)
    repo_id = None
    if given.get("push_to_hub"):
        wanted = given.get("hub_model_id") or folder.resolve().name
        repo_id = open_repository(wanted, private=given.get("hub_private_repo"), token=given.get("hub_token"))
    taught = {}
    if teacher is not None and unlabeled_file is not None:
        recipe = replace(recipe, facets=None if saved else recipe.loaded_facets())  # mistakes show before the long wait
        lesson = Lesson(teacher, unlabeled_file, recipe.pattern, source.encoding)
        splits, examples, by_teacher = distil(lesson, splits, folder, data_seed=recipe.data_seed)
        taught = {"teacher": {"name": without_folders(teacher), "examples": examples, "validation": by_teacher}}

    assert splits is not None
    model, tokenizer, splits, arguments, _ = fit(splits, recipe, folder, overwrite=overwrite_output_dir)
    if model._collapses and not no_collapse:
        model = model.collapse()
    results = score_splits(Predictor._of(TorchNetwork(model, tokenizer)), splits)
    if not arguments.should_save:  # another process of this run saves
        return results

    flags = {
        "facets": facets,
        "model_name_or_path": model_name_or_path,
        "teacher": teacher,
        "unlabeled_file": unlabeled_file,
        "preset": preset,
        "token_pattern": token_pattern,
    }
    flags |= {name: value for name, value in settings.items() if not name.startswith(INCIDENTAL)}
    model.config.provenance = {
        "data": splits.name,
        "hub_id": splits.hub_id,
        "sizes": {split: len(dataset) for split, dataset in splits.present().items()},
        "metrics": results,
        **taught,
        "commands": [command_line("train", **flags, no_collapse=no_collapse, output_dir=folder)],
    }
    with staged_folder(folder, stale=[*own_files(folder), *checkpoints.entries(folder)]) as staging:
        save_model(model, tokenizer, staging, name=folder.resolve().name)
        (staging / RESULTS_FILE).write_text(json.dumps(results, indent=2) + "\n", encoding="utf-8")
    if repo_id is not None:
        say(f"Pushed: {push_folder(folder, repo_id, token=arguments.hub_token, revision=arguments.hub_revision)}")
    return results
