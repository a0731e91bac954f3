import socket
from unittest.mock import Mock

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
from modeling_prism.training.teachers import hints, stages
from modeling_prism.training.teachers.choosing import ready_teacher
from modeling_prism.training.teachers.encoder import TeacherEncoder
from modeling_prism.training.teachers.int8 import has_int8

TEXTS = list(dict.fromkeys(tuple(words) for words, _ in SENTENCES))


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
    return ready_teacher(bert(tmp_path, ["ORG", "PER", "LOC"], num_hidden_layers=6, initializer_range=0.2))


def hints_for(teacher, texts, tags, folder, logits=None):
    files = hints.HintFiles(texts, folder)
    files.make(teacher, ({} if logits is None else logits).__setitem__)
    found = files.load(dict(zip(texts, tags, strict=True)))
    return [found[text] for text in texts]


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

    found = hints_for(teacher, TEXTS, [["PER"] * len(text) for text in TEXTS], tmp_path)
    assert list(map(len, found)) == list(map(len, TEXTS))
    vectors = np.concatenate(found)[:, :-1].astype(np.float64)
    for column, reference in zip(vectors.T[::-1], expected.T, strict=True):
        assert abs(np.corrcoef(column, reference)[0, 1]) > 0.999
    assert np.square(vectors).sum(axis=1).mean() == pytest.approx(1, abs=0.1)


def test_hints_weigh_spans_most_and_are_kept_for_the_same_texts(teacher, tmp_path, monkeypatch):
    texts, tags = [("Ana", "\u200b", "met", "Oslo") * 20], [["PER", "O", "O", "LOC"] * 20]
    (first,) = hints_for(teacher, texts, tags, tmp_path)
    assert np.isfinite(first).all() and first[:, -1].tolist() == pytest.approx([1, 0.2, 0.2, 1] * 20, abs=1e-3)
    assert len(hints_for(teacher, [("Li",)], [["PER"]], tmp_path)[0]) == 1
    monkeypatch.setattr(transformers.BertModel, "forward", None)
    np.testing.assert_array_equal(hints_for(teacher, texts, tags, tmp_path)[0], first)


@pytest.mark.parametrize("int8", [False, True])
def test_the_same_pass_gives_the_teachers_logits(teacher, tmp_path, monkeypatch, int8):
    monkeypatch.setattr(TeacherEncoder, "reads_in_int8", int8 and has_int8())
    texts, logits = [*TEXTS, ("\u200b",), ("Ana", "met", "Li") * 20], {}
    hints_for(teacher, texts, [["PER"] * len(text) for text in texts], tmp_path, logits)
    for text, expected in zip(texts, teacher(texts), strict=True):
        np.testing.assert_allclose(logits[text], expected, atol=0.05 if int8 else 1e-4)


