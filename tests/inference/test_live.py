"""The engine on a torch model that is in memory."""

import numpy as np
import pytest
import tiny
import torch

from modeling_prism.inference.native.live import native_output


def both_logits(model, tokenizer, pairs=None):
    inputs = tokenizer(tiny.TEXTS, pairs, padding=True, return_tensors="pt")
    names = ("input_ids", "attention_mask", "token_type_ids", "piece_ids", "piece_counts")
    output = native_output(model, *(inputs[name] for name in names))
    return output and output.logits, tiny.logits(model, tokenizer, pairs=pairs)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("tagging", {"crf": True, "documents": True, "num_hidden_layers": 2}),
        ("tagging", {"crf": False}),
        ("text", {"classifier_head": "pooled"}),
        ("text", {"classifier_head": "hidden"}),
        ("pair", {"classifier_head": "pooled"}),
    ],
)
def test_it_follows_every_change_of_a_weight_or_a_table(kind, settings):
    model, tokenizer = tiny.build(kind, **settings)
    model, pairs = model.collapse().eval(), tiny.TEXTS[::-1] if kind == "pair" else None
    for name, tensor in model.state_dict().items():
        if tensor.is_floating_point() and not name.endswith("centre"):
            tensor.numpy()[...] *= -1.1  # which torch does not see
            np.testing.assert_allclose(*both_logits(model, tokenizer, pairs), atol=3e-3, rtol=1e-3, err_msg=name)


def test_it_leaves_other_models_to_torch():
    model, tokenizer = tiny.build()
    assert both_logits(model.collapse().eval().double(), tokenizer)[0] is None
    model = model.collapse().eval()
    assert both_logits(model, tokenizer)[0] is not None
    model.classifier = torch.nn.Sequential(model.classifier, torch.nn.Tanh())
    assert both_logits(model, tokenizer)[0] is None
