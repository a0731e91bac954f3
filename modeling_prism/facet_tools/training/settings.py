"""What decides a trained facet, with the defaults. Needs no torch."""

import os
from dataclasses import dataclass

from ...core.errors import InputError
from ...core.words import TOKEN_PATTERN, word_splitter

DEFAULT_MEMORY_GB = 4.0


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
    encoding: str = "utf-8"
    parser: str = "en_core_web_sm"
    definitions: str | os.PathLike[str] | None = None

    def __post_init__(self) -> None:
        for name, least in {"dim": 1, "epochs": 1, "seed": 0, "min_count": 1, "max_vocab": 1}.items():
            value = getattr(self, name)
            if value is None and name in ("epochs", "max_vocab"):
                continue
            if not isinstance(value, int) or not least <= value < 2**31:
                flag = name.replace("_", "-")
                raise InputError(f"--{flag} must be a whole number from {least} to {2**31 - 1}, not {value!r}.")
        try:
            "".encode(self.encoding)
        except LookupError as error:
            raise InputError(f"Unknown encoding {self.encoding!r}. Give one such as utf-8 or latin-1.") from error
        word_splitter(self.token_pattern)
        if (self.objective == "dict2vec") != (self.definitions is not None):
            raise InputError("--objective dict2vec and --definitions go together. Give both, or neither.")
