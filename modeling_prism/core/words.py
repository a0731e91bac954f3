"""How text becomes words, and how a word finds its row in a word list. Needs no torch."""

import re
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain

from tokenizers import Regex, pre_tokenizers

from .errors import InputError, check_choice

_ABBREVIATIONS = (
    "Mr|Mrs|Ms|Dr|Prof|St|Jr|Sr|Sen|Rep|Gov|Gen|Lt|Col|Sgt|Capt|Rev|Mt|Corp|Inc|Ltd|Co|Bros|"
    "Jan|Feb|Aug|Sept|Oct|Nov|Dec|vs"
)
_JOINERS = "\u200c\u200d"
_DIRECTION_MARKS = "\u061c\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
_INVISIBLE = f"\u00ad\u200b\u2060\ufeff{_DIRECTION_MARKS}"  # a soft hyphen, and spaces without width
_SELECTORS = "\ufe0e\ufe0f"  # which ask for a character as text or as an emoji
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}"
_LETTER = rf"[\w&&[^{_UNSPACED}]]"
_CLITIC = rf"(?i:['’](?:s|re|ve|ll|d|m)|n['’]t)(?!{_LETTER})"

# Treebank-style tokens, in Oniguruma's syntax. No token holds white space, and every other character is in one.
TOKEN_PATTERN = "|".join(
    [
        r"""(?:https?://|www\.)[^\s<>"]*[\w/]""",
        r"[A-Za-z0-9](?>[A-Za-z0-9._+-]{0,63})@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)+",
        rf"(?:[A-Za-z]\.){{2,12}}(?!{_LETTER})",
        rf"(?:{_ABBREVIATIONS})\.(?!{_LETTER})",
        rf"\d+(?:[.,:/]\d+)+{_LETTER}*(?:-{_LETTER}+)*",
        rf"{_CLITIC}",
        rf"[A-Za-z]{{1,6}}(?=(?i:n['’]t)(?!{_LETTER}))",
        rf"{_LETTER}+(?:(?!{_CLITIC})[-&'’]{_LETTER}+)*",
        r"\.{2,}|-{2,}|``|''",
        r"(?=\S(?!\s))\X|\S",
    ]
)

LINE_BREAK = "\n"
DOCUMENT_PATTERN = rf"\n|{TOKEN_PATTERN}"

SPACE_PATTERN = r"[^ \t]+"
DOCUMENT_SPACE_PATTERN = r"\n|[^ \t\r\n]+"
_TREEBANK = (TOKEN_PATTERN, DOCUMENT_PATTERN)
_SPACELESS = (*_TREEBANK, SPACE_PATTERN, DOCUMENT_SPACE_PATTERN)
_REMEMBERED, _LONGEST_REMEMBERED = 200_000, 64

_PLAIN = str.maketrans("‘’ʼ“”\u2010\u2011", "'''\"\"--", _INVISIBLE + _SELECTORS)
_TYPOGRAPHY = re.compile(f"[{''.join(map(chr, _PLAIN))}{_JOINERS}]")
# The scripts before U+0590 (Latin, Greek, Cyrillic, Armenian) never spell with joiners. Persian and Sinhala do.
_IDLE_JOINERS = re.compile(f"(?<![\u0590-\U0010ffff])[{_JOINERS}]+")
_DIGIT = re.compile(r"\d")
_SURROGATE = re.compile("[\ud800-\udfff]")

# The spellings tried, in this order, for a word that a list lacks.
FALLBACKS: dict[str, Callable[[str], str]] = {
    "title": str.title,
    "lower": str.lower,
    "digits": lambda word: _DIGIT.sub("0", word),
}
DEFAULT_FALLBACKS = ("title", "lower", "digits")


def word_splitter(token_pattern: str = TOKEN_PATTERN) -> pre_tokenizers.PreTokenizer:
    """The pre-tokenizer whose words are the matches of `token_pattern`."""
    try:
        return pre_tokenizers.Split(Regex(token_pattern), "removed", invert=True)
    except Exception as error:  # tokenizers raises a bare Exception
        raise InputError(
            f"The token pattern {token_pattern!r} is not a regular expression ({error}). "
            r"It should match one word, as '\S+' does."
        ) from error


class WordFinder(dict[str, tuple[str, ...]]):
    """The same words as `word_splitter` gives, faster. Where no word can hold a space, which is known of our own
    patterns, it matches each distinct stretch between two spaces once, and remembers its words."""

    def __init__(self, token_pattern: str) -> None:
        self._split = word_splitter(token_pattern).pre_tokenize_str
        self._by_stretches, self._is_default = token_pattern in _SPACELESS, token_pattern in _TREEBANK

    def __missing__(self, stretch: str) -> tuple[str, ...]:
        if len(self) > _REMEMBERED:
            self.clear()
        plain = self._is_default and stretch.isascii() and stretch.isalnum()
        words = (stretch,) if plain else tuple(word for word, _ in self._split(stretch))
        if len(stretch) < _LONGEST_REMEMBERED:
            self[stretch] = words
        return words

    def words(self, text: str) -> list[str]:
        if self._by_stretches:
            return list(chain.from_iterable(map(self.__getitem__, text.split(" "))))
        return [word for word, _ in self._split(text)]

    def starts(self, text: str, words: Sequence[str]) -> list[int]:
        """Where each of the text's `words` starts. They may be only the first few."""
        if not self._by_stretches:
            return [start for _, (start, _) in self._split(text)]
        starts, end = [], 0
        for word in words:  # only white space lies between two words
            starts.append(text.index(word, end))
            end = starts[-1] + len(word)
        return starts


def valid_unicode(text: str) -> str:
    """Replace half surrogates, which JSON can hold and `tokenizers` refuses. Offsets stay as they are."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def plain_spelling(word: str) -> str:
    """The one form of all the ways to type a word that a reader takes for the same. ASCII stays as it is.

    Accents are composed, quotation marks are straight, and what is invisible is left out.
    """
    if word.isascii():
        return word
    if _TYPOGRAPHY.search(word):
        word = _IDLE_JOINERS.sub("", word.translate(_PLAIN)) or word
    return unicodedata.normalize("NFC", word)


def word_hash(word: str) -> int:
    """A number from 1 to 2**30 that is the same in every process, whatever the vocabulary and the letter case."""
    return zlib.crc32(word.lower().encode()) % 2**30 + 1


def check_fallbacks(fallbacks: Iterable[str]) -> tuple[str, ...]:
    names = tuple(fallbacks)
    for name in names:
        check_choice("fallback", name, FALLBACKS)
    return names


def find_row(word: str, index: Mapping[str, int], fallbacks: Sequence[str], missing: int = -1) -> int:
    """The row of `word`, else that of its first fallback spelling in `index`, else `missing`."""
    row = index.get(word)
    if row is not None:
        return row
    for name in fallbacks:
        row = index.get(FALLBACKS[name](word))
        if row is not None:
            return row
    return missing
