"""Choosing the columns of tokens and of tags, in formats that have a row for each token."""

import re
from collections import Counter
from collections.abc import Sequence

from ..core.errors import InputError
from ..files.messages import warn
from .base import ReadOptions
from .columns import SAMPLE_ROWS, TEXT_NAMES, TOKEN_NAMES, asked_token_columns, named, named_labels
from .schemes import are_chunks, are_parts_of_speech, marks_spans
from .sentences import starts_by_id

_NUMBERING = re.compile(r"\d+(?:-\d+(?:\.\d+)?)?")  # "7", or a sentence and a token, or two offsets: "2-7"


def choose_token_columns(
    source: str, columns: dict[str, list[str]], starts: Sequence[int], options: ReadOptions
) -> dict[str, str]:
    """The columns that were asked for or have the usual names. Else the tokens are in the first column of words."""
    chosen = asked_token_columns(source, list(columns), options)
    found = named((name for name in columns if name not in chosen.values()), TOKEN_NAMES + TEXT_NAMES)
    if found:
        chosen.setdefault("text_column", found[0])
    if "label_column" not in chosen:
        free = {name: column for name, column in columns.items() if name not in chosen.values()}
        chosen["label_column"] = named_labels(source, free) or _tag_column(source, free)
    if "text_column" not in chosen:
        others = [name for name in columns if name not in chosen.values()]
        if not others:
            raise InputError(f"{source} has no column left for the tokens. Check --label-column.")
        chosen["text_column"] = next((name for name in others if not _is_index(columns[name], starts)), others[-1])
    return chosen


def _tag_column(source: str, columns: dict[str, list[str]]) -> str:
    """The fullest column of span tags but for chunks, since others hold nested spans. Else the last that is filled."""
    counts = {name: Counter(map(str.strip, column)) for name, column in columns.items()}
    spans = [name for name in columns if set(counts[name]) == {"O"} or marks_spans(counts[name])]
    spans = [name for name in spans if not are_chunks(counts[name])] or spans
    filled = [name for name in columns if not set(counts[name]) <= {"_", "-", ""}]
    if spans:
        chosen = min(reversed(spans), key=lambda name: counts[name]["O"])
        others = [name for name in spans if name != chosen and set(counts[name]) != {"O"}]
    else:
        *earlier, chosen = filled if len(filled) > 1 else columns
        others = [name for name in earlier if are_parts_of_speech(counts[name])]
    if others:
        passed_over = " or ".join(others)
        warn(f"{source}: the tags were read from column {chosen}, not {passed_over}. To choose, set --label-column.")
    return chosen


def _is_index(column: list[str], starts: Sequence[int]) -> bool:
    """Whether a column numbers the tokens, or names their sentence."""
    if all(map(_NUMBERING.fullmatch, column)):
        return True
    has_sentences = len(starts) > 1 and len(column) > 2 * len(starts)
    # In a column of words nearly every row is a new id, and listing them all would take many times the file's size.
    return has_sentences and set(starts_by_id(column[:SAMPLE_ROWS])) <= set(starts[:SAMPLE_ROWS])
