"""Token patterns, which are regular expressions in Oniguruma's syntax that match one word, and cutting text by them.

In ours no word holds a space and no rule looks across one, which `WordFinder` relies on for its speed. A saved model
carries its pattern as a string, and needs none of this. Needs no torch.
"""

import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import chain, groupby, islice, product

from ..core.errors import InputError
from ..core.words import (
    ABBREVIATIONS,
    APOSTROPHES,
    FLAG_IN_A_RUN,
    GRAPHEME,
    HYPHENS,
    INVISIBLE,
    JOINERS,
    SELECTORS,
    SPACE_PATTERN,
    ZERO_WIDTH_SPACE,
    explaining_backtracking,
    valid_unicode,
    word_splitter,
)


def _escaped(characters: str) -> str:
    """The inside of a character class, in a form that can be read in a saved file."""
    codes = sorted(map(ord, characters))
    ranges = []
    for _, neighbours in groupby(codes, key=lambda code: code - codes.index(code)):
        run = [rf"\x{{{code:x}}}" for code in neighbours]
        ranges.append(run[0] if len(run) == 1 else f"{run[0]}-{run[-1]}")
    return "".join(ranges)


SOUTHEAST_ASIAN = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Burmese and Khmer
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}"  # scripts without spaces, in which each character is a word
_LETTER = rf"[\w&&[^{_UNSPACED}ʼ{_escaped(JOINERS + SELECTORS)}]]"
_GLUE = f"[{_escaped(JOINERS + INVISIBLE.replace(ZERO_WIDTH_SPACE, ''))}]"  # inside a word, it cuts nothing
_NOT = f"(?i:n[{APOSTROPHES}]t)(?!{_LETTER})"
_CLITIC = f"(?i:[{APOSTROPHES}](?:s|re|ve|ll|d|m)|n[{APOSTROPHES}]t)(?!{_LETTER})"

# An address keeps the brackets that it opens, and leaves the sentence its punctuation.
_IN_ADDRESS = rf"""[^\s<>"“”()\[\]。，、；！？（）{_escaped(ZERO_WIDTH_SPACE)}]"""
_BRACKETS = rf"\((?:{_IN_ADDRESS}|\({_IN_ADDRESS}*\))*\)|\[{_IN_ADDRESS}*\]"
_PATH = rf"(?:{_IN_ADDRESS}|{_BRACKETS})+(?<=[\w/=)\]])"
_HOST = rf"(?:(?>{_LETTER}(?:{_LETTER}|-){{0,62}})\.){{1,8}}"  # bounded, or `a.a.a...` would take quadratic time
_COMMON_ENDING = "com|org|net|edu|gov|info|io"
_ANY_ENDING = "(?:(?!js/)[a-z]{2,12}|COM|ORG|EDU|GOV)"  # Node.js/React and ASP.NET/C# are two names each
_ADDRESSES = [
    rf"(?:(?i:https?|ftp)://|www\.){_PATH}",
    rf"{_LETTER}(?>(?:{_LETTER}|[.+-]){{0,63}})@(?:{_LETTER}|-)+(?:\.(?:{_LETTER}|-)+)+",
    # Without a scheme, it takes a path or a query to tell a rare ending from a missing space.
    rf"{_HOST}(?:{_ANY_ENDING}(?::\d+)?(?=/|\?\w{{1,32}}=){_PATH}"
    rf"|(?:{_COMMON_ENDING})(?:\.[a-z]{{2}})?(?!{_LETTER}))",
]
_CHARACTER = f"(?![{_escaped(JOINERS + INVISIBLE)}])(?:{FLAG_IN_A_RUN}|{GRAPHEME})"


def for_documents(pattern: str) -> str:
    """The same words, and each line break as a word."""
    return rf"\n|{pattern}"


