"""`nlp.add_pipe("prism", config={"model": ...})`. spaCy finds this file by an entry point.

spaCy imports it in every program, so it imports `Predictor` only once a component needs its model.
"""

import os
import tempfile
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import srsly
from spacy.language import Language
from spacy.scorer import Scorer, get_ner_prf
from spacy.tokens import Doc, Span
from spacy.training import Example
from spacy.util import load_config, minibatch

from ..core.decoding import split_tag
from ..core.errors import InputError
from ..core.words import sequence_starts
from ..files.folders import own_files
from ..files.streams import local_path

if TYPE_CHECKING:
    from ..inference.predictor import Predictor

_RULES_FILE = "rules"  # beside the model's files, in a saved pipeline
_SAVED = " (saved copy)"  # after `model` and `rules` in a saved config, so that any override differs from them
_SPACE_TAG = "_SP"  # spaCy's own tag for a token of white space


@Language.factory(
    "prism",
    default_config={"revision": None, "engine": "auto", "rules": None, "min_score": None, "threads": None},
    assigns=["doc.ents", "token.ent_iob", "token.ent_type", "token.tag", "doc.cats"],
    retokenizes=True,
    default_score_weights={"ents_f": 1.0, "ents_p": 0.0, "ents_r": 0.0, "ents_per_type": None},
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

    The model is loaded on first use. `spacy.load` builds the component from its config, whose paths may be gone by
    then, and only afterwards hands it the saved copy.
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
        self._config = {"model": model, "revision": revision, "rules": rules}
        path = local_path(model.removesuffix(_SAVED))
        self._model = path.absolute() if model and os.path.isdir(path) else model.removesuffix(_SAVED)  # noqa: PTH112
        self._rules = None if rules is None else local_path(rules.removesuffix(_SAVED)).absolute()
        self._options: dict[str, Any] = {"engine": engine, "threads": threads}
        self._min_score = min_score
        self._predictor: Predictor | None = None
        self._rules_content: bytes | None = None

    @property
    def predictor(self) -> "Predictor":
        return self._predictor or self._load(self._model, self._config["revision"], self._rules)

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
        if self._predictor.task.has_spans:
            return tuple(sorted({split_tag(label)[1] for label in self._predictor.labels} - {""}))
        return tuple(self._predictor.labels)

    def __call__(self, doc: Doc) -> Doc:
        self._annotate([doc])
        return doc

    def pipe(self, docs: Iterable[Doc], *, batch_size: int = 1000) -> Iterator[Doc]:
        for batch in minibatch(docs, batch_size):
            self._annotate(batch)
            yield from batch

    def _annotate(self, docs: list[Doc]) -> None:
        predictor, texts = self.predictor, [doc.text for doc in docs]
        if predictor.task.has_spans:
            for doc, answer in zip(docs, predictor(texts, min_score=self._min_score), strict=True):
                _set_entities(doc, answer["entities"])
        elif predictor.task.per_word:
            self._set_tags(docs, texts)
        elif predictor.problem_type == "regression":
            for doc, answer in zip(docs, predictor(texts), strict=True):
                doc.cats["value"] = answer["value"]
        else:
            for doc, scores in zip(docs, predictor.probabilities(texts), strict=True):
                doc.cats.update(zip(predictor.labels, scores.tolist(), strict=True))

    def _set_tags(self, docs: list[Doc], texts: list[str]) -> None:
        """Each of spaCy's tokens needs a tag of its own, so the model reads those, cut where it cuts a text's lines."""
        sequences = []
        for doc, text in zip(docs, texts, strict=True):
            starts = sequence_starts(text, self.predictor.spec.line_breaks)
            words = [token for token in doc if not token.is_space]
            sequences += [list(run) for _, run in groupby(words, lambda token: bisect_right(starts, token.idx))]  # noqa: B023
            for token in doc:
                if token.is_space:
                    token.tag_ = _SPACE_TAG
        answers = self.predictor([[token.text for token in tokens] for tokens in sequences], min_score=self._min_score)
        for tokens, answer in zip(sequences, answers, strict=True):
            for token, tag in zip(tokens, answer["tags"], strict=True):
                token.tag_ = tag

    def score(self, examples: Iterable[Example], **settings: Any) -> dict[str, Any]:
        """For `nlp.evaluate`: the scores of spaCy's own component for the same job. It has none for regression."""
        task = self.predictor.task
        if task.has_spans:
            return get_ner_prf(examples)
        if task.per_word:
            return Scorer.score_token_attr(examples, "tag")
        if task.problem_type == "regression":
            return {}
        return Scorer.score_cats(examples, "cats", labels=self.labels, multi_label=not task.has_one_label)

    def __getstate__(self) -> dict[str, Any]:
        predictor = self.predictor  # loaded now, since the other process may lack the model's folder
        return {**self.__dict__, "_predictor": predictor}

    def _files(self) -> dict[str, bytes]:
        files = dict(self.predictor.files)
        if self._rules_content is not None:
            files[_RULES_FILE] = self._rules_content
        return files

    def to_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> None:
        files, folder = self._files(), Path(path)
        folder.mkdir(parents=True, exist_ok=True)
        for name in (*own_files(folder), _RULES_FILE):
            (folder / name).unlink(missing_ok=True)
        _write(folder, files)

        # spaCy has written its config by now. Without the mark, a path that is given again would look like no override.
        config, saved = _saved_config(folder)
        if saved:
            saved |= {key: saved[key].removesuffix(_SAVED) + _SAVED for key in ("model", "rules") if saved.get(key)}
            config.to_disk(folder.parent / "config.cfg", interpolate=False)

    def from_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> Self:
        """Load the saved model and rules, each unless `spacy.load` was given another."""
        folder = Path(path).absolute()
        _, saved = _saved_config(folder, interpolate=True)
        overridden = {key for key, value in self._config.items() if saved and _is_override(value, saved.get(key))}
        saved_rules = folder / _RULES_FILE if (folder / _RULES_FILE).exists() else None
        rules = self._rules if "rules" in overridden else saved_rules
        if overridden & {"model", "revision"}:
            self._load(self._model, self._config["revision"], rules)
        else:
            self._load(folder, None, rules)
        return self

    def to_bytes(self, *, exclude: Iterable[str] = ()) -> bytes:
        return srsly.msgpack_dumps(self._files())

    def from_bytes(self, data: bytes, *, exclude: Iterable[str] = ()) -> Self:
        with tempfile.TemporaryDirectory(prefix="prism-", ignore_cleanup_errors=True) as temporary:
            folder = Path(temporary, "component")
            folder.mkdir()
            _write(folder, srsly.msgpack_loads(data))
            return self.from_disk(folder)


def _saved_config(folder: Path, *, interpolate: bool = False) -> tuple[Any, dict[str, Any]]:
    """The config of the pipeline that has a component in `folder`, and that component's part of it, if there is one."""
    file = folder.parent / "config.cfg"
    config = load_config(file, interpolate=interpolate) if file.is_file() else {}
    return config, config.get("components", {}).get(folder.name, {})


def _is_override(given: str | None, saved: str | None) -> bool:
    """Whether a setting names something other than the saved copy. The copy stands in for a path that is gone."""
    if given is not None and given + _SAVED == saved:
        return local_path(given).exists()
    return given != saved


def _write(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        if Path(name).name != name:
            raise InputError(f"The saved prism component is damaged: {name!r} is no file's name. Save it again.")
        (folder / name).write_bytes(content)


def _set_entities(doc: Doc, entities: list[dict[str, Any]]) -> None:
    """Add a tagger's entities. As with spaCy's own NER, earlier entities and blocked tokens stay as they are."""
    is_annotated = doc.has_annotation("ENT_IOB")
    if is_annotated:
        entities = [entity for entity in entities if _is_free(doc, entity)]
    spans = [doc.char_span(entity["start"], entity["end"], entity["entity_group"]) for entity in entities]
    if any(span is None for span in spans):
        _split_tokens(doc, {entity[border] for entity in entities for border in ("start", "end")})
        spans = [
            doc.char_span(each["start"], each["end"], each["entity_group"], alignment_mode="expand")
            for each in entities
        ]
    found = [span for span in spans if span is not None]
    if not is_annotated:
        doc.set_ents(found)
        return
    blocked = [Span(doc, token.i, token.i + 1) for token in doc if token.ent_iob_ == "B" and not token.ent_type]
    doc.set_ents([*doc.ents, *found], blocked=blocked)


def _is_free(doc: Doc, entity: dict[str, Any]) -> bool:
    tokens = doc.char_span(entity["start"], entity["end"], alignment_mode="expand") or ()
    return all(token.ent_iob_ in ("", "O") for token in tokens)


def _split_tokens(doc: Doc, borders: set[int]) -> None:
    """Split each token that has one of these character offsets inside it, as spaCy keeps `Berg;Oslo;IBM` whole."""
    starts, lengths, sentence_flags = doc.to_array(["IDX", "LENGTH", "SENT_START"]).T.tolist()
    cuts = defaultdict(list)
    for border in sorted(borders):
        number = bisect_right(starts, border) - 1
        if 0 < border - starts[number] < lengths[number]:
            cuts[number].append(border - starts[number])

    is_parsed = doc.has_annotation("DEP")
    with doc.retokenize() as retokenizer:
        for number, places in cuts.items():
            token = doc[number]
            parts = [token.text[start:end] for start, end in pairwise([0, *places, len(token)])]
            # In a parse, the first part takes the token's place, and the others depend on it.
            heads = [(token, 0) if token.head == token else token.head, *[(token, 0)] * len(places)]
            attrs: Any = {"DEP": [token.dep_, *["dep"] * len(places)]} if is_parsed else {}
            retokenizer.split(token, parts, heads=heads, attrs=attrs)
    if not is_parsed:  # splitting derives the sentences from the parse, even where there is none
        flags = dict(zip(starts, sentence_flags, strict=True))
        column: Any = np.array([[flags.get(token.idx, 0)] for token in doc], dtype=np.uint64)
        doc.from_array(["SENT_START"], column)
