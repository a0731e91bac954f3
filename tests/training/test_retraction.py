import pytest
import torch
from transformers import Trainer, TrainerControl

from modeling_prism import PrismTokenizer, train
from modeling_prism.core.embeddings import retract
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
def test_the_projections_are_orthogonal_at_each_evaluation_and_in_later_loops(tagging, strategy, monkeypatch):
    usual, models, errors = Trainer.evaluate, [], []

    def record(model):
        models.append(model)
        errors.append(float((torch.linalg.svdvals(model.projections()["words"]) - 1).abs().max()))

    def evaluate(self, *args, **keywords):
        record(self.model)
        return usual(self, *args, **keywords)

    monkeypatch.setattr(Trainer, "evaluate", evaluate)
    options = {"eval_strategy": strategy, "eval_steps": 3, "learning_rate": 0.05, "save_strategy": "no"}
    train(**tagging | options | {"per_device_train_batch_size": 32}, max_steps=13)
    model, tokenizer = models[0].train(), PrismTokenizer.from_pretrained(tagging["output_dir"])
    record(model)
    model(**tokenizer("Ana", return_tensors="pt"), labels=torch.tensor([[3]])).loss.backward()
    torch.optim.Adam(model.parameters(), lr=0.1).step()
    record(model)
    assert len(errors) > 4 and max(errors) < 0.01
