"""Text into words, with the core taking those that need no matching."""

from ...core.words import WordFinder
from . import compiled

_RECENT_WORDS = 16384


class TreebankFinder(WordFinder):
    """For a pattern that `is_treebank`."""

    def __init__(self, token_pattern: str) -> None:
        super().__init__(token_pattern)
        self._recent = [""] * _RECENT_WORDS

    def words(self, text: str) -> list[str]:
        return compiled.treebank_words(text, self._stretches, self._recent)
