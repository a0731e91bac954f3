"""From raw text to answers, with a saved model or an ONNX export."""

import gc
import os
import pickle
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from importlib.util import find_spec
from itertools import chain, islice
from multiprocessing.reduction import ForkingPickler
from numbers import Integral, Real
from typing import Any, Self, overload

import numpy as np

from ..core.errors import InputError, check_choice
from ..core.words import SPACE_PATTERN, valid_unicode
from ..data.patterns import DOCUMENT_SPACE_PATTERN, WordFinder
from ..files.loading import SavedModel
from ..files.saving import TASK_FILE
from ..tasks import Answer, Task, TaskSpec, softmax
from .answers import ClassifierAnswers, TaggerAnswers, texts_with_words
from .engine import Batch, Engine, Part
from .onnx_engine import OnnxEngine
from .pickling import ModelSource, restore_predictor, share_with_forks
from .rules import Rules, load_rules

ENGINES = ("auto", "native", "onnx", "torch")
BATCH_SIZE = 4096
# A batch also ends at this many characters, and sooner with many labels, so that the memory needed has a bound.
_BATCH_CHARACTERS = 100_000
_BATCH_SCORES = 2**22
_ARROW_ROWS = 256  # that are turned into strings at a time

Text = str | Sequence[str]

_pausing_threads: set[int] = set()  # those that have switched the garbage collector off


