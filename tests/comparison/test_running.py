import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import pytest
import tiny
import torch
from filelock import FileLock

from modeling_prism.comparison import workers
from modeling_prism.files.saving import LOCK_FILE
from modeling_prism.training.trainer import PrismTrainer

AVERAGE = {"methods": "average", "seeds": 1}


def test_only_missing_and_damaged_runs_are_done_again(again, finished):
    printed = again.compare("--dropout", 0.45, "--disable-tqdm", "true", seeds=[1, 2])  # a default, and no setting
    assert "12 finished earlier, 0 to do" in printed.err
    assert (printed.out, again.results, again.report) == (finished.printed.out, finished.results, finished.report)

    (again.out / again.results["runs"][4]["folder"] / "predictions.json").write_text("[[")
    printed = again.compare(methods="average", seeds=[1, 2, 3])
    assert "1 finished earlier, 2 to do" in printed.err
    assert "also keeps 10 runs" in printed.err
    assert again.metrics("average", 1) == finished.metrics("average", 1)


def edit_one_vector(lab):
    facet = tiny.word_facet()
    facet.word_table.table.values[7, 3] += 1
    facet.save(lab.folder / "words")


CHANGES = {
    "learning_rate": lambda lab: lab.settings.update(learning_rate=0.02),
    "data": lambda lab: tiny.write_conll(lab.folder / "test.conll", 30, seed=9),
    "facet words": edit_one_vector,
}


@pytest.mark.parametrize("changed", CHANGES)
def test_a_change_is_noticed_and_nothing_is_replaced_unasked(again, finished, changed):
    CHANGES[changed](again)
    printed = again.compare(**AVERAGE)
    assert printed.status == 2
    assert f"it differs in: {changed})" in printed.err
    assert again.results == finished.results
    assert "0 finished earlier, 1 to do" in again.compare("--overwrite-output-dir", **AVERAGE).err
    assert "1 finished earlier, 0 to do" in again.compare("--overwrite-output-dir", **AVERAGE).err


def test_a_default_that_is_spelled_out_is_no_change(again):
    assert "1 finished earlier, 0 to do" in again.compare(**AVERAGE, max_grad_norm=5, weight_decay=0.1).err
    assert "differs in: embedding_dim" in again.compare(**AVERAGE, embedding_dim=4).err
    assert "differs in: beta, weight_decay" in again.compare(methods="prism", seeds=1, beta=0.1, weight_decay=1).err


def test_an_interrupted_run_resumes_to_the_same_result(lab, finished, monkeypatch):
    step = PrismTrainer.training_step

    def interrupt(trainer, *args, **keywords):
        if trainer.state.global_step == 4:
            raise KeyboardInterrupt
        return step(trainer, *args, **keywords)

    with monkeypatch.context() as patch:
        patch.setattr(PrismTrainer, "training_step", interrupt)
        assert lab.compare(**AVERAGE).status == 130
    assert lab.compare(**AVERAGE, hidden_size=4).status == 2
    assert "Resuming from" in lab.compare(**AVERAGE).err
    assert lab.metrics("average", 1) == finished.metrics("average", 1)


def test_a_failed_run_loses_no_other_and_is_tried_again(lab, monkeypatch):
    step = PrismTrainer.training_step

    def fail(trainer, *args, **keywords):
        if trainer.model.config.method == "average":
            raise MemoryError("no room")
        return step(trainer, *args, **keywords)

    with monkeypatch.context() as patch:
        patch.setattr(PrismTrainer, "training_step", fail)
        assert lab.compare(**AVERAGE).status == 2
        assert lab.results["runs"] == []
        printed = lab.compare(methods=["average", "concat"], seeds=1)
    assert printed.status == 2
    assert "1 of 2 runs failed" in printed.out
    (failure,) = lab.results["failures"]
    assert (failure["model"], failure["error"]) == ("average", "MemoryError: no room")
    assert "Traceback" in (lab.out / failure["folder"] / "log.txt").read_text()
    assert "MemoryError: no room" in lab.report
    assert "1 finished earlier, 1 to do" in lab.compare(methods=["average", "concat"], seeds=1).err
    assert lab.results["failures"] == []


@pytest.mark.integration
def test_killed_workers_lose_only_their_runs_and_a_new_one_gives_the_usual_result(lab, finished, monkeypatch):
    submit = ProcessPoolExecutor.submit

    def kill_instead(worker, function, trial, threads):
        task = (os._exit, 9) if trial.variant.method == "single" else (function, trial, threads)
        return submit(worker, *task)

    monkeypatch.setattr(ProcessPoolExecutor, "submit", kill_instead)
    assert "2 at a time" in lab.compare(methods=["single", "average"], seeds=1, jobs=2).err
    assert ["lower --jobs" in failure["error"] for failure in lab.results["failures"]] == [True, True]
    (run,) = lab.results["runs"]
    assert run["metrics"] == finished.metrics("average", 1)
    assert "Epoch 2" in (lab.out / run["folder"] / "log.txt").read_text(encoding="utf-8")
    assert not multiprocessing.active_children()


@pytest.mark.parametrize(
    ("jobs", "trials", "expected"), [(None, 20, (4, 3)), (None, 2, (2, 6)), (5, 20, (5, 2)), (16, 20, (16, 1))]
)
def test_jobs_divide_the_threads(monkeypatch, jobs, trials, expected):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 16)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(12), raising=False)
    monkeypatch.setattr(torch.accelerator, "is_available", lambda: False)
    assert workers.share_threads(jobs, trials) == expected


def test_a_folder_in_use_and_a_strangers_report_are_left_alone(lab):
    lab.out.mkdir()
    with FileLock(lab.out / LOCK_FILE):
        assert "Another run is writing" in lab.compare(**AVERAGE).err
    (lab.out / "report.html").write_text("mine")
    assert "move that file" in lab.compare(**AVERAGE).err
    assert "move that file" in lab.compare("--overwrite-output-dir", **AVERAGE).err
    assert lab.report == "mine"
