"""`nlp.add_pipe("prism", config={"model": ...})`. spaCy finds this file by an entry point.

spaCy imports it in every program, so it imports `Predictor` only once a component needs its model.
"""

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import srsly
from spacy.language import Language
from spacy.tokens import Doc, Span
from spacy.util import filter_spans, minibatch

from ..core.errors import InputError
from ..core.spans import is_span_scheme, split_tag
from ..files.hub import local_path
from ..inference.pickling import MODEL_SUFFIXES

if TYPE_CHECKING:
    from ..inference.predictor import Predictor

_RULES_FILE = "rules"  # beside the model's files, in a saved pipeline
_SPACE_TAG = "_SP"  # spaCy's own tag for a token of white space


@Language.factory(
    "prism",
    default_config={"revision": None, "engine": "auto", "rules": None, "min_score": None, "threads": None},
    assigns=["doc.ents", "token.ent_iob", "token.ent_type", "token.tag", "doc.cats"],
)
def make_component(
    nlp: Language,
    name: str,
    model: str,
    revision: str | None,
    engine: str,
    rules: str | None,
    min_score: float | None,
    threads: int | None,
) -> "PrismComponent":
    return PrismComponent(model, revision=revision, engine=engine, rules=rules, min_score=min_score, threads=threads)


class PrismComponent:
    """Sets `doc.ents` from a tagger of spans, `token.tag_` from another tagger, and `doc.cats` from a classifier.

    The model is loaded on first use. `spacy.load` builds the component from its first config, whose paths may be
    gone by then, and only afterwards hands it the saved copy.
    """

    def __init__(
        self,
        model: str,
        *,
        revision: str | None,
        engine: str,
        rules: str | None,
        min_score: float | None,
        threads: int | None,
    ) -> None:
        self._model = str(local_path(model).absolute()) if model and os.path.isdir(local_path(model)) else model  # noqa: PTH112
        self._revision = revision
        self._rules_path = None if rules is None else local_path(rules).absolute()
        self._options: dict[str, Any] = {"engine": engine, "threads": threads}
        self._min_score = min_score
        self._predictor: Predictor | None = None
        self._rules_content: bytes | None = None

    @property
    def predictor(self) -> "Predictor":
        if self._predictor is None:
            return self._load(self._model, self._revision, self._rules_path)
        return self._predictor

    def _load(self, model: str | Path, revision: str | None, rules: Path | None) -> "Predictor":
        from ..inference.predictor import Predictor

        self._predictor = Predictor(model, revision=revision, rules=rules, **self._options)
        self._rules_content = None if rules is None else rules.read_bytes()
        return self._predictor

    @property
    def labels(self) -> tuple[str, ...]:
        """For `nlp.pipe_labels`, which spaCy also reads while it loads a pipeline: so this never loads the model."""
        if self._predictor is None:
            return ()
        labels = self._predictor.labels
        if is_span_scheme(labels):
            return tuple(sorted({split_tag(label)[1] for label in labels} - {""}))
        return tuple(labels)

    def __call__(self, doc: Doc) -> Doc:
        self._annotate([doc])
        return doc

    def pipe(self, docs: Iterable[Doc], *, batch_size: int = 1000) -> Iterator[Doc]:
        for batch in minibatch(docs, batch_size):
            self._annotate(batch)
            yield from batch

    def _annotate(self, docs: list[Doc]) -> None:
        predictor = self.predictor
        if predictor.problem_type != "token_classification":
            self._set_categories(docs)
        elif is_span_scheme(predictor.labels):
            answers = predictor([doc.text for doc in docs], min_score=self._min_score)
            for doc, answer in zip(docs, answers, strict=True):
                _set_entities(doc, answer["entities"])
        else:
            self._set_tags(docs)

    def _set_tags(self, docs: list[Doc]) -> None:
        """Each of spaCy's tokens needs a tag of its own, so the model reads those."""
        texts = [[token.text for token in doc if not token.is_space] for doc in docs]
        for doc, answer in zip(docs, self.predictor(texts, min_score=self._min_score), strict=True):
            tags = iter(answer["tags"])
            for token in doc:
                token.tag_ = _SPACE_TAG if token.is_space else next(tags)

    def _set_categories(self, docs: list[Doc]) -> None:
        """spaCy's `cats` hold every label's score, where an answer holds only the chosen labels."""
        from ..inference.predictor import runner_of

        texts = [doc.text for doc in docs]
        if self.predictor.problem_type == "regression":
            for doc, answer in zip(docs, self.predictor(texts), strict=True):
                doc.cats["value"] = answer["value"]
            return
        runner = runner_of(self.predictor)
        scores = []
        for batch in runner.batches(map(runner.split, texts)):
            scores += runner.engine.decode(*runner.scores(batch)).tolist()
        for doc, row in zip(docs, scores, strict=True):
            doc.cats.update(zip(runner.spec.labels, row, strict=True))

    def __getstate__(self) -> dict[str, Any]:
        predictor = self.predictor  # loaded now, since the other process may lack the model's folder
        return {**self.__dict__, "_predictor": predictor}

    def _files(self) -> dict[str, bytes]:
        from ..inference.predictor import origin_of

        files = origin_of(self.predictor).read_files()
        if self._rules_content is not None:
            files[_RULES_FILE] = self._rules_content
        return files

    def to_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> None:
        files = self._files()
        folder = Path(path)
        folder.mkdir(parents=True, exist_ok=True)
        for earlier in folder.iterdir():  # removed and not written over, since a loaded model may map them
            if earlier.is_file() and (earlier.suffix in MODEL_SUFFIXES or earlier.name == _RULES_FILE):
                earlier.unlink()
        _write(folder, files)

    def from_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> Self:
        folder = Path(path).absolute()
        rules = folder / _RULES_FILE
        self._load(folder, None, rules if rules.exists() else None)
        return self

    def to_bytes(self, *, exclude: Iterable[str] = ()) -> bytes:
        return srsly.msgpack_dumps(self._files())

    def from_bytes(self, data: bytes, *, exclude: Iterable[str] = ()) -> Self:
        with tempfile.TemporaryDirectory(prefix="prism-", ignore_cleanup_errors=True) as folder:
            _write(Path(folder), srsly.msgpack_loads(data))
            return self.from_disk(folder)


def _write(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        if Path(name).name != name:
            raise InputError(f"The saved prism component is damaged: {name!r} is no file's name. Save it again.")
        (folder / name).write_bytes(content)


def _set_entities(doc: Doc, entities: list[dict[str, Any]]) -> None:
    """An entity grows to whole tokens of spaCy's. Those that earlier components set stay, as with spaCy's own NER."""
    found: list[Span] = []
    for entity in entities:
        span = doc.char_span(entity["start"], entity["end"], entity["entity_group"], alignment_mode="expand")
        if span is not None and not any(token.ent_type for token in span):
            found.append(span)
    doc.ents = [*doc.ents, *filter_spans(found)]
