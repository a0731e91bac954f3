"""Choosing the token pattern that cuts raw text as a tagger's training data is cut.

The raw text is gone, so a pattern is tried on chunks that were surely written without a space: each token, which it
must keep whole, and runs such as `well - known` or `3 . 5`, which it must cut alike.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from ..core.words import SPACE_PATTERN
from ..data.language import UNSPACED_LETTER, segmented_words
from ..data.patterns import (
    CHARACTER_PATTERN,
    DOCUMENT_PATTERN,
    TOKEN_PATTERN,
    WordFinder,
    build_pattern,
    for_documents,
    needs_characters,
)
from ..data.splits import Splits
from ..files.messages import listing, warn

Chunk = tuple[str, ...]

# The changes to the default that are tried in turn, each with what it does.
_CHANGES: dict[str, dict[str, bool]] = {
    "cuts at hyphens": {"hyphens": False},
    "cuts numbers at their punctuation": {"numbers": False},
    "cuts after an elision": {"elisions": True},
    "keeps contractions whole": {"clitics": False},
    "cuts at apostrophes": {"clitics": False, "apostrophes": False},
    "cuts abbreviations at their full stops": {"abbreviations": False},
    "keeps the full stops of initials": {"initials": True},
    "keeps @names and #tags whole": {"handles": True},
}
_LEAST_GAIN = 3  # chunks that a change must put right. Fewer may be slips
_MOST_MISCUT = 0.03  # of the tokens. The best pattern miscuts up to 0.015 of CoNLL-2003, NCBI, WNUT-17 and EWT
_CRUDE_HANDICAP = 4  # a pattern of characters, or of all between spaces, must make so many times fewer mistakes
_SAMPLED_TOKENS = 50_000
_ENDS_IN_A_MARK, _LEAST_MARKED = re.compile(r"\w[,;:!?]$|\w{5}\.$"), 0.01  # of the tokens
ELIDED = re.compile(r"\w{1,5}['’]")  # l' is a token only before the word that follows it

# Runs of tokens that were written together, in a sentence whose tokens are joined by spaces.
_WRITTEN_TOGETHER = re.compile(
    r"""(?<!\S)(?=(
        \w+\ -\ \w+                             # well - known
      | \d+\ [.:/]\ \d+ | \d+\ ,\ \d{3}         # 3 . 5
      | \w+\ ['’]\ (?:s|t|re|ve|ll|d|m)         # Crohn ' s
      | \w+\ (?:['’](?:s|re|ve|ll|d|m)|n['’]t)  # do n't
      | \w{1,5}['’]\ \w+                        # l' homme
      | [@\#]\ \w+                              # @ name
      | [A-Z]\ \.\ [A-Z]\ \.                    # U . S .
      | \w\S*\ [,.!?]                           # the end of a clause
      | [a-z0-9]\ [a-z0-9]\ [a-z0-9]            # a word in single characters
      | [\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]+\ [\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]+  # Thai and the like
    )(?!\S))""",
    re.VERBOSE,
)


def default_pattern(splits: Splits, pattern: str) -> tuple[str, str]:
    """The default `pattern`, for sentences or for documents, or one that fits the tokens better; and the reason."""
    if pattern == DOCUMENT_PATTERN:
        best, reason = default_pattern(splits, TOKEN_PATTERN)
        return for_documents(best), reason
    if needs_characters(splits.texts.get("train", [])):
        return CHARACTER_PATTERN, "no spaces divide the texts' words"
    tokens = splits.present()["train"]["tokens"][:]
    step = math.ceil(sum(map(len, tokens)) / _SAMPLED_TOKENS) or 1
    sentences = tokens[::step]
    words = [word for sentence in sentences for word in sentence]
    unspaced = [word for word in words if UNSPACED_LETTER.search(word)]
    chunks = Counter(each for each in _chunks(sentences) if not UNSPACED_LETTER.search("".join(each)))

    # Where the data has no `Paris,` as a token, a pattern that cuts only at spaces would put punctuation into entities.
    keeps_marks = sum(bool(_ENDS_IN_A_MARK.search(word)) for word in words) > _LEAST_MARKED * len(words)
    is_spaced = len(unspaced) <= _MOST_MISCUT * len(words)
    best, changes = _best_pattern(chunks, may_cut_at_spaces=keeps_marks and is_spaced)
    miscut = _miscut(best, chunks)
    if long_unspaced := segmented_words(words):
        warn(
            f"No token pattern cuts text into the words of {splits.name}, such as {listing(long_unspaced[:2])}. "
            "Raw text is cut into characters, which the tagger learns to read too. "
            "Text that you cut into words scores best."
        )
    elif miscut.total() > max(_LEAST_GAIN, _MOST_MISCUT * len(words)):
        examples = [" ".join(stretch) for stretch, _ in miscut.most_common(3)]
        share = miscut.total() / len(words)
        warn(
            f"No token pattern fits {splits.name}: the best differs on {share:.0%} of its tokens, "
            f"such as {listing(examples)}. Raw text may score lower than this data does. Give a token pattern of your "
            "own, or predict on text that is already cut into tokens."
        )
    return best, f"to fit the data's tokens, it {', '.join(changes)}" if changes else "the default fits the data"


def _chunks(sentences: Iterable[list[str]]) -> Iterator[Chunk]:
    for sentence in sentences:
        yield from ((word,) for word in sentence if not (word.isspace() or ELIDED.fullmatch(word)))
        yield from (tuple(run.split(" ")) for run in _WRITTEN_TOGETHER.findall(" ".join(sentence)))


def _miscut(pattern: str, chunks: Counter[Chunk]) -> Counter[Chunk]:
    cut = WordFinder(pattern).words
    return Counter({each: times for each, times in chunks.items() if tuple(cut("".join(each))) != each})


def _best_pattern(chunks: Counter[Chunk], *, may_cut_at_spaces: bool) -> tuple[str, list[str]]:
    """The pattern, and how it differs from the default."""
    # A run of letters is one word under every variant, so it need not be tried again and again.
    doubtful = Counter({each: times for each, times in chunks.items() if not "".join(each).isalpha()})
    options: dict[str, bool] = {}
    changes = []
    fewest = _miscut(TOKEN_PATTERN, doubtful).total()
    for description, change in _CHANGES.items():
        mistakes = _miscut(build_pattern(**options | change), doubtful).total()
        if mistakes <= fewest - _LEAST_GAIN:
            options, fewest = options | change, mistakes
            changes.append(description)

    best = build_pattern(**options)
    fewest = _miscut(best, chunks).total()
    others = {"takes each character as a token": CHARACTER_PATTERN}
    if may_cut_at_spaces:
        others["cuts only at spaces"] = SPACE_PATTERN
    for description, pattern in others.items():
        mistakes = _miscut(pattern, chunks).total()
        if _CRUDE_HANDICAP * mistakes <= fewest - _LEAST_GAIN:
            best, fewest, changes = pattern, mistakes, [description]
    return best, changes