def build_pattern(
    *,
    hyphens: bool = True,
    numbers: bool = True,
    clitics: bool = True,
    apostrophes: bool = True,
    abbreviations: bool = True,
    initials: bool = False,
    elisions: bool = False,
    handles: bool = False,
    documents: bool = False,
) -> str:
    """Treebank-style words, or a variant. Every visible character is in some word.

    Args:
        hyphens: keep `well-known` whole.
        numbers: keep `3.5`, `1,000`, `10:30` and `1/2` whole.
        clitics: cut `do|n't` and `John|'s`.
        apostrophes: keep `O'Neil` and `AT&T` whole.
        abbreviations: keep the full stops of `U.S.` and `Mr.`.
        initials: keep the full stop of a single letter, as in `John F. Kennedy`.
        elisions: cut after an apostrophe, as in `l'|homme`.
        handles: keep `@name` and `#tag` whole.
        documents: make each line break a word.
    """
    unless_clitic = f"(?!{_CLITIC})" if clitics else ""
    links = ""
    if apostrophes:
        links += "&" if elisions else f"&{APOSTROPHES}"
    if hyphens:
        links += HYPHENS
    link = f"(?:{_GLUE}*{unless_clitic}[{links}]{_GLUE}*|{_GLUE}+)" if links else f"{_GLUE}+"
    word = f"{_LETTER}+(?:{link}{_LETTER}+)*"

    rules = list(_ADDRESSES)
    if handles:
        rules.append(f"(?<!{_LETTER})[@#]{_LETTER}+")
    if abbreviations:
        rules.append(rf"(?:(?:[A-Za-z]\.){{2,12}}|(?:{ABBREVIATIONS})\.)(?!{_LETTER})")
    if initials:
        rules.append(rf"[\p{{Lu}}\p{{Ll}}](?>(?:\p{{M}}|{_GLUE})*)\.(?!{_LETTER}|\.)")
    if numbers:
        compound = f"(?:[{HYPHENS}]{_LETTER}+)*" if hyphens else ""
        rules.append(rf"\d+(?:[.,:/]\d+)+{_LETTER}*{compound}")
    if clitics:
        rules += [_CLITIC, f"[A-Za-z]{{1,6}}(?={_GLUE}*{_NOT})"]
    if elisions:
        rules.append(f"(?i:aujourd[{APOSTROPHES}]hui)(?!{_LETTER})")
        word += f"(?:{unless_clitic}[{APOSTROPHES}](?={_LETTER}))?"
    pattern = "|".join([*rules, word, r"\.{2,}|-{2,}|``|''", _CHARACTER])
    return for_documents(pattern) if documents else pattern


TOKEN_PATTERN = build_pattern()
DOCUMENT_PATTERN = build_pattern(documents=True)
CHARACTER_PATTERN = _CHARACTER
DOCUMENT_SPACE_PATTERN = for_documents(SPACE_PATTERN)


def needs_characters(texts: Sequence[str | list[str]]) -> bool:
    """Whether these texts are mostly in a script such as Thai, of which the default pattern makes a phrase one word."""
    sample = "".join("".join(text)[:1000] for text in texts[:100])
    return 2 * len(re.findall(f"[{SOUTHEAST_ASIAN}]", sample)) > len(sample)


@cache
def is_treebank(pattern: str) -> bool:
    """Whether `build_pattern` gives this pattern."""
    defaults = build_pattern.__kwdefaults__ or {}
    choices = product(*((default, not default) for default in defaults.values()))
    return any(pattern == build_pattern(**dict(zip(defaults, choice, strict=True))) for choice in choices)


@cache
def is_spaceless(pattern: str) -> bool:
    """Whether it is one of ours, so that the text between two spaces or line breaks is cut alike wherever it stands."""
    others = (SPACE_PATTERN, DOCUMENT_SPACE_PATTERN, CHARACTER_PATTERN, for_documents(CHARACTER_PATTERN))
    return pattern in others or is_treebank(pattern)


_CHUNK_CACHE_BYTES = 48 << 20  # about 200,000 ordinary chunks
_LONGEST_CACHED = 64  # characters. A longer chunk seldom comes again
_ABBREVIATIONS = frozenset(ABBREVIATIONS.split("|"))
_MARKED_WORD = re.compile(r'([("]*)([A-Za-z0-9]+)([,;:!?)"]*+\.?[,;:!?)"]*)')  # two full stops would be one word


