"""From text to ids: words, line breaks, spellings, subword pieces and the look-up. Needs no torch."""

import json
import re
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate, groupby, pairwise
from string import ascii_lowercase, ascii_uppercase, digits
from typing import Any, ClassVar, NamedTuple, Protocol, cast

from tokenizers import Regex, Tokenizer, pre_tokenizers

from .errors import InputError, check_choice

# Characters and rules that token patterns share with the rest of this module.

JOINERS = "\u200c\u200d\u180e"  # the last is Mongolian's vowel separator
_DIRECTION_MARKS = "\u061c\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
# Marks that choose a character's shape, such as its emoji form, and the grapheme joiner.
SELECTORS = "".join(map(chr, [*range(0xFE00, 0xFE10), *range(0xE0100, 0xE01F0)])) + "\u180b\u180c\u180d\u034f"
# The soft hyphen, word joiners, invisible operators and obsolete shaping controls.
_FORMATTING = "\u00ad\ufeff\u2060\u2061\u2062\u2063\u2064\u206a\u206b\u206c\u206d\u206e\u206f"
ZERO_WIDTH_SPACE = "\u200b"  # the one that ends a word, as in Thai
INVISIBLE = _FORMATTING + _DIRECTION_MARKS + SELECTORS + ZERO_WIDTH_SPACE
APOSTROPHES = "'’‘ʼ´′＇"
HYPHENS = "\u2010\u2011-"
ABBREVIATIONS = (
    "Mr|Mrs|Ms|Dr|Prof|St|Jr|Sr|Sen|Rep|Gov|Gen|Lt|Col|Sgt|Capt|Rev|Mt|Corp|Inc|Ltd|Co|Bros|"
    "Jan|Feb|Aug|Sept|Oct|Nov|Dec|vs"
)

# At each flag, \X would count the regional indicators back to the start of their run.
FLAG_IN_A_RUN = r"[\x{1f1e6}-\x{1f1ff}]{2}(?=[\x{1f1e6}-\x{1f1ff}])"
GRAPHEME = r"(?=\S(?!\s))\X|\S"  # \X alone would take the space after some Arabic signs
SPACE_PATTERN = r"[^ \t-\r\x{85}\x{2028}\x{2029}]+"  # between spaces, tabs and all of Unicode's line breaks


def word_splitter(token_pattern: str) -> pre_tokenizers.PreTokenizer:
    """The pre-tokenizer whose words are the matches of `token_pattern`."""
    pattern = token_pattern
    if pattern == r"[^ \t]+":  # of format 2, which would join the words on both sides of a line break
        pattern = SPACE_PATTERN
    elif pattern.endswith(f"|{GRAPHEME}"):  # of format 1: the same matches, but in linear time for a run of flags
        pattern = f"{pattern.removesuffix(GRAPHEME)}{FLAG_IN_A_RUN}|{GRAPHEME}"
    try:
        return pre_tokenizers.Split(Regex(pattern), "removed", invert=True)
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


# Line breaks: where a tagger starts to read anew.

LINE_BREAK = "\n"
LINE_BREAK_MODES = ("lines", "paragraphs", "whole")
_OTHER_LINE_BREAK = re.compile(r"\r(?!\r?\n)|[\v\f\x85\u2028\u2029]")  # as from an old Mac, Word or a PDF
_NARROWEST_WRAP, _WIDEST_WRAP = 25, 160  # characters in the longest line. Without a full stop, twice the first
_FULL_LINE = 0.9  # of the longest line, since in a proportional font full lines differ in length
_PARAGRAPH = re.compile(r"^[^\S\n]*+\S.*(?:\n[^\S\n]*+\S.*)*", re.MULTILINE)
_CELL_BORDER = re.compile(r"(?<=\S) *+\t[ \t]*+(?=\S)")
_FIRST_WORD = re.compile("[^\\s\u2e80-\U0003ffff]*")  # Chinese and Japanese are wrapped at any character
_SENTENCE_END = re.compile(r"(\w*)[.!?。！？][\"'”’)]*$")


def has_break(text: str) -> bool:
    """Whether the text has a line break or a tab."""
    return any(map(text.__contains__, "\t\n\r\v\f\x85\u2028\u2029"))


