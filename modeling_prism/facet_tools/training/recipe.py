"""A facet's recipe: all that decides its vectors. It is saved in the facet, and tells a finished one from another."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ...core.errors import InputError
from ...core.saving import visible_entries
from ...files.hub import local_path
from ...files.names import FACET_FILE, FACET_FILES
from ...files.workspace import differences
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


def is_finished(folder: Path, recipe: Mapping[str, Any], overwrite: bool) -> bool:
    """Whether `folder` has the facet of this recipe. Anything else in its way is an error, unless `overwrite`."""
    if folder.exists() and not folder.is_dir():
        raise InputError(
            f"{folder} is a file, where a facet's folder should go. Move it, or give another --output-dir."
        )
    entries = {entry.name for entry in visible_entries(folder)}
    if not entries:
        return False
    try:
        changed = differences(json.loads((folder / FACET_FILE).read_bytes())["origin"]["training"], recipe)
    except (OSError, ValueError, LookupError, TypeError):
        problem = "is not empty"
    else:
        if not changed:
            return entries.issuperset(FACET_FILES)
        problem = f"holds a facet that differs in: {', '.join(changed)}"
    if not overwrite:
        raise InputError(f"{folder} {problem}. Give another --output-dir, or pass --overwrite-output-dir.")
    return False
