"""The user's text, which gives the words to add to a facet."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from ...core.errors import InputError
from ...core.tables import WordTable
from ..training.corpus import find_source
from ..training.settings import Settings
from ..training.tokens import Tokens, store_tokens
from ..word_lists import StrPath
from .editing import is_uncased


@dataclass(frozen=True)
class Text:
    names: list[str]
    tokens: Tokens
    min_count: int

    def spellings(self, table: WordTable) -> list[str]:
        """How `table` would list each of `tokens.words`."""
        return [word.lower() for word in self.tokens.words] if is_uncased(table) else self.tokens.words

    def new_words(self, table: WordTable) -> list[str]:
        """The words that `table` lacks under every fallback, the most frequent first."""
        counts: Counter[str] = Counter()
        rows, frequencies = table.find(self.tokens.words), self.tokens.frequencies.tolist()
        for word, row, frequency in zip(self.spellings(table), rows, frequencies, strict=True):
            if row < 0:
                counts[word] += frequency
        words = [word for word, count in counts.most_common() if count >= self.min_count]
        if words:
            return words
        names = ", ".join(self.names)
        if counts:
            raise InputError(f"No unknown word occurs {self.min_count} times in {names}. Lower --min-count.")
        raise InputError(f"The facet already has every word of {names}, so there is nothing to add. Use it as it is.")


def read_text(corpus: Sequence[StrPath], folder: Path, settings: Settings) -> Text:
    """Any corpus that `prism facets train` reads. It is stored in `folder`, which must outlast the result."""
    sources = [find_source(each, folder) for each in corpus]
    store_tokens(chain.from_iterable(source.passages(settings) for source in sources), folder, settings, trees=False)
    text = Text([source.name for source in sources], Tokens(folder, 1), settings.min_count)
    if not text.tokens.total:
        raise InputError(f"{', '.join(text.names)} holds no words. Check it, and --token-pattern if you gave one.")
    return text
