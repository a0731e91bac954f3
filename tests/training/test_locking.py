import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from modeling_prism import InputError
from modeling_prism.files.folders import locked, resume, work_folder
from modeling_prism.files.saving import staged_folder

HOLD = """
import sys
from modeling_prism.files.folders import locked
with locked(sys.argv[1]):
    print(flush=True)
    input()
"""


def names(folder):
    return sorted(entry.name for entry in folder.iterdir())


def lock_and_leave(folder):
    with locked(folder):
        pass


def test_a_second_writer_is_refused_until_the_first_is_killed(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLD, tmp_path], **pipes) as first:
        first.stdout.readline()
        for _ in range(2):
            with pytest.raises(InputError, match="Another run is writing"):
                lock_and_leave(tmp_path)
        first.kill()
    lock_and_leave(tmp_path)
    assert names(tmp_path) == []


def test_the_lock_outlasts_a_save_and_an_inner_lock(tmp_path):
    with locked(tmp_path), ThreadPoolExecutor() as pool:
        for _ in range(2):
            with locked(tmp_path), staged_folder(tmp_path, stale=["*"]) as staging:
                (staging / "a").touch()
                (staging / "b").touch()
        assert "Another run" in str(pool.submit(lock_and_leave, tmp_path).exception())
    assert names(tmp_path) == ["a", "b"]


def test_a_run_that_wrote_nothing_leaves_no_folder(tmp_path):
    with pytest.raises(KeyError), work_folder(tmp_path / "new" / "model"):
        raise KeyError
    assert names(tmp_path) == []


def test_work_goes_on_only_with_the_same_settings(tmp_path, monkeypatch):
    assert not resume(tmp_path, {"seed": 1, "sizes": (1, 2)}, if_changed="refuse")
    (tmp_path / "step").mkdir()
    assert resume(tmp_path, {"seed": 1, "sizes": (1, 2)}, if_changed="refuse")
    with pytest.raises(InputError, match=r"differs in: seed\)"):
        resume(tmp_path, {"seed": 2, "sizes": (1, 2)}, if_changed="refuse")
    with monkeypatch.context() as second_process:
        second_process.setenv("RANK", "1")
        second_process.setenv("LOCAL_RANK", "1")
        with locked(tmp_path):
            assert not resume(tmp_path, {"seed": 2}, if_changed="restart")
            assert names(tmp_path) == ["step", "unfinished_run.json"]
    with pytest.warns(UserWarning, match="changes to: seed, sizes"):
        assert not resume(tmp_path, {"seed": 2}, if_changed="warn")
    assert names(tmp_path) == ["unfinished_run.json"]