def sequence_starts(text: str, line_breaks: str) -> list[int]:
    """The offsets at which a text's second and later sequences begin. A tagger reads each as a text of its own.

    Args:
        line_breaks: "lines" cuts at tabs and at each line break but those of hard-wrapped prose, "paragraphs" only at
            empty lines, and "whole" nowhere.
    """
    if line_breaks == "whole" or not has_break(text):
        return []
    starts = [cell.end() for cell in _CELL_BORDER.finditer(text)] if line_breaks == "lines" else []
    for paragraph in _PARAGRAPH.finditer(_OTHER_LINE_BREAK.sub(LINE_BREAK, text)):
        start = paragraph.start()
        starts.append(start)
        if line_breaks == "lines":
            lines = paragraph[0].split(LINE_BREAK)
            for line, runs_on in zip(lines, _wrapped_lines(lines), strict=False):
                start += len(line) + 1
                if not runs_on:
                    starts.append(start)
    return sorted(starts)[1:]


def _wrapped_lines(paragraph: list[str]) -> list[bool]:
    """For each line but the last, whether it ends only because the next word did not fit."""
    lines = [line.rstrip() for line in paragraph]
    openings = [_FIRST_WORD.findall(line.lstrip()[:_NARROWEST_WRAP])[0] or line.lstrip()[0] for line in lines[1:]]
    width = max((len(line) for line in lines if not _FIRST_WORD.fullmatch(line)), default=0)  # a link may stick out
    reaches = [len(line) + len(word) for line, word in zip(lines, openings, strict=False)]  # with the next line's word
    is_full = [reach >= _FULL_LINE * width and len(line) <= width for line, reach in zip(lines, reaches, strict=False)]
    is_closed = list(map(_ends_sentence, lines))
    # In wrapped prose most long lines are full. Short ones, such as a greeting, say nothing either way.
    votes = [full for line, full in zip(lines, is_full, strict=False) if 2 * len(line) > width]
    narrowest, least_share = (_NARROWEST_WRAP, 2 / 3) if any(is_closed) else (2 * _NARROWEST_WRAP, 1)
    is_wrapped = narrowest <= width <= _WIDEST_WRAP and sum(votes) >= least_share * len(votes)
    # And unlike a list's item, some full line is followed by a small letter or a sentence's end, and is no name:
    # at most five words, two thirds of them capitalised.
    goes_on = [word[0].isalpha() and not word[0].isupper() for word in openings]
    runs_on = [full and not closed for full, closed in zip(is_full, is_closed, strict=False)]
    followed = (lines[row].split() for row, runs in enumerate(runs_on) if runs and (goes_on[row] or is_closed[row + 1]))
    is_wrapped &= any(len(line) > 5 or sum(w[:2].istitle() for w in line) < 2 / 3 * len(line) for line in followed)
    return [is_wrapped and runs for runs in runs_on]


def _ends_sentence(line: str) -> bool:
    """Whether it ends with a full stop or the like, other than that of an initial or an abbreviation."""
    end = _SENTENCE_END.search(line[-_NARROWEST_WRAP:])
    return end is not None and not re.fullmatch(rf"[^\W\d]|{ABBREVIATIONS}", end[1])


# Spellings: how a word finds its row in a word list.

_LONGEST_NORMALISED = 2000  # characters. Python takes quadratic time to order a run of combining marks
_DIGIT = re.compile(r"\d")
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
    forms = (word,) if word.isascii() and "'" not in word else _listed_forms(word)
    for form in forms:
        if (row := row_of(form)) is not None:
            return form, row
    for name in fallbacks:
        for form in forms:
            spelling = FALLBACKS[name](form)
            if spelling != form and (row := row_of(spelling)) is not None:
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


# Splitters cut a word into pieces, which are rows of a subword facet's table.

_LONGEST_ACRONYM = 3  # letters. A vocabulary has pieces for most that are this short
PRINTABLE_ASCII = re.compile("[!-~]+")
_BERT_CHUNKS = re.compile("[A-Za-z0-9]+|[^ ]")
_BYTE_LEVEL_CHUNKS = re.compile("'(?:[stmd]|re|ve|ll)|Ġ?[A-Za-z]+|Ġ?[0-9]+|Ġ?[^A-Za-z0-9Ġ]+")  # Ġ stands for a space


class Splitter(Protocol):
    kind: ClassVar[str]

    @property
    def size(self) -> int:
        """The number of rows that the pieces index."""

    @property
    def words(self) -> list[str]:
        """The whole words that have a row of their own, in row order."""

    def split(self, words: Sequence[str]) -> list[list[int]]:
        """The rows of each word. A word may have none. Callers must not change them."""

    def to_dict(self) -> dict[str, Any]:
        """The constructor's keywords, as JSON."""


