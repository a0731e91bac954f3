"""The methods, and `refine`, which reads a method's inputs and records where its result came from.

To add a method, write a function from a facet, or a list of them, to a facet, in a file of its name, and list it in
`REFINEMENTS`. Its keywords are its flags.
"""

import inspect
import math
import os
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ..core.errors import InputError, check_choice
from ..facets.facet import Facet
from ..facets.loading import load_spec
from ..files.streams import local_path
from ..model.preparation import describe_facets
from .editing import cca, debias, retrofit, svd
from .settings import Settings
from .unknown_words import backoff, charagram, mimick, nonce, store_text
from .word_lists import StrPath, read_groups, read_lexicon, read_words


class Refinement(NamedTuple):
    function: Callable[..., Facet]
    summary: str
    fewest: int = 1  # facets
    most: float = 1


REFINEMENTS = {
    "retrofit": Refinement(retrofit, "move each word towards its neighbours in --lexicon"),
    "debias": Refinement(debias, "remove the direction in which --pairs differ"),
    "mimick": Refinement(mimick, "add the unknown words of --text, from their spelling"),
    "charagram": Refinement(charagram, "give every unknown word a vector, from its character n-grams"),
    "nonce": Refinement(nonce, "add the unknown words of --text, from their contexts"),
    "backoff": Refinement(backoff, "add the words of a second facet to the first", 2, 2),
    "svd": Refinement(svd, "merge facets, keeping the directions of most variance", 1, math.inf),
    "cca": Refinement(cca, "merge facets, keeping the directions on which they agree", 2, math.inf),
}

_READERS: dict[str, Callable[[StrPath], Any]] = {
    "lexicon": read_lexicon,
    "pairs": read_groups,
    "equalize": read_groups,
    "keep": read_words,
}
_TEXT_OPTIONS = ("min_count", "token_pattern", "text_column", "encoding")
_MOST_SOFT = 1_000_000  # by then the direction is as good as removed


def refine(method: str, specs: Sequence[StrPath | Facet], **options: Any) -> Facet:
    """A new facet from these, which stay as they are. `options` are the flags of `prism facets refine`."""
    check_choice("method", method, REFINEMENTS)
    refinement = REFINEMENTS[method]
    given = {name: value for name, value in options.items() if value is not None}
    _check(method, len(specs), given)
    settings = replace(Settings(min_count=1), **{name: given[name] for name in _TEXT_OPTIONS if name in given})
    keywords = {name: value for name, value in given.items() if name not in _TEXT_OPTIONS}
    for name in _READERS.keys() & given.keys():
        keywords[name] = _READERS[name](given[name])
        given[name] = Path(os.path.abspath(local_path(given[name]))).name  # noqa: PTH100 - keeps a link's own name
    with tempfile.TemporaryDirectory(prefix="prism-text-") as folder:
        corpus = given.get("text")
        if corpus:
            corpus = [corpus] if isinstance(corpus, str | os.PathLike) else corpus
            keywords["text"] = store_text(corpus, Path(folder), settings)
            given["text"] = keywords["text"].names
        facets = [load_spec(spec) for spec in specs]
        _check_static(method, facets)
        result = refinement.function(facets[0] if refinement.most == 1 else facets, **keywords)
    result.name = f"{'+'.join(facet.name for facet in facets)}-{method}"
    result.origin = {"refinement": {"method": method, **given}, "facets": describe_facets(facets)}
    return result


def _check_static(method: str, facets: Sequence[Facet]) -> None:
    for facet in facets:
        if facet.lstm is not None:
            raise InputError(
                f"{facet.name} is a contextual facet, and {method} would change the vectors that its LSTM was trained "
                "on. Use it in a prism as it is, or refine a static facet."
            )


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _check(method: str, count: int, given: dict[str, Any]) -> None:
    function, _, fewest, most = REFINEMENTS[method]
    if not fewest <= count <= most:
        wanted = "1 facet" if most == 1 else f"{most} facets"
        if fewest < most:
            wanted = f"{fewest} or more facets"
        raise InputError(f"{method} takes {wanted}, not {count}. Give each as a SPEC, before the flags.")
    _, *parameters = inspect.signature(function).parameters.values()
    names = [each.name for each in parameters]
    for each in parameters:
        if each.default is each.empty and each.name not in given:
            raise InputError(f"{method} needs {_flag(each.name)}. See `prism facets refine --help`.")
    for name in given:
        if name in _TEXT_OPTIONS and "text" in names:
            if "text" not in given:
                raise InputError(f"{_flag(name)} says how to read --text. Give that too, or leave it out.")
        elif name not in names:
            raise InputError(f"{method} takes no {_flag(name)}. Its flags are: {', '.join(map(_flag, names))}.")
    Settings(**{name: given[name] for name in ("dim", "epochs", "seed") if name in given})  # checks their ranges
    if not 0 < given.get("soft", 1) <= _MOST_SOFT:
        raise InputError(f"--soft must be a number above 0 and up to a million, not {given['soft']!r}. Try 1.")
