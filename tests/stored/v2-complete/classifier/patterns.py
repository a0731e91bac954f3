"""Our token patterns: regular expressions, in Oniguruma's syntax, that match one word. Needs no torch.

No word holds a space and no rule looks across one, which `WordFinder` relies on for its speed. It also takes ASCII
letters and digits between spaces for one word without matching, as does inference/native/c/python/words.c.
"""

from functools import cache
from itertools import groupby, product

JOINERS = "\u200c\u200d\u180e"  # the last is Mongolian's vowel separator
_DIRECTION_MARKS = "\u061c\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
# Marks that choose a character's shape, such as its emoji form, and the grapheme joiner.
_SELECTORS = "".join(map(chr, [*range(0xFE00, 0xFE10), *range(0xE0100, 0xE01F0)])) + "\u180b\u180c\u180d\u034f"
# The soft hyphen, word joiners, invisible operators and obsolete shaping controls.
_FORMATTING = "\u00ad\ufeff\u2060\u2061\u2062\u2063\u2064\u206a\u206b\u206c\u206d\u206e\u206f"
_ZERO_WIDTH_SPACE = "\u200b"  # the one that ends a word, as in Thai
INVISIBLE = _FORMATTING + _DIRECTION_MARKS + _SELECTORS + _ZERO_WIDTH_SPACE
APOSTROPHES = "'’‘ʼ´′＇"
HYPHENS = "\u2010\u2011-"

ABBREVIATIONS = (
    "Mr|Mrs|Ms|Dr|Prof|St|Jr|Sr|Sen|Rep|Gov|Gen|Lt|Col|Sgt|Capt|Rev|Mt|Corp|Inc|Ltd|Co|Bros|"
    "Jan|Feb|Aug|Sept|Oct|Nov|Dec|vs"
)


def _escaped(characters: str) -> str:
    """The inside of a character class, in a form that can be read in a saved file."""
    codes = sorted(map(ord, characters))
    ranges = []
    for _, neighbours in groupby(codes, key=lambda code: code - codes.index(code)):
        run = [rf"\x{{{code:x}}}" for code in neighbours]
        ranges.append(run[0] if len(run) == 1 else f"{run[0]}-{run[-1]}")
    return "".join(ranges)


_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}"  # scripts without spaces, in which each character is a word
_LETTER = rf"[\w&&[^{_UNSPACED}ʼ{_escaped(JOINERS + _SELECTORS)}]]"
_GLUE = f"[{_escaped(JOINERS + INVISIBLE.replace(_ZERO_WIDTH_SPACE, ''))}]"  # inside a word, it cuts nothing
_NOT = f"(?i:n[{APOSTROPHES}]t)(?!{_LETTER})"
_CLITIC = f"(?i:[{APOSTROPHES}](?:s|re|ve|ll|d|m)|n[{APOSTROPHES}]t)(?!{_LETTER})"

# An address keeps the brackets that it opens, and leaves the sentence its punctuation.
_IN_ADDRESS = rf"""[^\s<>"“”()\[\]。，、；！？（）{_escaped(_ZERO_WIDTH_SPACE)}]"""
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
# At each flag, \X would count the regional indicators back to the start of their run.
_FLAG_IN_A_RUN = r"[\x{1f1e6}-\x{1f1ff}]{2}(?=[\x{1f1e6}-\x{1f1ff}])"
_GRAPHEME = r"(?=\S(?!\s))\X|\S"  # \X alone would take the space after some Arabic signs
_CHARACTER = f"(?![{_escaped(JOINERS + INVISIBLE)}])(?:{_FLAG_IN_A_RUN}|{_GRAPHEME})"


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
SPACE_PATTERN = r"[^ \t]+"
DOCUMENT_SPACE_PATTERN = r"\n|[^ \t\r\n]+"


def _first_pattern() -> str:
    """The default of release 0.1, which saved models still hold. It must not change by one character."""
    letter = rf"[\w&&[^{_UNSPACED}]]"
    clitic = rf"(?i:['’](?:s|re|ve|ll|d|m)|n['’]t)(?!{letter})"
    rules = [
        r"""(?:https?://|www\.)[^\s<>"]*[\w/]""",
        r"[A-Za-z0-9](?>[A-Za-z0-9._+-]{0,63})@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)+",
        rf"(?:[A-Za-z]\.){{2,12}}(?!{letter})",
        rf"(?:{ABBREVIATIONS})\.(?!{letter})",
        rf"\d+(?:[.,:/]\d+)+{letter}*(?:-{letter}+)*",
        clitic,
        rf"[A-Za-z]{{1,6}}(?=(?i:n['’]t)(?!{letter}))",
        rf"{letter}+(?:(?!{clitic})[-&'’]{letter}+)*",
        r"\.{2,}|-{2,}|``|''",
        _GRAPHEME,
    ]
    return "|".join(rules)


FIRST_PATTERNS = (_first_pattern(), for_documents(_first_pattern()))


def in_linear_time(pattern: str) -> str:
    """A pattern with the same matches. The first release's would take quadratic time in a run of flags."""
    return pattern.replace(_GRAPHEME, f"{_FLAG_IN_A_RUN}|{_GRAPHEME}") if pattern in FIRST_PATTERNS else pattern


@cache
def is_treebank(pattern: str) -> bool:
    """Whether `build_pattern` gives this pattern, or an earlier release did."""
    if pattern in FIRST_PATTERNS:
        return True
    defaults = build_pattern.__kwdefaults__ or {}
    choices = product(*((default, not default) for default in defaults.values()))
    return any(pattern == build_pattern(**dict(zip(defaults, choice, strict=True))) for choice in choices)


def is_spaceless(pattern: str) -> bool:
    """Whether it is one of ours, so that the text between two spaces is cut alike wherever it stands."""
    others = (SPACE_PATTERN, DOCUMENT_SPACE_PATTERN, CHARACTER_PATTERN, for_documents(CHARACTER_PATTERN))
    return pattern in others or is_treebank(pattern)
