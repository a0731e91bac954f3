import pytest
import tiny
import torch
from datasets import Dataset
from transformers import TrainerCallback, TrainerControl, TrainingArguments

from modeling_prism.core.embeddings import retract
from modeling_prism.tasks import task_for
from modeling_prism.training.trainer import PrismTrainer, Retraction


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
def test_the_projections_are_orthogonal_at_each_evaluation_and_in_later_loops(tmp_path, strategy):
    model, tokenizer = tiny.build()
    data = Dataset.from_dict(dict(zip(("tokens", "tags"), zip(*tiny.sentences(40), strict=True), strict=True)))
    errors = []

    def record(*_, **__):
        errors.append(float((torch.linalg.svdvals(model.projections()["words"]) - 1).abs().max()))

    options = {"eval_strategy": strategy, "eval_steps": 3, "learning_rate": 0.05, "save_strategy": "no"}
    arguments = TrainingArguments(tmp_path, use_cpu=True, max_steps=13, **options)
    trainer = PrismTrainer(
        model, tokenizer, arguments, task_for("token_classification", tiny.TAGS), train=data, validation=data
    )
    trainer.add_callback(type("Record", (TrainerCallback,), {"on_evaluate": record, "on_train_end": record}))
    trainer.train()
    model(**tokenizer("Ana", return_tensors="pt"), labels=torch.tensor([[3]])).loss.backward()
    torch.optim.Adam(model.parameters(), lr=0.1).step()
    record()
    assert len(errors) > 3 and max(errors) < 0.01
