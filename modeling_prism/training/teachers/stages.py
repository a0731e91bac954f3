"""A teacher's stages: it is fitted and scored, labels the raw text, and lends a facet.

Each stage keeps its result in the output folder, under the teacher's digest, and a later run takes it from there.
"""

import os
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from datasets import Dataset, Features, List, Value

from ...core.errors import InputError
from ...core.task_kind import TaskKind, TaskSpec
from ...core.task_kinds import TASK_KINDS, task_kind
from ...data.base import KIND_NAMES, MULTI_LABEL, REGRESSION, Kind
from ...data.language import segmented_words
from ...data.patterns import WordFinder
from ...data.splits import Splits, example_keys
from ...evaluation.metrics import score
from ...evaluation.scoring import PREFIXES, gold_labels, labels_in
from ...export.cards import without_folders
from ...files.messages import count, say
from ..fitting import with_validation
from ..presets import MANY_WORDS
from ..problems import PROBLEMS
from ..recipe import Recipe, tagged_words
from . import word_facet
from .answers import ask, unanswered
from .choosing import choose_encoder, is_auto, ready_teacher, unfitted_teacher
from .forecast import characters, facet_characters, forecast
from .labels import Labelled, LabelTranslator
from .loss import as_taught
from .pieces import Text
from .raw_text import FAST_BUDGET, SLOW_BUDGET, RawFile, RawText, read_raw_text
from .reading import Reading
from .teacher import Teacher

Source = str | os.PathLike[str]


def teach(
    source: Source,
    unlabeled_file: Source | None,
    splits: Splits | None,
    recipe: Recipe,
    folder: Path,
    *,
    encoding: str | None,
) -> tuple[Splits, Recipe, dict[str, Any]]:
    """The data with a validation split, the recipe with the teacher's examples and facet, and the card's record."""
    file = None if unlabeled_file is None else RawFile.from_spec(unlabeled_file, encoding)
    if splits is not None and splits.train is not None:
        splits = with_validation(splits, recipe.data_seed)  # now, so that the teacher learns nothing from it
    elif recipe.saved is None and recipe.facets is not None:
        recipe = replace(recipe, facets=recipe.loaded_facets())  # a mistake shows before the long wait
    labelled = {} if splits is None else splits.present()
    source, teacher = _teacher(source, splits)
    kind = _input_kind(teacher, splits, file)
    lends_facet = teacher.encoder is not None and recipe.saved is None and "train" in labelled
    if file is None and not lends_facet:
        raise InputError("The teacher has nothing to label. Give --unlabeled-file, with one text a line.")
    translate = LabelTranslator(teacher.kind, _wanted_labels(teacher, labelled))
    raw = _raw_text(file, teacher, kind, recipe, labelled)

    work = folder / f"teacher-{teacher.digest}"
    scored_file = work / "scored.jsonl"
    has_many_labels = tagged_words(splits) >= MANY_WORDS
    reading = Reading(teacher, raw, recipe, work, large_train=labelled["train"] if has_many_labels else None)
    train = example_keys(labelled["train"]) if "train" in labelled else []
    scored_split = next((split for split in ("test", "validation") if split in labelled), None)
    scored = [] if scored_split is None else example_keys(labelled[scored_split])
    words = _facet_words(labelled["train"], raw.texts, recipe) if lends_facet else []
    lenders = _lenders(teacher, source, recipe, work) if words else []
    due = {
        f"fit it to {count(len(train), 'example')}": characters(train) * teacher.passes_to_fit(len(train), work),
        f"score it on the {scored_split} data": unanswered(scored, scored_file),
        **reading.work_left(),
        f"make {count(len(lenders), 'facet')}": sum(facet_characters(lender, words, teacher) for lender in lenders),
    }
    if any(due.values()):
        say(forecast(teacher, train or raw.texts, due))

    if "train" in labelled:
        teacher.fit(labelled["train"], work)
    if lenders and teacher.encoder is not None:
        lenders[0] = lenders[0]._replace(encoder=teacher.encoder)  # fine-tuning has replaced it
    metrics = {}
    if scored_split is not None:
        answers = translate(ask(teacher, scored, scored_file, "Scoring the teacher"))
        found = score(teacher.kind.problem_type, answers.labels, answers.best, gold_labels(labelled[scored_split]))
        metrics = {PREFIXES[scored_split] + name: value for name, value in found.metrics.items()}
    record = {
        "name": without_folders(source),
        "fitting": teacher.fitting,
        "examples": len(raw.texts),
        "words": raw.words,
        "hints": reading.gives_hints,
        "facet": bool(words),
        "second_facet": lenders[1].name if len(lenders) > 1 else None,
        "validation": "validation" not in labelled,
        "metrics": metrics,
    }

    if file is not None:
        answers = translate(teacher.reconsider(reading.logits()))
        dataset = _dataset(raw.texts, answers, kind, teacher.kind)
        # Without labels there is nothing to choose by, and a saved model would choose what it already believes.
        may_choose = "train" in labelled and recipe.saved is None
        taught = as_taught(dataset, answers, teacher, beside_many_labels=has_many_labels, may_choose=may_choose)
        if "train" not in labelled:
            splits = _splits_from_teacher(taught.dataset, splits, kind, teacher.kind, file, recipe.data_seed)
            row_of = {text: row for row, text in enumerate(raw.texts)}
            taught = taught.select([row_of[text] for text in example_keys(splits.present()["train"])])
            splits = replace(splits, train=taught.dataset)
            recipe = replace(recipe, token_pattern=recipe.pattern, train_on_held_out=False)
            record["examples"] = len(taught.dataset)
        recipe = replace(recipe, taught=taught, hints=reading.hints(answers.best))
    if lenders:
        recipe = replace(recipe, facets=[*recipe.loaded_facets(), *(lender.facet(words) for lender in lenders)])
    assert splits is not None
    return splits, recipe, record


