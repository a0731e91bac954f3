"""`train`: from labelled data and facets to a folder with a collapsed model, its scores and its card."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

import torch
from threadpoolctl import threadpool_limits

from ..core.errors import InputError
from ..core.pretrained import collapses
from ..core.saving import staged_folder
from ..data.examples import REGRESSION
from ..data.splits import DataSource
from ..evaluation.scoring import PREFIXES, score_splits
from ..facets.facet import Facet
from ..files.folders import output_folder, own_files
from ..files.names import RESULTS_FILE
from ..inference.predictor import predictor_for
from ..inference.torch_engine import TorchEngine, load_model
from ..publishing.commands import command_line
from ..publishing.hub import open_repository, push_folder
from ..publishing.model_folder import save_model
from . import checkpoints, outcome
from .arguments import INCIDENTAL, sort_keywords
from .correcting import Kinship
from .fitting import Fitted, fit
from .progress import metric_name, say
from .reading import data_and_pattern
from .recipe import FacetSpec, Recipe
from .teachers import teach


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
    threads: int | None = None,
    **settings: Any,
) -> dict[str, float]:
    """Train a tagger, a classifier or a regressor, save it in `output_dir`, and return its metrics: `prism train`.

    Called again after a kill, it goes on from its last checkpoint.

    Args:
        facets: each a `Facet` or `SOURCE[,key=value...]`. By default they are chosen for the data.
        preset: "fast", "accurate" or "paper".
        model_name_or_path: a saved prism to fine-tune or to correct, instead of `facets`.
        teacher: a model to learn from: "auto", an encoder to fit to the labelled data, or a tagger or classifier.
        unlabeled_file: raw text for the teacher to label, one text a line.
        token_pattern: a regular expression that matches one word.
        no_collapse: keep the facets and their projections apart, so that they can be trained further.
        overwrite_output_dir: replace an earlier result.
        threads: the most CPU threads for the arithmetic. By default, as many as torch uses.
        settings: the data (`train_file`, `validation_file`, `test_file`, or `dataset_name`, or `task`), `PrismConfig`'s
            settings and the fields of `TrainingArguments`. With `push_to_hub`, the result is uploaded.
    """
    source, config, given = sort_keywords(settings, list(train.__kwdefaults__ or ()))
    if isinstance(facets, str | os.PathLike | Facet):
        facets = [facets]
    if model_name_or_path is not None and facets is not None:
        raise InputError("A saved model brings its own facets. Give --model-name-or-path or --facets, not both.")
    if teacher is None and unlabeled_file is not None:
        raise InputError("A teacher labels the texts of --unlabeled-file. Give --teacher too: auto chooses one.")
    flags = {
        "facets": facets,
        "model_name_or_path": model_name_or_path,
        "teacher": teacher,
        "unlabeled_file": unlabeled_file,
        "preset": preset,
        "token_pattern": token_pattern,
        **{name: value for name, value in settings.items() if not name.startswith(INCIDENTAL)},
        "no_collapse": no_collapse,
    }
    inputs = [*(facets or ()), teacher]
    with _limited_threads(threads), output_folder(output_dir, overwrite=overwrite_output_dir, inputs=inputs) as folder:
        recipe = Recipe(
            facets=facets,
            saved=None if model_name_or_path is None else load_model(model_name_or_path),
            preset=preset,
            token_pattern=token_pattern,
            config=config,
            arguments=given,
            train_on_held_out=True,
        )
        has_data = teacher is None or source != DataSource(encoding=source.encoding)
        splits, recipe = data_and_pattern(source, recipe) if has_data else (None, recipe)
        repo_id = _repository(given, folder)  # now, so that a token which cannot write costs no training
        if splits is not None and splits.train is not None:
            recipe = recipe.for_data(splits)
        provenance: dict[str, Any] = {}
        if teacher is not None:
            splits, recipe, provenance["teacher"] = teach(
                teacher, unlabeled_file, splits, recipe, folder, encoding=source.encoding
            )
        assert splits is not None

        fitted = fit(splits, recipe, folder, overwrite=overwrite_output_dir)
        if collapses(fitted.model.config) and not no_collapse:
            fitted = replace(fitted, model=fitted.model.collapse())
        predictor = predictor_for(TorchEngine(fitted.model, fitted.tokenizer))
        results = {PREFIXES["validation"] + name: value for name, value in fitted.verdict.metrics.items()}
        results |= score_splits(predictor, replace(fitted.splits, validation=None))
        if not fitted.arguments.should_save:  # another process of this run saves
            return results

        shown = sorted(fitted.verdict.metrics, key=lambda name: name != metric_name(fitted.arguments))
        if recipe.saved is not None and fitted.kinship is not Kinship.OTHER_TASK:
            before = predictor_for(TorchEngine(*recipe.saved))
            outcome.say_how_answers_moved(before, predictor, fitted, shown[0])
        outcome.warn_of_unpredicted(predictor, fitted)
        rows = {"this model": results}
        if teacher is not None and provenance["teacher"]["metrics"]:
            rows["its teacher"] = provenance["teacher"]["metrics"]
        baseline = provenance["baseline"] = outcome.baseline(fitted.splits)
        rows[f"baseline: {baseline['name']}"] = baseline["metrics"]
        outcome.say_scores(rows, shown[:2])

        provenance |= _data_record(source, fitted)
        provenance |= {"metrics": results, "commands": [command_line("train", **flags, output_dir=folder)]}
        fitted.model.config.provenance = provenance
        with staged_folder(folder, stale=[*own_files(folder), *checkpoints.entries(folder)]) as staging:
            save_model(fitted.model, fitted.tokenizer, staging, name=folder.resolve().name)
            (staging / RESULTS_FILE).write_text(json.dumps(results, indent=2) + "\n", encoding="utf-8")
        if repo_id is not None:
            address = push_folder(folder, repo_id, token=given.get("hub_token"), revision=given.get("hub_revision"))
            say(f"Pushed: {address}")
    return results


@contextmanager
def _limited_threads(threads: int | None) -> Iterator[None]:
    if threads is None:
        yield
        return
    if not (isinstance(threads, Integral) and threads > 0):
        raise InputError(f"--threads must be a whole number above 0, not {threads!r}.")
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with threadpool_limits(threads, user_api="blas"):  # NumPy's
            yield
    finally:
        torch.set_num_threads(before)


def _repository(arguments: dict[str, Any], folder: Path) -> str | None:
    """The id of the repository to push to, if there is to be a push."""
    if not arguments.get("push_to_hub"):
        return None
    wanted = arguments.get("hub_model_id") or folder.resolve().name
    return open_repository(
        wanted,
        private=arguments.get("hub_private_repo"),
        token=arguments.get("hub_token"),
        revision=arguments.get("hub_revision"),
    )


def _data_record(source: DataSource, fitted: Fitted) -> dict[str, Any]:
    """What the card says of the data."""
    splits = fitted.splits
    sizes = {split: len(dataset) for split, dataset in splits.present().items()}
    if fitted.trained_on_held_out:
        sizes["train"] += sizes["validation"]
    files = {split: getattr(source, f"{split}_file") for split in sizes}
    return {
        "data": splits.name,
        "files": {split: None if file is None else Path(file).name for split, file in files.items()},
        "calibrated": fitted.problem.kept is None and splits.problem_type != REGRESSION,
        "hub_id": splits.hub_id,
        "sizes": sizes,
        "trained_on_held_out": fitted.trained_on_held_out,
    }