class TokenizerSplitter:
    """The pieces of a `tokenizers` tokenizer, for a transformer's input table or a static model.

    Args:
        tokenizer: the parsed `tokenizer.json`.
        prefix: put before each word. Byte-level vocabularies such as RoBERTa's mark a word's start with a space.
        title_caps: title-case all-capital words of over three letters, which otherwise fall apart into single letters.
        skip: rows to leave out, such as the unknown piece of a model that ignores it.
    """

    kind: ClassVar[str] = "tokenizer"

    def __init__(
        self, *, tokenizer: dict[str, Any], prefix: str = "", title_caps: bool = False, skip: Sequence[int] = ()
    ) -> None:
        self._backend = Tokenizer.from_str(json.dumps(tokenizer))
        self._backend.no_padding()
        self._backend.no_truncation()
        self._backend.encode_special_tokens = True
        self.prefix, self.title_caps, self.skip = prefix, title_caps, frozenset(skip)
        listed = tokenizer["model"]["vocab"]  # the backend's get_vocab is slow enough to delay a first answer
        last = max(listed.values(), default=-1) if isinstance(listed, dict) else len(listed) - 1
        self.model = self._backend.model
        self.shortcut = _ascii_shortcut(tokenizer, prefix)
        self.size = max([last, *self._backend.get_added_tokens_decoder()]) + 1

    def __reduce__(self) -> tuple[Any, ...]:
        return splitter_from_dict, (splitter_to_dict(self),)  # a pickled Tokenizer forgets encode_special_tokens

    @cached_property
    def words(self) -> list[str]:
        texts = [text.strip() for text in self._backend.decode_batch([[row] for row in range(self.size)])]
        return [text for row, (text, rows) in enumerate(zip(texts, self.split(texts), strict=True)) if rows == [row]]

    def split(self, words: Sequence[str]) -> list[list[int]]:
        bags = list(map(self._pieces, self.recased(words)))
        return [[row for row in bag if row not in self.skip] for bag in bags] if self.skip else bags

    def recased(self, words: Sequence[str]) -> Sequence[str]:
        if not self.title_caps:
            return words
        return [word.title() if word.isupper() and len(word) > _LONGEST_ACRONYM else word for word in words]

    def _pieces(self, word: str) -> list[int]:
        if self.shortcut is not None and PRINTABLE_ASCII.fullmatch(word):
            return [piece.id for chunk in self.shortcut.chunks(word) for piece in self.model.tokenize(chunk)]
        return self._backend.encode(self.prefix + word, add_special_tokens=False).ids if word else []

    def to_dict(self) -> dict[str, Any]:
        tokenizer = json.loads(self._backend.to_str())
        merges = tokenizer["model"].get("merges")
        if merges and not any(" " in part or part.startswith("#version") for pair in merges for part in pair):
            tokenizer["model"]["merges"] = list(map(" ".join, merges))  # this form loads faster than pairs do
        settings = {"prefix": self.prefix, "title_caps": self.title_caps, "skip": sorted(self.skip)}
        return {"tokenizer": tokenizer, **settings}


class AsciiShortcut(NamedTuple):
    """All that BERT's and GPT-2's normalising and pre-tokenising come to for printable ASCII. In full they are slow."""

    pattern: re.Pattern[str]
    mark: str  # before each word
    lowercase: bool

    def chunks(self, text: str) -> list[str]:
        """What the tokenizer's model gets for a word, or for several with single spaces between."""
        marked = self.mark + (text.lower() if self.lowercase else text)
        if text.isalpha():  # most words
            return [marked]
        return self.pattern.findall(marked.replace(" ", self.mark or " "))


def _ascii_shortcut(tokenizer: dict[str, Any], prefix: str) -> AsciiShortcut | None:
    if not all(token["special"] for token in tokenizer.get("added_tokens") or ()):
        return None
    normalizer, pre_tokenizer = tokenizer.get("normalizer"), tokenizer.get("pre_tokenizer") or {}
    if normalizer is not None and normalizer.get("type") != "BertNormalizer":
        return None
    lowercase = normalizer is not None and normalizer["lowercase"]
    if pre_tokenizer.get("type") == "BertPreTokenizer" and prefix in ("", " "):
        return AsciiShortcut(_BERT_CHUNKS, "", lowercase)
    if pre_tokenizer.get("type") == "ByteLevel" and pre_tokenizer.get("use_regex", True) and prefix == " ":
        return AsciiShortcut(_BYTE_LEVEL_CHUNKS, "Ġ", lowercase)
    return None


