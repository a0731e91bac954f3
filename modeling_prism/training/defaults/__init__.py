"""What a run without flags takes from its data: the facets, the token pattern, and variants of the sentences."""

from .facets import choose_facets, warn_of_coverage
from .language import Language, language_of
from .token_pattern import choose_pattern
from .variants import varied

__all__ = ["Language", "choose_facets", "choose_pattern", "language_of", "varied", "warn_of_coverage"]
