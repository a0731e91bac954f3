"""How text becomes words, and how a word finds its row in a word list. Needs no torch."""

import re
import unicodedata
import warnings
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, islice

from tokenizers import Regex, pre_tokenizers

from .errors import InputError, check_choice, for_caller
from .patterns import ABBREVIATIONS, APOSTROPHES, HYPHENS, INVISIBLE, JOINERS, in_linear_time, is_spaceless, is_treebank
from .patterns import DOCUMENT_PATTERN as DOCUMENT_PATTERN
from .patterns import DOCUMENT_SPACE_PATTERN as DOCUMENT_SPACE_PATTERN
from .patterns import SPACE_PATTERN as SPACE_PATTERN
from .patterns import TOKEN_PATTERN as TOKEN_PATTERN

LINE_BREAK = "\n"

_CACHE_BYTES = 48 << 20  # about 200,000 ordinary stretches
_LONGEST_CACHED = 64  # characters. A longer stretch seldom comes again
_ABBREVIATIONS = frozenset(ABBREVIATIONS.split("|"))
_SAMPLED_TEXTS = 1000
_NEXT_TO_NOTHING = 0.05  # of the characters. A mistyped pattern may still match the odd one
_LONGEST_NORMALISED = 2000  # characters. Python takes quadratic time to order a run of combining marks

_DIGIT = re.compile(r"\d")
_MARKED_WORD = re.compile(r'([("]*)([A-Za-z0-9]+)([,;:!?)"]*+\.?[,;:!?)"]*)')  # two full stops would be one word
_SURROGATE = re.compile("[\ud800-\udfff]")
_PLAIN_CHARACTERS = {
    **dict.fromkeys(APOSTROPHES, "'"),
    **dict.fromkeys("“”", '"'),
    **dict.fromkeys(HYPHENS, "-"),
    **dict.fromkeys(INVISIBLE, ""),
    **{ligature: unicodedata.normalize("NFKC", ligature) for ligature in "ﬀﬁﬂﬃﬄﬅﬆ"},  # as text from a PDF has them
}
_PLAIN = str.maketrans(_PLAIN_CHARACTERS)
_TYPOGRAPHY = re.compile(f"[{re.escape(''.join(_PLAIN_CHARACTERS))}{JOINERS}]")
_JOINERS = re.compile(f"[{JOINERS}]")
# Persian, Sinhala and emoji spell with joiners. The scripts before U+0590 (Latin, Greek, Cyrillic, Armenian) never do.
_IDLE_JOINERS = re.compile(f"(?<![\u0590-\U0010ffff])[{JOINERS}]+|[{JOINERS}]$")

# The spellings tried, in this order, for a word that a list lacks.
FALLBACKS: dict[str, Callable[[str], str]] = {
    "title": str.title,
    "lower": str.lower,
    "digits": lambda word: word if word.isalpha() else _DIGIT.sub("0", word),
}
DEFAULT_FALLBACKS = ("title", "lower", "digits")


def word_splitter(token_pattern: str = TOKEN_PATTERN) -> pre_tokenizers.PreTokenizer:
    """The pre-tokenizer whose words are the matches of `token_pattern`. To cut text, use a `WordFinder`."""
    try:
        return pre_tokenizers.Split(Regex(in_linear_time(token_pattern)), "removed", invert=True)
    except Exception as error:  # tokenizers raises a bare Exception
        raise InputError(
            f"The token pattern {token_pattern!r} is not a regular expression ({error}). "
            r"It should match one word, as '\S+' does."
        ) from error


@contextmanager
def explaining_backtracking(token_pattern: str) -> Iterator[None]:
    """Where Oniguruma gives up on a match, `tokenizers` panics, with an exception that cannot be imported."""
    try:
        yield
    except BaseException as error:
        if type(error).__name__ != "PanicException" or "Onig" not in str(error):
            raise
        raise InputError(
            f"The token pattern {token_pattern!r:.200} backtracks too much to cut this text. "
            "Write it without a repeat inside a repeat, such as (a*)*."
        ) from None


class WordFinder:
    """Cuts text into the matches of a pattern, as `word_splitter` does. Threads may share one.

    With our own patterns, it matches each distinct stretch between two spaces once, and remembers its words.
    """

    def __init__(self, token_pattern: str = TOKEN_PATTERN) -> None:
        self.pattern = token_pattern
        self._split = word_splitter(token_pattern).pre_tokenize_str
        self._stretches = _Stretches(token_pattern) if is_spaceless(token_pattern) else None

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return WordFinder, (self.pattern,)

    def words(self, text: str) -> list[str]:
        if self._stretches is None:
            return [word for word, _ in self._matches(text)]
        return list(chain.from_iterable(map(self._stretches.__getitem__, text.split(" "))))

    def starts(self, text: str, words: Sequence[str]) -> list[int]:
        """Where each of the text's `words` starts. They may be only the first few."""
        if self._stretches is None:
            return [start for _, (start, _) in self._matches(text)]
        starts, end = [], 0
        for word in words:  # no word starts with a character that may lie between two words
            start = text.index(word, end)
            starts.append(start)
            end = start + len(word)
        return starts

    def spans(self, text: str) -> list[tuple[str, tuple[int, int]]]:
        """Each word with its start and its end."""
        if self._stretches is None:
            return self._matches(text)
        words = self.words(text)
        return [(word, (start, start + len(word))) for word, start in zip(words, self.starts(text, words), strict=True)]

    def _matches(self, text: str) -> list[tuple[str, tuple[int, int]]]:
        with explaining_backtracking(self.pattern):
            return self._split(text)


