"""A tokenizer's vocabulary and its splitters, and the two files that hold them. Needs no torch."""

import json
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

from tokenizers import Tokenizer, models

from .checksums import check_saved
from .errors import InputError, check_format_version
from .tables import PIECES_FILE
from .words import (
    PAD,
    UNK,
    UNK_ID,
    Splitter,
    lowest_format_version,
    splitter_from_dict,
    splitter_to_dict,
    valid_unicode,
)

FORMAT_VERSION = 2  # the newest pieces' file that this release reads


def whole_word_backend(words: Iterable[str]) -> Tokenizer:
    """WordPiece with a continuation mark that no entry has. With WordLevel, `pipeline()` glues neighbours together."""
    listed = list(dict.fromkeys(chain((PAD, UNK), map(valid_unicode, words))))
    mark = "##"
    while any(word.startswith(mark) for word in listed):
        mark += "\0"
    vocabulary = dict(zip(listed, range(len(listed)), strict=True))
    longest = max(map(len, listed))
    return Tokenizer(
        models.WordPiece(
            vocabulary, unk_token=listed[UNK_ID], continuing_subword_prefix=mark, max_input_chars_per_word=longest
        )
    )


def read_tokenizer_files(words: str | None, pieces: str | None, source: object) -> tuple[Tokenizer, list[Splitter]]:
    if words is None or pieces is None:
        raise InputError(
            f"{source or 'This tokenizer'} lacks tokenizer.json or {PIECES_FILE}. Save the tokenizer beside its model "
            "with `tokenizer.save_pretrained`, or build one with `PrismTokenizer.from_facets`."
        )
    try:
        saved = json.loads(Path(pieces).read_bytes())
        check_format_version(f"The tokenizer in {source}", saved.get("format_version"), FORMAT_VERSION)
        check_saved(Path(words).parent, [Path(words).name, Path(pieces).name])
        return Tokenizer.from_file(words), [splitter_from_dict(each) for each in saved["pieces"]]
    except InputError:
        raise
    except Exception as error:  # tokenizers raises a bare Exception
        raise InputError(f"The tokenizer in {source} is damaged ({error}). Download or save it again.") from error


def write_tokenizer_files(words: Path, pieces: Path, backend: Tokenizer, splitters: Sequence[Splitter]) -> None:
    words.write_text(backend.to_str(), encoding="utf-8")
    saved = {"format_version": lowest_format_version(splitters), "pieces": list(map(splitter_to_dict, splitters))}
    pieces.write_text(json.dumps(saved, ensure_ascii=False, separators=(",", ":")), encoding="utf-8")
