"""`train`: from labelled data and facets to a folder with a collapsed model, its scores and its card."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from numbers import Integral
from pathlib import Path
from typing import Any

import torch
from threadpoolctl import threadpool_limits
from transformers import TrainingArguments, set_seed

from ..core.errors import InputError
from ..data.splits import DataSource
from ..distillation import Distillation, distill
from ..export.cards import command_line, save_model, without_folders
from ..export.pushing import open_repository, push_folder
from ..facets.loading import load_spec
from ..files.folders import MODEL_RESULT, RUN_FILE, is_main_process, output_folder, staged_result
from ..files.messages import say
from ..files.saving import RESULTS_FILE
from ..inference.torch_engine import load_model
from ..model.building import is_base
from ..model.collapse import collapses
from ..model.models import PrismModel, held_facets
from ..model.tokenizer import PrismTokenizer
from .correcting import correct
from .defaults import BASE_FACETS, language_code
from .fitting import Fitted, build_model, checkpoints_in, fit
from .inputs import OWN_FLAGS, Data, FacetSpec, Flags, Saved, load_data
from .plan import DEFAULT_FACETS, INCIDENTAL, Mode, Plan, choose_facets, make_plan, with_default_facets
from .report import evaluate, say_plan

_DATA_KEYWORDS = [each.name for each in fields(DataSource)]


def train(
    *,
    output_dir: str | os.PathLike[str],
    facets: Sequence[FacetSpec] | None = None,
    preset: str = "fast",
    model_name_or_path: str | os.PathLike[str] | None = None,
    teacher: str | os.PathLike[str] | None = None,
    unlabeled_file: str | os.PathLike[str] | None = None,
    classes: str | os.PathLike[str] | None = None,
    token_pattern: str | None = None,
    no_collapse: bool = False,
    overwrite_output_dir: bool = False,
    threads: int | None = None,
    **settings: Any,
) -> dict[str, float]:
    """Train a tagger, a classifier or a regressor, save it in `output_dir`, and return its metrics: `prism train`.

    Called again after a kill, it goes on from its last checkpoint.

    Args:
        facets: each a `Facet` or `SOURCE[,key=value...]`. By default, and for "default", they are chosen for the data.
        preset: "fast", "accurate" or "paper".
        model_name_or_path: a saved prism to correct, or a base checkpoint, instead of `facets`.
        teacher: a model to learn from: "auto", an encoder to fit to the labelled data, or a tagger or classifier.
        unlabeled_file: raw text for the teacher to label, one text a line.
        classes: a file of class names, one a line, for the teacher to label that text with, in place of labelled data.
        token_pattern: a regular expression that matches one word.
        no_collapse: keep the facets and their projections apart, so that they can be trained further.
        overwrite_output_dir: replace an earlier result.
        threads: the most CPU threads for the arithmetic. By default, as many as torch uses.
        settings: the data (`train_file`, `validation_file`, `test_file`, or `dataset_name`, or `task`), `PrismConfig`'s
            settings and the fields of `TrainingArguments`. With `push_to_hub`, the result is uploaded.
    """
    given = {name: value for name, value in locals().items() if name != "settings"} | settings
    source, flags = _sort_keywords(given)
    inputs = [*(flags.facets or ()), teacher]
    output = output_folder(output_dir, overwrite=overwrite_output_dir, inputs=inputs, also_writes=MODEL_RESULT)
    with _limited_threads(threads), output as folder:
        has_data = teacher is None or source != DataSource(encoding=source.encoding)
        data = load_data(source, flags) if has_data else None  # which chooses the token pattern and validation rows
        repo_id = _repository(flags.arguments, folder)  # now, so that a token which cannot write costs no training
        distilled = None
        if teacher is not None:
            data, flags, distilled = _distill(given, data, flags, folder)
        assert data is not None

        plan = make_plan(data, flags, distilled)  # `Plan` lists the rules for the facets, the pattern and the epochs
        say_plan(plan, data)
        learner = build_model(plan, data)
        if plan.mode is Mode.CORRECT:
            fitted = correct(learner, data, plan, folder, overwrite=overwrite_output_dir)
        else:
            soft = None if distilled is None else distilled.soft_labels
            fitted = fit(data, plan, folder, learner=learner, soft=soft, overwrite=overwrite_output_dir)
        if collapses(fitted.model.config) and not no_collapse:
            fitted = replace(fitted, model=fitted.model.collapse())

        record = evaluate(fitted, data, plan, None if distilled is None else distilled.record)
        if is_main_process():
            _save(fitted, record | _run_record(given, data, plan), folder)
            if repo_id is not None:
                hub = {"token": settings.get("hub_token"), "revision": settings.get("hub_revision")}
                say(f"Pushed: {push_folder(folder, repo_id, **hub)}")
    return dict(record["metrics"])


def save_base(output_dir: str | os.PathLike[str], *, facets: Sequence[FacetSpec] | None, overwrite: bool) -> None:
    """Save facets under an untrained encoder, with no head: `prism init`."""
    specs = with_default_facets(facets, BASE_FACETS)
    with output_folder(output_dir, overwrite=overwrite, inputs=specs, also_writes=MODEL_RESULT) as folder:
        loaded = [load_spec(spec) for spec in specs]
        tokenizer = PrismTokenizer.from_facets(loaded)
        set_seed(TrainingArguments.seed)
        model = PrismModel.from_facets(loaded, tokenizer)
        model.config.provenance = {
            "language": "en" if facets is None or DEFAULT_FACETS in facets else None,
            "commands": [command_line("init", facets=facets, output_dir=folder)],
        }
        with staged_result(folder) as staging:
            save_model(model, tokenizer, staging, name=folder.resolve().name)


def _sort_keywords(given: dict[str, Any]) -> tuple[DataSource, Flags]:
    """`train`'s keywords as the data's source and the run's flags. Mistakes in them show here."""
    if given["model_name_or_path"] is not None and given["facets"] is not None:
        raise InputError("A saved model brings its own facets. Give --model-name-or-path or --facets, not both.")
    for name in ("unlabeled_file", "classes"):
        if given["teacher"] is None and given[name] is not None:
            raise InputError(f"--{name.replace('_', '-')} is for a teacher. Give --teacher too: auto chooses one.")
    source = DataSource(**{name: given[name] for name in _DATA_KEYWORDS if name in given})
    own = {"output_dir", *(train.__kwdefaults__ or ()), *_DATA_KEYWORDS} - set(OWN_FLAGS)
    keywords = {name: value for name, value in given.items() if name not in own}
    flags = Flags.from_keywords(**keywords, other_names=sorted(own))
    flags = replace(flags, train_on_held_out=True)
    if given["model_name_or_path"] is None:
        return source, flags
    start = Saved(*load_model(given["model_name_or_path"]))
    return source, replace(flags, base=start) if is_base(start.model) else replace(flags, saved=start)


