"""From named columns to examples, whatever the file's format was."""

import math
import re
from dataclasses import replace
from itertools import chain
from typing import Any

from ..core.errors import InputError
from ..files.messages import count, quote, warn
from .annotation_tools import keep_annotated, unlikely_runs, unpack_export
from .base import (
    MULTI_LABEL,
    SAMPLE_ROWS,
    Column,
    Columns,
    Examples,
    NoLabelsError,
    Object,
    Origin,
    Records,
    share,
)
from .cells import (
    as_label,
    as_list,
    as_probabilities,
    as_share,
    as_string,
    as_text,
    first_filled,
    is_absent,
    is_blank,
    is_nested,
    parse_column,
)
from .columns import (
    ENTITY_NAMES,
    PROBABILITY_NAME,
    SENTENCE_ID_NAMES,
    TOKEN_NAMES,
    Choice,
    choose_columns,
    leaf_name,
    named,
    plain_name,
    probability_columns,
)
from .entities import (
    check_whole_texts_labelled,
    entity_columns,
    holds_entities,
    inline_column,
    tag_entities,
    with_types_grouped,
)
from .json_values import with_nested_columns
from .schemes import are_parts_of_speech, marks_spans
from .sentences import are_sentences, group_tokens, starts_by_id

_SENTENCE_KEY = re.compile(r"(?!tag|label|ner|pos(?!t)|word|token).*(id|idx|no|nr|number)")
# Labels are tags if this share of the rows has as many of them as words. The other rows are then reported.
_MOSTLY_FITTING = 0.9
# Rows hold texts, not tokens, if more than this share has a space. Some tokens do, as in Vietnamese.
_MOST_SPACED_TOKENS = 0.4
_PROBABILITY_AFFIX = re.compile(
    r"(?i)^(?:(?:p|prob|probability|score)[_ :]|\w+\.(?=\S))|[_ ](?:prob|probability|score)$"
)


def examples_from(records: Records) -> Examples:
    """Choose the columns, and read them as tagged sentences or as texts with their labels as written."""
    if not records.columns or not len(records):
        raise InputError(f"{records.source} has no rows of data. Add some examples.")
    records = unpack_export(records)
    records = with_nested_columns(records)
    records = keep_annotated(records)
    records = with_types_grouped(records)
    if name := inline_column(records):
        choice = Choice(name, None, [name])
    else:
        choice = choose_columns(records, entity_columns(records))
    return replace(_interpret(records, choice), chosen=choice.by_option())


def _interpret(records: Records, choice: Choice) -> Examples:
    origin, columns = records.origin, records.columns
    inputs = {"text": columns[choice.text]}
    if choice.text_pair is not None:
        inputs["text_pair"] = columns[choice.text_pair]
    name, *others = choice.labels
    if others:
        return labelled_texts(inputs, _numbers_by_label(records, choice.labels), origin)
    if choice.text_pair is None and holds_entities(records, name):
        return tag_entities(records, choice)

    labels = _checked_lists(columns[name], origin)
    if choice.text_pair is None:
        if tagged := _as_tagged(records, choice, labels):
            return tagged
        if records.options.problem_type is None:
            if leaf_name(name) in ENTITY_NAMES:  # they are not classes, and this says what is wrong with them
                return tag_entities(records, choice)
            check_whole_texts_labelled(records, choice)

    if _are_numbers_by_place([label for label in labels if label is not None]):
        warn(f"{origin.source}: each list of 0 and 1, or of probabilities, was read as labels named by place, from 0.")
        labels = [label and _by_name(range(len(label)), label) for label in labels]
    if "id" in columns and ("Comments" in columns or len(columns) == 3):  # as Doccano's are
        unopened = unlikely_runs([label == [] for label in labels], anywhere=True)
        labels = [None if row in unopened else label for row, label in enumerate(labels)]
    return labelled_texts(inputs, _with_probabilities(records, choice, labels), origin)


def _checked_lists(column: Column, origin: Origin) -> Column:
    """The column with its lists parsed, none of which may be broken."""
    column = parse_column(column)
    if list in map(type, column):
        for row, value in enumerate(column):
            if isinstance(value, str) and value.lstrip().startswith("["):
                raise origin.error(row, f"{quote(value)} is not a whole list, as the others are. Fix it.")
    return column


