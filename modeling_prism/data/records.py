"""From named columns to examples, whatever the file's format was."""

import re
from dataclasses import replace
from typing import Any

from ..core.errors import InputError
from ..files.messages import count, quote, warn
from .annotated_tables import keep_annotated
from .base import MULTI_LABEL, Examples, Origin, ReadOptions, Records
from .cells import APPLIES, are_shares, are_switches, as_label, as_string, as_switch, as_text, is_blank, parse_lists
from .choosing import Choice, choose_columns
from .columns import SAMPLE_ROWS, SENTENCE_ID_NAMES, TOKEN_NAMES, leaf_name, named, plain_name
from .labels import check_labelled
from .nested import with_nested_columns
from .offsets import tag_by_offsets
from .schemes import are_parts_of_speech, marks_spans
from .sentences import are_sentences, group_tokens, starts_by_id

_SENTENCE_KEY = re.compile(r"(?!tag|label|ner|pos(?!t)|word|token).*(id|idx|no|nr|number)")
# Labels are tags if this share of the rows has as many of them as words. The other rows are then reported.
_MOSTLY_FITTING = 0.9
# Rows hold texts, not tokens, if more than this share has a space. Some tokens do, as in Vietnamese.
_MOST_SPACED_TOKENS = 0.4
_ZERO_OR_ONE = "Write 0 or 1, or list the other columns in --label-column."


def examples_from(records: Records, options: ReadOptions) -> Examples:
    if not records.origin.numbers:
        raise InputError(f"{records.origin.source} has no rows of data. Add some examples.")
    records, options = keep_annotated(with_nested_columns(records, options), options)
    choice = choose_columns(records, options)
    records = _without_unannotated(records, choice.labels[0])
    _warn_of_rejected(records, choice)
    return replace(_interpret(records, choice, options), chosen=choice.by_option())


def _without_unannotated(records: Records, name: str) -> Records:
    """Less the rows that lack the whole object in which others have their spans, as Ground Truth leaves them."""
    holder, is_nested, _ = name.partition(".")
    if not is_nested or not _has_spans(records.columns[name]):
        return records
    columns = [column for path, column in records.columns.items() if path.startswith(f"{holder}.")]
    is_absent = [all(cell is None for cell in cells) for cells in zip(*columns, strict=True)]
    records.origin.skip([row for row, absent in enumerate(is_absent) if absent], f"no {quote(holder)}")
    return records.select([row for row, absent in enumerate(is_absent) if not absent])


def _has_spans(labels: list[Any]) -> bool:
    return any(isinstance(value, list) and value and isinstance(value[0], list | tuple | dict) for value in labels)


def _warn_of_rejected(records: Records, choice: Choice) -> None:
    """A table that was made from Prodigy's records has questions in it, whose label may be the wrong one."""
    if "answer" in records.columns and "answer" not in choice.labels:
        rows = [row for row, answer in enumerate(records.columns["answer"]) if answer in ("reject", "ignore")]
        records.origin.warn(
            rows,
            f"the label was kept in {count(len(rows), 'row')} whose answer is 'reject' or 'ignore'. "
            "If they are from Prodigy, give its own JSON Lines.",
        )


def _interpret(records: Records, choice: Choice, options: ReadOptions) -> Examples:
    origin = records.origin
    inputs = {"text": records.columns[choice.text]}
    if choice.text_pair is not None:
        inputs["text_pair"] = records.columns[choice.text_pair]
    if len(choice.labels) > 1:
        return labelled_texts(inputs, _switched_on(records, choice.labels), origin, label_per_column=True)

    labels = parse_lists(records.columns[choice.labels[0]], origin)
    if choice.text_pair is None:
        tagged = _as_tagged(records, choice, labels, options)
        if tagged is not None:
            return tagged
    if _are_multi_hot(labels):
        warn(f"{origin.source}: each list of 0 and 1 was read as the labels at whose places, from 0, it has a 1.")
        places = [hot and [place for place, value in enumerate(hot) if as_switch(value)] for hot in labels]
        return labelled_texts(inputs, places, origin, label_per_column=True)
    marked = _marked_labels(labels)
    if len(marked) == 1:  # a question of yes or no
        return labelled_texts(inputs, [_yes_or_no(marked[0], shares) for shares in labels], origin)
    return labelled_texts(inputs, labels, origin, label_per_column=bool(marked))


def labelled_texts(
    inputs: dict[str, list[Any]], labels: list[Any], origin: Origin, *, label_per_column: bool = False
) -> Examples:
    """Examples with their labels as written, for `settle_labels`."""
    columns: dict[str, list[Any]] = {}
    for name, texts in inputs.items():
        columns[name] = [as_text(text, origin, row) for row, text in enumerate(texts)]
    columns["label"] = [as_label(label, origin, row) for row, label in enumerate(labels)]
    examples = Examples(columns, origin, label_per_column=label_per_column)
    check_labelled(examples)
    return examples


def _switched_on(records: Records, names: list[str]) -> list[list[str] | None]:
    """For each row, the names of the columns that hold 1. A blank row has no labels yet, if others write their 0."""
    rows = list(zip(*(records.columns[name] for name in names), strict=True))
    writes_zeros = any(as_switch(value) is False for values in rows for value in values)
    labels: list[list[str] | None] = []
    with_gaps = []
    for row, values in enumerate(rows):
        cells = dict(zip(names, values, strict=True))
        for name, value in cells.items():
            if not are_switches([value]):
                raise records.origin.error(row, f"the label column {quote(name)} holds {quote(value)}. {_ZERO_OR_ONE}")
        if writes_zeros and all(map(is_blank, values)):
            labels.append(None)
        else:
            labels.append([name for name, value in cells.items() if as_switch(value)])
            if writes_zeros and any(map(is_blank, values)):
                with_gaps.append(row)
    records.origin.warn(with_gaps, "an empty cell in a label's column was read as 0.")
    return labels


def _marked_labels(labels: list[Any]) -> list[str]:
    """The labels, if every row gives a number from 0 to 1 for each of them."""
    rows = [value for value in labels if value is not None]
    if rows and all(are_shares(row) and row.keys() == rows[0].keys() and None not in row.values() for row in rows):
        return list(rows[0])
    return []


def _yes_or_no(label: str, shares: dict[str, float] | None) -> str | None:
    if shares is None:
        return None
    return label if shares[label] > APPLIES else f"not_{label}"


def _are_multi_hot(labels: list[Any]) -> bool:
    """Whether each row has a list with a 0 or a 1 for every label, as transformers' models take them."""
    lists = [value for value in labels if value is not None]
    if not all(isinstance(value, list) and are_switches(value) for value in lists):
        return False
    lengths = set(map(len, lists))
    return len(lengths) == 1 and min(lengths) > 1


def _as_tagged(records: Records, choice: Choice, labels: list[Any], options: ReadOptions) -> Examples | None:
    """The rows as tagged sentences, if their labels are spans or tags."""
    origin, texts = records.origin, records.columns[choice.text]
    lists = [value for value in labels if isinstance(value, list)]
    has_room_for_spans = bool(lists) and not any(lists) and leaf_name(choice.labels[0]) in ("spans", "entities")
    if _has_spans(lists) or has_room_for_spans:
        return tag_by_offsets(texts, labels, origin, options.token_pattern, reviewed=records.reviewed)

    if options.problem_type == MULTI_LABEL and not marks_spans(str(tag) for row in labels for tag in _items(row)):
        return None
    if lists:
        texts = parse_lists(texts, origin)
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
