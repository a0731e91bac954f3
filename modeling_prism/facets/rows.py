"""What the readers of vector files share: their options, their limits and the collecting of rows."""

import codecs
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from itertools import islice
from numbers import Integral
from typing import Any, BinaryIO, TypeVar

import numpy as np

from ..core.errors import InputError
from ..files.text import check_encoding

# What a reader is asked for, and the limits that every reader keeps to.


MAX_WIDTH = 65_536
MAX_WORD_BYTES = 65_536


@dataclass(frozen=True, kw_only=True)
class FacetOptions:
    """The keywords of `load_facet` that change what is read."""

    limit: int | None = None
    member: str | None = None
    language: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        if self.limit is not None:
            if isinstance(self.limit, bool) or not isinstance(self.limit, Integral) or self.limit < 1:
                raise InputError(f"limit must be a number of words, 1 or more, not {self.limit!r}.")
            object.__setattr__(self, "limit", int(self.limit))
        for key in ("member", "language", "encoding"):
            check_text(key, getattr(self, key))
        if self.encoding is not None:
            check_encoding(self.encoding)
            object.__setattr__(self, "encoding", codecs.lookup(self.encoding).name)

    def given(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value is not None}

    def allow_only(self, allowed: tuple[str, ...], label: str, kind: str) -> None:
        for key in self.given():
            if key not in allowed:
                raise InputError(f"{key}= does not apply to {label}, which is read as {kind}. Leave it out.")


def check_text(key: str, value: object) -> None:
    if value is not None and (not isinstance(value, str) or not value):
        raise InputError(f"{key} must be a string that is not empty, not {value!r}.")


def check_width(width: int, where: str) -> None:
    if not 1 <= width <= MAX_WIDTH:
        found = f"over the limit of {MAX_WIDTH:,}" if width > 0 else width
        raise InputError(
            f"{where}: the vectors' width is {found}. The file is damaged or holds something else; download it again."
        )


# What all vector files share once their rows are parsed: words' encoding, duplicates, Numberbatch's keys, limit=.


_Entry = TypeVar("_Entry")
_CONCEPT = re.compile(rb"/c/([a-z]{2,3}(?:-[A-Za-z0-9]+)*)/")
# What every key of some files carries beside its word, so that no word of a text would be found.
_DECORATIONS = {
    r"b'.+'|b\".+\"": "written as Python's bytes",
    r"\d+ .+": "numbered",
    r"[^_].*_[A-Z]+|</s>": "joined to a part of speech",
}
_BATCH_VALUES, _MOST_BATCH_ROWS = 1 << 17, 4096
_BROKEN_WORDS_BEFORE_JUDGING = 1000  # until the end of the file, sound ones may yet outnumber them
_WORDS_SHOWN, _LONGEST_SHOWN = 3, 60  # in a message
_CUT_WORD_BYTES = 48  # the C tools cut words at 50 bytes or more, even inside a character


class UndecodableWordsError(InputError):
    """Most words beyond ASCII are not in the encoding. `words` has some of them, and `place` is the first one's."""

    words = b""
    place = ""


@dataclass
class Parsed:
    """All that a file gave but for its values, as JSON. `ngrams` holds NgramSplitter's other keywords."""

    name: str = ""
    format: str = ""
    dim: int = 0
    words: list[str] = field(default_factory=list)
    rows: list[int] | None = None
    ngrams: dict[str, int] | None = None
    license: str | None = None
    warnings: list[str] = field(default_factory=list)


