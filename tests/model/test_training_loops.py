import copy
import os
import sys

import numpy as np
import pytest
import tiny
import torch
from datasets import Dataset
from transformers import DataCollatorForTokenClassification, DataCollatorWithPadding, Trainer, TrainingArguments

from modeling_prism import Facet, PrismForTokenClassification
from modeling_prism.core.embeddings import retract


def worst_singular_value(model):
    return max(float((torch.linalg.svdvals(matrix) - 1).abs().max()) for matrix in model.projections().values())


def tagging_data(model, tokenizer, count=48):
    words, tags = zip(*tiny.sentences(count), strict=True)
    return tokenizer.encode_dataset(Dataset.from_dict({"tokens": words, "tags": tags}), model.config.label2id)


def arguments(folder, **settings):
    return TrainingArguments(folder, **{"use_cpu": True, "save_strategy": "no", "disable_tqdm": True, **settings})


@pytest.mark.parametrize(
    "optimizer", [torch.optim.SGD, torch.optim.Adam, lambda p, lr: torch.optim.AdamW(p, lr, fused=True)]
)
@pytest.mark.parametrize("rate", [2e-3, 0.1, 3.0])
def test_a_plain_loop_keeps_the_projections_orthogonal_after_every_step(optimizer, rate):
    model, tokenizer = tiny.build(embedding_dim=64)
    model = copy.deepcopy(model).train()
    batch = DataCollatorForTokenClassification(tokenizer)(list(tagging_data(model, tokenizer, 8)))
    start, steps = model.projections()["words"], optimizer(model.parameters(), lr=rate)
    for _ in range(8):
        model(**batch).loss.backward()
        steps.step()
        steps.zero_grad()
        assert worst_singular_value(model) < 0.01
    assert not model.projections()["words"].equal(start)


def test_another_optimiser_leaves_the_projections_alone():
    model, tokenizer = tiny.build()
    model.prism.embeddings.method.matrices.data *= 2
    model(**tokenizer("Ana", return_tensors="pt"), labels=torch.tensor([[1]])).loss.backward()
    torch.optim.SGD(model.classifier.parameters(), lr=0.1).step()
    assert worst_singular_value(model) == pytest.approx(1, abs=1e-4)


def test_a_small_beta_is_one_step_of_equation_2():
    matrix = torch.randn(6, 6, generator=torch.Generator().manual_seed(0))
    stepped = matrix[None].clone()
    retract(stepped, 0.001)
    torch.testing.assert_close(stepped[0], 1.001 * matrix - 0.001 * matrix @ matrix.T @ matrix)


@pytest.mark.parametrize("extreme", [1e-4, 0.05, 0.3, 1.8, 5, 25, 1e3])
def test_exact_retraction_finds_the_nearest_orthogonal_matrix(extreme):
    left, right = torch.linalg.qr(torch.randn(2, 20, 20, generator=torch.Generator().manual_seed(0))).Q
    stepped = (left * torch.tensor([extreme, 1.5, 0.6, *[1.0] * 17]) @ right)[None]
    retract(stepped, 0.5)
    torch.testing.assert_close(stepped[0], left @ right, atol=0.005, rtol=0)


@pytest.mark.parametrize(("projection", "orthogonal"), [("orthogonal", True), ("unconstrained", False)])
def test_the_stock_trainer_learns(tmp_path, projection, orthogonal):
    model, tokenizer = tiny.build(projection=projection, dropout=0.0)
    data, collator = tagging_data(model, tokenizer), DataCollatorForTokenClassification(tokenizer)
    trainer = Trainer(model, arguments(tmp_path, learning_rate=0.03, num_train_epochs=16), collator, data)
    trainer.train()
    predictions, labels, _ = trainer.predict(data)
    assert (predictions.argmax(-1) == labels)[labels >= 0].mean() > 0.97
    assert (worst_singular_value(model) < 0.01) == orthogonal


def test_the_stock_trainer_reloads_its_best_checkpoint_over_a_read_only_facet(tmp_path):
    facet = tiny.word_facet()
    np.save(tmp_path / "values.npy", facet.word_table.table.values)
    mapped = tiny.Table(np.load(tmp_path / "values.npy", mmap_mode="r"))
    model, tokenizer = tiny.build(given=[Facet("mapped", word_table=type(facet.word_table)(facet.words, mapped))])
    data, collator = tagging_data(model, tokenizer), DataCollatorForTokenClassification(tokenizer)
    settings = {"save_strategy": "epoch", "eval_strategy": "epoch", "load_best_model_at_end": True}
    trainer = Trainer(model, arguments(tmp_path, num_train_epochs=2, **settings), collator, data, data)
    trainer.train()
    best = PrismForTokenClassification.from_pretrained(trainer.state.best_model_checkpoint)
    assert tiny.logits(best, tokenizer).equal(tiny.logits(model.eval(), tokenizer))


def test_gradient_accumulation_equals_a_larger_batch(tmp_path):
    found = []
    for batch, steps in ((8, 1), (2, 4)):
        model, tokenizer = tiny.build("text", dropout=0.0, word_dropout=0.0, classifier_dropout=0.0)
        data = Dataset.from_dict({"text": [*tiny.TEXTS, "Li", "Ken"], "label": list("abcabcab")})
        settings = {"per_device_train_batch_size": batch, "gradient_accumulation_steps": steps, "max_grad_norm": 0}
        options = arguments(tmp_path, max_steps=1, optim="sgd", learning_rate=0.5, **settings)
        encoded = tokenizer.encode_dataset(data, model.config.label2id)
        Trainer(model, options, DataCollatorWithPadding(tokenizer), encoded).train()
        found.append(model.classifier.weight)
    torch.testing.assert_close(*found)


def test_pairs_and_label_sets_are_remembered_without_forward_changing_the_configuration():
    model, tokenizer = tiny.build("text")
    model.train()(**tokenizer("Ana", return_tensors="pt"))
    assert model.config.text_pair is None
    before = model.config.to_dict()
    model(**tokenizer("Ana", "Oslo", return_tensors="pt"), labels=torch.ones(1, 3))
    assert model.config.to_dict() == before
    config = model.collapse().config
    assert (config.text_pair, config.problem_type) == (True, "multi_label_classification")


def train_on_own_word(rank, folder):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    torch.distributed.init_process_group("gloo", init_method=(folder / "store").as_uri(), rank=rank, world_size=2)
    model, tokenizer = tiny.build()
    torch.nn.parallel.DistributedDataParallel(model.train())(**tokenizer(["Ana", "Lima"][rank], return_tensors="pt"))
    seen = model.get_input_embeddings().seen
    assert seen[tokenizer.convert_tokens_to_ids(["Ana", "Lima", "Rome"])].tolist() == [True, True, False]


def test_every_process_of_ddp_knows_the_words_that_the_others_met(tmp_path):
    torch.multiprocessing.start_processes(train_on_own_word, (tmp_path,), nprocs=2, start_method="fork")


def test_data_parallel_warns_that_it_copies_the_tables():
    with pytest.warns(UserWarning, match="torchrun"):
        tiny.build()[0].prism._replicate_for_data_parallel()


def test_mixed_precision_keeps_the_projections_in_float32():
    model, tokenizer = tiny.build()
    batch = DataCollatorForTokenClassification(tokenizer)(list(tagging_data(model, tokenizer, 8)))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    with torch.autocast("cpu", torch.bfloat16):
        model.train()(**batch).loss.backward()
        optimizer.step()
    assert model.projections()["words"].dtype == torch.float32 and worst_singular_value(model) < 0.01
