"""What the readers of vector files share: their options, their limits and the collecting of rows."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, BinaryIO

import numpy as np

from ..core.errors import InputError
from ..files.messages import count, quote

MAX_WIDTH = 65_536
MAX_WORD_BYTES = 65_536
_BATCH_VALUES, _MOST_BATCH_ROWS = 1 << 17, 4096
_BROKEN_WORDS_BEFORE_JUDGING = 1000  # until the end of the file, sound ones may yet outnumber them
_WORDS_SHOWN = 3  # in a warning
_CUT_WORD_BYTES = 48  # the C tools cut words at 50 bytes or more, even inside a character
_CONCEPT = re.compile(rb"/c/([a-z]{2,3}(?:-[A-Za-z0-9]+)*)/")  # how a key of multilingual Numberbatch starts
_WHAT_WAS_DONE = {
    "duplicate word": "the first of each was kept",
    "doubtful word": "if the number at its end is a value, repair the line",
}


@dataclass(frozen=True, kw_only=True)
class FacetOptions:
    """The keywords of `load_facet` that change what is read."""

    limit: int | None = None
    member: str | None = None
    language: str | None = None
    encoding: str | None = None

    def given(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value is not None}

    def allow_only(self, allowed: Sequence[str], label: str, kind: str) -> None:
        for key in self.given():
            if key not in allowed:
                raise InputError(f"{key}= does not apply to {label}, which is read as {kind}. Leave it out.")


@dataclass
class Parsed:
    """All that a file gave but for its values, as JSON.

    Attributes:
        rows: each word's row, where words share rows.
        ngrams: for fastText, `NgramSplitter`'s keywords beside the words.
    """

    name: str = ""
    dim: int = 0
    words: list[str] = field(default_factory=list)
    rows: list[int] | None = None
    ngrams: dict[str, int] | None = None
    origin: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


class VectorRows:
    """Takes a file's rows in batches, and writes those that are kept to `sink` as little-endian float32.

    It decodes the words, takes Numberbatch's prefixes off them, leaves duplicates out, and stops at the limit.
    """

    def __init__(self, sink: BinaryIO, label: str, options: FacetOptions) -> None:
        self.sink = sink
        self.label = label
        self.options = options
        self.encoding = options.encoding or "utf-8"
        self.unit = "entry"  # what a row's number counts, in messages
        self.promised: int | None = None  # the number of rows, by the file's header
        self.parsed = Parsed()
        self.broken_words: dict[int, bytes] = {}  # those that are not in the encoding, by their places
        self._sound_words = 0  # those beyond ASCII that are
        self._kept: dict[str, None] = {}
        self._seen = 0
        self._languages: set[str] = set()
        self._odd_words: dict[str, list[str]] = defaultdict(list)

    def where(self, place: int) -> str:
        return f"{self.label}, {self.unit} {place}"

    def warn(self, message: str) -> None:
        self.parsed.warnings.append(message)

    def note(self, kind: str, word: bytes | str, place: int) -> None:
        """Count a word for the warning about its kind, which names the first few."""
        noted = self._odd_words[kind]
        if len(noted) < _WORDS_SHOWN:
            noted.append(f"{show(word)} at {self.unit} {place}")
        else:
            noted.append("...")

    def has_other_encoding(self, tolerated: int = 0) -> bool:
        """Whether most words beyond ASCII are broken. A few among sound ones are only left out."""
        return len(self.broken_words) > max(tolerated, self._sound_words)

    def batches(self, entries: Iterator[Any], dim: int) -> Iterator[list[Any]]:
        """The entries in batches for `add`. None is taken beyond the limit."""
        self.parsed.dim = dim
        while not self.has_other_encoding(_BROKEN_WORDS_BEFORE_JUDGING):
            size = min(_MOST_BATCH_ROWS, _BATCH_VALUES // dim)
            if self.options.limit is not None:
                size = min(size, self.options.limit - len(self._kept))
            batch = list(islice(entries, size))
            if not batch:
                return
            yield batch

    def wants(self, start: bytes) -> bool:
        """Count the row that starts so, and tell whether it is in the language that was asked for."""
        self._seen += 1
        concept = _CONCEPT.match(start) if self._languages or self._seen == 1 else None
        if concept is None:
            return True
        language = concept[1].decode()
        self._languages.add(language)
        return self.options.language in (None, language)

    def add(self, keys: Sequence[bytes], values: np.ndarray, places: Iterable[int]) -> None:
        # Under a limit, one language so far may be only the first of many.
        if self.options.language is None and len(self._languages) > (0 if self.options.limit else 1):
            raise self._language_error("holds words under /c/<language>/ prefixes. The first languages are")
        keep = []
        finite_rows = np.isfinite(values).all(axis=1).tolist()
        for key, place, is_finite in zip(keys, places, finite_rows, strict=True):
            if not is_finite:
                raise InputError(
                    f"{self.where(place)}: non-finite value (NaN, infinite or too large for float32) for the word "
                    f"{show(key)}. Its training may have diverged; remove such rows or train again."
                )
            keep.append(self._keep(key, place))
        self.sink.write(values[keep].astype("<f4", copy=False).data)

    def _keep(self, key: bytes, place: int) -> bool:
        self.check_length(len(key), place)
        concept = self._languages and _CONCEPT.match(key)
        if concept:
            key = key[concept.end() :]
        try:
            word = key.decode(self.encoding)
        except UnicodeError:
            if not _is_cut_short(key, self.encoding):
                self.broken_words[place] = key
            self.note("undecodable word", key, place)
            return False
        if not word or word in self._kept:
            self.note("duplicate word" if word else "empty word", word, place)
            return False
        self._sound_words += not word.isascii()
        self._kept[word] = None
        return True

    def check_length(self, word_bytes: int, place: int) -> None:
        if word_bytes > MAX_WORD_BYTES:
            raise InputError(
                f"{self.where(place)}: a word is longer than the limit of {MAX_WORD_BYTES:,} bytes. "
                "The file is damaged; download it again."
            )

    def _language_error(self, problem: str) -> InputError:
        languages = ", ".join(sorted(self._languages))
        return InputError(f"{self.label} {problem} {languages}. Choose one, as in language=en")

    def finish(self) -> Parsed:
        """Check the whole file, and gather its warnings."""
        words = self.parsed.words = list(self._kept)
        if not words and self._languages:
            raise self._language_error(f"has no words under /c/{self.options.language}/. Its languages are")
        if not words:
            raise InputError(f"{self.label} holds no vectors with words. Download or save it again.")
        if self.promised not in (None, self._seen) and len(words) != self.options.limit:
            self.warn(f"the header says {self.promised:,} words, but {self._seen:,} were found (is it incomplete?).")
        for kind, noted in self._odd_words.items():
            shown = ", ".join(noted[: _WORDS_SHOWN + 1])
            self.warn(f"{count(len(noted), kind)} ({shown}); {_WHAT_WAS_DONE.get(kind, 'left out')}.")
        if self.options.language and not self._languages:
            self.warn("language= changed nothing, since the words have no /c/<language>/ prefixes.")
        if self._languages or "numberbatch" in self.parsed.name.lower():
            self.parsed.origin["license"] = "CC-BY-SA-4.0"
        return self.parsed


def check_width(width: int, where: str) -> None:
    if not 1 <= width <= MAX_WIDTH:
        found = f"over the limit of {MAX_WIDTH:,}" if width > 0 else width
        raise InputError(
            f"{where}: the vectors' width is {found}. The file is damaged or holds something else; download it again."
        )


def show(text: bytes | str) -> str:
    """The start of a word or a line, for a message."""
    return quote(text if isinstance(text, str) else text.decode(errors="replace"))


def _is_cut_short(key: bytes, encoding: str) -> bool:
    """Whether only the last character is broken, in a word that cannot just be Latin-1, as b"caf\\xe9" can."""
    start = key.decode(encoding, "replace")[:-1]
    return "\ufffd" not in start and (len(key) >= _CUT_WORD_BYTES or not start.isascii())