def labelled_texts(inputs: Columns, written: Column, origin: Origin) -> Examples:
    """Examples with their labels as written, for `settle_labels`. Raises NoLabelsError if there are none at all."""
    columns = {name: origin.map(as_text, texts) for name, texts in inputs.items()}
    labels = origin.map(as_label, written)
    objects = [label for label in labels if isinstance(label, dict)]
    names = set().union(*objects)
    is_complete = bool(names) and set(map(len, objects)) == {len(names)}
    is_hard = all(number in (0, 1) for label in objects for number in label.values())

    def settled(label: Any) -> Any:
        """Probabilities, or the names of the labels that apply if all are 0 or 1."""
        if not isinstance(label, dict):
            return label
        label = _from_0_to_1(label)
        if is_complete and len(names) == 1:  # a question of yes or no
            [(name, probability)] = label.items()
            label = {name: probability, f"not_{name}": 1 - probability}
        return list(filter(label.get, label)) if is_hard else label

    labels = origin.map(settled, labels)
    if not any(labels) and not is_complete:
        raise NoLabelsError(f"{origin.source}: every row has no label. Give labelled data, or set --label-column.")
    if all(label in ("-1", "-1.0", ["-1"]) for label in labels):
        raise NoLabelsError(f"{origin.source}: every label is -1, which marks unlabelled rows. Give labelled data.")
    return Examples(columns | {"label": labels}, origin, label_per_column=is_complete)


def _from_0_to_1(label: dict[str, float]) -> dict[str, float]:
    """Probabilities, also from percentages and from logarithms."""
    least, most = min(label.values(), default=0), max(label.values(), default=0)
    if least >= 0 and most <= 1:
        return label
    if least >= 0 and math.isclose(sum(label.values()), 100, abs_tol=5):
        return {name: number / 100 for name, number in label.items()}
    if most <= 0:
        return {name: math.exp(number) for name, number in label.items()}
    raise ValueError(f"{quote(label)} are not probabilities. Give each label a number from 0 to 1.")


def _are_numbers_by_place(labels: Column) -> bool:
    """Whether each row has a number from 0 to 1 for every label, as transformers' models take them."""
    lengths = {len(label) if isinstance(label, list) else 0 for label in labels}
    return len(lengths) == 1 and min(lengths) > 1 and None not in map(as_share, chain.from_iterable(labels))


def _by_name(names: Any, numbers: Any) -> Object:
    return dict(zip(map(str, names), map(as_share, numbers), strict=True))


def _numbers_by_label(records: Records, names: list[str]) -> Column:
    """Each row's 0, 1 or probability for each label, from a column each. A row with NA among 0s and 1s has none."""
    rows = list(zip(*(records[name] for name in names), strict=True))
    are_probabilities = bool(probability_columns(records, names))
    labels = [_PROBABILITY_AFFIX.sub("", name) for name in names] if are_probabilities else names
    writes_zeros = 0 in map(as_share, chain.from_iterable(rows))
    is_zero = is_blank if writes_zeros or are_probabilities else is_absent  # a sheet may have only 1 and "-"

    def read(cells: Column) -> Object | None:
        for name, cell in zip(names, cells, strict=True):
            if as_share(cell) is None and not is_absent(cell):
                raise ValueError(
                    f"the label column {quote(name)} holds {quote(cell)}. Write 0, 1 or a probability, "
                    "or list the other columns in --label-column."
                )
        numbers = _by_name(labels, [0 if is_zero(cell) else cell for cell in cells])
        if None in numbers.values() or (writes_zeros and all(map(is_blank, cells))):
            return None
        if are_probabilities and any(map(is_blank, cells)) and abs(sum(numbers.values()) - 1) > 0.02:
            return None
        return numbers

    found = records.origin.map(read, rows)
    if writes_zeros and not are_probabilities:
        gaps = [row for row, cells in enumerate(rows) if found[row] and any(map(is_blank, cells))]
        records.origin.warn(gaps, "an empty cell in a label's column was read as 0.")
    return found


def _with_probabilities(records: Records, choice: Choice, labels: Column) -> Column:
    """The labels, or the probabilities that stand beside them. A label that isn't the likeliest was corrected."""
    columns, others = records.columns, choice.others(records)
    label_lists = columns[(named(columns, ["labels"]) or choice.labels)[0]]
    readings = (list(map(_paired, label_lists, columns[name])) for name in filter(PROBABILITY_NAME.search, others))
    beside = next(filter(any, readings), None)
    if beside is None:
        names = [name for name in others if _PROBABILITY_AFFIX.search(name) or name in labels]
        if not names or probability_columns(records, names) != names:
            return labels
        beside = _numbers_by_label(records, names)
    return [each if each and _agrees(label, each) else label for label, each in zip(labels, beside, strict=True)]


def _paired(names: Any, numbers: Any) -> dict[str, float] | None:
    """A row's probabilities. A list of them goes with a list of `names`, as in zero-shot output, or else by place."""
    if isinstance(numbers, list) and not any(map(is_nested, numbers)):
        if not isinstance(names, list) or len(names) != len(numbers):
            names = range(len(numbers))
        numbers = dict(zip(map(str, names), numbers, strict=True))
    return as_probabilities(numbers)


