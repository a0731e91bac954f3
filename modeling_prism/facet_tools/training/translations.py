"""Reading sentences with their translations."""

import os
import re
from collections.abc import Sequence

from ...core.errors import InputError
from ...files.hub import local_path
from ..word_lists import StrPath, read_lines
from .settings import Settings

_ALIGNMENT = re.compile(r"\s*(\d+-\d+\s*)*")


def read_translations(source: StrPath, corpus: Sequence[StrPath], settings: Settings) -> list[tuple[str, str]]:
    """Pairs of sentences, in either order of their languages, from one of three layouts.

    A line holds a sentence, a tab and its translation. Or three lines hold the two and an alignment of their words, as
    in NLTK's comtrans. Or the file translates the corpus, line by line.
    """
    lines = read_lines(source, settings.encoding, "--encoding")
    third_lines = lines[2::3]
    if any(map(str.strip, third_lines)) and all(map(_ALIGNMENT.fullmatch, third_lines)):
        pairs = list(zip(lines[::3], lines[1::3], strict=False))
    elif 2 * sum("\t" in line for line in lines) > sum(bool(line.strip()) for line in lines):
        pairs = [_pair(line, f"{source}, line {number}") for number, line in enumerate(lines, 1) if line.strip()]
    else:
        files = [each for each in corpus if local_path(each).is_file()]
        originals = [line for each in files for line in read_lines(each, settings.encoding, "--encoding")]
        if len(_without_empty_end(originals)) != len(_without_empty_end(lines)):
            raise InputError(
                f"{os.fspath(source)} has {len(lines):,} lines and the corpus's files have {len(originals):,}, so it "
                "does not translate them line by line. Fix that, or write a sentence, a tab and its translation on "
                "each line."
            )
        pairs = list(zip(originals, lines, strict=False))
    return [(first, second) for first, second in pairs if first.strip() and second.strip()]


def _pair(line: str, place: str) -> tuple[str, str]:
    """Later columns, such as Tatoeba's credits, are left out."""
    first, *others = line.split("\t")
    if not others:
        raise InputError(f"{place} has no tab. Write a sentence, a tab and its translation.")
    return first, others[0]


def _without_empty_end(lines: list[str]) -> list[str]:
    end = len(lines)
    while end and not lines[end - 1].strip():
        end -= 1
    return lines[:end]
