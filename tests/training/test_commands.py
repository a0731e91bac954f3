import json
import shlex
from pathlib import Path

import pytest
import tiny

from modeling_prism import Predictor, train
from modeling_prism.cli import COMMANDS
from modeling_prism.cli.train import _MODEL_FLAGS
from modeling_prism.core.configuration_word_prism import SETTINGS

ROOT = Path(__file__).parents[2]


def test_help_imports_neither_torch_nor_transformers():
    program = """if True:
        import contextlib, sys
        from modeling_prism.cli import COMMANDS, main
        for command in ["", "facets", *COMMANDS]:
            with contextlib.suppress(SystemExit):
                main([*command.split(), "--help"])
        assert not {"torch", "transformers"} & set(sys.modules)
    """
    printed = tiny.python("-c", program)
    assert all(f"usage: prism {command} " in printed for command in COMMANDS)


@pytest.mark.parametrize("command", ["train", "eval"])
def test_the_scripts_are_the_commands(command):
    assert tiny.python(ROOT / f"{command}.py", "--help") == tiny.python("-m", "modeling_prism", command, "--help")


def test_every_setting_of_the_model_is_a_flag():
    assert set(_MODEL_FLAGS) == set(SETTINGS)


def test_the_command_in_the_card_reproduces_the_model(tagging, tmp_path, monkeypatch, capsys):
    options = ["--facet-norm", "none", "--lr_scheduler_type=cosine", "--token-pattern", r"\S+", "--seed", "3"]
    assert tiny.prism("train", *tiny.flags(tagging), *options, "--no-collapse") == 0
    metrics = json.loads(capsys.readouterr().out)
    first = tagging["output_dir"].rename(tmp_path / "first")
    command = next(line for line in (first / "README.md").read_text().splitlines() if line.startswith("prism train"))
    monkeypatch.chdir(tmp_path)
    assert tiny.prism(*shlex.split(command)[1:]) == 0 and json.loads(capsys.readouterr().out) == metrics
    assert (first / "model.safetensors").read_bytes() == (tmp_path / "out" / "model.safetensors").read_bytes()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--method", "sum"], "Unknown method 'sum'"),
        (["--preset", "best"], "Unknown preset"),
        (["--learning-rat", "1"], "--learning-rat"),
        (["--learning-rate", "fast"], "invalid float value"),
        (["--num-train-epochs", "0"], "above 0"),
        (["--eval-strategy", "steps", "--save-strategy", "epoch"], "do not work"),
        (["--lr-scheduler-type", "cosine_with_min_lr"], "do not work"),
        (["--adam-beta1", "2"], "do not work"),
        (["--gradient-checkpointing"], "does not apply"),
        (["--bf16-full-eval"], "does not apply"),
        (["--metric-for-best-model", "bleu"], "Unknown metric"),
        (["--model-name-or-path", "x"], "not both"),
        (["--train-file", "missing.conll"], "missing.conll"),
        (["--facets", "missing.vec"], "missing.vec"),
        (["--token-pattern", "("], "regular expression"),
        (["--token-pattern", r"\\S+"], "finds no words"),
        (["--threads", "0"], "above 0"),
        (["--output-dir", __file__], "is a file"),
        (["--resume-from-checkpoint", "nowhere"], "not a checkpoint"),
        (["--learning-rate", "1e38", "--optim", "sgd", "--max-grad-norm", "0"], "Lower --learning-rate"),
    ],
)
def test_a_mistake_is_one_message_and_status_2(tagging, capsys, words, message):
    assert tiny.prism("train", *tiny.flags(tagging), *words) == 2
    output = capsys.readouterr()
    assert output.out == "" and message in output.err.partition("error: ")[2]
    assert not (tagging["output_dir"] / "config.json").exists()


def test_eval_gives_the_scores_of_training_with_a_row_a_class(tagging, tmp_path, capsys):
    trained, model = train(**tagging | {"num_train_epochs": 1}), tagging["output_dir"]
    data = ["--test-file", tagging["test_file"]]
    assert tiny.prism("eval", model, *data, "--json", "--predictions", tmp_path / "found.jsonl") == 0
    report = json.loads(capsys.readouterr().out)
    assert all(report[key[5:]] == value for key, value in trained.items() if key.startswith("test_"))
    assert report["classes"]["PER"]["support"] == report["classes"]["LOC"]["support"] == 30
    rows = [json.loads(line) for line in (tmp_path / "found.jsonl").read_text().splitlines()]
    assert [(row["tokens"], row["gold"]) for row in rows] == tiny.sentences(30, seed=1)
    assert rows[0]["tags"] == Predictor(model)([rows[0]["tokens"]])[0]["tags"]

    assert tiny.prism("eval", model, *data) == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines() if line.endswith(" 30")] == ["LOC", "PER"]
    for words, message in (
        (["--test-file", tiny.write_csv(tmp_path / "c.csv")], "but the model is for"),
        (["--train-file", tagging["train_file"]], "--test-file"),
        ([*data, "--predictions", tagging["test_file"]], "would overwrite"),
    ):
        assert tiny.prism("eval", model, *words) == 2 and message in capsys.readouterr().err