def _teacher(source: Source, splits: Splits | None) -> tuple[Source, Teacher]:
    """The teacher, not yet fitted if it is a bare encoder, and its source, which `auto` leaves open."""
    teacher = None if is_auto(source) else ready_teacher(source)
    if teacher is not None:
        return source, teacher
    if splits is None or splits.train is None:
        raise InputError(
            f"The teacher {source} is neither a tagger nor a text classifier, so it must first learn from labelled "
            "data. Give --train-file, or a fine-tuned teacher such as dslim/bert-base-NER."
        )
    labels = PROBLEMS[splits.problem_type].labels_for(gold_labels(splits.train))
    kind = task_kind(TaskSpec(splits.kind, labels, token_pattern="", problem_type=splits.problem_type))
    if is_auto(source):
        source = choose_encoder(kind, splits.train)
    teacher = unfitted_teacher(source, kind, splits.train)
    say(f"The teacher is {source}, {teacher.fitting}.")
    return source, teacher


def _input_kind(teacher: Teacher, splits: Splits | None, file: RawFile | None) -> Kind:
    if splits is None:
        if teacher.kind.per_word:
            return "tagging"
        return "pair" if file is not None and file.holds_pairs() else "text"
    if teacher.kind.problem_type != splits.problem_type:
        raise InputError(
            f"{splits.name} holds {KIND_NAMES[splits.kind]} for {TASK_KINDS[splits.problem_type].noun}, but the "
            f"teacher is {teacher.kind.noun}. Give a teacher for the same task, or auto."
        )
    return splits.kind


def _wanted_labels(teacher: Teacher, labelled: dict[str, Dataset]) -> set[str]:
    """Those that the teacher's must be matched to. A label that only held-out data has cannot be learned anyway."""
    if teacher.fitting is not None:
        return set(teacher.kind.labels)
    if teacher.kind.problem_type == REGRESSION:
        return set()
    return set().union(*map(labels_in, labelled.values()))


def _raw_text(
    file: RawFile | None, teacher: Teacher, kind: Kind, recipe: Recipe, labelled: dict[str, Dataset]
) -> RawText:
    if file is None:
        say("Without raw text, the teacher only lends a facet. Most of its gain needs an unlabeled file.")
        return RawText([], words=0, budget=0, is_sample=False, repeats=0)
    is_slow = teacher.encoder is not None and teacher.encoder.is_slow
    budget = file.limit or (SLOW_BUDGET if is_slow else FAST_BUDGET)
    options: dict[str, Any] = {"token_pattern": recipe.pattern, "documents": recipe.documents, "budget": budget}
    if kind == "tagging" and "train" in labelled:
        tokens = list(chain.from_iterable(labelled["train"]["tokens"][:]))
        options["keep_words"] = bool(segmented_words(tokens))
    raw = read_raw_text(file, kind=kind, labelled=labelled.values(), **options)
    if raw.in_words:
        say(f"{file.source} is cut into words, as the training data is, so most of its lines keep those words.")
    if raw.is_sample:
        say(
            f"{file.source} holds more than the budget of {budget:,} words, so the teacher labels an even sample. "
            f"For more, name it as {file.source},limit={2 * budget}"
        )
    elif raw.repeats:
        say(f"Left out {count(raw.repeats, 'line')} of {file.source} that the labelled data has too.")
    return raw


def _facet_words(train: Dataset, raw_texts: list[Text], recipe: Recipe) -> list[str]:
    parts = chain.from_iterable(example_keys(train) + raw_texts)
    if "tokens" not in train.column_names:
        parts = chain.from_iterable(map(WordFinder(recipe.pattern).words, parts))
    only_capitalised = word_facet.spans_are_capitalised(train)
    return word_facet.choose_words(parts, recipe.loaded_facets(), only_capitalised=only_capitalised)


def _lenders(teacher: Teacher, source: Source, recipe: Recipe, folder: Path) -> list[word_facet.Lender]:
    """The teacher and, for a tagger, a model that was trained for something else and so knows other things."""
    assert teacher.encoder is not None
    per_word = teacher.kind.per_word
    origin = {"source": without_folders(source), "teacher": True, **word_facet.licence_of(source)}
    own = word_facet.Lender(teacher.encoder, "teacher", origin, per_word, folder)
    second = word_facet.sentence_lender(recipe.loaded_facets(), folder) if per_word else None
    return [own] if second is None else [own, second]


def _dataset(texts: list[Text], answers: Labelled, kind: Kind, task: TaskKind) -> Dataset:
    """With the columns that labelled data of this task has."""
    if task.per_word:
        return Dataset.from_dict({"tokens": list(map(list, texts)), "tags": answers.best})
    names = ["text", "text_pair"] if kind == "pair" else ["text"]
    columns = {name: [text[place] for text in texts] for place, name in enumerate(names)}
    label_types = {MULTI_LABEL: List(Value("string")), REGRESSION: Value("float64")}
    types = dict.fromkeys(names, Value("string")) | {"label": label_types.get(task.problem_type, Value("string"))}
    return Dataset.from_dict(columns | {"label": answers.best}, features=Features(types))


def _splits_from_teacher(
    dataset: Dataset, held_out: Splits | None, kind: Kind, task: TaskKind, file: RawFile, data_seed: int
) -> Splits:
    """For a run without labelled training data."""
    validation, test = (None, None) if held_out is None else (held_out.validation, held_out.test)
    splits = Splits(dataset, validation, test, kind, Path(file.source).name, problem_type=task.problem_type)
    if validation is None:
        splits = with_validation(splits, data_seed)
        say("The teacher labelled those too, so the validation scores show only how often the prism agrees with it.")
    return splits
