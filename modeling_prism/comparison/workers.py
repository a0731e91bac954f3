"""Doing a comparison's runs. Each trains, scores and measures a model, and keeps only what the report needs."""

import multiprocessing
import os
import sys
import threading
import time
import timeit
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import redirect_stderr, suppress
from dataclasses import replace
from functools import partial
from typing import TextIO

import torch
from datasets import Dataset
from safetensors.torch import save_file
from threadpoolctl import threadpool_limits

from ..core.errors import InputError, printable
from ..core.tokenization_word_prism import lookup_of
from ..evaluation.baselines import TfidfModel
from ..evaluation.scoring import PREFIXES, gold_labels, inputs_of
from ..facets.facet import Facet
from ..facets.loading import load_spec
from ..files.folders import write_json
from ..files.messages import count, say
from ..files.saving import staged_folder
from ..inference.predictor import Predictor
from ..model.collapse import collapses, word_kinds
from ..model.models import PrismPreTrainedModel
from ..model.tokenizer import PrismTokenizer
from ..training.fitting import fit
from .trials import CHECKPOINTS_FOLDER, LOG_FILE, METHOD_FILE, PREDICTIONS_FILE, RECORD_FILE, RunRecord, Trial

MOST_DEFAULT_JOBS = 4  # each holds its own vocabulary and reduced tables
TIMED_WORDS = 20_000  # enough for the words' own cost to outweigh a call's
_ROUNDS = 3  # of a timing. The fastest counts, since other work can only slow a round down
_SHORTEST_SECONDS = 1e-4  # in place of the 0 that a coarse clock may give


def run_missing(
    trials: Sequence[Trial], facets: dict[str, Facet], jobs: int | None
) -> tuple[dict[Trial, RunRecord], dict[Trial, str]]:
    """The records of the runs that have finished, now or earlier, and the errors of the others."""
    records = {trial: record for trial in trials if (record := trial.read_record())}
    due = [trial for trial in trials if trial not in records]
    jobs, threads = share_threads(jobs, len(due))
    say(f"{count(len(trials), 'run')}: {len(records):,} finished earlier, {len(due):,} to do, {jobs} at a time.")

    failures = {}
    errors: Iterator[str | None]
    pool = ThreadPoolExecutor(jobs)
    try:
        if jobs == 1:
            errors = (_attempt(trial, facets) for trial in due)
        else:
            say(f"Each run's progress is in its {LOG_FILE}, under {due[0].folder.parent}.")
            errors = pool.map(partial(_attempt_in_own_process, threads=threads), due)
        for number, (trial, error) in enumerate(zip(due, errors, strict=True), 1):
            if record := trial.read_record():
                records[trial] = record
                score = record.metrics[f"eval_{trial.task.metric}"]
                outcome = f"validation {trial.task.metric} {trial.task.measure.text(score)}"
            else:
                failures[trial] = error or "Its files were removed."
                outcome = f"failed. {printable(failures[trial])}"
            say(f"[{number}/{len(due)}] {trial}: {outcome}")
    finally:
        pool.shutdown(cancel_futures=True)
    return records, failures


