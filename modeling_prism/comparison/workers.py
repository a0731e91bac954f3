"""Training and measuring the runs of a comparison, side by side."""

import multiprocessing
import os
import threading
import time
import traceback
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import redirect_stderr, suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from queue import SimpleQueue
from typing import Any, NamedTuple, TextIO

import numpy as np
import torch
from datasets import Dataset
from safetensors.torch import save_file
from threadpoolctl import threadpool_limits
from torch import Tensor

from ..core.errors import InputError
from ..core.tokenization_word_prism import lookup_of
from ..data.patterns import TOKEN_PATTERN, WordFinder
from ..evaluation.baselines import TfidfModel
from ..evaluation.scoring import PREFIXES, gold_labels, inputs_of
from ..facets.facet import Facet
from ..facets.loading import load_spec
from ..files.folders import write_json
from ..files.messages import say
from ..files.saving import staged_folder
from ..inference.predictor import Predictor
from ..model.collapse import collapses, word_kinds
from ..model.models import PrismPreTrainedModel
from ..model.tokenizer import PrismTokenizer
from ..training.fitting import fit
from .trials import CHECKPOINTS_FOLDER, LOG_FILE, METHOD_FILE, PREDICTIONS_FILE, RECORD_FILE, RunRecord, Trial

# One run: train, score and measure a model, and keep what the report needs instead of the model.


class _Trained(NamedTuple):
    """`method` has the weights that combine the facets. The other fields after `predict` are a `RunRecord`'s."""

    predict: Callable[[Dataset], list[Any]]
    cost: dict[str, int]
    curve: list[dict[str, float]]
    facet_weights: dict[str, float] | None = None
    method: dict[str, Tensor] | None = None


def perform(trial: Trial, loaded: dict[str, Facet]) -> None:
    """`loaded` holds this process's facets by name, and gains those that it lacks."""
    task = trial.task
    trained = _train_network(trial, loaded) if trial.variant.is_neural else _train_tfidf(trial)
    metrics: dict[str, float] = {}
    classes, predictions = {}, {}
    for split, dataset in task.splits.present().items():
        if split in PREFIXES:
            predictions[split] = trained.predict(dataset)
            scores = task.kind.score(predictions[split], gold_labels(dataset))
            metrics |= {PREFIXES[split] + name: value for name, value in scores.metrics.items()}
            classes[split] = scores.classes
    record = RunRecord(metrics, classes["test"], trained.curve, trained.facet_weights, trained.cost)
    with staged_folder(trial.folder, stale=[CHECKPOINTS_FOLDER]) as staging:
        if trained.method is not None:
            save_file(trained.method, staging / METHOD_FILE)
        write_json(staging / PREDICTIONS_FILE, predictions["test"])
        write_json(staging / RECORD_FILE, record._asdict())


def _train_network(trial: Trial, loaded: dict[str, Facet]) -> _Trained:
    for name, spec in trial.specs.items():
        if name not in loaded:
            loaded[name] = load_spec(spec)
            loaded[name].name = name
    task = trial.task
    assert trial.plan is not None
    plan = replace(trial.plan, facets=[loaded[name] for name in trial.specs])
    fitted = fit(task.splits, plan, trial.folder / CHECKPOINTS_FOLDER, overwrite=True)
    model, tokenizer = fitted.model, fitted.tokenizer
    predictor = Predictor.from_model(model, tokenizer)  # not collapsed, which predicts the same
    method = model.get_input_embeddings().method
    assert method is not None
    return _Trained(
        predict=lambda dataset: [task.kind.prediction(answer) for answer in predictor(inputs_of(dataset))],
        cost=measure_cost(model, tokenizer, task.dataset("test")),
        curve=[entry for entry in fitted.history if "eval_loss" in entry],
        facet_weights=model.facet_weights() if trial.variant.method == "prism" else None,
        method={name: tensor.contiguous() for name, tensor in method.state_dict().items()},
    )


def _train_tfidf(trial: Trial) -> _Trained:
    task = trial.task
    train, validation = task.dataset("train"), task.dataset("validation")
    model = TfidfModel(train, validation, problem_type=task.kind.problem_type, metric=task.metric)
    return _Trained(model.predict, measure_tfidf_cost(model, task.dataset("test")), curve=[])


# What a model costs to serve: its size, and its speed by CPU time, which waiting for a core does not add to.


TIMED_WORDS = 20_000  # enough for the words' own cost to outweigh a call's
LEAST_SECONDS = 0.03  # of a timing: twice the step of the CPU clock on Windows
_ROUNDS = 3  # the fastest counts, since other work can only slow a round down


def measure_cost(model: PrismPreTrainedModel, tokenizer: PrismTokenizer, dataset: Dataset) -> dict[str, int]:
    """Of the model as `prism train` saves it: collapsed if it can be. The engine is torch, which runs every method."""
    texts, words = _first_texts(dataset, tokenizer.token_pattern)
    served, left_out = model, 0
    if collapses(model.config):
        served, left_out = collapsed_for(words, model, tokenizer)
    predictor = Predictor.from_model(served, tokenizer, threads=1)

    def predict() -> None:
        lookup_of(tokenizer).cache.clear()  # or only the first pass would pay for cutting words into pieces
        predictor(texts)

    return {
        "width": served.get_input_embeddings().output_dim,
        "bytes": left_out + sum(tensor.nbytes for tensor in served.state_dict().values()),
        "words_per_second": _speed(predict, len(words)),
    }


