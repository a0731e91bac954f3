"""`distill`: fit a teacher, score it, let it label the raw text, and make a facet from its states."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import torch
from datasets import Dataset

from ..core.errors import InputError
from ..data.base import KIND_NAMES, REGRESSION, SINGLE_LABEL, Examples, Kind, Origin
from ..data.language import language_of
from ..data.patterns import WordFinder
from ..data.reading import to_dataset
from ..data.splits import Splits, example_keys, hold_out
from ..evaluation.scoring import PREFIXES, gold_labels, labels_in
from ..export.cards import without_folders
from ..facets.facet import Facet
from ..facets.folder import Folder
from ..facets.loading import load_facet
from ..files.loading import fetch_folder
from ..files.messages import listing, say, warn
from ..files.saving import CARD_FILE
from ..tasks import TASKS, task_for
from . import states, teachers
from .encoder import Text
from .raw_text import RawFile, RawText, read_classes, read_raw_text
from .soft_labels import LabelMap, Predictions, SoftLabels
from .teachers import FineTunedTeacher, FrozenTeacher, PrismTeacher, Source, Teacher

SLOW_BUDGET, FAST_BUDGET = 300_000, 1_000_000  # words of raw text, which take either kind of teacher about as long
_KNOWABLE = (
    "The teacher's facet lists only words from the other facets or the teacher's vocabulary. Its choice among them "
    "shows that some occurred twice or more in the training text or the raw text, but not where or how often."
)


class Distillation(NamedTuple):
    """What a teacher adds to a run.

    Attributes:
        splits: the labelled data. If that had no training split, it is now the dataset of the soft labels.
        facet: to add to the run's own.
        record: for the model's card.
    """

    splits: Splits
    soft_labels: SoftLabels | None
    facet: Facet | None
    record: dict[str, Any]


def distill(
    source: Source,
    unlabeled_file: Source | None,
    splits: Splits | None,
    folder: Path,
    *,
    facets: Sequence[Facet] | None,
    token_pattern: str,
    documents: bool = False,
    is_new_model: bool = True,
    classes: Source | None = None,
    encoding: str | None = None,
    use_cpu: bool = False,
    data_seed: int = 0,
) -> Distillation:
    """Run the teacher `source`. Its work is kept in `folder`, and a later run repeats none of it.

    Args:
        splits: the labelled data, if any, with its validation split already held out.
        facets: those of a new model that has training data.
        classes: a file of class names, in place of training data.
        use_cpu: if false, the teacher takes the machine's accelerator.
    """
    labelled = {} if splits is None else splits.present()
    file = None if unlabeled_file is None else RawFile(unlabeled_file, encoding)
    device = (None if use_cpu else torch.accelerator.current_accelerator(check_available=True)) or torch.device("cpu")
    if classes is None:
        train = labelled.get("train")
        source, teacher = _load_teacher(source, splits, folder, device)
    else:
        train = read_classes(classes, encoding)
        source, teacher = _load_for_classes(source, train, file, splits, folder, device)
    kind = _input_kind(teacher, splits, file if classes is None else None)
    gives_facet = train is not None and is_new_model and not isinstance(teacher, PrismTeacher)
    if file is None and not gives_facet:
        raise InputError("The teacher has nothing to label. Give --unlabeled-file, with one text a line.")
    # A fitted teacher has the training data's labels. One that only held-out data has cannot be learned anyway.
    wanted = set(teacher.task.labels) if teacher.fitting else set().union(*map(labels_in, labelled.values()))
    label_map = LabelMap(teacher.task, wanted)

    raw, budget = RawText([], words=0, is_sample=False), SLOW_BUDGET if teacher.is_slow else FAST_BUDGET
    if file is None:
        say("Without raw text, the teacher only gives a facet. Most of its gain needs --unlabeled-file.")
    else:
        budget = file.limit or budget
        raw = read_raw_text(file, labelled, kind=kind, token_pattern=token_pattern, documents=documents, budget=budget)

    if train is not None:
        teacher.fit(train, raw.texts)
    metrics = _score(teacher, label_map, labelled)

    soft_labels = None
    if file is not None:
        predictions = label_map(teacher.logits(raw.texts, "Labelling"))
        # Without labels there is nothing to choose by, and a saved model would choose what it already believes.
        may_choose = "train" in labelled and is_new_model
        soft_labels = _soft_labels(teacher, raw.texts, predictions, may_choose=may_choose)
        if classes is not None and (unused := wanted.difference(predictions.best)):
            warn(f"No raw text is nearest to {listing(sorted(unused))}, which the model will lack. Add such texts.")
        if "train" not in labelled:
            splits, soft_labels = _splits_from_teacher(soft_labels, splits, teacher, kind, file, data_seed)
    assert splits is not None

    origin = {"source": without_folders(source), "teacher": True, **_licence(source)}
    facet = None
    if gives_facet and train is not None:
        seen = chain.from_iterable(example_keys(train) + raw.texts)
        if kind != "tagging":
            seen = chain.from_iterable(map(WordFinder(token_pattern).words, seen))
        words = states.facet_words(seen, facets or [load_facet(source)], train)
        if words:
            facet = states.make_facet(words, states.word_states(teacher, words), origin)

    record = {
        "name": origin["source"],
        "license": origin.get("license"),
        "fitting": teacher.fitting,
        "classes": classes is not None,
        "examples": 0 if soft_labels is None else len(soft_labels.dataset),
        "words": raw.words,
        "facet": facet is not None,
        "knowable": None if facet is None else _KNOWABLE,
        "validation": "validation" not in labelled,
        "metrics": metrics,
    }
    return Distillation(splits, soft_labels, facet, record)


def _load_teacher(source: Source, splits: Splits | None, folder: Path, device: torch.device) -> tuple[Source, Teacher]:
    """Return the teacher's name, which `auto` leaves open, and the teacher. A bare encoder is not yet fitted."""
    if not teachers.is_auto(source) and (teacher := teachers.load_with_head(source, folder, device)):
        return source, teacher
    if splits is None or splits.train is None:
        raise InputError(
            f"The teacher {source} is neither a tagger nor a text classifier, so it must first learn from labelled "
            "data. Give --train-file or --classes, or a fine-tuned teacher such as dslim/bert-base-NER."
        )
    gold = gold_labels(splits.train)
    task = task_for(splits.problem_type, TASKS[splits.problem_type].labels_for(gold), gold)
    is_few_shot = teachers.is_few_shot(task, splits.train)
    if teachers.is_auto(source):
        source = (teachers.SENTENCE_ENCODERS if is_few_shot else teachers.ENCODERS)[language_of(splits.train)]
    if is_few_shot and teachers.is_sentence_encoder(source):
        teacher = FrozenTeacher(source, folder, device, task)
    else:
        teacher = FineTunedTeacher(source, folder, device, task, splits.train)
    say(f"The teacher is {source}, {teacher.fitting}.")
    return source, teacher


