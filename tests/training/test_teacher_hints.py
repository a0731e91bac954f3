import socket

import numpy as np
import pytest
import tiny
import torch
import transformers
from sklearn.decomposition import PCA
from sklearn.metrics import mean_squared_error
from tiny_teachers import SENTENCES, bare_encoder, bert

from modeling_prism import train
from modeling_prism.training import trainer
from modeling_prism.training.hint_head import hint_loss
from modeling_prism.training.progress import Progress
from modeling_prism.training.teachers import hints
from modeling_prism.training.teachers.choosing import ready_teacher
from modeling_prism.training.teachers.encoder import TeacherEncoder

TEXTS = [tuple(words) for words, _ in SENTENCES]


def test_the_loss_is_the_weighted_sum_of_squared_errors():
    random = np.random.default_rng(0)
    guesses, wanted, weights = random.normal(size=(9, 4)), random.normal(size=(9, 4)), random.random(9)
    loss = hint_loss(torch.tensor(guesses), torch.tensor(np.column_stack([wanted, weights])).float())
    expected = mean_squared_error(wanted, guesses, sample_weight=weights) * 4 * weights.sum()
    assert loss.item() == pytest.approx(expected, rel=1e-5)


@pytest.fixture
def teacher(tmp_path, monkeypatch):
    monkeypatch.setattr(TeacherEncoder, "has_bfloat16", False)
    monkeypatch.setattr(hints, "_WIDTH", 4)
    monkeypatch.setattr(hints, "_PART_WORDS", 400)
    return ready_teacher(bert(tmp_path, ["O", "PER", "LOC"], num_hidden_layers=6, initializer_range=0.2))


def test_hints_are_the_components_of_an_inner_layer_at_each_words_first_piece(teacher, tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    model = transformers.AutoModel.from_pretrained(tmp_path)
    states = []
    for text in TEXTS:
        encoded = tokenizer(list(text), is_split_into_words=True, return_tensors="pt")
        firsts = [encoded.word_ids().index(word) for word in range(len(text))]
        states.append(model(**encoded, output_hidden_states=True).hidden_states[5][0, firsts].detach().numpy())
    sample = np.concatenate(states[::3])
    components = PCA(4).fit(sample / sample.std(axis=0))
    expected = components.transform(np.concatenate(states) / sample.std(axis=0))

    found = hints.hints_for(teacher, TEXTS, [["PER"] * len(text) for text in TEXTS], tmp_path)
    assert list(map(len, found)) == list(map(len, TEXTS))
    vectors = np.concatenate(found)[:, :-1].astype(np.float64)
    for column, reference in zip(vectors.T[::-1], expected.T, strict=True):
        assert abs(np.corrcoef(column, reference)[0, 1]) > 0.999
    assert np.square(vectors).sum(axis=1).mean() == pytest.approx(1, abs=0.1)


def test_hints_weigh_spans_most_and_are_kept_for_the_same_texts(teacher, tmp_path, monkeypatch):
    texts, tags = [("Ana", "\u200b", "met", "Oslo") * 20], [["PER", "O", "O", "LOC"] * 20]
    (first,) = hints.hints_for(teacher, texts, tags, tmp_path)
    assert np.isfinite(first).all() and first[:, -1].tolist() == pytest.approx([1, 0.2, 0.2, 1] * 20, abs=1e-3)
    assert len(hints.hints_for(teacher, [("Li",)], [["PER"]], tmp_path)[0]) == 1
    monkeypatch.setattr(transformers.BertModel, "forward", None)
    np.testing.assert_array_equal(hints.hints_for(teacher, texts, tags, tmp_path)[0], first)


def test_a_title_before_a_long_document_does_not_set_the_scale(teacher, tmp_path):
    texts = [("Ana",), sum(TEXTS, ())]
    found = hints.hints_for(teacher, texts, [["PER"] * len(text) for text in texts], tmp_path)
    assert np.square(np.concatenate(found)[:, :-1]).sum(axis=1).mean() == pytest.approx(1, abs=0.01)


@pytest.fixture
def hinted(tagging, tmp_path):
    (tmp_path / "raw.txt").write_text("\n".join(map(" ".join, TEXTS)))
    teacher = bare_encoder(tmp_path / "encoder")
    return tagging | {"teacher": teacher, "unlabeled_file": tmp_path / "raw.txt", "num_train_epochs": 4}


def test_the_hints_are_learned_and_a_killed_run_resumes_with_their_layer(hinted, monkeypatch, capsys):
    errors = []  # as a share of the error of guessing the mean

    def watched(guesses, rows):
        loss = hint_loss(guesses, rows)
        if rows is not None:
            errors.append(loss.item() / hint_loss(0 * guesses, rows).item())
        return loss

    def kill(self, args, state, *_, **__):
        if state.epoch >= 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(trainer, "hint_loss", watched)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Progress, "on_epoch_begin", kill)
        train(**hinted)
    killed_at = len(errors)
    train(**hinted)
    assert "Resuming from" in capsys.readouterr().err
    # Those of the resumed run include the last stage's, whose rows are drawn anew.
    assert errors[0] > 0.9 and np.mean(errors[killed_at:][:5]) < 0.7 and np.mean(errors[-10:]) < 0.7


def test_two_processes_learn_hints(hinted, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = ["torch.distributed.run", "--nproc_per_node=2", "--master_addr=127.0.0.1", f"--master_port={port}"]
    flags = tiny.flags(hinted | {"per_device_train_batch_size": 2, "num_train_epochs": 1})  # some batches have none
    tiny.python("-m", *launch, "-m", "modeling_prism", "train", *flags, env={"GLOO_SOCKET_IFNAME": "lo"}, cwd=tmp_path)
    assert "inner states" in (hinted["output_dir"] / "README.md").read_text()