def _agrees(label: Any, probabilities: dict[str, float]) -> bool:
    if not isinstance(label, list):
        return probabilities.get(str(label)) == max(probabilities.values())
    likely = {name for name, probability in probabilities.items() if probability > 0.5}
    return set(map(str, label)) in (likely, set(probabilities))


def _as_tagged(records: Records, choice: Choice, labels: Column) -> Examples | None:
    """The rows as tagged sentences, if their labels are tags."""
    origin, texts = records.origin, records[choice.text]
    if is_nested(as_list(first_filled(labels))[0]):
        return None
    is_multi_label = records.options.problem_type == MULTI_LABEL
    if is_multi_label and not marks_spans(str(tag) for label in labels for tag in _items(label)):
        return None
    are_lists = list in map(type, labels)
    if are_lists:
        texts = _checked_lists(texts, origin)
    if (are_lists and list in map(type, texts)) or _fit_words(texts, labels):
        return _tagged_lists(texts, labels, origin)
    starts = [] if are_lists else _sentence_starts(records, choice)
    if not starts:
        return None
    return group_tokens(origin.map(as_string, texts), origin.map(as_string, labels), starts, origin)


def _items(value: Any) -> Column:
    if isinstance(value, str):
        return value.split()
    return value if isinstance(value, list) else []


def _fit_words(texts: Column, labels: Column) -> bool:
    """Whether the labels are tags, one for each word of their text."""
    rows = list(map(_items, labels[:SAMPLE_ROWS]))
    several = [tags for tags in rows if len(tags) > 1]
    all_tags = list(map(str, chain(*several)))
    if marks_spans(all_tags) or are_parts_of_speech(all_tags):
        return True
    fitting = sum(len(_items(text)) == len(tags) for text, tags in zip(texts, rows, strict=False))
    return fitting > _MOSTLY_FITTING * len(rows) and len(set(map(len, several))) > 1


def _tagged_lists(texts: Column, labels: Column, origin: Origin) -> Examples:
    all_tokens, all_tags = [], []
    starts, untagged = [], []
    rows: list[int] = []  # of each token
    for row, (tokens, tags) in enumerate(zip(map(_items, texts), map(_items, labels), strict=True)):
        if all(tag is None for tag in tags):
            untagged.append(row)
            continue
        if len(tokens) != len(tags):
            raise origin.error(row, f"{count(len(tokens), 'token')} but {count(len(tags), 'tag')}. Give one tag each.")
        starts.append(len(rows))
        rows += [row] * len(tokens)
        all_tokens += tokens
        all_tags += tags
    origin.skip(untagged, "no tags")
    origin = origin.select(rows)
    examples = group_tokens(origin.map(as_string, all_tokens), origin.map(as_string, all_tags), starts, origin)
    return replace(examples, token_lines=False)


def _sentence_starts(records: Records, choice: Choice) -> list[int]:
    """Where sentences start, if each row is one token."""
    texts = records.sample(choice.text)
    if share(lambda text: is_nested(text) or " " in str(text).strip(), texts) > _MOST_SPACED_TOKENS:
        return []
    tags = [str(label).strip() for label in records.sample(choice.labels[0])]
    are_spans = marks_spans(tags)
    are_tags = are_spans or are_parts_of_speech(tags)
    blocks = sum(row < SAMPLE_ROWS for row in records.starts)
    in_blocks = not records.named and are_sentences(list(zip(map(str, texts), tags, strict=True)), blocks)
    if not (are_tags or in_blocks or plain_name(choice.text) in TOKEN_NAMES):
        return []

    starts: set[int] = set()  # of several columns, since each document may number its sentences anew
    for name in _sentence_columns(records, choice.others(records), are_tags=are_tags):
        ids = ["" if value is None else str(value).strip() for value in records[name]]
        starts.update(starts_by_id(ids))
    if len(starts) >= len(records.starts):
        return sorted(starts)
    return list(records.starts) if are_spans or len(records.starts) > 1 else []


def _sentence_columns(records: Records, names: list[str], *, are_tags: bool) -> list[str]:
    """Those of these columns that may say which sentence a token is in."""
    usual = named(names, SENTENCE_ID_NAMES)
    if usual or len(records.starts) > 1:
        return usual
    if records.named and not are_tags:  # the rows may be words with classes
        return named(names, ["id"])
    likely = [name for name in names if _SENTENCE_KEY.fullmatch(plain_name(name))]
    first, cells = next(iter(records.columns.items()))
    if first in names and (not records.named or str(cells[0]).isdecimal()):
        likely.append(first)
    return likely
