"""Until its users have moved to plan.py."""

from dataclasses import dataclass
from typing import Any

from ..facets.loading import load_spec
from .plan import Flags, choose_facets


def tagged_words(splits: Any) -> int:
    if splits is None or splits.train is None or not splits.per_word:
        return 0
    return sum(map(len, splits.train["tokens"][:]))


@dataclass(frozen=True, kw_only=True)
class Recipe(Flags):
    @property
    def pattern(self) -> str:
        return self.first_pattern

    def loaded_facets(self) -> Any:
        return [load_spec(spec) for spec in self.facets or ()]

    def facets_for(self, splits: Any) -> Any:
        return choose_facets(splits, self)[0]