@dataclass(frozen=True, kw_only=True, eq=False)
class NgramSplitter:
    """fastText's pieces (Bojanowski et al. 2017): the word, if it is listed, and its hashed character n-grams.

    The table holds a row for each of `words`, then one for each bucket. Once pruned, it has only the buckets
    in `kept`, in that order, and n-grams that fall into another are left out.
    """

    kind: ClassVar[str] = "ngrams"

    words: list[str]
    min_n: int
    max_n: int
    buckets: int
    kept: list[int] | None = None

    @property
    def size(self) -> int:
        return len(self.words) + (self.buckets if self.kept is None else len(self.kept))

    @cached_property
    def _word_rows(self) -> dict[str, int]:
        return dict(zip(reversed(self.words), range(len(self.words) - 1, -1, -1), strict=True))

    @cached_property
    def _bucket_rows(self) -> dict[int, int]:
        return {bucket: row for row, bucket in enumerate(self.kept or (), len(self.words))}

    def _hashed(self, word: str) -> Iterator[int]:
        """FNV-1a over each n-gram's UTF-8 bytes, which fastText reads as signed."""
        if not self.buckets or word in ("", "</s>"):
            return
        characters = [[byte | 0xFFFFFF00 if byte > 127 else byte for byte in c.encode()] for c in f"<{word}>"]
        for start in range(len(characters)):
            state = 2166136261
            for n, character in enumerate(characters[start : start + self.max_n], 1):
                for byte in character:
                    state = ((state ^ byte) * 16777619) & 0xFFFFFFFF
                if n >= self.min_n and (n > 1 or 0 < start < len(characters) - 1):
                    yield state % self.buckets

    def _rows(self, word: str) -> list[int]:
        own = [self._word_rows[word]] if word in self._word_rows else []
        if self.kept is None:
            return own + [len(self.words) + bucket for bucket in self._hashed(word)]
        return own + [self._bucket_rows[bucket] for bucket in self._hashed(word) if bucket in self._bucket_rows]

    def split(self, words: Sequence[str]) -> list[list[int]]:
        return [self._rows(word) for word in words]

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("words", "min_n", "max_n", "buckets", "kept")}


_LOWER, _TITLE, _ACRONYM, _UPPER, _MIXED, _CASELESS, _NO_LETTERS = range(7)
_SHAPE_OF_ASCII = str.maketrans(ascii_uppercase + ascii_lowercase + digits, "X" * 26 + "x" * 26 + "0" * 10)


class ShapeSplitter:
    """A word's one piece is its shape: its letter case, and whether it holds a digit, a hyphen or a full stop.

    The row is `case + len(CASES) * marks`, where `marks` has a bit for each of `MARKS`, from the lowest up.
    """

    kind: ClassVar[str] = "shapes"
    CASES: ClassVar = range(_NO_LETTERS + 1)
    MARKS: ClassVar = (re.compile(r"\d"), re.compile("-"), re.compile(r"\."))
    size = len(CASES) * 2 ** len(MARKS)

    def __init__(self) -> None:
        self.words: list[str] = []

    def split(self, words: Sequence[str]) -> list[list[int]]:
        return [[_letter_case(word) + len(self.CASES) * self._marks(word)] if word else [] for word in words]

    def _marks(self, word: str) -> int:
        return 0 if word.isalpha() else sum(1 << bit for bit, mark in enumerate(self.MARKS) if mark.search(word))

    def to_dict(self) -> dict[str, Any]:
        return {}


def _letter_case(word: str) -> int:
    if word.islower():
        return _LOWER
    if word.isupper():
        return _ACRONYM if len(word) <= _LONGEST_ACRONYM else _UPPER
    if word[0].isupper():  # McDonald and Oslo-based too
        return _TITLE
    if word != word.lower():
        return _MIXED
    return _CASELESS if any(map(str.isalpha, word)) else _NO_LETTERS


class SpellingSplitter(ShapeSplitter):
    """A word's pieces describe its pattern of letters, digits and signs, as `Xxx0@xxxx.xx` does.

    They are hashes of that pattern, of its length, of the pattern without repeats (`Xx0@x.x`), and of each character
    and each pair of characters in that one.
    """

    kind: ClassVar[str] = "spellings"
    size = 2048
    LONGEST = 40  # characters. A longer word counts as its two ends

    def split(self, words: Sequence[str]) -> list[list[int]]:
        half = self.LONGEST // 2
        ends = [word if len(word) <= self.LONGEST else word[:half] + word[-half:] for word in words]
        return [_spelling_rows(_shape(word)) if word else [] for word in ends]


def _shape(word: str) -> str:
    """`X` for each capital, `x` for any other letter or accent, and `0` for a digit. Signs stay as they are."""
    if word.isascii():
        return word.translate(_SHAPE_OF_ASCII)
    symbols = {"Lu": "X", "Nd": "0"} | dict.fromkeys(("Ll", "Lt", "Lm", "Lo", "Mn", "Mc", "Me"), "x")
    return "".join(symbols.get(unicodedata.category(character), character) for character in word)