class Predictor:
    """Tags or classifies texts, and gives the objects that `prism predict` prints. Threads may share one.

    It holds the model's files in memory, so nothing that happens to the folder later changes its answers.

    Args:
        model: a folder or a Hub id, of a saved model or of an ONNX export.
        engine: "native", "onnx" or "torch". By default the fastest that runs the model.
        revision: a branch, tag or commit of a Hub repository.
        rules: a file of phrases and the entity types that a tagger must give them.
        batch_size: the most texts to run at once. It changes the speed and the memory, not the results.
        threads: for the network. By default all cores.
    """

    rules: Rules | None = None
    _source: ModelSource | None = None
    _batch_size = BATCH_SIZE
    _loaded: Engine | None = None
    _fork_key: str | None = None
    _pickled_settings = b""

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
        check_choice("engine", engine, ENGINES)
        _check_count("batch_size", batch_size)
        _check_count("threads", threads)
        self._source = ModelSource.read(model, revision)
        self._engine_name, self._threads, self._batch_size = engine, threads, batch_size or BATCH_SIZE
        loaded = _load_engine(self._source, engine, threads)
        if rules is not None:
            tags = loaded.spec.labels if loaded.task.per_word else []
            self.rules = load_rules(rules, tags, WordFinder(loaded.spec.token_pattern).words)
        self._use(loaded)
        self._fork_key = share_with_forks(self)

    @classmethod
    def from_model(cls, model: Any, tokenizer: Any, *, threads: int | None = None) -> Self:
        """A predictor that runs a model which is in memory, on torch."""
        from .torch_engine import TorchEngine

        predictor = cls.__new__(cls)
        predictor._use(TorchEngine(model, tokenizer, threads=threads))
        return predictor

    def _use(self, engine: Engine) -> Engine:
        self._finder = WordFinder(engine.spec.token_pattern)
        self._space_finder = WordFinder(DOCUMENT_SPACE_PATTERN if engine.spec.documents else SPACE_PATTERN)
        self._answers: Any = (
            TaggerAnswers(engine, self.rules) if engine.task.per_word else ClassifierAnswers(engine.task)
        )
        self._loaded = engine
        return engine

    @property
    def _engine(self) -> Engine:
        """An unpickled predictor loads here: a `Pool` waits for ever for a worker that fails while it unpickles."""
        return self._loaded or self._use(_load_engine(self._saved_source(), self._engine_name, self._threads))

    def _saved_source(self) -> ModelSource:
        if self._source is None:
            raise InputError("This Predictor's model is only in memory. Save it, and make a Predictor of the folder.")
        return self._source

    def __reduce__(self, same_machine: bool = False) -> tuple[Any, ...]:
        source = self._saved_source().for_travel(same_machine)
        if not self._pickled_settings:  # once, and as bytes, so that no side works through the rules for each task
            names = ("_engine_name", "_threads", "_batch_size", "rules")
            self._pickled_settings = pickle.dumps({name: getattr(self, name) for name in names})
        return restore_predictor, (type(self), source, self._pickled_settings, self._fork_key if same_machine else None)

    @property
    def engine(self) -> str:
        """The engine in use: "native", "onnx" or "torch"."""
        return self._engine.name

    @property
    def spec(self) -> TaskSpec:
        return self._engine.spec

    @property
    def task(self) -> Task:
        return self._engine.task

    @property
    def labels(self) -> list[str]:
        return list(self.spec.labels)

    @property
    def problem_type(self) -> str:
        return self.task.problem_type

    @property
    def files(self) -> dict[str, bytes]:
        """The model's own files by name, as they were when it was loaded."""
        return dict(self._saved_source().files)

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
        and a regressor `value`. A text without words gets empty lists and nulls. A tagger also takes a text as a list
        of words. A pair is two strings, or one with a tab between its parts.

        Args:
            pretokenized: split texts on spaces and line breaks only.
            top_k: give a classifier's best labels under `labels`, or at most this many of a multi-label model's.
            min_score: leave out a label or an entity that scores less.
        """
        self._check_options(top_k, min_score)
        lowest = float(min_score or 0)
        is_text = isinstance(texts, str)
        if is_text or (type(texts) is list and len(texts) == 1):  # as a server often has, and it needs no batches
            parts = self._parts_of(texts if is_text else texts[0])  # type: ignore[index]
            batch, finish = self._engine.prepare(parts, self._space_finder if pretokenized else self._finder)
            answers = self._answers.to_list(batch, finish(), top_k, lowest)
            return answers[0] if is_text else answers
        answers = []
        for batch, decoded in self._decode(texts, pretokenized):
            with _collector_paused():
                answers += self._answers.to_list(batch, decoded, top_k, lowest)
        return answers

    def predict_arrow(
        self, texts: Any, *, pretokenized: bool = False, top_k: int | None = None, min_score: float | None = None
    ) -> Any:
        """A `pyarrow.Table` with a row for each text, from a column of pyarrow, pandas or Polars, or from a list.

        A tagger's one column is `entities`, or `tags` for plain tags. The others' are the keys of their answers.
        A null counts as an empty text. The options are those of a call.
        """
        import pyarrow as pa

        self._check_options(top_k, min_score)
        _check_is_list(texts)
        if not isinstance(texts, list):
            texts = _arrow_rows(pa, texts)
        # One more empty text gives even an empty table its columns.
        filled = chain(("" if text is None else text for text in texts), [""])
        table = pa.Table.from_batches(
            pa.record_batch(self._answers.to_arrow(pa, batch, decoded, top_k, float(min_score or 0)))
            for batch, decoded in self._decode(filled, pretokenized)
        )
        return table.slice(0, len(table) - 1)

    def probabilities(self, texts: Iterable[Text], *, pretokenized: bool = False) -> list[np.ndarray]:
        """For each text, every label's probability: (labels,), or from a tagger (words, labels), before any rules.

        A text without words has zeros.
        """
        if not self.task.options:
            raise InputError(f"There are no probabilities from {self.task.noun}.")
        found: list[np.ndarray] = []
        for batch, decoded in self._decode(texts, pretokenized):
            if self.task.per_word:
                found += np.split(softmax(decoded.marginals), batch.word_offsets[1:-1])
            else:
                found += list(decoded * texts_with_words(batch, len(decoded))[:, None])
        return found

    def check(self, text: Text) -> None:
        """Raise `InputError` if the model does not take this one input."""
        self._parts_of(text)

    def _check_options(self, top_k: int | None, min_score: float | None) -> None:
        if top_k is None and min_score is None:
            return
        _check_count("top_k", top_k)
        if min_score is not None and not (isinstance(min_score, Real) and 0 <= min_score <= 1):
            raise InputError(f"min_score must be a number from 0 to 1, not {min_score!r}.")
        for name, value in (("top_k", top_k), ("min_score", min_score)):
            if value is not None and name not in self.task.options:
                raise InputError(f"{name} does not apply to {self.task.noun}. Leave it out.")

    def _parts_of(self, text: Any) -> list[Part]:
        """One input as an engine takes it: a text, a tagger's words, or a pair's two texts."""
        takes_pairs = self._engine.spec.takes_pairs
        if isinstance(text, str):
            if not takes_pairs:
                return [valid_unicode(text)]
            if text.count("\t") != 1 and text.strip():
                raise InputError(f"This model takes pairs. Separate the two texts with one tab: {text!r:.60}.")
            text = text.partition("\t")[::2]
        elif isinstance(text, np.ndarray):  # how pandas and Spark hold a cell's list
            text = text.tolist()
        if not isinstance(text, list | tuple) or not all(isinstance(part, str) for part in text):
            raise InputError(f"A text must be a string, not {text!r:.60}.")
        strings = list(map(valid_unicode, text))
        if self.task.per_word:
            return [strings]
        if not takes_pairs or len(strings) != 2:
            wanted = "pairs of two texts" if takes_pairs else "single texts"
            raise InputError(f"This model takes {wanted}, and was given {len(strings)} at once: {strings!r:.60}.")
        return list(strings)

    def _batches(self, texts: Iterable[Any]) -> Iterator[list[Part]]:
        spec = self.spec
        most_rows = max(1, _BATCH_SCORES // len(spec.labels))  # a row of scores is a word's or a text's
        most_texts = min(self._batch_size, most_rows)
        most_characters = min(_BATCH_CHARACTERS, 4 * most_rows) if self.task.per_word else _BATCH_CHARACTERS
        parts: list[Part] = []
        count = characters = 0
        for number, text in enumerate(texts):
            try:
                own = self._parts_of(text)
            except InputError as error:
                raise InputError(f"texts[{number}]: {error}") from None
            parts += own
            count += 1
            characters += len(text) if isinstance(text, str) else sum(map(len, text)) + len(text)
            if count >= most_texts or characters >= most_characters:
                yield parts
                parts, count, characters = [], 0, 0
        if parts:
            yield parts

    def _decode(self, texts: Iterable[Any], pretokenized: bool) -> Iterator[tuple[Batch, Any]]:
        """Each batch with its decoded scores, in order."""
        _check_is_list(texts)
        engine = self._engine
        finder = self._space_finder if pretokenized else self._finder
        batches = self._batches(texts)
        first_two = list(islice(batches, 2))
        prepared = (engine.prepare(parts, finder) for parts in chain(first_two, batches))
        if engine.threads == 1 or len(first_two) < 2:
            yield from ((batch, finish()) for batch, finish in prepared)
            return
        # This thread cuts the texts and makes the answers. The pool lasts for one call, so a fork never inherits one.
        with ThreadPoolExecutor(engine.threads) as pool:
            running: deque[tuple[Batch, Future[Any]]] = deque()
            for batch, finish in prepared:
                running.append((batch, pool.submit(finish)))
                if len(running) > 2 * engine.threads:
                    oldest, future = running.popleft()
                    yield oldest, future.result()
            for batch, future in running:
                yield batch, future.result()


ForkingPickler.register(Predictor, lambda predictor: predictor.__reduce__(same_machine=True))


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Answers hold no cycles, and so many new lists would have the garbage collector search the whole heap, often."""
    if not gc.isenabled():  # whoever switched it off will switch it on
        yield
        return
    _pausing_threads.add(threading.get_ident())
    try:
        gc.disable()
        yield
    finally:
        gc.enable()
        _pausing_threads.discard(threading.get_ident())


