import numpy as np
import pytest
import torch
import transformers

from modeling_prism.training.teachers import encoder
from modeling_prism.training.teachers.int8 import Int8Linear, has_int8
from modeling_prism.training.teachers.ready import TransformerTeacher

pytestmark = pytest.mark.skipif(not has_int8() or torch.cuda.is_available(), reason="needs AVX2, and no GPU")
WORDS = ["Ana", "Omar", "flew", "to", "Oslo", "Cairo"]
TEXTS = [("Ana", "flew", "to", "Oslo"), ("Omar", "flew", "to", "Cairo"), ("Oslo",)]


def relative_error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("bias", [True, False])
@torch.no_grad()
def test_a_layer_keeps_small_dimensions_beside_a_huge_one(bias):
    torch.manual_seed(0)
    linear = torch.nn.Linear(64, 48, bias=bias)
    sample, states = torch.randn(2, 5, 7, 64)
    linear.weight[:, 3] /= 100
    sample[..., 3] *= 100
    states[..., 3] *= 100
    states = states.transpose(0, 1)  # not contiguous

    assert relative_error(Int8Linear(linear, sample)(states), linear(states)) < 0.03
    assert relative_error(Int8Linear(linear, torch.ones(64))(states), linear(states)) > 0.1


@torch.no_grad()
def test_the_largest_products_do_not_overflow_and_zeros_stay_zeros():
    linear = torch.nn.Linear(64, 16, bias=False)
    linear.weight.fill_(1)
    states = torch.tensor([[1.0], [-1.0], [0.0]]).expand(3, 64)

    torch.testing.assert_close(Int8Linear(linear, torch.zeros(64))(states), linear(states))


@torch.no_grad()
def test_dimensions_that_were_silent_in_the_sample_do_not_drown_the_rest():
    torch.manual_seed(0)
    linear = torch.nn.Linear(64, 48)
    sample, states = torch.randn(2, 20, 64).relu()
    sample[:, 10:] = 0

    assert relative_error(Int8Linear(linear, sample)(states), linear(states)) < 0.03


@pytest.mark.parametrize("architecture", ["bert", "roberta", "distilbert", "albert", "mpnet", "modernbert"])
def test_a_slow_teacher_answers_nearly_as_in_float32_and_the_same_in_any_batch(architecture, tmp_path, monkeypatch):
    pieces = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    vocabulary = {piece: row for row, piece in enumerate(pieces)}
    tokenizer = transformers.BertTokenizer(vocab=vocabulary, do_lower_case=False)
    tokenizer.add_tokens(["<ent>"])  # which the model has no row for
    tokenizer.save_pretrained(tmp_path)
    sizes = {"hidden_size": 32, "num_attention_heads": 1, "num_hidden_layers": 2, "intermediate_size": 32}
    config = transformers.AutoConfig.for_model(architecture, vocab_size=len(pieces), pad_token_id=1, **sizes)
    torch.manual_seed(0)
    transformers.AutoModelForTokenClassification.from_config(config).save_pretrained(tmp_path)
    monkeypatch.setattr(encoder, "_BFLOAT16_INSTRUCTIONS", ())
    exact = np.concatenate(TransformerTeacher.load(tmp_path, per_word=True)(TEXTS))

    monkeypatch.setattr(encoder, "_SMALL_PARAMETERS", 0)
    teacher = TransformerTeacher.load(tmp_path, per_word=True)
    answers = teacher(TEXTS)

    assert 0 < relative_error(np.concatenate(answers), exact) < 0.02
    np.testing.assert_allclose(teacher(TEXTS[:1])[0], answers[0], atol=1e-5)
    assert not any(isinstance(module, Int8Linear) for module in teacher.encoder.model.modules())  # it can still learn
