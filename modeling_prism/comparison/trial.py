"""One run: train, score and measure a model, and keep what the report needs instead of the model."""

from dataclasses import replace

from safetensors.torch import save_file

from ..core.saving import staged_folder
from ..evaluation.scoring import PREFIXES, score_dataset
from ..facets.facet import Facet
from ..facets.loading import load_spec
from ..inference.predictor import Predictor
from ..inference.torch_network import TorchNetwork
from ..training.fitting import fit
from .cost import measure_cost
from .inputs import Trial
from .store import CHECKPOINTS_FOLDER, METHOD_FILE, PREDICTIONS_FILE, RECORD_FILE, Record, write_json


def perform(trial: Trial, loaded: dict[str, Facet]) -> None:
    """`loaded` holds this process's facets by name, and gains those that it lacks."""
    for name, spec in trial.specs.items():
        if name not in loaded:
            loaded[name] = load_spec(spec)
            loaded[name].name = name
    task, recipe = trial.task, replace(trial.recipe, facets=[loaded[name] for name in trial.specs])
    model, tokenizer, _, _, history = fit(task.splits, recipe, trial.folder / CHECKPOINTS_FOLDER, overwrite=True)

    predictor = Predictor._of(TorchNetwork(model, tokenizer))  # not collapsed, which predicts the same
    scored = {
        split: score_dataset(predictor, data) for split, data in task.splits.present().items() if split != "train"
    }
    scores, results = scored[task.split]
    method = model._embeddings.method
    assert method is not None
    record = Record(
        metrics={PREFIXES[split] + name: x for split, (each, _) in scored.items() for name, x in each.metrics.items()},
        classes=scores.classes,
        curve=[entry for entry in history if "eval_loss" in entry],
        facet_weights=model.facet_weights() if trial.variant.method == "prism" else None,
        cost=measure_cost(model, tokenizer, task.dataset(task.split)),
    )
    with staged_folder(trial.folder, stale=[CHECKPOINTS_FOLDER]) as staging:
        save_file({name: each.contiguous() for name, each in method.state_dict().items()}, staging / METHOD_FILE)
        write_json(staging / PREDICTIONS_FILE, [result.get("tags", result.get("label")) for result in results])
        write_json(staging / RECORD_FILE, record._asdict())
