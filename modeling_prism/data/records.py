"""From named columns to examples, whatever the file's format was."""

import math
import re
from dataclasses import replace
from typing import Any

from ..core.errors import InputError
from ..files.messages import count, quote, warn
from .base import MULTI_LABEL, SAMPLE_ROWS, Examples, NoLabelsError, Origin, ReadOptions, Records
from .cells import (
    as_label,
    as_number,
    as_probabilities,
    as_string,
    as_switch,
    as_text,
    first_filled,
    is_absent,
    is_binary,
    is_blank,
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
from .formats.annotation_tools import keep_annotated
from .json_values import with_nested_columns
from .schemes import are_parts_of_speech, marks_spans
from .sentences import are_sentences, group_tokens, starts_by_id
from .spans import unlikely_runs

_SENTENCE_KEY = re.compile(r"(?!tag|label|ner|pos(?!t)|word|token).*(id|idx|no|nr|number)")
# Labels are tags if this share of the rows has as many of them as words. The other rows are then reported.
_MOSTLY_FITTING = 0.9
# Rows hold texts, not tokens, if more than this share has a space. Some tokens do, as in Vietnamese.
_MOST_SPACED_TOKENS = 0.4
_PROBABILITY_AFFIX = re.compile(
    r"(?i)^(?:(?:p|prob|probability|score)[_ :]|\w+\.(?=\S))|[_ ](?:prob|probability|score)$"
)


def examples_from(records: Records, options: ReadOptions) -> Examples:
    """Choose the columns, and read them as tagged sentences or as texts with their labels as written."""
    if not records.origin.numbers:
        raise InputError(f"{records.origin.source} has no rows of data. Add some examples.")
    records, options = keep_annotated(with_nested_columns(records, options), options)
    records, options = with_types_grouped(records, options)
    if (name := inline_column(records, options)) is not None:
        choice = Choice(name, None, [name])
    else:
        choice = choose_columns(records, options, entity_columns(records))
    if "answer" in records.columns and "answer" not in choice.labels:
        rejected = [row for row, answer in enumerate(records.columns["answer"]) if answer in ("reject", "ignore")]
        records.origin.warn(
            rejected,
            f"the label was kept in {count(len(rejected), 'row')} whose answer is 'reject' or 'ignore'. "
            "If they are from Prodigy, give its own JSON Lines.",
        )
    return replace(_interpret(records, choice, options), chosen=choice.by_option())


def _interpret(records: Records, choice: Choice, options: ReadOptions) -> Examples:
    origin = records.origin
    inputs = {"text": records.columns[choice.text]}
    if choice.text_pair is not None:
        inputs["text_pair"] = records.columns[choice.text_pair]
    if len(choice.labels) > 1 and probability_columns(records, choice.labels) == choice.labels:
        return labelled_texts(inputs, _probabilities_in(records, choice.labels), origin)
    if len(choice.labels) > 1:
        return labelled_texts(inputs, _switched_on(records, choice.labels), origin, label_per_column=True)
    if choice.text_pair is None and holds_entities(records, choice):
        return tag_entities(records, choice, options)

    labels = _checked_lists(records.columns[choice.labels[0]], origin)
    if choice.text_pair is None and (tagged := _as_tagged(records, choice, labels, options)) is not None:
        return tagged
    if choice.text_pair is None and options.problem_type is None and leaf_name(choice.labels[0]) in ENTITY_NAMES:
        return tag_entities(records, choice, options)  # which says what is wrong with them: they are not classes
    if choice.text_pair is None and options.problem_type is None:
        check_whole_texts_labelled(records, choice)
    lists = [value for value in labels if value is not None]
    if all(isinstance(value, list) for value in lists) and len(set(map(len, lists))) == 1 and len(lists[0]) > 1:
        if all(map(is_binary, lists)):  # as transformers' models take them
            warn(f"{origin.source}: each list of 0 and 1 was read as the labels at whose places, from 0, it has a 1.")
            places = [hot and [place for place, value in enumerate(hot) if as_switch(value)] for hot in labels]
            return labelled_texts(inputs, places, origin, label_per_column=True)
        if any(isinstance(number, float) and 0 < number < 1 for number in lists[0]):
            labels = [numbers and {str(place): number for place, number in enumerate(numbers)} for numbers in labels]
    if "id" in records.columns and ("Comments" in records.columns or len(records.columns) == 3):  # as Doccano's are
        unopened = unlikely_runs([label == [] for label in labels], anywhere=True)
        labels = [None if row in unopened else label for row, label in enumerate(labels)]
    return labelled_texts(inputs, _with_probabilities(records, choice, labels), origin)


def _checked_lists(column: list[Any], origin: Origin) -> list[Any]:
    """The column with its lists parsed, none of which may be broken."""
    column = parse_column(column)
    if any(isinstance(value, list) for value in column):
        for row, value in enumerate(column):
            if isinstance(value, str) and value.lstrip().startswith("["):
                raise origin.error(row, f"{quote(value)} is not a whole list, as the others are. Fix it.")
    return column


def labelled_texts(
    inputs: dict[str, list[Any]], written: list[Any], origin: Origin, *, label_per_column: bool = False
) -> Examples:
    """Examples with their labels as written, for `settle_labels`. Raises NoLabelsError if there are none at all."""
    columns: dict[str, list[Any]] = {}
    for name, texts in inputs.items():
        columns[name] = [as_text(text, origin, row) for row, text in enumerate(texts)]
    labels: list[Any] = [as_label(label, origin, row) for row, label in enumerate(written)]

    objects = [label for label in labels if isinstance(label, dict)]
    if objects:
        names = {name for label in objects for name in label}
        is_complete = bool(names) and all(len(label) == len(names) for label in objects)
        is_hard = all(number in (0, 1) for label in objects for number in label.values())
        for row, label in enumerate(labels):
            if not isinstance(label, dict):
                continue
            label = _as_probabilities(label, origin, row)
            if len(names) == 1 and is_complete:  # a question of yes or no
                ((name, probability),) = label.items()
                label = {name: probability, f"not_{name}": 1 - probability}
            labels[row] = [name for name in label if label[name]] if is_hard else label
        label_per_column = is_complete

    if not any(labels) and not (label_per_column and [] in labels):
        raise NoLabelsError(f"{origin.source}: every row has no label. Give labelled data, or set --label-column.")
    if all(label in ("-1", "-1.0", ["-1"]) for label in labels):
        raise NoLabelsError(f"{origin.source}: every label is -1, which marks unlabelled rows. Give labelled data.")
    return Examples(columns | {"label": labels}, origin, label_per_column=label_per_column)


def _as_probabilities(numbers: dict[str, float], origin: Origin, row: int) -> dict[str, float]:
    """Numbers from 0 to 1, also from percentages and from logarithms."""
    if all(0 <= number <= 1 for number in numbers.values()):
        return numbers
    if min(numbers.values()) >= 0 and math.isclose(sum(numbers.values()), 100, abs_tol=5):
        return {name: number / 100 for name, number in numbers.items()}
    if max(numbers.values()) <= 0:
        return {name: math.exp(number) for name, number in numbers.items()}
    raise origin.error(row, f"{quote(numbers)} are not probabilities. Give each label a number from 0 to 1.")


def _probabilities_in(records: Records, names: list[str]) -> list[dict[str, float] | None]:
    """Each row's probabilities, from a column for each label. A row with a gap has none, unless the rest sum to 1."""
    rows: list[dict[str, float] | None] = []
    for row in range(len(records.origin.numbers)):
        numbers = {}
        for name in names:
            cell = records.columns[name][row]
            if (number := as_number(str(cell).strip())) is not None:
                numbers[_PROBABILITY_AFFIX.sub("", name)] = number
            elif not is_absent(cell):
                raise records.origin.error(row, f"{quote(cell)} is not a probability. Write a number from 0 to 1.")
        rows.append(
            numbers if len(numbers) == len(names) or math.isclose(sum(numbers.values()), 1, abs_tol=0.02) else None
        )
    return rows


def _with_probabilities(records: Records, choice: Choice, labels: list[Any]) -> list[Any]:
    """The labels, or the probabilities that stand beside them. A label that isn't the likeliest was corrected."""
    columns = records.columns
    others = [name for name in columns if name not in (choice.text, choice.text_pair, *choice.labels)]
    label_lists = columns[(named(columns, ["labels"]) or choice.labels)[0]]
    readings = (list(map(_paired, label_lists, columns[name])) for name in others if PROBABILITY_NAME.search(name))
    beside = next(filter(any, readings), None)
    if beside is None:
        classes = {label for label in labels if isinstance(label, str)}
        names = [name for name in others if name in classes or _PROBABILITY_AFFIX.search(name)]
        if not names or probability_columns(records, names) != names:
            return labels
        beside = _probabilities_in(records, names)

    def agrees(label: Any, probabilities: dict[str, float]) -> bool:
        if isinstance(label, list):
            return set(map(str, label)) in (set(probabilities), {name for name, p in probabilities.items() if p > 0.5})
        return probabilities.get(str(label)) == max(probabilities.values())

    return [each if each and agrees(label, each) else label for label, each in zip(labels, beside, strict=True)]


def _paired(names: Any, numbers: Any) -> dict[str, float] | None:
    """A row's probabilities. A list of them goes with a list of `names`, as in zero-shot output, or else by place."""
    if not isinstance(numbers, list) or not all(isinstance(number, int | float) for number in numbers):
        return as_probabilities(numbers)
    names = names if isinstance(names, list) and len(names) == len(numbers) else range(len(numbers))
    return as_probabilities(dict(zip(map(str, names), numbers, strict=True)))


def _switched_on(records: Records, names: list[str]) -> list[list[str] | None]:
    """For each row, the names of the columns that hold 1. A blank row has no labels yet, if others write their 0."""
    rows = list(zip(*(records.columns[name] for name in names), strict=True))
    writes_zeros = any(as_switch(value) is False for values in rows for value in values)
    labels: list[list[str] | None] = []
    with_gaps = []
    for row, values in enumerate(rows):
        cells = dict(zip(names, values, strict=True))
        for name, value in cells.items():
            if not is_binary([value]):
                remedy = "Write 0 or 1, or list the other columns in --label-column."
                raise records.origin.error(row, f"the label column {quote(name)} holds {quote(value)}. {remedy}")
        if writes_zeros and all(map(is_blank, values)):
            labels.append(None)
        else:
            labels.append([name for name, value in cells.items() if as_switch(value)])
            if writes_zeros and any(map(is_blank, values)):
                with_gaps.append(row)
    records.origin.warn(with_gaps, "an empty cell in a label's column was read as 0.")
    return labels


def _as_tagged(records: Records, choice: Choice, labels: list[Any], options: ReadOptions) -> Examples | None:
    """The rows as tagged sentences, if their labels are tags."""
    origin, texts = records.origin, records.columns[choice.text]
    first = first_filled(labels)
    if isinstance(first, dict) or (isinstance(first, list) and isinstance(first[0], dict | list)):
        return None
    if options.problem_type == MULTI_LABEL and not marks_spans(str(tag) for row in labels for tag in _items(row)):
        return None
    if any(isinstance(value, list) for value in labels):
        texts = _checked_lists(texts, origin)
        if any(isinstance(value, list) for value in texts) or _fit_words(texts, labels):
            return _tagged_lists(texts, labels, origin)
        return None
    if _fit_words(texts, labels):
        return _tagged_lists(texts, labels, origin)

    starts = _sentence_starts(records, choice)
    if starts is None:
        return None
    tokens = [as_string(text, origin, row) for row, text in enumerate(texts)]
    tags = [as_string(tag, origin, row).strip() for row, tag in enumerate(labels)]
    return group_tokens(tokens, tags, starts, origin)


def _items(value: Any) -> list[Any]:
    if isinstance(value, str):
        return value.split()
    return value if isinstance(value, list) else []


def _fit_words(texts: list[Any], labels: list[Any]) -> bool:
    """Whether the labels are tags, one for each word of their text."""
    rows = [(_items(text), _items(label)) for text, label in zip(texts[:SAMPLE_ROWS], labels, strict=False)]
    several = [tags for _, tags in rows if len(tags) > 1]
    if not several:
        return False
    all_tags = [str(tag) for tags in several for tag in tags]
    if marks_spans(all_tags) or are_parts_of_speech(all_tags):
        return True
    fitting = sum(len(words) == len(tags) for words, tags in rows)
    return fitting > _MOSTLY_FITTING * len(rows) and len(set(map(len, several))) > 1


def _tagged_lists(texts: list[Any], labels: list[Any], origin: Origin) -> Examples:
    all_tokens: list[str] = []
    all_tags: list[str] = []
    starts, rows, untagged = [], [], []
    for row, (tokens, tags) in enumerate(zip(map(_items, texts), map(_items, labels), strict=True)):
        if all(tag is None for tag in tags):
            untagged.append(row)
            continue
        if len(tokens) != len(tags):
            raise origin.error(row, f"{count(len(tokens), 'token')} but {count(len(tags), 'tag')}. Give one tag each.")
        starts.append(len(all_tokens))
        all_tokens += [as_string(token, origin, row) for token in tokens]
        all_tags += [as_string(tag, origin, row).strip() for tag in tags]
        rows += [row] * len(tokens)
    origin.skip(untagged, "no tags")
    return replace(group_tokens(all_tokens, all_tags, starts, origin.select(rows)), token_lines=False)


def _sentence_starts(records: Records, choice: Choice) -> list[int] | None:
    """Where sentences start, if each row is one token."""
    texts = records.columns[choice.text][:SAMPLE_ROWS]
    spaced = sum(isinstance(text, list) or " " in str(text).strip() for text in texts)
    if spaced > _MOST_SPACED_TOKENS * len(texts):
        return None
    tokens = [str(text).strip() for text in texts]
    tags = [str(label).strip() for label in records.columns[choice.labels[0]][:SAMPLE_ROWS]]

    are_spans = marks_spans(tags)
    are_tags = are_spans or are_parts_of_speech(tags)
    blocks = 1 + sum(row < len(texts) for row in records.breaks)
    in_blocks = not records.named and are_sentences([tokens, tags], blocks)
    if not (are_tags or in_blocks or plain_name(choice.text) in TOKEN_NAMES):
        return None

    starts: set[int] = set()  # of several columns, since each document may number its sentences anew
    for name in _sentence_columns(records, choice, are_tags=are_tags):
        found = starts_by_id(["" if value is None else str(value).strip() for value in records.columns[name]])
        if len(found) < len(records.origin.numbers):
            starts.update(found)
    if len(starts) > len(records.breaks):
        return sorted(starts)
    return [0, *records.breaks] if are_spans or records.breaks else None


def _sentence_columns(records: Records, choice: Choice, *, are_tags: bool) -> list[str]:
    """The columns that may say which sentence a token is in."""
    others = [name for name in records.columns if name not in (choice.text, *choice.labels)]
    usual = named(others, SENTENCE_ID_NAMES)
    if usual or records.breaks:
        return usual
    if records.named and not are_tags:  # the rows may be words with classes
        return named(others, ["id"])
    likely = [name for name in others if _SENTENCE_KEY.fullmatch(plain_name(name))]
    first = next(iter(records.columns))
    if first in others and (not records.named or str(records.columns[first][0]).isdecimal()):
        likely.append(first)
    return likely
