"""A facet's recipe: all that decides its vectors. It is saved in the facet, and tells a finished one from another."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ...core.errors import InputError, for_caller
from ...core.patterns import FIRST_PATTERNS, TOKEN_PATTERN
from ...core.saving import visible_entries
from ...files.hub import local_path
from ...files.names import FACET_FILE, FACET_FILES
from ...files.workspace import differences, read_json
from ..progress import say
from .corpus import Source
from .settings import Settings

# The parts of a recipe on which the stored tokens depend, and those on which the counts do.
READING = ("corpus_sha256", "lowercase", "token_pattern", "text_column", "encoding", "parser")
COUNTING = (*READING, "min_count", "max_vocab")


def make_recipe(sources: Sequence[Source], settings: Settings, own_input: Mapping[str, Any]) -> dict[str, Any]:
    """Files are recorded by their names and their content's hash. A local path has no place in a facet."""
    recipe = {"corpus_sha256": _sha256(" ".join(source.digest() for source in sources)), **asdict(settings)}
    recipe["parser"] = Path(settings.parser).name
    recipe["encoding"] = settings.encoding or "utf-8"  # as in the facets that were made before it could be detected
    for name, content in own_input.items():
        recipe[name] = local_path(recipe[name]).resolve().name
        recipe[f"{name}_sha256"] = _sha256(json.dumps(content))
    return recipe


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _saved_recipe(folder: Path) -> dict[str, Any] | None:
    """None where the folder holds no facet that was trained from a corpus."""
    try:
        return dict(read_json(folder / FACET_FILE)["origin"]["training"])
    except (ValueError, LookupError, TypeError):
        return None


def with_pattern_of_folder(settings: Settings, output: Path) -> Settings:
    """Release 0.1 had another default token pattern. A folder that it began keeps that one, and so its facets."""
    if settings.token_pattern != TOKEN_PATTERN:
        return settings
    first_pattern = FIRST_PATTERNS[0]
    recipes = filter(None, map(_saved_recipe, visible_entries(output)))
    patterns = [recipe.get("token_pattern") for recipe in recipes]
    if first_pattern not in patterns or TOKEN_PATTERN in patterns:
        return settings
    say(for_caller(f"{output} keeps release 0.1's token pattern. --overwrite-output-dir trains with today's."))
    return replace(settings, token_pattern=first_pattern)


def is_finished(folder: Path, recipe: Mapping[str, Any], overwrite: bool) -> bool:
    """Whether `folder` has the facet of this recipe. Anything else in its way is an error, unless `overwrite`."""
    if folder.exists() and not folder.is_dir():
        raise InputError(
            f"{folder} is a file, where a facet's folder should go. Move it, or give another --output-dir."
        )
    entries = {entry.name for entry in visible_entries(folder)}
    if not entries:
        return False
    saved = _saved_recipe(folder)
    if saved is None:
        problem = "is not empty"
    else:
        changed = differences(saved, recipe)
        if not changed:
            return entries.issuperset(FACET_FILES)
        problem = f"holds a facet that differs in: {', '.join(changed)}"
    if not overwrite:
        raise InputError(f"{folder} {problem}. Give another --output-dir, or pass --overwrite-output-dir.")
    return False
