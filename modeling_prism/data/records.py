"""From named columns to examples, whatever the file's format was."""

import ast
import json
import math
import re
import unicodedata
import warnings
from collections import Counter
from dataclasses import replace
from itertools import chain
from typing import Any

from ..core.errors import InputError
from .columns import SENTENCE_ID_NAMES, TOKEN_NAMES, choose_columns, named, plain_name
from .examples import Examples, NoLabelsError, Options, Origin, Records, count, listing, quote, warn
from .offsets import tag_by_offsets
from .schemes import are_parts_of_speech, marks_spans
from .sentences import are_sentences, group_tokens, starts_by_id

_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d++""")
_FLAT_LIST = re.compile(rf"\[\s*+(?:(?:{_ITEM.pattern})[\s,]*+)*+\]")
_NUMPY_SCALAR = re.compile(rf"np\.\w++\(({_ITEM.pattern})\)")
_SENTENCE_KEY = re.compile(r"(?!tag|label|ner|pos(?!t)|word|token).*(id|idx|no|nr|number)")
_WHOLE_NUMBER = re.compile(r"(-?\d+)(?:\.0+)?")
_MULTI_LABEL = "multi-label data is not supported. Keep one label a row, or train a model for each label."


def examples_from(records: Records, options: Options) -> Examples:
    if not records.origin.numbers:
        raise InputError(f"{records.origin.source} has no rows of data. Add some examples.")
    chosen = choose_columns(records, options)
    return replace(_interpret(records, chosen, options), chosen=chosen)


def _interpret(records: Records, chosen: dict[str, str], options: Options) -> Examples:
    origin, label_name = records.origin, chosen["label_column"]
    texts, labels = records.columns[chosen["text_column"]], _parse_lists(records.columns[label_name], origin)
    if "text_pair_column" in chosen:
        pairs = records.columns[chosen["text_pair_column"]]
        return labelled_texts({"text": texts, "text_pair": pairs}, labels, origin, label_name)

    lists = [value for value in labels if isinstance(value, list)]
    if any(value and isinstance(value[0], list | tuple | dict) for value in lists) or (
        plain_name(label_name) in ("spans", "entities") and not any(lists) and lists
    ):
        return tag_by_offsets(texts, labels, origin, options.token_pattern)
    if lists:
        texts = _parse_lists(texts, origin)
        if any(isinstance(value, list) for value in texts) or _fit_words(texts, labels):
            return _tagged_lists(texts, labels, origin)
    elif _fit_words(texts, labels):
        return _tagged_lists(texts, labels, origin)
    elif (starts := _sentence_starts(records, chosen)) is not None:
        tags = [_string(tag, origin, row).strip() for row, tag in enumerate(labels)]
        return group_tokens([_string(text, origin, row) for row, text in enumerate(texts)], tags, starts, origin)
    return labelled_texts({"text": texts}, labels, origin, label_name)


def _parse_lists(values: list[Any], origin: Origin) -> list[Any]:
    """Lists that a table holds as strings, in JSON or as Python or NumPy print them. Other columns are unchanged."""
    if not all(value in (None, "") or (isinstance(value, str) and value.lstrip()[:1] == "[") for value in values):
        return values
    parsed = [_parse_list(value.strip()) if value else None for value in values]
    failed = [row for row, value in enumerate(values) if value and parsed[row] is None]
    if len(failed) == sum(map(bool, values)):
        return values
    if failed:
        raise origin.error(failed[0], f"{quote(values[failed[0]])} is not a whole list, as the others are. Mend it.")
    return parsed


def _parse_list(written: str) -> list[Any] | None:
    try:
        return json.loads(written)
    except (ValueError, RecursionError):
        if written.startswith("[np."):  # NumPy 2 prints a list's items as np.str_('a')
            written = _NUMPY_SCALAR.sub(r"\1", written)
        if _FLAT_LIST.fullmatch(written):  # NumPy leaves out the commas, and Python would then join the strings
            written = f"[{','.join(_ITEM.findall(written))}]"
    try:
        with warnings.catch_warnings(action="ignore"):
            value = ast.literal_eval(written)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None
    return value if isinstance(value, list) else None


def _items(value: Any) -> list[Any]:
    return value.split() if isinstance(value, str) else value if isinstance(value, list) else []


def _fit_words(texts: list[Any], labels: list[Any]) -> bool:
    """Whether the labels are tags, one for each word of their text."""
    rows = [(_items(text), _items(label)) for text, label in zip(texts[:500], labels, strict=False)]
    several = [(words, tags) for words, tags in rows if len(tags) > 1]
    if not several:
        return False
    all_tags = [str(tag) for _, tags in several for tag in tags]
    if marks_spans(all_tags) or are_parts_of_speech(all_tags):
        return True
    fitting = sum(len(words) == len(tags) for words, tags in rows)
    return fitting > 0.9 * len(rows) and len({len(tags) for _, tags in several}) > 1


def _tagged_lists(texts: list[Any], labels: list[Any], origin: Origin) -> Examples:
    all_tokens: list[str] = []
    all_tags: list[str] = []
    starts, rows, untagged = [], [], []
    for row, (tokens, tags) in enumerate(zip(map(_items, texts), map(_items, labels), strict=True)):
        if not tags or all(tag is None for tag in tags):
            untagged.append(row)
            continue
        if len(tokens) != len(tags):
            raise origin.error(row, f"{count(len(tokens), 'token')} but {count(len(tags), 'tag')}. Give one tag each.")
        starts.append(len(all_tokens))
        all_tokens += [token if type(token) is str else _string(token, origin, row) for token in tokens]
        all_tags += [(tag if type(tag) is str else _string(tag, origin, row)).strip() for tag in tags]
        rows += [row] * len(tokens)
    _skip_unlabelled(untagged, origin, "no tags")
    return replace(group_tokens(all_tokens, all_tags, starts, origin.select(rows)), token_lines=False)


def _sentence_starts(records: Records, chosen: dict[str, str]) -> list[int] | None:
    """Where sentences start, if each row is one token."""
    texts, labels = (records.columns[chosen[option]][:2000] for option in ("text_column", "label_column"))
    if sum(isinstance(text, list) or " " in str(text).strip() for text in texts) > 0.4 * len(texts):
        return None
    by_name = plain_name(chosen["text_column"]) in TOKEN_NAMES
    cells = [[str(value).strip() for value in column] for column in (texts, labels)]
    spans = marks_spans(cells[1])
    blocks = 1 + sum(row < len(texts) for row in records.breaks)
    by_token = by_name or are_parts_of_speech(cells[1]) or (not records.named and are_sentences(cells, blocks))
    others = [name for name in records.columns if name not in chosen.values()]
    if by_token or spans:
        likely = [name for name in others if _SENTENCE_KEY.fullmatch(plain_name(name))]
        first = next(iter(records.columns))
        if first in others and (not records.named or str(records.columns[first][0]).isdecimal()):
            likely.append(first)
        if records.named and not spans and not are_parts_of_speech(cells[1]):  # they may be words with classes
            likely = named(others, ["id"])
        starts: set[int] = set()  # of several columns, since each document may number its sentences anew
        for name in named(others, SENTENCE_ID_NAMES) or ([] if records.breaks else likely):
            found = starts_by_id(["" if value is None else str(value).strip() for value in records.columns[name]])
            if len(found) < len(records.origin.numbers):
                starts.update(found)
        if len(starts) > len(records.breaks):
            return sorted(starts)
    return [0, *records.breaks] if spans or (by_token and records.breaks) else None


def _string(value: Any, origin: Origin, row: int) -> str:
    if isinstance(value, str):
        return value
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, list | tuple | dict | bytes):
        raise origin.error(row, f"{quote(value)} stands where a string should. Check --text-column and --label-column.")
    if isinstance(value, bool):
        return str(value).lower()
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _text(value: Any, origin: Origin, row: int) -> str:
    if isinstance(value, list):
        return " ".join(_string(token, origin, row) for token in value)
    return _string(value, origin, row).strip()


def _label(value: Any, origin: Origin, row: int) -> str:
    if isinstance(value, str) and value.startswith('{"choices":'):  # Label Studio's CSV, for several choices
        value = (_parse_list(f"[{value}]") or [value])[0]
    if isinstance(value, dict) and "choices" in value:
        value = value["choices"]
    if isinstance(value, dict) and all(isinstance(share, int | float) for share in value.values()):
        value = [name for name, share in value.items() if share > 0.5]  # spaCy's `cats`
    if isinstance(value, list):
        if len(value) > 1:
            raise origin.error(row, f"{len(value)} labels on one row ({listing(value, 4)}); {_MULTI_LABEL}")
        value = value[0] if value else None
    return _string(value, origin, row).strip()


def labelled_texts(texts: dict[str, list[Any]], values: list[Any], origin: Origin, label_name: str = "") -> Examples:
    """Examples for classification, less the rows without a label."""
    labels = [_label(value, origin, row) for row, value in enumerate(values)]
    distinct = set(labels) - {""}
    if all(numbers := [_WHOLE_NUMBER.fullmatch(label) for label in distinct]):  # pandas writes 1.0 beside a gap
        whole = {number[0]: number[1] for number in numbers if number}
        labels = [whole.get(label, "") for label in labels]
    if set(labels) == {"-1"}:
        raise NoLabelsError(f"{origin.source}: every label is -1, which marks unlabelled rows. Give labelled data.")
    no_gold = "-" if plain_name(label_name) == "goldlabel" or "entailment" in distinct else ""
    skipped = [row for row, label in enumerate(labels) if label in ("", no_gold)]
    _skip_unlabelled(skipped, origin, "no gold label ('-')" if no_gold in distinct else "no label")

    kept = [row for row, label in enumerate(labels) if label not in ("", no_gold)]
    columns = {name: [_text(column[row], origin, row) for row in kept] for name, column in texts.items()}
    if not all(map(any, columns.values())):
        raise InputError(f"{origin.source}: every text is empty. Check --text-column.")
    origin = origin.select(kept)
    empty = sorted(set(chain(*([row for row, text in enumerate(column) if not text] for column in columns.values()))))
    origin.warn(empty, f"no text in {count(len(empty), 'labelled row')}, kept as empty.")
    columns["label"] = [labels[row] for row in kept]
    _check_labels(columns["label"], origin)
    return Examples(columns, origin)


def _skip_unlabelled(rows: list[int], origin: Origin, lack: str) -> None:
    if len(rows) == len(origin.numbers):
        raise NoLabelsError(f"{origin.source}: every row has {lack}. Give labelled data, or set --label-column.")
    origin.warn(rows, f"{count(len(rows), 'row')} with {lack} {'was' if len(rows) == 1 else 'were'} skipped.")


def _check_labels(labels: list[str], origin: Origin) -> None:
    counts = Counter(labels)
    if len(counts) > max(50, len(labels) / 2):
        warn(
            f"{origin.source} has {len(counts):,} different labels in {len(labels):,} rows, such as "
            f"{listing(labels[:3])}. Each is a class of its own. If these are scores or texts, set --label-column."
        )
        return
    if sum(map(bool, map(_WHOLE_NUMBER.fullmatch, counts))) > 1:
        odd = [row for row, label in enumerate(labels) if not _WHOLE_NUMBER.fullmatch(label)]
        if 0 < 5 * len(odd) < len(labels):
            origin.warn(odd, f"the label {quote(labels[odd[0]])} is a class of its own, though the others are numbers.")
    if {"-1", "0", "2"} <= counts.keys() and "-2" not in counts:
        rows = [row for row, label in enumerate(labels) if label == "-1"]
        origin.warn(rows, "the label -1 is a class of its own. If it marks rows without a label, remove them.")
    spellings: dict[str, str] = {}
    twins = {}
    for label, _ in counts.most_common():
        parts = {part.strip() for part in re.split(r"[,;|#]", label)}
        known = sum(part in counts for part in parts)  # "Arts, Culture" may be one class beside "Arts"
        if len(parts) > 1 and "" not in parts and (known == len(parts) or (known and " " not in label)):
            message = f"{len(parts)} labels on one row ({quote(label)}); {_MULTI_LABEL}"
            raise origin.error(labels.index(label), message)
        usual = spellings.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip("."), label)
        if usual != label:
            twins[label] = usual
    if rows := [row for row, label in enumerate(labels) if label in twins]:
        both = f"{quote(twins[labels[rows[0]]])} and {quote(labels[rows[0]])}"
        origin.warn(rows, f"the labels {both} were read as separate classes. If they are one, spell them alike.")
