import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import tiny
import torch
from safetensors.torch import load_file
from transformers import Trainer

from modeling_prism import InputError, Predictor, PrismForTokenClassification, train

SPAN_METRICS = ("f1", "precision", "recall", "token_f1", "accuracy")


def weights(folder):
    return (folder / "model.safetensors").read_bytes()


def interrupt_at(monkeypatch, step):
    usual = Trainer.training_step

    def training_step(self, *args, **keywords):
        if self.state.global_step == step:
            monkeypatch.setattr(Trainer, "training_step", usual)
            raise KeyboardInterrupt
        return usual(self, *args, **keywords)

    monkeypatch.setattr(Trainer, "training_step", training_step)


def test_a_run_leaves_a_collapsed_model_its_scores_and_nothing_else(tagging, capsys):
    metrics, folder = train(**tagging), tagging["output_dir"]
    assert set(metrics) == {f"{split}_{name}" for split in ("eval", "test") for name in SPAN_METRICS}
    assert metrics["test_f1"] > 0.9 and json.loads((folder / "all_results.json").read_text()) == metrics
    assert PrismForTokenClassification.from_pretrained(folder).config.collapsed
    assert {entry.suffix for entry in folder.iterdir()} == {".json", ".py", ".safetensors", ".md"}
    assert not [file.name for file in folder.iterdir() if str(folder.parent).encode() in file.read_bytes()]
    output = capsys.readouterr()
    assert output.out == "" and "held out" in output.err and "Training: 100%" in output.err


