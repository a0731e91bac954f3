"""One run: train, score and measure a model, and keep what the report needs instead of the model."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from datasets import Dataset
from safetensors.torch import save_file
from torch import Tensor

from ..core.saving import staged_folder
from ..evaluation.metrics import score
from ..evaluation.scoring import PREFIXES, gold_labels, inputs_of
from ..evaluation.tfidf import fit_tfidf
from ..facets.facet import Facet
from ..facets.loading import load_spec
from ..files.workspace import write_json
from ..inference.predictor import predictor_for
from ..inference.torch_engine import TorchEngine
from ..training.fitting import fit
from .cost import measure_cost, measure_tfidf_cost
from .inputs import Trial
from .store import CHECKPOINTS_FOLDER, METHOD_FILE, PREDICTIONS_FILE, RECORD_FILE, RunRecord


class _Trained(NamedTuple):
    """`method` has the weights that combine the facets. The other fields after `predict` are a `RunRecord`'s."""

    predict: Callable[[Dataset], list[Any]]
    cost: dict[str, int]
    curve: list[dict[str, float]]
    facet_weights: dict[str, float] | None = None
    method: dict[str, Tensor] | None = None


def perform(trial: Trial, loaded: dict[str, Facet]) -> None:
    """`loaded` holds this process's facets by name, and gains those that it lacks."""
    task = trial.task
    trained = _train_network(trial, loaded) if trial.variant.is_neural else _train_tfidf(trial)
    metrics: dict[str, float] = {}
    classes, predictions = {}, {}
    for split, dataset in task.splits.present().items():
        if split in PREFIXES:
            predictions[split] = trained.predict(dataset)
            scores = score(task.kind.problem_type, task.kind.labels, predictions[split], gold_labels(dataset))
            metrics |= {PREFIXES[split] + name: value for name, value in scores.metrics.items()}
            classes[split] = scores.classes
    record = RunRecord(metrics, classes[task.split], trained.curve, trained.facet_weights, trained.cost)
    with staged_folder(trial.folder, stale=[CHECKPOINTS_FOLDER]) as staging:
        if trained.method is not None:
            save_file(trained.method, staging / METHOD_FILE)
        write_json(staging / PREDICTIONS_FILE, predictions[task.split])
        write_json(staging / RECORD_FILE, record._asdict())


def _train_network(trial: Trial, loaded: dict[str, Facet]) -> _Trained:
    for name, spec in trial.specs.items():
        if name not in loaded:
            loaded[name] = load_spec(spec)
            loaded[name].name = name
    task = trial.task
    recipe = replace(trial.recipe, facets=[loaded[name] for name in trial.specs])
    fitted = fit(task.splits, recipe, trial.folder / CHECKPOINTS_FOLDER, overwrite=True)
    model, tokenizer = fitted.model, fitted.tokenizer
    predictor = predictor_for(TorchEngine(model, tokenizer))  # not collapsed, which predicts the same
    method = model.get_input_embeddings().method
    assert method is not None
    return _Trained(
        predict=lambda dataset: [task.kind.prediction(answer) for answer in predictor(inputs_of(dataset))],
        cost=measure_cost(model, tokenizer, task.dataset(task.split)),
        curve=[entry for entry in fitted.history if "eval_loss" in entry],
        facet_weights=model.facet_weights() if trial.variant.method == "prism" else None,
        method={name: tensor.contiguous() for name, tensor in method.state_dict().items()},
    )


def _train_tfidf(trial: Trial) -> _Trained:
    task = trial.task
    train, validation = task.dataset("train"), task.dataset("validation")
    model = fit_tfidf(train, validation, problem_type=task.kind.problem_type, metric=task.metric)
    return _Trained(model.predict, measure_tfidf_cost(model, task.dataset(task.split)), curve=[])