class _ChunkCache(dict[str, tuple[str, ...]]):
    """The words of any text without spaces. It forgets them all when it is full."""

    def __init__(self, cut: Callable[[str], tuple[str, ...]]) -> None:
        self._cut, self._bytes = cut, 0

    def __missing__(self, chunk: str) -> tuple[str, ...]:
        words = self._cut(chunk)
        if len(chunk) <= _LONGEST_CACHED:
            if self._bytes > _CHUNK_CACHE_BYTES:
                self._bytes = 0
                self.clear()
            self._bytes += 120 + 90 * len(words) + 8 * len(chunk)  # the objects' own sizes, and two copies in UTF-32
            self[chunk] = words
        return words


class WordFinder:
    """Cuts text into the matches of a pattern, as `word_splitter` does. Threads may share one.

    With our own patterns, it matches each distinct chunk between two spaces once, and remembers its words.
    """

    def __init__(self, token_pattern: str = TOKEN_PATTERN) -> None:
        self.pattern = token_pattern
        self._split = word_splitter(token_pattern).pre_tokenize_str
        self._is_treebank, self._is_spaceless = is_treebank(token_pattern), is_spaceless(token_pattern)
        self._chunks = _ChunkCache(self._cut)

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return WordFinder, (self.pattern,)

    def words(self, text: str) -> list[str]:
        if not self._is_spaceless:
            return [word for word, _ in self._matches(text)]
        return list(chain.from_iterable(map(self._chunks.__getitem__, text.split(" "))))

    def cut(self, chunks: Iterable[str]) -> Iterable[tuple[str, ...]]:
        """The words of each text between two spaces, without the cache. The pattern must be `is_spaceless`."""
        return map(self._cut, chunks)

    def starts(self, text: str, words: Sequence[str]) -> list[int]:
        """Where each of the text's `words` starts. They may be only the first few."""
        if not self._is_spaceless:
            return [start for _, (start, _) in self._matches(text)]
        starts, end = [], 0
        for word in words:  # no word starts with a character that may lie between two words
            start = text.index(word, end)
            starts.append(start)
            end = start + len(word)
        return starts

    def _matches(self, text: str) -> list[tuple[str, tuple[int, int]]]:
        with explaining_backtracking(self.pattern):
            return self._split(text)

    def _cut(self, chunk: str) -> tuple[str, ...]:
        if self._is_treebank and chunk.isascii():  # most are a word, or one between marks, and need no matching
            if chunk.isalnum():
                return (chunk,)
            if marked := _MARKED_WORD.fullmatch(chunk):
                opening, word, closing = marked.groups()
                if len(word) > 1 and word not in _ABBREVIATIONS:  # initials and these may keep a full stop
                    return (*opening, word, *closing)
        return tuple([word for word, _ in self._split(chunk)])


def check_pattern_finds_words(token_pattern: str, texts: Iterable[str]) -> None:
    """Refuse a pattern that finds next to nothing in the first texts, and warn of one that skips most of them."""
    finder = WordFinder(token_pattern)
    sample = [valid_unicode(text) for text in islice(texts, 1000)]
    visible = sum(len("".join(text.split())) for text in sample)
    found = sum(len("".join(word.split())) for text in sample for word in finder.words(text))
    is_doubled = re.search(r"\\\\[wWsSdDp]", token_pattern) is not None
    remedy = r"Write each backslash once, as in '\S+'." if is_doubled else r"It should match one word, as '\S+' does."
    if found < 0.05 * visible:  # a mistyped pattern may still match the odd character
        amount = "almost no" if found else "no"
        raise InputError(f"--token-pattern '{token_pattern}' finds {amount} words in the data. {remedy}")
    if found < visible / 2 or is_doubled:
        skipped = 1 - found / max(1, visible)
        message = f"--token-pattern '{token_pattern}' skips {skipped:.0%} of the data's characters. {remedy}"
        warnings.warn(message, stacklevel=2)
