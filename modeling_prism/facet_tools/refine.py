"""`refine`, which reads a method's inputs, runs it, and records where its result came from.

To add a method, write a function from a facet, or a list of them, to a facet, and list it in `REFINEMENTS`. Its
keywords are its flags.
"""

import inspect
import math
import os
import tempfile
from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from ..core.errors import InputError, check_choice
from ..facets.facet import Facet
from ..facets.loading import load_spec
from ..files.messages import flag
from ..files.streams import local_path
from ..model.preparation import describe_facets
from .corpus import find_source
from .editing import cca, debias, retrofit, svd
from .settings import Settings
from .spelling_models import charagram, mimick
from .tokens import Tokens, store_tokens
from .unknown_words import Text, backoff, nonce
from .word_lists import StrPath, read_groups, read_lexicon, read_words

REFINEMENTS: dict[str, Callable[..., Facet]] = {
    method.__name__: method for method in (retrofit, debias, mimick, charagram, nonce, backoff, svd, cca)
}
# The methods that take a list of facets: the fewest, the most, and how a message says so.
_LISTS = {"backoff": (2, 2, "2 facets"), "svd": (1, math.inf, "facets"), "cca": (2, math.inf, "2 or more facets")}
_READERS = {"lexicon": read_lexicon, "pairs": read_groups, "equalize": read_groups, "keep": read_words}
_TEXT_OPTIONS = {"min_count", "token_pattern", "text_column", "encoding"}
_MOST_SOFT = 1_000_000  # by then the direction is as good as removed


def refine(method: str, specs: Sequence[StrPath | Facet], **options: Any) -> Facet:
    """A new facet from these, which stay as they are. `options` are the flags of `prism facets refine`."""
    given = {name: value for name, value in options.items() if value is not None}
    _check(method, len(specs), given)
    numbers_and_text = {name: value for name, value in given.items() if name in Settings.__dataclass_fields__}
    settings = Settings(**{"min_count": 1, **numbers_and_text})  # which checks them
    keywords = {name: value for name, value in given.items() if name not in _TEXT_OPTIONS}
    for name in _READERS.keys() & given:
        keywords[name] = _READERS[name](given[name])
        given[name] = Path(os.path.abspath(local_path(given[name]))).name  # noqa: PTH100 - keeps a link's own name

    with tempfile.TemporaryDirectory(prefix="prism-text-") as temporary:
        if "text" in given:
            folder = Path(temporary)
            corpus = given["text"] if isinstance(given["text"], list) else [given["text"]]
            sources = [find_source(each, folder) for each in corpus]
            store_tokens(chain.from_iterable(source.passages(settings) for source in sources), folder, settings)
            given["text"] = [source.name for source in sources]
            text = keywords["text"] = Text(", ".join(given["text"]), Tokens(folder), settings.min_count)
            if not text.tokens.total:
                raise InputError(f"{text.name} holds no words. Check it, and --token-pattern if you gave one.")
        facets = list(map(load_spec, specs))
        for facet in facets:
            if facet.lstm is not None:
                raise InputError(
                    f"{facet.name} is a contextual facet, and {method} would change the vectors that its LSTM was "
                    "trained on. Use it in a prism as it is, or refine a static facet."
                )
        result = REFINEMENTS[method](facets if method in _LISTS else facets[0], **keywords)
    result.name = f"{'+'.join(facet.name for facet in facets)}-{method}"
    result.origin = {"refinement": {"method": method, **given}, "facets": describe_facets(facets)}
    return result


def _check(method: str, facets: int, given: dict[str, Any]) -> None:
    """Refuse a number of facets, or a set of flags, that the method does not take."""
    check_choice("method", method, REFINEMENTS)
    fewest, most, wanted = _LISTS.get(method, (1, 1, "1 facet"))
    if not fewest <= facets <= most:
        raise InputError(f"{method} takes {wanted}, not {facets}. Give each as a SPEC, before the flags.")
    signature = inspect.getfullargspec(inspect.unwrap(REFINEMENTS[method]))
    names = signature.kwonlyargs
    for name in names:
        if name not in given and name not in (signature.kwonlydefaults or ()):
            raise InputError(f"{method} needs {flag(name)}. See `prism facets refine --help`.")
    for name in given:
        if name in _TEXT_OPTIONS and "text" in names:
            if "text" not in given:
                raise InputError(f"{flag(name)} says how to read --text. Give that too, or leave it out.")
        elif name not in names:
            raise InputError(f"{method} takes no {flag(name)}. Its flags are: {', '.join(map(flag, names))}.")
    if not 0 < given.get("soft", 1) <= _MOST_SOFT:
        raise InputError(f"--soft must be a number above 0 and up to a million, not {given['soft']!r}. Try 1.")
