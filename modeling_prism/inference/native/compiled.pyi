"""The extension that is built from c/. Results are written into the last arrays. A wrong shape raises ValueError."""

from array import array
from collections.abc import Callable
from typing import Any, TypeAlias

from numpy import ndarray

from ...core.spans import SplitText

_Integers: TypeAlias = ndarray | array[int]
_Matrix: TypeAlias = tuple[ndarray, ndarray, ndarray]
_Coded: TypeAlias = tuple[ndarray, ndarray, ndarray, ndarray]
_Rows: TypeAlias = tuple[ndarray, ndarray | None]

def kernels() -> list[str]: ...
def add_means(table: _Rows, ids: _Integers, counts: _Integers, vectors: ndarray, start: int, /) -> None: ...
def add_coded_means(
    table: _Coded, width: int, ids: _Integers, counts: _Integers, vectors: ndarray, start: int, /
) -> None: ...
def quantise(vectors: ndarray, rows: _Rows, /) -> None: ...
def pool_max(states: _Rows, lengths: ndarray, pooled: ndarray, /) -> None: ...
def linear(kernel: str, matrix: _Matrix, inputs: _Rows, outputs: ndarray, /) -> None: ...
def project(kernel: str, matrix: _Matrix, inputs: _Rows, slots: ndarray, products: _Rows, /) -> None: ...
def bilstm(
    kernel: str, recurrent: _Matrix, products: _Rows, slots: ndarray, lengths: ndarray, states: _Rows, scale: float, /
) -> None: ...
def viterbi(
    chain: tuple[Any, ...], scores: ndarray, lengths: ndarray, labels: ndarray, confidences: ndarray, /
) -> None: ...
def treebank_words(text: str, stretches: Any, recent: list[str], /) -> list[str]: ...
def look_up(numbers: dict[str, int], words: list[str], found: ndarray, /) -> list[str]:
    """Gives the words that are missing, in order. Their number is -1."""

def word_piece_vocabulary(ids: dict[str, int], unknown: int, lowercase: bool, title_caps: bool, /) -> object: ...
def byte_level_vocabulary(characters: ndarray, merges: ndarray, lowercase: bool, title_caps: bool, /) -> object: ...
def split(
    vocabulary: object, words: list[str], split_other: Callable[[str], list[int]], rows: list[int], counts: list[int], /
) -> None: ...
def tagger_answers(
    texts: list[SplitText],
    tags: list[str],
    confidences: ndarray,
    parts: dict[str, tuple[str, bool]],
    min_score: float,
    names: tuple[str, ...],
    /,
) -> list[dict[str, Any]]: ...
