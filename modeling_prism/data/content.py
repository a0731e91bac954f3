"""A data file's bytes and text."""

import gzip
import os
from functools import cached_property
from pathlib import Path


class Content:
    def __init__(self, path: str | os.PathLike[str], encoding: str | None = None) -> None:
        self.source = str(path)
        self.encoding = encoding
        data = Path(path).read_bytes()
        self.data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data

    @cached_property
    def text(self) -> str:
        return self.data.decode(self.encoding or "utf-8-sig").replace("\r\n", "\n")

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")
