"""Running trials side by side, so that one that fails, or whose process is killed, takes no other with it."""

import multiprocessing
import os
import signal
import threading
import traceback
from collections import deque
from collections.abc import Generator, Sequence
from contextlib import redirect_stderr, suppress
from multiprocessing.connection import Connection, wait
from typing import TextIO

import torch
from tqdm import tqdm

from ..core.errors import InputError, naming_flags
from ..facets.facet import Facet
from ..training.progress import say
from .inputs import Trial
from .store import LOG_FILE
from .trial import perform

MOST_DEFAULT_JOBS = 4  # each holds its own vocabulary and reduced tables
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS")


def share_threads(jobs: int | None, trials: int) -> tuple[int, int]:
    """How many trials run at once, and the threads of each."""
    threads = torch.get_num_threads()
    if hasattr(os, "sched_getaffinity"):
        threads = min(threads, len(os.sched_getaffinity(0)))
    if jobs is None:
        jobs = 1 if torch.accelerator.is_available() else min(threads, MOST_DEFAULT_JOBS)
    jobs = max(1, min(jobs, trials))
    return jobs, max(1, threads // jobs)


def run_trials(
    trials: Sequence[Trial], facets: dict[str, Facet], jobs: int | None
) -> Generator[tuple[Trial, str | None], None, None]:
    """Each trial as it ends, with its error if it failed."""
    jobs, threads = share_threads(jobs, len(trials))
    if jobs == 1:
        for trial in trials:
            say(f"Training {trial}")
            yield trial, _attempt(trial, facets)
        return
    say(f"Training {jobs} at a time. Each run's progress is in its {LOG_FILE}, under {trials[0].folder.parent}.")
    waiting = deque(trials)
    workers = [_Worker(threads) for _ in range(jobs)]
    busy: dict[_Worker, Trial] = {}
    try:
        while waiting or busy:
            for worker in workers:
                if waiting and worker not in busy:
                    busy[worker] = waiting.popleft()
                    worker.give(busy[worker])
            ready = wait([worker.pipe for worker in busy])
            for worker in [worker for worker in busy if worker.pipe in ready]:
                yield busy.pop(worker), worker.outcome()
    finally:
        for worker in workers:
            worker.stop()


def _attempt(trial: Trial, facets: dict[str, Facet]) -> str | None:
    try:
        perform(trial, facets)
    except Exception as error:
        with suppress(OSError), _open_log(trial) as log:
            traceback.print_exc(file=log)
        return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return None


def _open_log(trial: Trial) -> TextIO:
    return (trial.folder / LOG_FILE).open("a", buffering=1, encoding="utf-8", errors="replace")


class _Worker:
    """A process that does one trial after another. A pool of `concurrent.futures` would fail them all if one died."""

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._start()

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")  # torch's threads don't survive a fork
        self.pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs,))
        usual = {name: os.environ.get(name) for name in _THREAD_VARIABLES}
        os.environ.update(dict.fromkeys(usual, str(self._threads)))  # libraries read these as they load
        try:
            self._process.start()
        finally:
            for name, value in usual.items():
                if value is None:
                    del os.environ[name]
                else:
                    os.environ[name] = value
        theirs.close()

    def give(self, trial: Trial) -> None:
        if not self._process.is_alive():
            self.stop()
            self._start()
        with suppress(OSError):  # it has just died, which `outcome` reports
            self.pipe.send(trial)

    def outcome(self) -> str | None:
        try:
            return self.pipe.recv()
        except (EOFError, OSError):
            self._process.join()
            return f"Its process ended with status {self._process.exitcode}. If memory ran out, lower --jobs."

    def stop(self) -> None:
        self._process.terminate()
        self._process.join()
        self.pipe.close()


def _serve(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C, the parent stops its workers
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a stopped worker would leak with a warning
    threading.Thread(target=_end_with_parent, daemon=True).start()
    facets: dict[str, Facet] = {}
    with suppress(EOFError), naming_flags():
        while True:
            trial = pipe.recv()
            with _open_log(trial) as log, redirect_stderr(log):
                error = _attempt(trial, facets)
            pipe.send(error)


def _end_with_parent() -> None:
    """An orphan would go on writing into a run that the restarted command is resuming."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
