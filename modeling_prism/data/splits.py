"""A task's training, validation and test data, from files, the Hub or a benchmark's name."""

from __future__ import annotations

import math
import os
import random
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, fields
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.errors import InputError
from ..core.words import has_break
from ..files.messages import count, flag, quote, warn
from .base import (
    KIND_NAMES,
    MULTI_LABEL,
    REGRESSION,
    SINGLE_LABEL,
    TOKEN_CLASSIFICATION,
    Examples,
    Kind,
    Origin,
    ReadOptions,
)
from .benchmarks import TASKS, load_task
from .cells import as_list
from .folders import read_hub
from .labels import PROBLEM_TYPES, settle_labels
from .reading import check_tags_wanted, read_path, to_dataset
from .schemes import to_iob2
from .sentences import join_documents

if TYPE_CHECKING:
    from datasets import Dataset

SPLITS = ("train", "validation", "test")
HELD_OUT_SHARE, MOST_HELD_OUT = 0.1, 5000
_FEWEST_TO_SPARE_ONE = 4  # a label with fewer examples needs them all for training
_MOST_OVERDRAWN = 1.5  # labels too rare for a share get one example each, up to this many times the wanted size
_LABELS_SHOWN = 10  # in a warning

_COLUMN_FIELDS = ("text_column", "text_pair_column", "label_column", "problem_type", "label_separator")
_FILE_FIELDS = tuple(f"{split}_file" for split in SPLITS)
# The fields that choose each way of naming data, and the others that go with it.
_WAYS = {
    _FILE_FIELDS: ("encoding", *_COLUMN_FIELDS),
    ("dataset_name",): ("dataset_config_name", "dataset_revision", *_COLUMN_FIELDS),
    ("task",): ("data_dir",),
}


@dataclass(frozen=True)
class DataSource:
    """The data flags of the commands."""

    train_file: str | os.PathLike[str] | None = None
    validation_file: str | os.PathLike[str] | None = None
    test_file: str | os.PathLike[str] | None = None
    dataset_name: str | None = None
    dataset_config_name: str | None = None
    dataset_revision: str | None = None
    task: str | None = None
    data_dir: str | os.PathLike[str] | None = None
    encoding: str | None = None
    text_column: str | None = None
    text_pair_column: str | None = None
    label_column: str | None = None
    problem_type: str | None = None
    label_separator: str | None = None