class VectorRows:
    """Takes a file's rows in batches, and writes those that are kept to `sink` as little-endian float32."""

    def __init__(self, sink: BinaryIO, label: str, options: FacetOptions) -> None:
        self.sink, self.label, self.options = sink, label, options
        self.encoding = options.encoding or "utf-8"
        self.unit = "entry"  # what a row's number counts, in messages
        self.parsed = Parsed()
        self._kept: dict[str, None] = {}
        self._seen = 0
        self._languages: set[str] = set()
        self._has_concepts = False
        self._dropped: dict[str, list[str]] = {"duplicate": [], "empty": [], "undecodable": []}
        self._decoded_words = 0  # those beyond ASCII
        self._broken_words: list[tuple[int, bytes]] = []  # each with its place

    @property
    def full(self) -> bool:
        return len(self._kept) == self.options.limit

    def where(self, place: int) -> str:
        return f"{self.label}, {self.unit} {place}"

    def warn(self, message: str) -> None:
        self.parsed.warnings.append(message)

    def batches(self, entries: Iterable[_Entry], dim: int) -> Iterator[list[_Entry]]:
        """The entries in batches for `add`. None is taken beyond the limit."""
        self.parsed.dim = dim
        remaining = iter(entries)
        while True:
            size = min(_MOST_BATCH_ROWS, _BATCH_VALUES // dim)
            if self.options.limit is not None:
                size = min(size, self.options.limit - len(self._kept))
            batch = list(islice(remaining, size))
            if not batch:
                return
            yield batch

    def wants(self, start: bytes) -> bool:
        """Count the row that starts so, and tell whether it is in the language that was asked for."""
        self._seen += 1
        if self._seen == 1:
            self._has_concepts = bool(_CONCEPT.match(start))
        concept = _CONCEPT.match(start) if self._has_concepts else None
        if concept is None:
            return True
        language = concept[1].decode()
        self._languages.add(language)
        return self.options.language in (None, language)

    def add(self, keys: Sequence[bytes], values: np.ndarray, places: Sequence[int]) -> None:
        # Under a limit, one language so far may be only the first of many.
        if self._has_concepts and self.options.language is None and (len(self._languages) > 1 or self.options.limit):
            raise self._language_error("holds words under /c/<language>/ prefixes. The first languages are")
        finite = np.isfinite(values)
        if not finite.all():
            row = int(finite.all(axis=1).argmin())
            raise InputError(
                f"{self.where(places[row])}: non-finite value (NaN, infinite or too large for float32) for the word "
                f"{show(keys[row])}. Its training may have diverged; remove such rows or train again."
            )
        keep = [self._keep(key, place) for key, place in zip(keys, places, strict=True)]
        self.sink.write(np.ascontiguousarray(values if all(keep) else values[keep], dtype="<f4").data)
        self._check_encoding(tolerated=_BROKEN_WORDS_BEFORE_JUDGING)

    def _keep(self, key: bytes, place: int) -> bool:
        if len(key) > MAX_WORD_BYTES:
            raise self.long_word_error(place)
        concept = _CONCEPT.match(key) if self._has_concepts else None
        if concept is not None:
            key = key[concept.end() :]
        try:
            word = key.decode(self.encoding)
        except UnicodeError:
            if not _is_cut_short(key, self.encoding):
                self._broken_words.append((place, key))
            return self._drop("undecodable", show(key), place)
        if not word or word in self._kept:
            return self._drop("duplicate" if word else "empty", show(word), place)
        if not word.isascii():
            self._decoded_words += 1
        self._kept[word] = None
        return True

    def _drop(self, reason: str, shown: str, place: int) -> bool:
        dropped = self._dropped[reason]
        dropped.append(f"{shown} at {self.unit} {place}" if len(dropped) < _WORDS_SHOWN else "...")
        return False

    def _check_encoding(self, tolerated: int) -> None:
        """A few broken words among sound ones are dropped. More than that is another encoding."""
        if len(self._broken_words) <= max(tolerated, self._decoded_words):
            return
        first = self._broken_words[0][0]
        error = UndecodableWordsError(
            f"{self.where(first)}: the word is not {self.encoding} text. "
            "Name the file's encoding, as in encoding=latin-1, or download it again."
        )
        error.words = b"".join(word + b"\n" for _, word in self._broken_words)
        error.place = f"{self.unit} {first}"
        raise error

    def long_word_error(self, place: int) -> InputError:
        return InputError(
            f"{self.where(place)}: a word is longer than the limit of {MAX_WORD_BYTES:,} bytes. "
            "The file is damaged; download it again."
        )

    def _language_error(self, problem: str) -> InputError:
        example = "en" if self.options.language is None or "en" in self._languages else min(self._languages)
        return InputError(
            f"{self.label} {problem} {', '.join(sorted(self._languages))}. Choose one, as in language={example}"
        )

    def finish(self, promised: int | None = None) -> Parsed:
        """Check the whole, with the number of rows that the header promised."""
        self._check_encoding(tolerated=0)
        if not self._kept and self._languages:
            raise self._language_error(f"has no words under /c/{self.options.language}/. Its languages are")
        if not self._kept and self._dropped["empty"]:
            raise InputError(f"{self.label} has vectors but no words. Put each word before its numbers.")
        if not self._kept:
            raise InputError(f"{self.label} holds no vectors. Download or save it again.")
        if promised is not None and promised != self._seen and not self.full:
            cause = "the download may be incomplete" if promised > self._seen else "all were read"
            self.warn(f"the header says {promised:,} words, but {self._seen:,} were found ({cause}).")
        endings = {"duplicate": "the first of each was kept", "undecodable": f"not {self.encoding} text, so left out"}
        for reason, dropped in self._dropped.items():
            if dropped:
                counted = f"1 {reason} word" if len(dropped) == 1 else f"{len(dropped):,} {reason} words"
                self.warn(f"{counted} ({', '.join(dropped[: _WORDS_SHOWN + 1])}); {endings.get(reason, 'left out')}.")
        if self.options.language is not None and not self._has_concepts:
            self.warn("language= changed nothing, since the words have no /c/<language>/ prefixes.")
        if self._has_concepts or "numberbatch" in self.parsed.name.lower():
            self.parsed.license = "CC-BY-SA-4.0"
        self.parsed.words = words = list(self._kept)
        for pattern, what in _DECORATIONS.items():
            if len(words) > 2 and all(re.fullmatch(pattern, word) for word in words[:100]):
                self.warn(
                    f"the words are {what}, as in {show(words[1])}, so a text's words won't be found. Remove that."
                )
        return self.parsed


def show(text: bytes | str) -> str:
    """The start of a word or a line, for a message."""
    start = text[:_LONGEST_SHOWN]
    shown = start if isinstance(start, str) else start.decode(errors="replace")
    return repr(f"{shown}..." if len(text) > _LONGEST_SHOWN else shown)


def _is_cut_short(key: bytes, encoding: str) -> bool:
    """Whether only the last character is broken, in a word that cannot just be Latin-1, as b"caf\\xe9" can."""
    start = key.decode(encoding, "replace")[:-1]
    return "\ufffd" not in start and (len(key) >= _CUT_WORD_BYTES or not start.isascii())
