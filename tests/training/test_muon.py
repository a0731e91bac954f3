import pytest
import torch
from transformers import Trainer, TrainingArguments

from modeling_prism import train
from modeling_prism.training.muon import MuonWithAdam, muon_optimizer, orthogonalize


def optimizers(monkeypatch):
    """A list that gets each optimiser that is made."""
    made = []
    usual = Trainer.create_optimizer

    def create_optimizer(self, *args):
        made.append(usual(self, *args))
        return made[-1]

    monkeypatch.setattr(Trainer, "create_optimizer", create_optimizer)
    return made


@pytest.mark.parametrize("shape", [(48, 12), (12, 48)])
def test_a_step_keeps_its_singular_vectors_and_evens_out_their_sizes(shape):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    result = left.T @ orthogonalize((left * torch.logspace(2, 0.3, 12) @ right)[None])[0] @ right.T
    sizes = result.diagonal()
    assert torch.allclose(result, sizes.diag(), atol=1e-4) and sizes.min() > 0.6 and sizes.max() < 1.3
    assert not orthogonalize(torch.zeros(1, *shape)).any()


@pytest.mark.parametrize(("columns", "blocks"), [(12, 1), (32, 4)], ids=["whole", "by gate"])
def test_it_steps_as_torchs_muon_and_adamw_do(columns, blocks):
    torch.manual_seed(0)
    matrix, other = torch.randn(48, columns), torch.randn(5, 12)
    our_matrix, our_other, their_other = (torch.nn.Parameter(each.clone()) for each in (matrix, other, other))
    their_blocks = [torch.nn.Parameter(block.clone()) for block in matrix.chunk(blocks)]
    rates = {"lr": 0.05, "weight_decay": 0.1}
    optimizers = [
        MuonWithAdam([{"params": [our_matrix], "muon": True}, {"params": [our_other]}], **rates),
        torch.optim.Muon(their_blocks, momentum=0.9, ns_steps=4, adjust_lr_fn="match_rms_adamw", **rates),
        torch.optim.AdamW([their_other], **rates),
    ]
    for _ in range(5):
        our_matrix.grad, our_other.grad = torch.randn_like(matrix), torch.randn_like(other)
        their_other.grad = our_other.grad.clone()
        for block, gradient in zip(their_blocks, our_matrix.grad.chunk(blocks), strict=True):
            block.grad = gradient.clone()
        for optimizer in optimizers:
            optimizer.step()
    theirs = torch.cat(their_blocks)
    assert (our_matrix - theirs).norm() < 0.03 * (matrix - theirs).norm()  # torch's computes in bfloat16
    assert torch.equal(our_other, their_other)


@pytest.mark.parametrize(
    ("change", "is_muon"),
    [
        ({}, True),
        ({"lr_scheduler_kwargs": {"min_lr_ratio": 0.1}, "warmup_steps": 5}, True),
        ({"optim": "adamw_torch"}, False),
        ({"encoder": "bag"}, False),
        ({"preset": "accurate"}, False),
    ],
)
def test_a_new_fast_tagger_gets_muon_unless_an_optimiser_is_named(tagging, monkeypatch, change, is_muon):
    made = optimizers(monkeypatch)
    train(**tagging | change, max_steps=2)
    assert {isinstance(optimizer, MuonWithAdam) for optimizer in made} == {is_muon}


def test_a_schedule_ends_at_the_rate_that_is_asked_for(tagging, monkeypatch):
    made = optimizers(monkeypatch)
    schedule = {"lr_scheduler_type": "cosine_with_min_lr", "lr_scheduler_kwargs": {"min_lr": 0.003}}
    train(**tagging, **schedule, max_steps=2)
    assert {round(group["lr"] / group["initial_lr"], 6) for group in made[0].param_groups} == {0.1}


def test_a_step_whose_float16_gradients_overflow_is_skipped(tmp_path):
    model = torch.nn.ModuleDict({"encoder": torch.nn.ModuleDict({"lstm": torch.nn.LSTM(4, 4)})})
    before = [weight.detach().clone() for weight in model.parameters()]
    optimizer = muon_optimizer(model, [], TrainingArguments(tmp_path, fp16=True))
    scaler = torch.amp.GradScaler("cpu")
    scaler.scale(torch.inf * sum(weight.sum() for weight in model.parameters())).backward()
    scaler.step(optimizer)
    assert all(map(torch.equal, model.parameters(), before))