@dataclass
class Splits:
    """Data sets as `read_dataset` gives them.

    Args:
        kind: the shape of the inputs.
        name: for cards and results: a Hub id, a task or a file's name, never a local path.
        stand_in: whether this is a sample of a benchmark, whose scores can't be compared with published ones.
        metric: a benchmark's headline metric.
        scheme: the tag scheme as written: "plain", "IOB1", "BIOES", ...
        formats: the file format of each split.
        columns: for each split, the source's column behind `text_column`, `label_column`, ...
        problem_type: what the labels are. A `label` is a string, a list of strings (multi-label) or a float.
        origins: for each split as it was read, its file and each example's line.
        texts: for each split whose tokens the token pattern cut, the texts that they were cut from.
    """

    train: Dataset | None
    validation: Dataset | None
    test: Dataset | None
    kind: Kind
    name: str
    hub_id: str | None = None
    stand_in: bool = False
    metric: str | None = None
    scheme: str | None = None
    formats: dict[str, str] = field(default_factory=dict)
    columns: dict[str, dict[str, str]] = field(default_factory=dict)
    problem_type: str = SINGLE_LABEL
    origins: dict[str, Origin] = field(default_factory=dict)
    texts: dict[str, list[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.per_word:
            self.problem_type = TOKEN_CLASSIFICATION

    @property
    def per_word(self) -> bool:
        """Whether each word has a label, rather than each text."""
        return self.kind == "tagging"

    @property
    def cut_by_pattern(self) -> bool:
        """Whether some split's tokens depend on the token pattern that it was read with."""
        return bool(self.texts)

    @property
    def multiline_share(self) -> float:
        """The share of the training texts that had line breaks or tabs before they were cut into tokens."""
        texts = self.texts.get("train", [])
        return sum(has_break(text.strip()) for text in texts) / max(1, len(texts))

    def present(self) -> dict[str, Dataset]:
        return {split: getattr(self, split) for split in SPLITS if getattr(self, split) is not None}


def load_splits(
    source: DataSource,
    *,
    token_pattern: str | None = None,
    documents: bool = False,
    model_problem_type: str | None = None,
    model_labels: Collection[str] = (),
) -> Splits:
    """Read the splits that `source` names.

    Args:
        token_pattern: cuts texts whose spans are given by character offsets.
        documents: join sentences with span tags into their documents.
        model_problem_type: that of the saved model that the data is for. Texts' labels are read as it needs them,
            unless `source` asks for another type.
        model_labels: that model's labels, which show how joined labels are cut.
    """
    _check_flags(source)
    problem_type = source.problem_type
    if source.task is not None:
        problem_type = SINGLE_LABEL
    elif problem_type is None and source.label_separator is not None:
        problem_type = MULTI_LABEL
    elif problem_type is None and model_problem_type in PROBLEM_TYPES:
        problem_type = model_problem_type

    columns = (source.text_column, source.text_pair_column, source.label_column)
    parts, description = _read_parts(source, ReadOptions(*columns, token_pattern, problem_type, source.encoding))
    kind = _common_kind(list(parts.values()))
    first, scheme = next(iter(parts.values())), None
    if first.per_word:
        check_tags_wanted(first, source.problem_type, source.label_separator)
        problem_type = TOKEN_CLASSIFICATION
        settled, scheme = to_iob2(list(parts.values()))
        if documents:
            settled = [join_documents(examples, spans=scheme != "plain") for examples in settled]
    elif source.task is None:
        settled, problem_type = settle_labels(list(parts.values()), problem_type, source.label_separator, model_labels)
    else:
        settled, problem_type = list(parts.values()), SINGLE_LABEL
    parts = dict(zip(parts, settled, strict=True))

    if "train" in parts and problem_type != REGRESSION:
        _warn_of_unseen_labels(parts, model_labels)
    datasets: dict[str, Any] = {split: to_dataset(parts[split]) if split in parts else None for split in SPLITS}
    return Splits(
        **datasets,
        kind=kind,
        scheme=scheme,
        formats={split: examples.format for split, examples in parts.items()},
        columns={split: examples.chosen for split, examples in parts.items()},
        problem_type=problem_type,
        origins={split: examples.origin for split, examples in parts.items()},
        texts={split: examples.texts for split, examples in parts.items() if examples.texts is not None},
        **description,
    )


def _read_parts(source: DataSource, options: ReadOptions) -> tuple[dict[str, Examples], dict[str, Any]]:
    """Each split's examples, and the fields of `Splits` that say where they are from."""
    if source.task is not None:
        parts, name = load_task(source.task, source.data_dir)
        task = TASKS[source.task]
        hub_id = task.hub_id if source.data_dir is None else None
        return parts, {"name": name, "hub_id": hub_id, "stand_in": name != source.task, "metric": task.metric}
    if source.dataset_name is not None:
        name = source.dataset_name
        parts = read_hub(name, options, config=source.dataset_config_name, revision=source.dataset_revision)
        if Path(name).exists():
            return parts, {"name": Path(name).resolve().name}
        return parts, {"name": name, "hub_id": name}
    files = {split: getattr(source, f"{split}_file") for split in SPLITS}
    paths = {split: path for split, path in files.items() if path is not None}
    parts = {split: read_path(path, options) for split, path in paths.items()}
    return parts, {"name": Path(next(iter(paths.values()))).name}


def _check_flags(source: DataSource) -> None:
    given = [entry.name for entry in fields(source) if getattr(source, entry.name) is not None]
    ways = [way for way in _WAYS if not set(way).isdisjoint(given)]
    if not ways:
        raise InputError("No data was named. Give --train-file (or --test-file), --dataset-name or --task.")
    choosers = [flag(next(name for name in given if name in way)) for way in ways]
    if len(ways) > 1:
        raise InputError(f"{choosers[0]} and {choosers[1]} each name the data. Give only one of them.")
    misplaced = [name for name in given if name not in ways[0] + _WAYS[ways[0]]]
    if misplaced:
        owners = " or ".join(flag(way[0]) for way, names in _WAYS.items() if misplaced[0] in names)
        raise InputError(f"{flag(misplaced[0])} goes with {owners}, not with {choosers[0]}. Leave it out.")


def _common_kind(parts: list[Examples]) -> Kind:
    first, *others = parts
    for other in others:
        if other.kind != first.kind:
            raise InputError(
                f"{first.origin.source} holds {KIND_NAMES[first.kind]}, but {other.origin.source} holds "
                f"{KIND_NAMES[other.kind]}. Give splits of one task; `prism inspect FILE` shows how a file is read."
            )
    return first.kind


def _label_counts(examples: Examples) -> Counter[str]:
    labels = examples.columns["tags" if examples.per_word else "label"]
    return Counter(chain.from_iterable(labels) if isinstance(labels[0], list) else labels)


def _warn_of_unseen_labels(parts: dict[str, Examples], model_labels: Collection[str]) -> None:
    known = {*_label_counts(parts["train"]), *model_labels}
    for examples in list(parts.values())[1:]:
        unit = "token" if examples.per_word else "row"
        counts = _label_counts(examples).most_common()
        unseen = [f"{quote(label)} ({count(number, unit)})" for label, number in counts if label not in known]
        shown = ", ".join(unseen[:_LABELS_SHOWN])
        if len(unseen) > _LABELS_SHOWN:
            shown += f" and {len(unseen) - _LABELS_SHOWN:,} more"
        subject = f"label {shown} is" if len(unseen) == 1 else f"labels {shown} are"
        if unseen:
            warn(f"{examples.origin.source}: {subject} not in the training data. Those {unit}s will count as wrong.")


def example_keys(dataset: Dataset) -> list[tuple[str, ...]]:
    """Each example's input without its label, so that equal inputs have equal keys."""
    names = [name for name in ("tokens", "text", "text_pair") if name in dataset.column_names]
    columns = dataset.select_columns(names).to_dict()
    if "tokens" in columns:
        return [tuple(tokens) for tokens in columns["tokens"]]
    return list(zip(*columns.values(), strict=True))


def shuffled_groups(dataset: Dataset, seed: int) -> list[list[int]]:
    """The rows that have each input, in random order."""
    by_input = defaultdict(list)
    for row, key in enumerate(example_keys(dataset)):
        by_input[key].append(row)
    groups = list(by_input.values())
    random.Random(seed).shuffle(groups)
    return groups


def hold_out(dataset: Dataset, seed: int) -> tuple[Dataset, Dataset]:
    """Split off about a tenth, and at most about 5,000 examples, for validation.

    Each label gives its share, so that rare ones are seen, and keeps an example in the training part.
    Examples with the same input stay together.
    """
    groups = shuffled_groups(dataset, seed)
    wanted = min(MOST_HELD_OUT, max(1, round(HELD_OUT_SHARE * len(dataset))))
    values = dataset["tags" if "tags" in dataset.column_names else "label"][:]
    # Having no label counts as a label, which is the only one that scores have.
    labels = [{""} if isinstance(value, int | float) else set(as_list(value or "")) for value in values]

    held = _draw_rows(groups, labels, wanted)
    if not held:
        raise InputError(
            f"The training data ({count(len(groups), 'distinct example')}) is too small to hold some out for "
            "validation and still train on every label. Add examples, or give --validation-file."
        )
    return dataset.select([row for row in range(len(dataset)) if row not in held]), dataset.select(sorted(held))


def _draw_rows(groups: list[list[int]], labels: list[set[str]], wanted: int) -> set[int]:
    """About `wanted` rows in whole `groups`, which are in random order, with a share of each label, rarest first."""
    totals = Counter(chain.from_iterable(labels))
    drawn: Counter[str] = Counter()
    rows: set[int] = set()

    def draw(candidates: Iterable[list[int]], most_rows: float, label: str = "", quota: float = math.inf) -> None:
        """Take groups until a limit is reached, but none that would leave one of its labels without an example."""
        for group in candidates:
            if len(rows) >= most_rows or drawn[label] >= quota:
                return
            counts = Counter(each for row in group for each in labels[row])
            if group[0] not in rows and all(drawn[each] + counts[each] < totals[each] for each in counts):
                drawn.update(counts)
                rows.update(group)

    small = [group for group in groups if len(group) <= wanted]
    groups_with = defaultdict(list)
    for group in small:
        for label in {label for row in group for label in labels[row]}:
            groups_with[label].append(group)

    rarest_first = sorted(sorted(totals), key=totals.__getitem__)
    for label in rarest_first:
        draw(groups_with[label], wanted, label, totals[label] * wanted // len(labels))
    for label in reversed(rarest_first):
        if totals[label] >= _FEWEST_TO_SPARE_ONE:
            draw(groups_with[label], _MOST_OVERDRAWN * wanted, label, 1)
    draw(small, wanted)
    draw(groups, 1)  # an input that is repeated very often is the last resort
    return rows
