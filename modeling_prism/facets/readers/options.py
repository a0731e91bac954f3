"""What a reader is asked for, and the limits that every reader keeps to."""

import codecs
from dataclasses import asdict, dataclass
from numbers import Integral
from typing import Any

from ...core.errors import InputError
from ...files.text import check_encoding

MAX_WIDTH = 65_536
MAX_WORD_BYTES = 65_536


@dataclass(frozen=True, kw_only=True)
class FacetOptions:
    """The keywords of `load_facet` that change what is read."""

    limit: int | None = None
    member: str | None = None
    language: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        if self.limit is not None:
            if isinstance(self.limit, bool) or not isinstance(self.limit, Integral) or self.limit < 1:
                raise InputError(f"limit must be a number of words, 1 or more, not {self.limit!r}.")
            object.__setattr__(self, "limit", int(self.limit))
        for key in ("member", "language", "encoding"):
            check_text(key, getattr(self, key))
        if self.encoding is not None:
            check_encoding(self.encoding)
            object.__setattr__(self, "encoding", codecs.lookup(self.encoding).name)

    def given(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value is not None}

    def allow_only(self, allowed: tuple[str, ...], label: str, kind: str) -> None:
        for key in self.given():
            if key not in allowed:
                raise InputError(f"{key}= does not apply to {label}, which is read as {kind}. Leave it out.")


def check_text(key: str, value: object) -> None:
    if value is not None and (not isinstance(value, str) or not value):
        raise InputError(f"{key} must be a string that is not empty, not {value!r}.")


def check_width(width: int, where: str) -> None:
    if not 1 <= width <= MAX_WIDTH:
        found = f"over the limit of {MAX_WIDTH:,}" if width > 0 else width
        raise InputError(
            f"{where}: the vectors' width is {found}. The file is damaged or holds something else; download it again."
        )