def share_threads(jobs: int | None, trials: int) -> tuple[int, int]:
    """How many trials run at once, and the threads of each."""
    threads = torch.get_num_threads()
    if hasattr(os, "sched_getaffinity"):
        threads = min(threads, len(os.sched_getaffinity(0)))
    if jobs is None:
        jobs = 1 if torch.accelerator.is_available() else min(threads, MOST_DEFAULT_JOBS)
    jobs = max(1, min(jobs, trials))
    return jobs, max(1, threads // jobs)


def _attempt(trial: Trial, facets: dict[str, Facet]) -> str | None:
    """Do a run. If it fails, log its traceback and return its error."""
    say(f"Training {trial}")
    try:
        perform(trial, facets)
    except Exception as error:
        with suppress(OSError), _open_log(trial) as log:
            traceback.print_exc(file=log)
        return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return None


def _attempt_in_own_process(trial: Trial, threads: int) -> str | None:
    """A shared pool would fail all its runs when one is killed."""
    # torch's threads don't survive a plain fork. A fork server has started none, and saves each run the imports.
    method = "spawn"
    if sys.platform == "linux":
        method = "forkserver"
        multiprocessing.set_forkserver_preload([__name__])
    try:
        with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as process:
            return process.submit(_work, trial, threads).result()
    except BrokenExecutor:
        return "Its process was killed. If memory ran out, lower --jobs."


def _work(trial: Trial, threads: int) -> str | None:
    def end_with_parent() -> None:
        """An orphan would go on writing into a run that the restarted command is resuming."""
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    torch.set_num_threads(threads)
    with threadpool_limits(threads), _open_log(trial) as log, redirect_stderr(log):
        return _attempt(trial, {})


def _open_log(trial: Trial) -> TextIO:
    return (trial.folder / LOG_FILE).open("a", buffering=1, encoding="utf-8", errors="replace")


def perform(trial: Trial, loaded: dict[str, Facet]) -> None:
    """`loaded` holds this process's facets by name, and gains those that it lacks."""
    task = trial.task
    timed, words = task.first_words("test", TIMED_WORDS)
    curve, facet_weights, method = [], None, None
    if trial.plan is None:
        train, validation = task.dataset("train"), task.dataset("validation")
        tfidf = TfidfModel(train, validation, problem_type=task.kind.problem_type, metric=task.metric)
        predict = tfidf.predict
        cost = _cost(tfidf.width, tfidf.size, partial(predict, timed), words)
    else:
        for name in trial.specs.keys() - loaded:
            loaded[name] = load_spec(trial.specs[name])
            loaded[name].name = name
        plan = replace(trial.plan, facets=[loaded[name] for name in trial.variant.facets])
        fitted = fit(task.splits, plan, trial.folder / CHECKPOINTS_FOLDER, overwrite=True)
        predictor = Predictor.from_model(fitted.model, fitted.tokenizer)  # not collapsed, which predicts the same

        def predict(dataset: Dataset) -> list:
            return list(map(task.kind.prediction, predictor(inputs_of(dataset))))

        cost = measure_cost(fitted.model, fitted.tokenizer, inputs_of(timed), words)
        curve = [entry for entry in fitted.history if "eval_loss" in entry]
        method = fitted.model.get_input_embeddings().method
        if trial.variant.method == "prism":
            facet_weights = fitted.model.facet_weights()

    metrics: dict[str, float] = {}
    for split in ("validation", "test"):  # the last one's predictions and classes are kept
        predictions = predict(task.dataset(split))
        scores = task.kind.score(predictions, gold_labels(task.dataset(split)))
        metrics |= {PREFIXES[split] + name: value for name, value in scores.metrics.items()}
    with staged_folder(trial.folder, stale=[CHECKPOINTS_FOLDER]) as staging:
        if method is not None:
            save_file({name: each.contiguous() for name, each in method.state_dict().items()}, staging / METHOD_FILE)
        write_json(staging / PREDICTIONS_FILE, predictions)
        write_json(staging / RECORD_FILE, RunRecord(metrics, scores.classes, curve, facet_weights, cost)._asdict())


def measure_cost(
    model: PrismPreTrainedModel, tokenizer: PrismTokenizer, texts: list, words: list[str]
) -> dict[str, int]:
    """Of the model as `prism train` saves it: collapsed if it can be. The engine is torch, which runs every method."""
    size = 0
    if collapses(model.config):
        model, size = collapsed_for(words, model, tokenizer)
    size += sum(tensor.nbytes for tensor in model.state_dict().values())
    predictor = Predictor.from_model(model, tokenizer, threads=1)

    def predict() -> None:
        lookup_of(tokenizer).cache.clear()  # or only the first pass would pay for cutting words into pieces
        predictor(texts)

    return _cost(model.get_input_embeddings().output_dim, size, predict, words)


def _cost(width: int, size: int, predict: Callable[[], object], words: list[str]) -> dict[str, int]:
    """The speed is by CPU time, which waiting for a core does not add to."""
    seconds = min(timeit.repeat(predict, timer=time.process_time, repeat=_ROUNDS, number=1))
    return {"width": width, "bytes": size, "words_per_second": round(len(words) / max(seconds, _SHORTEST_SECONDS))}


def collapsed_for(
    words: list[str], model: PrismPreTrainedModel, tokenizer: PrismTokenizer
) -> tuple[PrismPreTrainedModel, int]:
    """The collapsed model with only the word rows that these words need, and the bytes of the other rows.

    It does the same work on them as the whole one, whose word table can take minutes and gigabytes to make.
    """
    tables = [table for table in model.get_input_embeddings().frozen_tables() if table.spec["kind"] == "words"]
    if not tables:
        return model.collapse(), 0
    ids = [each for own, bag in lookup_of(tokenizer)(words).values() for each in (own, *bag)]
    needed = torch.isin(torch.arange(model.config.vocab_size), torch.tensor(ids))  # other ids are hashes and pieces
    all_rows = [table.rows for table in tables]
    for table in tables:
        table.rows = table.rows.where(needed, -1)  # -1 is the row of an unknown word
    collapsed = model.collapse()
    for table, rows in zip(tables, all_rows, strict=True):
        table.rows = rows

    whole_length = int(word_kinds(tables, len(needed)).max())  # kind 0 is that of [UNK], which has no row
    kept = next(collapsed.get_input_embeddings().frozen_tables()).values
    return collapsed, (whole_length - len(kept)) * kept.shape[1] * kept.element_size()