def _resume_collector() -> None:
    """A forked process lacks the threads that would do it."""
    if _pausing_threads:
        _pausing_threads.clear()
        gc.enable()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_resume_collector)


def _load_engine(source: ModelSource, engine: str, threads: int | None) -> Engine:
    """The engine of this name, or for "auto" the fastest that runs the model. Only its own libraries are imported."""
    name = source.name
    if TASK_FILE in source.files:
        if engine not in ("auto", "onnx"):
            raise InputError(f"{name} is an ONNX export. The {engine} engine runs the model that it was made from.")
        with source.private_copy() as folder:
            return OnnxEngine(folder, name, threads=threads)

    saved = SavedModel(source.files, name)
    if engine == "onnx":
        raise InputError(f"{name} is not an ONNX export. Run: prism export {name} --format onnx --output-dir D")
    with saved.explaining_damage():
        obstacle = _obstacle_to_native(saved)
    if obstacle is None and engine != "torch":
        from .native.engine import NativeEngine

        return NativeEngine(saved, threads=threads)
    if engine == "native":
        raise InputError(f"The native engine cannot run {name}: {obstacle}. Use the torch engine.")
    if find_spec("torch") is None or find_spec("transformers") is None:
        raise InputError(f"Only the torch engine can run {name} here. Run: pip install torch transformers")
    from .torch_engine import TorchEngine, load_folder

    with source.private_copy() as folder:
        return TorchEngine(*load_folder(folder, name), threads=threads)


def _obstacle_to_native(saved: SavedModel) -> str | None:
    config = saved.config
    if saved.class_name not in ("PrismForTokenClassification", "PrismForSequenceClassification"):
        return "it has no head"
    if not config["collapsed"]:
        return "it is not collapsed"
    if config["encoder"] != "lstm":
        return f"its encoder is {config['encoder']}"
    if config.get("dtype") in ("bfloat16", "float64"):
        return f"it is saved in {config['dtype']}"
    if find_spec("numba") is None:
        return "numba is not installed"
    return None


def _arrow_rows(pa: Any, texts: Any) -> Iterator[Any]:
    """A column's texts, made a few at a time."""
    try:
        if hasattr(texts, "isna"):  # pandas may hold Python's objects, with NaN for null
            column = pa.array(texts, from_pandas=True)
        elif hasattr(texts, "__arrow_c_stream__"):
            column = pa.chunked_array(texts)
        else:
            column = texts if isinstance(texts, pa.Array) else pa.array(texts, from_pandas=True)
        for start in range(0, len(column), _ARROW_ROWS):
            yield from column.slice(start, _ARROW_ROWS).to_pylist()
    except (pa.ArrowException, UnicodeError) as error:
        raise InputError(f"predict_arrow takes a column of strings, and this is not one ({error}).") from error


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
    if isinstance(texts, str | bytes | Mapping) or not (isinstance(texts, Iterable) or hasattr(texts, "__getitem__")):
        raise InputError(f"Expected a list of texts, not one {name}: {texts!r:.60}.")