def test_the_seed_decides_the_result(tagging, tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        train(**tagging | {"output_dir": tmp_path / name, "seed": seed, "num_train_epochs": 1})
    assert weights(tmp_path / "a") == weights(tmp_path / "b") != weights(tmp_path / "c")


def test_of_equal_epochs_the_last_is_kept(tagging, tmp_path, capsys):
    (tmp_path / "easy.conll").write_text("in O\n")
    tagging |= {"validation_file": tmp_path / "easy.conll", "metric_for_best_model": "accuracy", "num_train_epochs": 4}
    kept = train(**tagging)
    assert capsys.readouterr().err.count("validation accuracy 1.0000") == 4
    assert kept == train(**tagging | {"output_dir": tmp_path / "last", "load_best_model_at_end": False})


def test_the_best_epoch_is_kept(tagging, capsys):
    metrics = train(**tagging, metric_for_best_model="f1", greater_is_better=False)
    epochs = [float(line.split()[-1]) for line in capsys.readouterr().err.splitlines() if "validation f1" in line]
    assert len(epochs) == 8 and metrics["eval_f1"] == pytest.approx(min(epochs), abs=1e-4) and min(epochs) < epochs[-1]


@pytest.mark.parametrize("pairs", [False, True])
def test_classifiers_learn(tagging, tmp_path, pairs):
    files = {
        f"{name}_file": tiny.write_csv(tmp_path / f"{name}.csv", 200, n, pairs)
        for n, name in enumerate(["train", "test"])
    }
    metrics = train(**tagging | files | {"num_train_epochs": 8, "learning_rate": 0.01})
    assert metrics["test_accuracy"] > 0.9 and metrics["test_macro_f1"] > 0.9
    text = "Ana likes Oslo\tLi hates Rome" if pairs else "Ana hates Oslo"
    assert Predictor(tagging["output_dir"])([text])[0]["label"] == ("other" if pairs else "hates")


@pytest.mark.parametrize("method", ["average", "concat", "dme", "cdme"])
def test_every_method_trains(tagging, method):
    assert train(**tagging | {"learning_rate": 0.02}, method=method)["test_token_f1"] > 0.8
    assert PrismForTokenClassification.from_pretrained(tagging["output_dir"]).config.collapsed == ("dme" not in method)


def test_the_bag_encoder_learns_word_order_from_its_bigrams(tagging, tmp_path):
    rows = [
        f"{first} {second} {place},{first}" for first, second in (("up", "on"), ("on", "up")) for place in tiny.PLACES
    ]
    (tmp_path / "order.csv").write_text("\n".join(["text,label", *rows * 8]))
    files = dict.fromkeys(["train_file", "validation_file", "test_file"], tmp_path / "order.csv")
    assert train(**tagging | files | {"learning_rate": 0.005}, encoder="bag")["test_accuracy"] == 1
    assert tiny.prism("export", tagging["output_dir"], "--max-vocab", 5, "--output-dir", tmp_path / "small") == 0
    assert [each["label"] for each in Predictor(tmp_path / "small")(["on up Oslo", "up on Oslo"])] == ["on", "up"]


def test_only_the_paper_preset_lets_the_projections_drift(tagging, tmp_path):
    drift = {}
    for preset in ("fast", "paper"):
        train(**tagging | {"output_dir": tmp_path / preset}, preset=preset, no_collapse=True)
        model = PrismForTokenClassification.from_pretrained(tmp_path / preset)
        drift[preset] = (torch.linalg.svdvals(model.projections()["words"]) - 1).abs().max()
    assert drift["fast"] < 0.01 < drift["paper"]
    assert (model.config.beta, model.config.facet_norm, model.config.num_hidden_layers) == (0.001, None, 2)


def test_a_label_missing_from_training_counts_as_wrong(tagging, tmp_path):
    (tmp_path / "new.conll").write_text("Ana B-PER\nflew O\nto O\nOslo B-CITY\n. O\n")
    with pytest.warns(UserWarning, match="B-CITY"):
        metrics = train(**tagging | dict.fromkeys(["validation_file", "test_file"], tmp_path / "new.conll"))
    assert metrics["eval_recall"] == metrics["test_recall"] == 0.5


@pytest.mark.parametrize("saving", [{}, {"save_steps": 7}], ids=["epochs", "steps"])
def test_an_interrupted_run_resumes_exactly_from_checkpoints_without_facets(
    tagging, saving, tmp_path, monkeypatch, capsys
):
    tagging |= saving | {"num_train_epochs": 4}
    train(**tagging | {"output_dir": tmp_path / "whole"})
    interrupt_at(monkeypatch, 30)
    with pytest.raises(KeyboardInterrupt):
        train(**tagging)
    checkpoints = list(tagging["output_dir"].glob("checkpoint-*"))
    assert checkpoints
    assert not [key for each in checkpoints for key in load_file(each / "model.safetensors") if "tables" in key]
    assert not list(tagging["output_dir"].rglob("tokenizer*"))
    (tagging["output_dir"] / "checkpoint-33").mkdir()  # as a kill in the middle of saving leaves one
    with pytest.raises(InputError, match=r"another run \(it differs in: learning_rate\)"):
        train(**tagging | {"learning_rate": 0.01})
    train(**tagging)
    assert "Resuming" in capsys.readouterr().err and weights(tagging["output_dir"]) == weights(tmp_path / "whole")
    assert not list(tagging["output_dir"].glob("checkpoint-*"))


def test_a_checkpoint_may_be_named_by_a_path(tagging, tmp_path, monkeypatch, capsys):
    interrupt_at(monkeypatch, 3)
    with pytest.raises(KeyboardInterrupt):
        train(**tagging, max_steps=4, save_steps=2)
    checkpoint = tagging["output_dir"] / "checkpoint-2"
    train(**tagging | {"output_dir": tmp_path / "other"}, max_steps=4, resume_from_checkpoint=checkpoint)
    assert f"Resuming from {checkpoint}" in capsys.readouterr().err


def test_a_killed_command_resumes(tagging, capsys):
    words = ["train", *map(str, tiny.flags(tagging | {"num_train_epochs": 12}))]
    with subprocess.Popen([sys.executable, "-m", "modeling_prism", *words], stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and len(list(tagging["output_dir"].glob("checkpoint-*"))) < 2:
            time.sleep(0.01)
        process.kill()
    assert tiny.prism(*words) == 0
    output = capsys.readouterr()
    assert "Resuming" in output.err and json.loads(output.out)["test_f1"] > 0.9


def test_an_earlier_result_is_replaced_only_when_asked_and_only_at_the_end(tagging, monkeypatch):
    folder = tagging["output_dir"]
    folder.mkdir()
    (folder / "notes.txt").write_text("mine")
    train(**tagging)
    first = weights(folder)
    with pytest.raises(InputError, match="--overwrite-output-dir"):
        train(**tagging, seed=7)
    interrupt_at(monkeypatch, 15)
    with pytest.raises(KeyboardInterrupt):
        train(**tagging, seed=7, overwrite_output_dir=True)
    assert weights(folder) == first
    train(**tagging, seed=7, overwrite_output_dir=True)
    assert weights(folder) != first and (folder / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("no_collapse", [False, True])
def test_a_saved_model_is_fine_tuned_with_new_labels_or_a_new_task(tagging, tmp_path, no_collapse):
    train(**tagging, no_collapse=no_collapse)
    again = {key: value for key, value in tagging.items() if key != "facets"}
    again |= {"model_name_or_path": tagging["output_dir"], "test_file": None}
    for facet in tagging["facets"]:
        facet.rename(f"{facet}-gone")
    (tmp_path / "city.conll").write_text(tagging["train_file"].read_text().replace("LOC", "CITY"))
    train(**again | {"train_file": tmp_path / "city.conll", "output_dir": tmp_path / "city"})
    assert Predictor(tmp_path / "city")(["Ana flew to Oslo."])[0]["tags"] == ["B-PER", "O", "O", "B-CITY", "O"]
    metrics = train(**again | {"train_file": tiny.write_csv(tmp_path / "c.csv", 200), "output_dir": tmp_path / "verbs"})
    assert metrics["eval_accuracy"] > 0.9
    with pytest.raises(InputError, match="hidden_size=32, which fine-tuning cannot change"):
        train(**again | {"hidden_size": 10, "output_dir": tmp_path / "wider"})


def test_overwriting_never_removes_an_input(tagging):
    folder = tagging["output_dir"]
    folder.mkdir()
    (folder / "vectors.txt").write_text("Ana 1 2\nOslo 3 1\nflew 0 5\n")
    for overwrite in (False, True):
        train(**tagging | {"facets": [folder / "vectors.txt"], "max_steps": 1}, overwrite_output_dir=overwrite)
    assert (folder / "vectors.txt").exists()
    with pytest.raises(InputError, match="which it is made from"):
        train(**tagging | {"output_dir": tagging["facets"][0]}, overwrite_output_dir=True)


def test_label_smoothing_and_dropping_the_last_batch_work(tagging):
    assert train(**tagging, label_smoothing_factor=0.1, dataloader_drop_last=True)["test_f1"] > 0.9


def test_a_crf_tagger_keeps_what_it_knows_when_it_gets_more_labels(tagging, tmp_path):
    assert tiny.prism("train", *tiny.flags(tagging), "--crf", "--facet-dropout", 0.1) == 0
    (tmp_path / "more.conll").write_text(tagging["train_file"].read_text() + "\nApple B-AA\n" * 2)
    again = {"train_file": tmp_path / "more.conll", "test_file": tagging["test_file"], "output_dir": tmp_path / "more"}
    again |= {"model_name_or_path": tagging["output_dir"], "learning_rate": 0, "max_steps": 1}
    with pytest.raises(InputError, match="crf=True, which fine-tuning cannot change"):
        train(**again, crf=False)
    assert train(**again, overwrite_output_dir=True)["test_f1"] > 0.9
    old, new = (PrismForTokenClassification.from_pretrained(each["output_dir"]) for each in (tagging, again))
    assert "B-AA" in new.config.label2id
    for tag in ("O", "S-PER", "E-LOC"):
        row, old_row = new.crf.chain.tags.index(tag), old.crf.chain.tags.index(tag)
        assert new.classifier.weight[row].equal(old.classifier.weight[old_row])
        assert new.crf.transitions[row, 0] == old.crf.transitions[old_row, 0] != 0


def test_label_smoothing_is_refused_with_a_crf(tagging):
    with pytest.raises(InputError, match="replace the CRF"):
        train(**tagging, label_smoothing_factor=0.1, crf=True)


def test_a_second_run_in_one_folder_is_refused(tagging, monkeypatch):
    usual, errors = Trainer.training_step, []

    def training_step(self, *args, **keywords):
        with ThreadPoolExecutor() as pool:
            errors.append(pool.submit(train, **tagging, overwrite_output_dir=True).exception())
        return usual(self, *args, **keywords)

    monkeypatch.setattr(Trainer, "training_step", training_step)
    train(**tagging, max_steps=1)
    assert [type(error) for error in errors] == [InputError] and "Another run is writing" in str(errors[0])


def test_a_run_killed_after_its_last_checkpoint_takes_no_more_steps(tagging, tmp_path, monkeypatch):
    def killed(*_):
        raise KeyboardInterrupt

    tagging |= {"max_steps": 5, "lr_scheduler_type": "constant", "load_best_model_at_end": False}
    train(**tagging | {"output_dir": tmp_path / "whole"})
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "predict", killed)
        train(**tagging)
    train(**tagging)
    assert weights(tagging["output_dir"]) == weights(tmp_path / "whole")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_during_a_checkpoint_is_one_message_and_the_run_goes_on_later(tagging, capsys, monkeypatch):
    usual = torch.save
    words = ["train", *tiny.flags(tagging | {"max_steps": 4, "save_steps": 2})]
    with monkeypatch.context() as patch:
        patch.setattr(torch, "save", lambda what, path: usual(what, "/dev/full" if "checkpoint-4" in path else path))
        assert tiny.prism(*words) == 2
    assert "If the disk is full" in capsys.readouterr().err
    assert [each.name for each in tagging["output_dir"].glob("checkpoint-*")] == ["checkpoint-2"]
    assert tiny.prism(*words) == 0 and "Resuming" in capsys.readouterr().err


def test_threads_are_limited_for_the_run_alone(tagging, monkeypatch):
    usual, before, used = Trainer.training_step, torch.get_num_threads(), []

    def training_step(self, *args, **keywords):
        used.append(torch.get_num_threads())
        return usual(self, *args, **keywords)

    monkeypatch.setattr(Trainer, "training_step", training_step)
    train(**tagging, max_steps=1, threads=before + 1)
    assert used == [before + 1] and torch.get_num_threads() == before