def _load_for_classes(
    source: Source, names: Dataset, file: RawFile | None, splits: Splits | None, folder: Path, device: torch.device
) -> tuple[Source, Teacher]:
    """The same for `--classes`, where only a sentence encoder can tell which name a text is close to."""
    if file is None:
        raise InputError("--classes needs texts for the teacher to sort into them. Give --unlabeled-file.")
    if splits is not None and splits.train is not None:
        raise InputError("--classes stands in for labelled data. Give it or the training data, not both.")
    if splits is not None and splits.kind == "pair":
        raise InputError(f"{splits.name} holds pairs of texts, and --classes is for single texts.")
    held_out = [] if splits is None else splits.present().values()
    if unknown := set().union(*map(labels_in, held_out)).difference(labels_in(names)):
        warn(f"--classes lacks the labels {listing(sorted(unknown))} of the scored data. They count as wrong.")
    if teachers.is_auto(source):
        source = teachers.SENTENCE_ENCODERS[language_of(Dataset.from_dict({"text": file.head}))]
    elif not teachers.is_sentence_encoder(source):
        raise InputError(f"--classes needs a sentence-transformers model, which {source} is not. Give one, or auto.")
    say(f"The teacher is {source}, which compares each text with the classes' names.")
    return source, teachers.ClassNameTeacher(source, folder, device, task_for(SINGLE_LABEL, sorted(labels_in(names))))


