"""A task's training, validation and test data, from files, the Hub or a benchmark's name."""

import os
import random
from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field, fields
from functools import partial
from itertools import chain
from pathlib import Path

from datasets import Dataset

from ..core.errors import InputError
from .columns import flag
from .content import read_content
from .documents import join_documents
from .examples import KIND_NAMES, Examples, Kind, Options, count, quote, warn
from .hub import read_hub
from .reading import read_examples, to_dataset
from .schemes import to_iob2
from .tasks import TASKS, load_task

SPLITS = ("train", "validation", "test")
HELD_OUT_SHARE, MOST_HELD_OUT = 0.1, 5000

_COLUMN_FIELDS = ("text_column", "text_pair_column", "label_column")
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


@dataclass
class Splits:
    """Data sets of strings, as `read_dataset` gives them.

    Args:
        name: for cards and results: a Hub id, a task or a file's name, never a local path.
        stand_in: whether this is a sample of a benchmark, whose scores can't be compared with published ones.
        metric: a benchmark's headline metric.
        scheme: the tag scheme as written: "plain", "IOB1", "BIOES", ...
        formats: the file format of each split.
        columns: for each split, the source's column behind `text_column`, `label_column`, ...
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

    def present(self) -> dict[str, Dataset]:
        return {split: getattr(self, split) for split in SPLITS if getattr(self, split) is not None}


def load_splits(source: DataSource, *, token_pattern: str | None = None, documents: bool = False) -> Splits:
    """Read the splits that `source` names.

    Args:
        token_pattern: cuts texts whose spans are given by character offsets.
        documents: join sentences with span tags into their documents.
    """
    _check_flags(source)
    assemble = partial(_assemble, documents=documents)
    options = Options(source.text_column, source.text_pair_column, source.label_column, token_pattern)
    if source.task is not None:
        parts, name = load_task(source.task, source.data_dir)
        task = TASKS[source.task]
        hub_id = task.hub_id if source.data_dir is None else None
        return assemble(parts, name, hub_id=hub_id, stand_in=name != source.task, metric=task.metric)
    if (dataset := source.dataset_name) is not None:
        parts = read_hub(dataset, options, config=source.dataset_config_name, revision=source.dataset_revision)
        if Path(dataset).exists():
            return assemble(parts, Path(dataset).resolve().name)
        return assemble(parts, dataset, hub_id=dataset)
    paths = {split: path for split in SPLITS if (path := getattr(source, f"{split}_file")) is not None}
    parts = {split: read_examples(read_content(path, source.encoding), options) for split, path in paths.items()}
    return assemble(parts, Path(next(iter(paths.values()))).name)


def _check_flags(source: DataSource) -> None:
    given = [entry.name for entry in fields(source) if getattr(source, entry.name) is not None]
    chosen = {way: names[0] for way in _WAYS if (names := [name for name in given if name in way])}
    if not chosen:
        raise InputError("No data was named. Give --train-file (or --test-file), --dataset-name or --task.")
    (way, chooser), *others = chosen.items()
    if others:
        raise InputError(f"{flag(chooser)} and {flag(others[0][1])} each name the data. Give only one of them.")
    if strangers := [name for name in given if name not in way + _WAYS[way]]:
        owners = " or ".join(flag(other[0]) for other, names in _WAYS.items() if strangers[0] in names)
        raise InputError(f"{flag(strangers[0])} goes with {owners}, not with {flag(chooser)}. Leave it out.")


def _assemble(
    parts: dict[str, Examples],
    name: str,
    *,
    documents: bool,
    hub_id: str | None = None,
    stand_in: bool = False,
    metric: str | None = None,
) -> Splits:
    first, *others = parts.values()
    for other in others:
        if other.kind != first.kind:
            raise InputError(
                f"{first.origin.source} holds {KIND_NAMES[first.kind]}, but {other.origin.source} holds "
                f"{KIND_NAMES[other.kind]}. Give splits of one task; `prism inspect FILE` shows how a file is read."
            )
    scheme = None
    if first.kind == "tagging":
        converted, scheme = to_iob2(list(parts.values()))
        if documents:
            converted = [join_documents(examples, spans=scheme != "plain") for examples in converted]
        parts = dict(zip(parts, converted, strict=True))
    if "train" in parts:
        _warn_of_unseen_labels(parts)
    train, validation, test = (to_dataset(parts[split]) if split in parts else None for split in SPLITS)
    formats = {split: examples.format for split, examples in parts.items()}
    columns = {split: examples.chosen for split, examples in parts.items()}
    return Splits(train, validation, test, first.kind, name, hub_id, stand_in, metric, scheme, formats, columns)


def _label_counts(examples: Examples) -> Counter[str]:
    columns = examples.columns
    return Counter(chain.from_iterable(columns["tags"]) if "tags" in columns else columns["label"])


def _warn_of_unseen_labels(parts: dict[str, Examples]) -> None:
    known = _label_counts(parts["train"])
    for split, examples in parts.items():
        unit = "token" if examples.kind == "tagging" else "row"
        counts = known if split == "train" else _label_counts(examples)
        unseen = [f"{quote(label)} ({count(n, unit)})" for label, n in counts.most_common() if label not in known]
        if unseen:
            shown = ", ".join(unseen[:10]) + f" and {len(unseen) - 10:,} more" * (len(unseen) > 10)
            subject = f"label {shown} is" if len(unseen) == 1 else f"labels {shown} are"
            warn(f"{examples.origin.source}: {subject} not in the training data. Those {unit}s will count as wrong.")


def example_keys(dataset: Dataset) -> list[tuple[str, ...]]:
    """Each example's input without its label, so that equal inputs have equal keys."""
    names = [name for name in ("tokens", "text", "text_pair") if name in dataset.column_names]
    columns = dataset.select_columns(names).to_dict()
    if "tokens" in columns:
        return [tuple(tokens) for tokens in columns["tokens"]]
    return list(zip(*columns.values(), strict=True))


def hold_out(dataset: Dataset, seed: int) -> tuple[Dataset, Dataset]:
    """Split off about a tenth, and at most 5,000 examples, for validation.

    Each label keeps an example in the training part, and examples with the same input stay together.
    """
    groups: defaultdict[Hashable, list[int]] = defaultdict(list)
    for row, key in enumerate(example_keys(dataset)):
        groups[key].append(row)
    tagged = "tags" in dataset.column_names
    labels = [set(value) if tagged else {value} for value in dataset["tags" if tagged else "label"][:]]
    left = Counter(chain.from_iterable(labels))
    wanted = min(MOST_HELD_OUT, max(1, round(HELD_OUT_SHARE * len(dataset))))

    order = list(groups.values())
    random.Random(seed).shuffle(order)
    order.sort(key=lambda rows: len(rows) > wanted)  # an input that is repeated very often is the last resort
    held: set[int] = set()
    for rows in order:
        if len(held) >= wanted or (held and len(rows) > wanted):
            break
        taken = Counter(label for row in rows for label in labels[row])
        if all(left[label] > number for label, number in taken.items()):
            left.subtract(taken)
            held.update(rows)
    if not held:
        raise InputError(
            f"The training data ({count(len(groups), 'distinct example')}) is too small to hold some out for "
            "validation and still train on every label. Add examples, or give --validation-file."
        )
    return dataset.select([row for row in range(len(dataset)) if row not in held]), dataset.select(sorted(held))