class _Stretches(dict[str, tuple[str, ...]]):
    """The words of any text without spaces. It forgets them all when it is full."""

    def __init__(self, token_pattern: str) -> None:
        self._split = word_splitter(token_pattern).pre_tokenize_str
        self._is_treebank, self._bytes = is_treebank(token_pattern), 0

    def __missing__(self, stretch: str) -> tuple[str, ...]:
        words = self._cut(stretch)
        if len(stretch) <= _LONGEST_CACHED:
            if self._bytes > _CACHE_BYTES:
                self._bytes = 0
                self.clear()
            self._bytes += 120 + 90 * len(words) + 8 * len(stretch)  # the objects' own sizes, and two copies in UTF-32
            self[stretch] = words
        return words

    def _cut(self, stretch: str) -> tuple[str, ...]:
        if self._is_treebank and stretch.isascii():  # most are a word, or one between marks, and need no matching
            if stretch.isalnum():
                return (stretch,)
            if marked := _MARKED_WORD.fullmatch(stretch):
                opening, word, closing = marked.groups()
                if len(word) > 1 and word not in _ABBREVIATIONS:  # initials and these may keep a full stop
                    return (*opening, word, *closing)
        return tuple([word for word, _ in self._split(stretch)])


def check_pattern_finds_words(token_pattern: str, texts: Iterable[str]) -> None:
    """Refuse a pattern that finds next to nothing in the first texts, and warn of one that skips most of them."""
    finder = WordFinder(token_pattern)
    sample = [valid_unicode(text) for text in islice(texts, _SAMPLED_TEXTS)]
    visible = sum(len("".join(text.split())) for text in sample)
    found = sum(len("".join(word.split())) for text in sample for word in finder.words(text))
    is_doubled = re.search(r"\\\\[wWsSdDp]", token_pattern) is not None
    remedy = r"Write each backslash once, as in '\S+'." if is_doubled else r"It should match one word, as '\S+' does."
    if found < _NEXT_TO_NOTHING * visible:
        amount = "almost no" if found else "no"
        raise InputError(f"--token-pattern '{token_pattern}' finds {amount} words in the data. {remedy}")
    if found < visible / 2 or is_doubled:
        skipped = 1 - found / max(1, visible)
        message = f"--token-pattern '{token_pattern}' skips {skipped:.0%} of the data's characters. {remedy}"
        warnings.warn(for_caller(message), stacklevel=2)


def valid_unicode(text: str) -> str:
    """Replace half surrogates, which JSON can hold and `tokenizers` refuses. Offsets stay as they are."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def plain_spelling(word: str) -> str:
    """The one form of all the ways to type a word that a reader takes for the same. ASCII stays as it is.

    Accents are composed, quotation marks are straight, ligatures are spelt out, and what is invisible is left out.
    """
    if word.isascii():
        return word
    if _TYPOGRAPHY.search(word):
        word = _IDLE_JOINERS.sub("", word.translate(_PLAIN)) or word
    return unicodedata.normalize("NFC", word) if len(word) <= _LONGEST_NORMALISED else word


def word_hash(word: str) -> int:
    """A number from 1 to 2**30 that is the same in every process, whatever the vocabulary and the letter case."""
    return zlib.crc32(plain_spelling(word).lower().encode()) % 2**30 + 1


def check_fallbacks(fallbacks: Iterable[str]) -> tuple[str, ...]:
    names = tuple(fallbacks)
    for name in names:
        check_choice("fallback", name, FALLBACKS)
    return names


def find_listed(word: str, row_of: Callable[[str], int | None], fallbacks: Sequence[str]) -> tuple[str, int] | None:
    """The entry of a word list that stands for `word`, and its row. This is the one look-up of a word."""
    is_simple = word.isascii() and "'" not in word
    forms = (word,) if is_simple else _listed_forms(word)
    for form in forms:
        row = row_of(form)
        if row is not None:
            return form, row
    for name in fallbacks:
        for form in forms:
            spelling = FALLBACKS[name](form)
            row = None if spelling == form else row_of(spelling)
            if row is not None:
                return spelling, row
    return None


def _listed_forms(word: str) -> tuple[str, ...]:
    """How a list may spell the word. The plain form is first, so that the answer doesn't depend on how it was typed."""
    plain = plain_spelling(word)
    forms = [plain, plain.replace("'", "’")]
    if not plain.isascii() and len(plain) <= _LONGEST_NORMALISED:
        forms += [unicodedata.normalize("NFD", form) for form in forms]
        forms.append(_JOINERS.sub("", plain) or plain)
    return tuple(dict.fromkeys([*forms, word]))


def find_row(word: str, index: Mapping[str, int], fallbacks: Sequence[str], missing: int = -1) -> int:
    """The row in `index` that `find_listed` finds, or `missing`."""
    listed = find_listed(word, index.get, fallbacks)
    return missing if listed is None else listed[1]