@lru_cache(maxsize=16384)
def _spelling_rows(shape: str) -> list[int]:
    short = "".join(character for character, _ in groupby(shape))
    features = [f"shape {shape}", f"length {len(shape)}", f"short {short}", *dict.fromkeys(short)]
    features += dict.fromkeys(map("".join, pairwise(f" {short} ")))
    return [zlib.crc32(feature.encode()) % SpellingSplitter.size for feature in features]


SPLITTERS = {each.kind: each for each in (TokenizerSplitter, NgramSplitter, ShapeSplitter, SpellingSplitter)}


def splitter_to_dict(splitter: Splitter) -> dict[str, Any]:
    return {"kind": splitter.kind, **splitter.to_dict()}


def splitter_from_dict(saved: dict[str, Any]) -> Splitter:
    keywords = dict(saved)
    kind = keywords.pop("kind", None)
    check_choice("kind of pieces", kind, SPLITTERS)
    return cast(Splitter, SPLITTERS[kind](**keywords))


# The look-up. A word has one input id, which is its exact match in the vocabulary or `UNK_ID`, and a bag of piece ids.
# Piece ids share one range: 0 pads, the ids below the vocabulary's size are other spellings of the word, and each piece
# table's rows follow. For the `bag` encoder and for `documents`, each word also has one negative id: its hash.

PAD, UNK = "[PAD]", "[UNK]"
PAD_ID, UNK_ID = 0, 1
_WORD_CACHE_BYTES = 80 << 20  # about 200,000 ordinary words

Entry = tuple[int, list[int]]


class WordCache(dict[str, Entry]):
    """Forgets all its words when full. It pickles as empty, so that use doesn't change a tokenizer's hash."""

    _bytes = 0

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return WordCache, ()

    def clear(self) -> None:
        self._bytes = 0
        super().clear()

    def add(self, word: str, entry: Entry) -> None:
        size = 260 + 4 * len(word) + 40 * len(entry[1])  # the objects' own sizes, the word in UTF-32, and each id
        if self._bytes + size > _WORD_CACHE_BYTES:
            self.clear()
        if size <= _WORD_CACHE_BYTES:
            self._bytes += size
            self[word] = entry


class Lookup:
    """Threads may share one. Callers must not change the entries that it returns."""

    def __init__(
        self,
        *,
        word_id: Callable[[str], int | None],
        vocab_size: int,
        fallbacks: Sequence[str],
        splitters: Sequence[Splitter],
        hashes: bool,
        cache: WordCache | None = None,
    ) -> None:
        self._word_id, self._vocab_size, self._fallbacks = word_id, vocab_size, tuple(fallbacks)
        self._splitters, self._hashes = splitters, hashes
        self._first_ids = list(accumulate((splitter.size for splitter in splitters), initial=vocab_size))
        self.cache = WordCache() if cache is None else cache

    def __call__(self, words: Iterable[str]) -> dict[str, Entry]:
        """The input id and the piece ids of each distinct word, in order of first use."""
        found: dict[str, Any] = {word: self.cache.get(word) for word in dict.fromkeys(words)}
        new = [word for word, entry in found.items() if entry is None]
        for word, entry in zip(new, self.entries(new), strict=True):
            found[word] = entry
            self.cache.add(word, entry)
        return found

    def entries(self, words: Sequence[str]) -> list[Entry]:
        """The same for each of `words`, without the cache."""
        entries = list(map(self._word_entry, words))
        plain = list(map(plain_spelling, words))
        for splitter, first_id in zip(self._splitters, self._first_ids, strict=False):
            for (_, bag), rows in zip(entries, splitter.split(plain), strict=True):
                bag += [first_id + row for row in rows]
        if self._hashes:
            for (_, bag), word in zip(entries, plain, strict=True):
                bag.append(-word_hash(word))
        return entries

    def _word_entry(self, word: str) -> Entry:
        has_words = self._vocab_size > UNK_ID + 1
        listed = find_listed(word, self._real_id, self._fallbacks) if has_words else None
        spelling, number = listed or (word, UNK_ID)
        # `pipeline()` shows the vocabulary's spelling of an input id, and the user's own for [UNK].
        return (number, []) if spelling == word else (UNK_ID, [number])

    def _real_id(self, word: str) -> int | None:
        found = self._word_id(word)
        return found if found is not None and UNK_ID < found < self._vocab_size else None
