"""What decides a trained facet, with the defaults. Needs no torch."""

import os
from dataclasses import dataclass

from ...core.errors import InputError
from ...core.patterns import TOKEN_PATTERN
from ...core.words import WordFinder
from ...files.text import check_encoding

DEFAULT_MEMORY_GB = 4.0
# The objectives that read a file of their own, and the setting that names it.
OWN_INPUTS = {"dict2vec": "definitions", "cove": "translations", "poincare": "edges"}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The flags of `prism facets train` that change its vectors. `epochs` is the objective's own where it is None."""

    objective: str = "ppmi-svd"
    dim: int = 300
    epochs: int | None = None
    seed: int = 0
    min_count: int = 10
    max_vocab: int | None = None
    lowercase: bool = False
    token_pattern: str = TOKEN_PATTERN
    text_column: str = "text"
    encoding: str | None = None
    parser: str = "en_core_web_sm"
    definitions: str | os.PathLike[str] | None = None
    translations: str | os.PathLike[str] | None = None
    edges: str | os.PathLike[str] | None = None

    def __post_init__(self) -> None:
        for name, least in {"dim": 1, "epochs": 1, "seed": 0, "min_count": 1, "max_vocab": 1}.items():
            value = getattr(self, name)
            if value is None and name in ("epochs", "max_vocab"):
                continue
            if not isinstance(value, int) or not least <= value < 2**31:
                flag = name.replace("_", "-")
                raise InputError(f"--{flag} must be a whole number from {least} to {2**31 - 1}, not {value!r}.")
        check_encoding(self.encoding)
        WordFinder(self.token_pattern)  # refuses one that is no regular expression
        for objective, name in OWN_INPUTS.items():
            if (self.objective == objective) != (getattr(self, name) is not None):
                raise InputError(f"--objective {objective} and --{name} go together. Give both, or neither.")