def _distill(given: dict[str, Any], data: Data | None, flags: Flags, folder: Path) -> tuple[Data, Flags, Distillation]:
    """Run the teacher. The flags come back with their facets loaded, and the data with its labels if it had none."""
    if flags.base is not None:  # its tables leave no room for the teacher's facet
        if flags.base.model.get_input_embeddings().contextual:
            raise InputError("A base checkpoint with a contextual facet takes no teacher. Give its facets as --facets.")
        flags = replace(flags, base=None, facets=held_facets(*flags.base), facets_reason="the base checkpoint's")
    facets = None
    if flags.saved is None and data is not None and data.train is not None:
        specs, reason = choose_facets(data, flags)
        facets = [load_spec(spec) for spec in specs]
        flags = replace(flags, facets=facets, facets_reason=reason)
    elif flags.facets is not None:  # so that a mistake in them shows before the long wait
        flags = replace(flags, facets=[spec if spec == DEFAULT_FACETS else load_spec(spec) for spec in flags.facets])
    pattern = flags.first_pattern if data is None else data.token_pattern
    distilled = distill(
        given["teacher"],
        given["unlabeled_file"],
        data,
        folder,
        facets=facets,
        token_pattern=pattern,
        documents=flags.documents,
        is_new_model=flags.saved is None,
        classes=given["classes"],
        encoding=given.get("encoding"),
        use_cpu=flags.use_cpu,
        data_seed=flags.data_seed,
    )
    if data is None or data.train is None:
        ready: dict[str, Any] = {"token_pattern": pattern, "pattern_reason": "as for the raw text"}
        data = Data(**vars(distilled.splits) | ready)
        data.validation_source = "teacher" if distilled.record["validation"] else "given"
    return data, flags, distilled


def _run_record(given: dict[str, Any], data: Data, plan: Plan) -> dict[str, Any]:
    """What the card says of the data, the plan and the command, without this computer's paths."""
    sizes = {split: len(dataset) for split, dataset in data.present().items()}
    if plan.train_on_held_out:
        sizes["train"] += sizes["validation"]
    files = dict.fromkeys(sizes)
    for split in sizes:
        file = given.get(f"{split}_file")
        if file is not None and (split != "validation" or data.validation_source == "given"):
            files[split] = Path(file).name
    settings = plan.settings()
    paths = [name for name in settings if name.endswith(("deepspeed", "_config", "_dir")) and settings[name]]
    earlier = {} if plan.saved is None else plan.saved.model.config.provenance or {}
    incidental = (*INCIDENTAL, "overwrite_output_dir", "threads", "output_dir")
    flags = {name: value for name, value in given.items() if not name.startswith(incidental)}
    return {
        "data": data.name,
        "files": files,
        "hub_id": data.hub_id,
        "language": language_code(data) or earlier.get("language"),
        "sizes": sizes,
        "calibrated": plan.calibrate,
        "trained_on_held_out": plan.train_on_held_out,
        "plan": settings | {name: without_folders(settings[name]) for name in paths},
        "commands": [command_line("train", **flags, output_dir=Path(given["output_dir"]))],
    }


def _save(fitted: Fitted, record: dict[str, Any], folder: Path) -> None:
    """Put the result in the place of the checkpoints and of an earlier result."""
    fitted.model.config.provenance = record
    with staged_result(folder, stale=[RUN_FILE, *(each.name for each in checkpoints_in(folder))]) as staging:
        save_model(fitted.model, fitted.tokenizer, staging, name=folder.resolve().name)
        (staging / RESULTS_FILE).write_text(json.dumps(record["metrics"], indent=2) + "\n", encoding="utf-8")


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
    return open_repository(
        arguments.get("hub_model_id") or folder.resolve().name,
        private=arguments.get("hub_private_repo"),
        token=arguments.get("hub_token"),
        revision=arguments.get("hub_revision"),
    )