def _input_kind(teacher: Teacher, splits: Splits | None, file: RawFile | None) -> Kind:
    task = teacher.task
    if splits is None and task.per_word:
        return "tagging"
    if splits is None:
        return "pair" if file is not None and file.has_pairs else "text"
    if task.problem_type != splits.problem_type:
        raise InputError(
            f"{splits.name} holds {KIND_NAMES[splits.kind]} for {TASKS[splits.problem_type].noun}, but the "
            f"teacher is {task.noun}. Give a teacher for the same task, or auto."
        )
    return splits.kind


def _score(teacher: Teacher, label_map: LabelMap, labelled: dict[str, Dataset]) -> dict[str, float]:
    """Return the teacher's metrics on the test split, or else on the validation split, if there is either."""
    for split in ("test", "validation"):
        if split in labelled:
            predictions = label_map(teacher.logits(example_keys(labelled[split]), "Scoring the teacher"))
            task = task_for(teacher.task.problem_type, predictions.labels)
            metrics = task.score(predictions.best, gold_labels(labelled[split])).metrics
            return {PREFIXES[split] + name: value for name, value in metrics.items()}
    return {}


def _soft_labels(teacher: Teacher, texts: list[Text], predictions: Predictions, *, may_choose: bool) -> SoftLabels:
    """Put the predictions into the columns of labelled data, and choose how the prism learns them."""
    task = teacher.task
    if task.per_word:
        columns = {"tokens": list(map(list, texts)), "tags": predictions.best}
    else:
        sides = map(list, zip(*texts, strict=True))
        columns = {**dict(zip(("text", "text_pair"), sides, strict=False)), "label": predictions.best}
    dataset = to_dataset(Examples(columns, Origin("The raw text", range(len(texts)))))
    soft_labels = SoftLabels(dataset, predictions.labels, predictions.logits, task.distillation_loss)

    if task.problem_type == REGRESSION:  # its value is all that it says
        return soft_labels._replace(loss=lambda logits, _: 0 * logits.sum(), hard_weight=1)
    if task.per_word:  # a CRF may choose among the tags that the teacher finds likely, and not learn its doubts
        return soft_labels._replace(hard_weight=1, is_evidence=may_choose)
    return soft_labels._replace(loss=partial(task.distillation_loss, temperature=teacher.temperature))


def _splits_from_teacher(
    soft_labels: SoftLabels, held_out: Splits | None, teacher: Teacher, kind: Kind, file: RawFile, data_seed: int
) -> tuple[Splits, SoftLabels]:
    """Make the teacher's labels the training split, and the validation split too if there is none."""
    splits = held_out or Splits(None, None, None, kind, "", problem_type=teacher.task.problem_type)
    if splits.validation is None:
        row_of = {text: row for row, text in enumerate(example_keys(soft_labels.dataset))}
        train, validation = hold_out(soft_labels.dataset, seed=data_seed)
        soft_labels = soft_labels.select([row_of[text] for text in example_keys(train)])
        splits = replace(splits, validation=validation)
        say(
            "The teacher labels the validation texts too, so their scores show only how often the prism agrees with it."
        )
    return replace(splits, train=soft_labels.dataset, name=Path(file.source).name, hub_id=None), soft_labels


def _licence(source: Source) -> dict[str, str]:
    """Read it from the teacher's card, for the origin of its facet."""
    try:
        path = fetch_folder(source, patterns=[CARD_FILE, "config.json"])
    except InputError:  # offline, where transformers has not kept the card
        return {}
    return Folder(path, str(source), path.name).card_license()