def test_a_killed_teacher_keeps_the_parts_that_it_finished(teacher, tmp_path):
    tags, killed, read = [["PER"] * len(text) for text in TEXTS], hints.HintFiles(TEXTS, tmp_path / "killed"), {}
    with pytest.raises(KeyboardInterrupt):
        killed.make(teacher, Mock(side_effect=[None] * (len(TEXTS) // 2) + [KeyboardInterrupt]))
    left = killed.unread()
    resumed = hints_for(teacher, TEXTS, tags, tmp_path / "killed", read)
    assert set(read) == set(left) and 0 < len(left) < len(TEXTS)
    whole = hints_for(teacher, TEXTS, tags, tmp_path)
    np.testing.assert_allclose(np.concatenate(resumed), np.concatenate(whole), atol=2e-3)


@pytest.mark.parametrize(
    ("earlier", "is_kept"),
    [(TEXTS[:120], True), (TEXTS[:10], False), (TEXTS[:10] + [("in", *text) for text in TEXTS], False)],
)
def test_more_text_adds_to_the_hints_unless_too_few_or_others_set_their_axes(teacher, tmp_path, earlier, is_kept):
    tags, read = [["PER"] * len(text) for text in TEXTS], {}
    hints_for(teacher, earlier, [["PER"] * len(text) for text in earlier], tmp_path)
    assert list(map(len, hints_for(teacher, TEXTS, tags, tmp_path, read))) == list(map(len, TEXTS))
    assert set(read) == set(TEXTS[len(earlier) :] if is_kept else TEXTS)


def test_a_teacher_that_pools_its_pieces_gives_hints(tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(bert(tmp_path / "bert", ["O", "PER"]))
    sizes = {"d_model": 16, "n_head": 2, "d_head": 8, "d_inner": 16, "block_sizes": [4, 4], "num_decoder_layers": 1}
    config = transformers.FunnelConfig(vocab_size=len(tokenizer), id2label={0: "O", 1: "PER"}, **sizes)
    for part in transformers.FunnelForTokenClassification(config), tokenizer:
        part.save_pretrained(tmp_path / "funnel")
    found = hints_for(ready_teacher(tmp_path / "funnel"), TEXTS, [["PER"] * len(text) for text in TEXTS], tmp_path)
    assert list(map(len, found)) == list(map(len, TEXTS)) and np.concatenate(found)[:, :-1].std() > 0.1


def test_a_title_before_a_long_document_does_not_set_the_scale(teacher, tmp_path):
    texts = [("Ana",), sum(TEXTS, ())]
    found = hints_for(teacher, texts, [["PER"] * len(text) for text in texts], tmp_path)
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
        if rows[:, -1].any():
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


@pytest.mark.parametrize("has_many_labels", [False, True])
def test_many_labelled_sentences_get_hints_too_even_in_the_last_stage(hinted, tmp_path, monkeypatch, has_many_labels):
    weights = []
    monkeypatch.setattr(trainer, "hint_loss", lambda *both: weights.append(both[1][:, -1]) or hint_loss(*both))
    monkeypatch.setattr(stages, "MANY_WORDS", 10 if has_many_labels else 10_000)
    ready = bert(tmp_path / "ready", ["O", "I-per", "I-loc"], num_hidden_layers=1)
    train(**hinted | {"teacher": ready, "validation_file": None, "num_train_epochs": 1})
    assert weights[0].any() and weights[-1].any()
    assert bool(weights[0].all()) == has_many_labels


def test_the_budget_bounds_the_labelled_words_that_get_hints(hinted, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(stages, "MANY_WORDS", 10)
    monkeypatch.setattr(hints, "by_text", by_text := Mock(wraps=hints.by_text))
    ready = bert(tmp_path / "ready", ["O", "I-per", "I-loc"], num_hidden_layers=1)
    train(**hinted | {"teacher": ready, "unlabeled_file": f"{hinted['unlabeled_file']},limit=50"}, max_steps=1)
    assert 50 < len(by_text.call_args.args[0]) < 120
    assert "read the training data, for hints" in capsys.readouterr().err


def test_chinese_words_that_are_cut_anew_in_training_lose_their_hints(hinted, tmp_path, monkeypatch):
    monkeypatch.setattr(stages, "MANY_WORDS", 10)
    monkeypatch.setattr(trainer, "hint_loss", loss := Mock(wraps=hint_loss))
    (tmp_path / "zh.conll").write_text("张三 B-PER\n喜欢 O\n北京 B-LOC\n\n" * 40, encoding="utf-8")
    (tmp_path / "raw.txt").write_text("我们喜欢上海\n李四去了北京\n", encoding="utf-8")
    train(**hinted | {"train_file": tmp_path / "zh.conll", "validation_file": tmp_path / "zh.conll", "test_file": None})
    weights = torch.cat([call.args[1][:, -1] for call in loss.call_args_list])
    assert 0.2 < (weights == 0).float().mean() < 0.8


def test_two_processes_learn_hints(hinted, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = ["torch.distributed.run", "--nproc_per_node=2", "--master_addr=127.0.0.1", f"--master_port={port}"]
    flags = tiny.flags(hinted | {"per_device_train_batch_size": 2, "num_train_epochs": 1})  # some batches have none
    tiny.python("-m", *launch, "-m", "modeling_prism", "train", *flags, env={"GLOO_SOCKET_IFNAME": "lo"}, cwd=tmp_path)
    assert "inner states" in (hinted["output_dir"] / "README.md").read_text()
