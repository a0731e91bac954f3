"""From raw text to predictions, with a saved model or an ONNX export."""

import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from multiprocessing.reduction import ForkingPickler
from numbers import Integral, Real
from typing import Any, overload

import numpy as np

from ..core.errors import InputError
from ..core.task_kind import Answer, AnswerOptions, TaskSpec
from ..core.words import WordFinder
from ..files.hub import fetch_model
from ..tasks import kinds as tasks
from .engine import Engine
from .loading import load_engine
from .pickling import ModelOrigin
from .rules import Rules, load_rules
from .runner import BATCH_SIZE, Runner, Text


class Predictor:
    """Tags or classifies texts, and gives the objects that `prism predict` prints. Threads may share one.

    Args:
        model: a folder or a Hub id, of a saved model or of an ONNX export.
        engine: "native", "onnx" or "torch". By default the fastest that runs the model.
        revision: a branch, tag or commit of a Hub repository.
        rules: a file of phrases and the entity types that a tagger must give them.
        batch_size: the most texts to run at once. It changes the speed and the memory, not the results.
        threads: for the network. By default all cores.
    """

    _rules: Rules | None = None

    def __init__(
        self,
        model: str | os.PathLike[str],
        *,
        engine: str = "auto",
        revision: str | None = None,
        rules: str | os.PathLike[str] | None = None,
        batch_size: int = BATCH_SIZE,
        threads: int | None = None,
    ) -> None:
        _check_count("batch_size", batch_size)
        _check_count("threads", threads)
        folder = fetch_model(model, revision=revision)
        loaded = load_engine(folder, os.fspath(model), engine=engine, threads=threads)
        self._runner = Runner(loaded, batch_size or BATCH_SIZE)
        if rules is not None:
            tags = loaded.spec.labels if loaded.kind.per_word else []
            self._rules = load_rules(rules, tags, WordFinder(loaded.spec.token_pattern).words)
        options = {"engine": engine, "rules": self._rules, "batch_size": batch_size, "threads": threads}
        self._origin = ModelOrigin(type(self), model, folder, options)

    @classmethod
    def from_model(cls, model: Any, tokenizer: Any, *, threads: int | None = None) -> "Predictor":
        """A predictor that runs a model which is in memory, on torch."""
        from .torch_engine import TorchEngine

        return predictor_for(TorchEngine(model, tokenizer, threads=threads))

    @cached_property
    def task(self) -> Any:
        return tasks.task_from_spec(self.spec)

    @cached_property
    def spec(self) -> Any:
        return tasks.TaskSpec(*self._runner.spec)

    @property
    def rules(self) -> Rules | None:
        return self._rules

    @property
    def files(self) -> dict[str, bytes]:
        return self._origin.read_files()

    def check(self, text: Text) -> None:
        """Raise `InputError` if the model does not take this input."""
        self._runner.split(text)

    def probabilities(self, texts: Iterable[Text], *, pretokenized: bool = False) -> list[np.ndarray]:
        """For each text, every label's probability: (labels,), or from a tagger (words, labels), before any rules."""
        runner, task = self._runner, self.task
        found: list[np.ndarray] = []
        for batch in runner.batches(runner.split(text, pretokenized) for text in texts):
            scores, lengths = runner.scores(batch)
            if task.per_word:
                marginals = task.chain.max_marginals(scores, lengths, task.transitions)
                weights = np.exp(marginals - marginals.max(axis=1, keepdims=True))
                found += np.split(weights / weights.sum(axis=1, keepdims=True), lengths.cumsum()[:-1])
            else:
                found += list(task.decode(scores, lengths))
        return found

    def __reduce__(self) -> tuple[Any, ...]:
        return self._origin.reduce()

    @property
    def engine(self) -> str:
        """The engine in use: "native", "onnx" or "torch"."""
        return self._runner.engine.name

    @property
    def labels(self) -> list[str]:
        return list(self._runner.spec.labels)

    @property
    def problem_type(self) -> str:
        return self._runner.kind.problem_type

    @overload
    def __call__(self, texts: str, **options: Any) -> Answer: ...

    @overload
    def __call__(self, texts: Iterable[Text], **options: Any) -> list[Answer]: ...

    def __call__(  # type: ignore[misc]
        self,
        texts: str | Iterable[Text],
        *,
        pretokenized: bool = False,
        top_k: int | None = None,
        min_score: float | None = None,
    ) -> Answer | list[Answer]:
        """One object for each text, in order, or for one string its object.

        A tagger gives `tokens`, `tags` and `entities`, a classifier `label` and `score`, a multi-label model `labels`
        and a regressor `value`. A tagger also takes a text as a list of words. A pair is two strings, or one with a
        tab between its parts.

        Args:
            pretokenized: split texts on spaces only.
            top_k: give a classifier's best labels under `labels`, or at most this many of a multi-label model's.
            min_score: leave out a label or an entity that scores less.
        """
        runner = self._runner
        options = answer_options(self, top_k=top_k, min_score=min_score)
        if isinstance(texts, str):
            return runner.answer(runner.split(texts, pretokenized), options)
        if type(texts) is list and len(texts) == 1:  # as a server often has, and it needs no batches
            return [runner.answer(runner.split(texts[0], pretokenized), options)]
        _check_is_list(texts)
        return runner.answers((runner.split(text, pretokenized) for text in texts), options)


ForkingPickler.register(Predictor, lambda predictor: predictor._origin.reduce(same_machine=True))


def predictor_for(engine: Engine) -> Predictor:
    """A `Predictor` for a model that is in memory."""
    predictor = Predictor.__new__(Predictor)
    predictor._runner = Runner(engine)
    return predictor


def task_of(predictor: Predictor) -> TaskSpec:
    return predictor._runner.spec


def origin_of(predictor: Predictor) -> ModelOrigin:
    return predictor._origin


def runner_of(predictor: Predictor) -> Runner:
    return predictor._runner


def answer_options(predictor: Predictor, *, top_k: int | None = None, min_score: float | None = None) -> AnswerOptions:
    """What `Runner.answers` takes, checked against the kind of model."""
    _check_count("top_k", top_k)
    if min_score is not None and not (isinstance(min_score, Real) and 0 <= min_score <= 1):
        raise InputError(f"min_score must be a number from 0 to 1, not {min_score!r}.")
    options = AnswerOptions(top_k, min_score, None if predictor._rules is None else predictor._rules.apply)
    predictor._runner.kind.check_options(options)
    return options


def _check_count(name: str, value: object) -> None:
    if value is not None and not (isinstance(value, Integral) and int(value) > 0):
        raise InputError(f"{name} must be a whole number above 0, not {value!r}.")


def _check_is_list(texts: object) -> None:
    """Refuse what can be iterated but would not give texts: a table gives its column names, and a dict its keys."""
    if type(texts) is list:
        return
    name = type(texts).__name__
    if any(hasattr(type(texts), attribute) for attribute in ("columns", "column_names")):
        raise InputError(f'A Predictor takes a list of texts, not a whole {name}. Pass one column: table["text"].')
    if isinstance(texts, bytes | Mapping) or not (isinstance(texts, Iterable) or hasattr(texts, "__getitem__")):
        raise InputError(f"A Predictor takes a text or a list of texts, not one {name}: {texts!r:.60}.")
