"""A run replaces what an earlier one wrote, and nothing else."""

import errno
import shutil
from pathlib import Path

import pytest
import tiny

from modeling_prism import InputError, Predictor, train

STORED = Path(__file__).parents[1] / "stored" / "v2-complete" / "tagger"


def contents(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize(
    "name",
    ["README.md", "config.json", "errors.py", "tokenizer.json", "all_results.json", "checkpoint-7/model.safetensors"],
)
def test_a_users_file_with_one_of_our_names_stops_the_run_before_it_trains(tagging, capsys, name):
    file = tagging["output_dir"] / name
    file.parent.mkdir(parents=True)
    file.write_text('{"mine": true}')
    with pytest.raises(InputError, match=name.partition("/")[0]):
        train(**tagging, overwrite_output_dir=True)
    assert list(contents(tagging["output_dir"]).values()) == [b'{"mine": true}']
    assert "Epoch" not in capsys.readouterr().err


def test_a_users_other_files_outlast_every_run(tagging):
    folder = tagging["output_dir"]
    names = ["crf.py", "layout.py", "predict.py", "vectors.txt", "facet.json", "modules.json", "model.onnx", "src/a.py"]
    (folder / "src").mkdir(parents=True)
    for name in names:
        (folder / name).write_text("{}")
    mine = contents(folder)
    for overwrite in (False, True):
        train(**tagging, max_steps=1, overwrite_output_dir=overwrite)
        assert mine.items() <= contents(folder).items()


def test_a_card_that_the_user_has_replaced_is_theirs(tagging):
    train(**tagging, max_steps=1)
    (tagging["output_dir"] / "README.md").write_text("# My notes")
    before = contents(tagging["output_dir"])
    with pytest.raises(InputError, match=r"README\.md"):
        train(**tagging, max_steps=1, overwrite_output_dir=True)
    assert contents(tagging["output_dir"]) == before


def test_a_file_that_appears_during_the_run_is_not_replaced(tagging, monkeypatch):
    usual = Predictor.from_model  # which scores the test data

    def from_model(*arguments):
        (tagging["output_dir"] / "README.md").write_text("mine")
        return usual(*arguments)

    monkeypatch.setattr(Predictor, "from_model", from_model)
    with pytest.raises(InputError, match=r"README\.md"):
        train(**tagging, max_steps=1)
    assert (tagging["output_dir"] / "README.md").read_text() == "mine"


def test_an_earlier_releases_model_goes_whole_and_the_users_code_beside_it_stays(tagging, tmp_path):
    folder = shutil.copytree(STORED, tagging["output_dir"], ignore=shutil.ignore_patterns("expected.json"))
    (folder / "crf.py").write_text("mine")
    train(**tagging, max_steps=1, overwrite_output_dir=True)
    train(**tagging | {"output_dir": tmp_path / "fresh"}, max_steps=1)
    assert set(contents(folder)) == {*contents(tmp_path / "fresh"), Path("crf.py")}


def test_a_full_disk_at_the_end_is_one_message_and_loses_neither_model(tagging, capsys, monkeypatch):
    def write_text(path, *arguments, **keywords):
        if path.name == "all_results.json":
            raise OSError(errno.ENOSPC, "No space left on device")
        return usual(path, *arguments, **keywords)

    train(**tagging, max_steps=1)
    usual, earlier = Path.write_text, contents(tagging["output_dir"])
    words = ["train", *tiny.flags(tagging), "--max-steps", 2, "--overwrite-output-dir"]
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_text", write_text)
        assert tiny.prism(*words) == 2
    assert "No space left" in capsys.readouterr().err and earlier.items() <= contents(tagging["output_dir"]).items()
    assert tiny.prism(*words) == 0 and "Resuming" in capsys.readouterr().err