def measure_tfidf_cost(model: TfidfModel, dataset: Dataset) -> dict[str, int]:
    texts, words = _first_texts(dataset, TOKEN_PATTERN)
    timed = dataset.select(range(len(texts)))
    speed = _speed(lambda: model.predict(timed), len(words))
    return {"width": model.width, "bytes": model.size, "words_per_second": speed}


def _first_texts(dataset: Dataset, token_pattern: str) -> tuple[list[Any], list[str]]:
    """As `Predictor` takes them, and all their words."""
    finder = WordFinder(token_pattern)
    texts: list[Any] = []
    words: list[str] = []
    for row in dataset:
        if "tokens" in row:
            texts.append(row["tokens"])
            words += row["tokens"]
        elif "text_pair" in row:
            texts.append((row["text"], row["text_pair"]))
            words += finder.words(row["text"]) + finder.words(row["text_pair"])
        else:
            texts.append(row["text"])
            words += finder.words(row["text"])
        if len(words) >= TIMED_WORDS:
            break
    return texts, words


def collapsed_for(
    words: Iterable[str], model: PrismPreTrainedModel, tokenizer: PrismTokenizer
) -> tuple[PrismPreTrainedModel, int]:
    """The collapsed model with only the word rows that these words need, and the bytes of the other rows.

    It does the same work on them as the whole one, whose word table can take minutes and gigabytes to make.
    """
    entries = lookup_of(tokenizer)(words).values()
    ids = np.fromiter(chain.from_iterable((own, *bag) for own, bag in entries), np.int64)
    vocab_size = model.config.vocab_size
    needed = torch.zeros(vocab_size, dtype=torch.bool)
    needed[ids[(ids >= 0) & (ids < vocab_size)]] = True  # the others are hashes and pieces

    word_tables = [table for table in model.get_input_embeddings().frozen_tables() if table.spec["kind"] == "words"]
    all_rows = [table.rows for table in word_tables]
    try:
        for table in word_tables:
            table.rows = table.rows.where(needed, -1)  # -1 is the row of an unknown word
        collapsed = model.collapse()
    finally:
        for table, rows in zip(word_tables, all_rows, strict=True):
            table.rows = rows
    if not word_tables:
        return collapsed, 0

    whole_length = int(word_kinds(word_tables, vocab_size).max())  # kind 0 is that of [UNK], which has no row
    kept = next(collapsed.get_input_embeddings().frozen_tables()).values
    row_bytes = kept.shape[1] * kept.element_size()
    return collapsed, (whole_length - len(kept)) * row_bytes


def _speed(predict: Callable[[], object], words: int) -> int:
    return round(words / min(_seconds_a_pass(predict) for _ in range(_ROUNDS)))


def _seconds_a_pass(predict: Callable[[], object]) -> float:
    start = time.process_time()
    passes, seconds = 0, 0.0
    while seconds < LEAST_SECONDS:
        predict()
        passes += 1
        seconds = time.process_time() - start
    return seconds / passes


# Running trials side by side, so that one that fails, or whose process is killed, takes no other with it.


MOST_DEFAULT_JOBS = 4  # each holds its own vocabulary and reduced tables
_WORKERS_FACETS: dict[str, Facet] = {}  # loaded once in each worker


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
    # A pool for each process, since a shared one fails all its runs when one is killed.
    idle: SimpleQueue[ProcessPoolExecutor] = SimpleQueue()
    spawn = multiprocessing.get_context("spawn")  # torch's threads don't survive a fork
    new_worker = partial(ProcessPoolExecutor, 1, spawn, _start_worker, (threads,))
    for _ in range(jobs):
        idle.put(new_worker())

    def run(trial: Trial) -> tuple[Trial, str | None]:
        worker = idle.get()
        try:
            return trial, worker.submit(_attempt_in_worker, trial).result()
        except BrokenProcessPool:
            worker = new_worker()
            return trial, "Its process was killed. If memory ran out, lower --jobs."
        finally:
            idle.put(worker)

    waiters = ThreadPoolExecutor(jobs)
    try:
        for ended in as_completed([waiters.submit(run, trial) for trial in trials]):
            yield ended.result()
    finally:
        waiters.shutdown(cancel_futures=True)
        for _ in range(jobs):
            idle.get().shutdown()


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


def _start_worker(threads: int) -> None:
    torch.set_num_threads(threads)
    threadpool_limits(threads)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _attempt_in_worker(trial: Trial) -> str | None:
    with _open_log(trial) as log, redirect_stderr(log):
        return _attempt(trial, _WORKERS_FACETS)


def _end_with_parent() -> None:
    """An orphan would go on writing into a run that the restarted command is resuming."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
