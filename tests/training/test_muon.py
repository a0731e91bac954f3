import json
from unittest.mock import Mock

import pytest
import torch

from modeling_prism import InputError, train
from modeling_prism.comparison.fingerprints import changed_settings
from modeling_prism.data.splits import DataSource, load_splits
from modeling_prism.training.fitting import resolved_settings
from modeling_prism.training.muon import MuonWithAdam, evened
from modeling_prism.training.recipe import Recipe
from modeling_prism.training.trainer import PrismTrainer


def optimizers(monkeypatch):
    """A list that gets each optimiser that is made."""
    made = []
    usual = PrismTrainer.create_optimizer

    def create_optimizer(self, *args):
        made.append(usual(self, *args))
        return made[-1]

    monkeypatch.setattr(PrismTrainer, "create_optimizer", create_optimizer)
    return made


@pytest.mark.parametrize("shape", [(48, 12), (12, 48)])
def test_a_step_keeps_its_singular_vectors_and_evens_out_their_sizes(shape):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    result = left.T @ evened(left * torch.logspace(2, 0.3, 12) @ right) @ right.T
    sizes = result.diagonal()
    assert torch.allclose(result, sizes.diag(), atol=1e-4) and sizes.min() > 0.6 and sizes.max() < 1.3
    assert not evened(torch.zeros(shape)).any()


def test_it_steps_as_torchs_muon_and_adamw_do():
    torch.manual_seed(0)
    start = [torch.randn(48, 12), torch.randn(5, 12)]
    ours, theirs = ([torch.nn.Parameter(each.clone()) for each in start] for _ in range(2))
    rates = {"lr": 0.05, "weight_decay": 0.1}
    optimizers = [
        MuonWithAdam([{"params": ours[:1], "muon": True}, {"params": ours[1:]}], **rates),
        torch.optim.Muon(theirs[:1], momentum=0.9, ns_steps=4, adjust_lr_fn="match_rms_adamw", **rates),
        torch.optim.AdamW(theirs[1:], **rates),
    ]
    for _ in range(5):
        for own, other in zip(ours, theirs, strict=True):
            own.grad = torch.randn_like(own)
            other.grad = own.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    assert (ours[0] - theirs[0]).norm() < 0.03 * (start[0] - theirs[0]).norm()  # torch's computes in bfloat16
    assert torch.equal(ours[1], theirs[1])


@pytest.mark.parametrize(
    ("change", "is_muon"),
    [
        ({}, True),
        ({"lr_scheduler_kwargs": {"min_lr_ratio": 0.1}, "warmup_steps": 5}, True),
        ({"optim": "adamw_torch"}, False),
        ({"encoder": "bag"}, False),
        ({"preset": "fast-0.1"}, False),
    ],
)
def test_a_new_fast_tagger_gets_muon_unless_an_optimiser_is_named(tagging, monkeypatch, change, is_muon):
    made = optimizers(monkeypatch)
    train(**tagging | change, max_steps=2)
    assert {isinstance(optimizer, MuonWithAdam) for optimizer in made} == {is_muon}


def test_few_labels_get_more_dropout(tagging):
    del tagging["dropout"], tagging["hidden_size"]
    train(**tagging, max_steps=1)
    config = json.loads((tagging["output_dir"] / "config.json").read_text())
    assert (config["dropout"], config["hidden_size"]) == (0.45, 192)


def test_a_schedule_ends_at_the_rate_that_is_asked_for(tagging, monkeypatch):
    made = optimizers(monkeypatch)
    schedule = {"lr_scheduler_type": "cosine_with_min_lr", "lr_scheduler_kwargs": {"min_lr": 0.003}}
    train(**tagging, **schedule, max_steps=2)
    assert {round(group["lr"] / group["initial_lr"], 6) for group in made[0].param_groups} == {0.1}


def test_a_run_with_adam_is_not_taken_for_one_with_muon(tagging, monkeypatch):
    monkeypatch.setattr(Recipe, "_suits_muon", lambda *_: False)  # as in an earlier release
    monkeypatch.setattr(PrismTrainer, "verdict", Mock(side_effect=KeyboardInterrupt))
    splits = load_splits(DataSource(train_file=tagging["train_file"]))
    with_adam = resolved_settings(splits, Recipe())
    with pytest.raises(KeyboardInterrupt):
        train(**tagging, max_steps=2)
    monkeypatch.undo()
    with pytest.raises(InputError, match=r"another run \(it differs in: optim\)"):
        train(**tagging, max_steps=2)
    assert "optim" in changed_settings(with_adam, resolved_settings(splits, Recipe()))
