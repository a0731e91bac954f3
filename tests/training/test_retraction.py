import pytest
import tiny
import torch
from transformers import TrainerCallback, TrainerControl

from modeling_prism.core.embeddings import retract
from modeling_prism.data.splits import DataSource
from modeling_prism.training.fitting import fit
from modeling_prism.training.plan import Flags, load_data, make_plan
from modeling_prism.training.trainer import Retraction


@pytest.mark.parametrize("beta", [0.001, 0.004, 0.1])
def test_fewer_larger_steps_equal_the_papers_step_after_each_update(beta):
    torch.manual_seed(0)
    start = torch.linalg.qr(torch.randn(1, 20, 20)).Q + 0.05 * torch.randn(1, 20, 20)
    lazy, exact = start.clone(), start.clone()
    callback = Retraction(lazy, beta)
    for _ in range(70):
        callback.on_step_end(None, None, TrainerControl())
        retract(exact, beta)
    callback.on_epoch_end()
    assert (lazy - exact).norm() < 0.03 * (start - exact).norm()


@pytest.mark.parametrize("strategy", ["epoch", "steps"])
def test_the_projections_are_orthogonal_at_each_evaluation_and_in_later_loops(tagging, strategy):
    errors = []

    def record(*_, model, **__):
        errors.append(float((torch.linalg.svdvals(model.projections()["words"]) - 1).abs().max()))

    options = {"eval_strategy": strategy, "eval_steps": 3, "learning_rate": 0.05, "save_strategy": "no"}
    flags = Flags.from_keywords(facets=tagging["facets"], **tiny.SMALL, max_steps=13, **options)
    data = load_data(DataSource(train_file=tagging["train_file"]), flags)
    recorder = type("Record", (TrainerCallback,), {"on_evaluate": record, "on_train_end": record})
    fitted = fit(data, make_plan(data, flags), callbacks=[recorder()])
    model = fitted.model.train()
    model(**fitted.tokenizer("Ana", return_tensors="pt"), labels=torch.tensor([[3]])).loss.backward()
    torch.optim.Adam(model.parameters(), lr=0.1).step()
    record(model=model)
    assert len(errors) > 3 and max(errors) < 0.01
