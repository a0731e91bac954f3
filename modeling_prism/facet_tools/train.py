"""From a corpus to a folder of facets.

A facet's recipe is all that decides its vectors. It is saved in the facet, and tells a finished one from another.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain, compress
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..core.errors import InputError
from ..facets.facet import Facet
from ..files.folders import differences, read_json, resume, staged_result, work_folder
from ..files.messages import say, warn
from ..files.saving import FACET_FILE, FACET_FILES, visible_entries
from ..files.streams import local_path
from .corpus import Files, HubDataset, find_source
from .counts import Counts, count
from .minibatches import seeded
from .objectives import Objective, find_objective
from .settings import DEFAULT_MEMORY_GB, OWN_INPUTS, Job, Settings, spare_bytes
from .tokens import Tokens, store_tokens
from .window_models import GAUSSIANS_FILE
from .word_lists import StrPath, read_definitions, read_hierarchy, read_translations

# The parts of a recipe on which the stored tokens depend, and those on which the counts do.
_READING = ("corpus_sha256", "lowercase", "token_pattern", "text_column", "encoding", "parser")
_COUNTING = (*_READING, "min_count", "max_vocab")


def train_facets(
    corpus: StrPath | Sequence[StrPath],
    output_dir: StrPath,
    *,
    contexts: Sequence[str] | None = None,
    memory_gb: float = DEFAULT_MEMORY_GB,
    overwrite_output_dir: bool = False,
    **options: Any,
) -> dict[str, Path]:
    """Train a facet for each context into `output_dir / context`, and return those folders.

    The arguments are the flags of `prism facets train`; `options` are the fields of `Settings`. Facets that are already
    there from the same corpus and settings are kept, and a killed run goes on from its last finished step.
    """
    settings = Settings(**options)
    objective = find_objective(settings.objective, contexts or ())
    settings = replace(settings, epochs=settings.epochs or objective.epochs)
    if not 0 < memory_gb < np.inf:
        raise InputError(f"--memory-gb must be a positive number, not {memory_gb}.")
    if not (corpus or settings.edges) or contexts == []:
        raise InputError("Give at least one corpus and one context.")
    corpus = [corpus] if isinstance(corpus, str | os.PathLike) else corpus

    output = local_path(output_dir)
    folders = {context: output / context for context in contexts or objective.contexts}
    with work_folder(output) as work:
        sources = [find_source(each, output) for each in corpus]
        own_input = _read_own_input(settings, corpus)
        recipe = _make_recipe(sources, settings, own_input)
        due = [context for context in folders if not _is_finished(folders[context], recipe, overwrite_output_dir)]
        if len(due) < len(folders):
            say(f"Already finished: {', '.join(sorted(folders.keys() - due))}")
        if not due:
            return folders
        run = _Run(sources, settings, objective, own_input, recipe, memory_gb, work)
        tokens = run.read(trees=any(context.startswith("deps") for context in due))

        inputs = {context: run.count(tokens, context) if objective.on_counts else tokens for context in due}
        for context, counts in list(inputs.items()):
            problem = _why_too_rare(context, counts, settings.dim) if isinstance(counts, Counts) else None
            if problem is None:
                continue
            if contexts or len(folders) == 1:  # only a default context is left out, and never the last
                raise InputError(problem)
            if folders[context].exists():
                problem += f" {folders[context]} still holds the facet of an earlier run."
            warn(f"{problem} This context is left out.")
            del inputs[context], folders[context]

        while inputs:
            context = next(iter(inputs))
            for facet in run.fit(tokens, context, inputs[context]):  # one fit may serve several contexts
                if inputs.pop(facet.name, None):
                    run.save(facet, tokens, folders[facet.name])
            shutil.rmtree(work / "fit" / context)
    return folders


@dataclass(frozen=True)
class _Run:
    """The steps of a run, each with a folder in `work`."""

    sources: list[Files | HubDataset]
    settings: Settings
    objective: Objective
    own_input: Any
    recipe: dict[str, Any]
    memory_gb: float
    work: Path

    def read(self, trees: bool) -> Tokens:
        settings = self.settings
        passages = chain.from_iterable(source.passages(settings) for source in self.sources)
        folder = self._folder("tokens", _READING)
        parsers = min(torch.get_num_threads(), int(self.memory_gb) - 1)  # each takes 1 GB, as does this process
        store_tokens(passages, folder, settings, trees=trees, parsers=max(1, parsers))
        tokens = Tokens(folder, settings.min_count, settings.max_vocab)
        if not self.sources:  # a hierarchy needs none
            return tokens
        if not tokens.total:
            raise InputError("The corpus holds no words. Check it, and --token-pattern if you gave one.")
        if len(tokens.words) < settings.dim and settings.edges is None:
            raise InputError(
                f"The corpus is too small for --dim {settings.dim}, which needs as many words: its {tokens.total:,} "
                f"tokens give {len(tokens.words):,} words that occur at least {settings.min_count} times. "
                "Lower --dim, lower --min-count, raise --max-vocab if you gave it, or add text."
            )
        share = tokens.frequencies.sum() / tokens.total
        say(f"{tokens.total:,} tokens; {len(tokens.words):,} words are kept, which make up {share:.1%} of them")
        return tokens

    def count(self, tokens: Tokens, context: str) -> Counts:
        folder = self._folder("counts", _COUNTING)
        room = spare_bytes(self.memory_gb, len(tokens.words))
        threads = torch.get_num_threads()
        return count(tokens, context, folder, min_count=self.settings.min_count, room=room, threads=threads)

    def fit(self, tokens: Tokens, context: str, given: Counts | Tokens) -> list[Facet]:
        rows = sum(given.shape) if isinstance(given, Counts) else len(tokens.words)
        job = Job(
            **asdict(self.settings),
            context=context,
            words=tokens.words,
            own_input=self.own_input,
            folder=self._folder(f"fit/{context}", self.recipe),
            room=spare_bytes(self.memory_gb, len(tokens.words), self.objective.copies * rows * self.settings.dim),
        )
        with seeded(job.seed):
            fitted = self.objective.fit(given, job)
        if isinstance(fitted, list):
            return fitted

        # A word with a row of zeros has learned nothing. It is left out, and so gets the centroid.
        kept = np.asarray(fitted.any(axis=1))
        if not kept.any():
            raise InputError(f"No word of the corpus favours any {context} context over another. Add text.")
        if not kept.all():
            say(f"{context}: {sum(~kept):,} words are left out for having no such context")
        return [Facet.from_vectors(context, compress(tokens.words, kept), fitted[kept])]

    def save(self, facet: Facet, tokens: Tokens, folder: Path) -> None:
        names = ", ".join(source.name for source in self.sources) or self.recipe["edges"]
        facet.origin = {"source": names, "context": facet.name, "training": self.recipe}
        if self.sources:
            facet.origin["tokens"] = tokens.total
        with staged_result(folder, stale=[GAUSSIANS_FILE]) as staging:
            facet.save(staging)
            for densities in self.work.glob(f"fit/{facet.name}/{GAUSSIANS_FILE}"):
                shutil.move(densities, staging)
        say(f"{facet.name}: {len(facet.words):,} words, {facet.dim} wide")

    def _folder(self, step: str, depends_on: Iterable[str]) -> Path:
        """What an unfinished run left in it stays, unless one of these parts of the recipe has changed."""
        resume(self.work / step, {name: self.recipe[name] for name in depends_on}, if_changed="warn")
        return self.work / step


def _why_too_rare(context: str, counts: Counts, dim: int) -> str | None:
    words, contexts = np.count_nonzero(counts.row_sums), np.count_nonzero(counts.column_sums)
    if min(words, contexts) >= dim:
        return None
    hints = {
        "document": "An empty line, a new file or a new record starts a document.",
        "deps": "In CoNLL-U, the seventh column must give each word's governor.",
        "substitutes": "Only the most frequent words are substitutes.",
    }
    hint = hints.get(context.removesuffix("-labeled"), "A window ends with its line, so put a paragraph on each.")
    return (
        f"The corpus is too small for the context {context} at --dim {dim}: it has {words:,} words in {contexts:,} "
        f"distinct contexts, and needs {dim} of each. Lower --dim or add text. {hint}"
    )


def _read_own_input(settings: Settings, corpus: Sequence[StrPath]) -> Any:
    """The content of the file that the objective reads beside the corpus, if it has one."""
    if settings.definitions is not None:
        return read_definitions(settings.definitions)
    if settings.translations is not None:
        return read_translations(settings.translations, corpus, settings.encoding)
    if settings.edges is not None:
        return read_hierarchy(settings.edges)
    return None


def _make_recipe(sources: list[Files | HubDataset], settings: Settings, own_input: Any) -> dict[str, Any]:
    """Files are recorded by their names and their content's hash. A local path has no place in a facet."""
    recipe = asdict(settings)
    recipe["corpus_sha256"] = _sha256(" ".join(source.digest() for source in sources))
    recipe["parser"] = Path(settings.parser).name
    recipe["encoding"] = settings.encoding or "utf-8"  # as in the facets that were made before it could be detected
    if own_input is not None:
        name = OWN_INPUTS[settings.objective]
        recipe[name] = local_path(recipe[name]).resolve().name
        recipe[f"{name}_sha256"] = _sha256(json.dumps(own_input))
    return recipe


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _is_finished(folder: Path, recipe: dict[str, Any], overwrite: bool) -> bool:
    """Whether `folder` has the facet of this recipe. Anything else in its way is an error, unless `overwrite`."""
    if folder.is_file():
        raise InputError(f"{folder} is a file, where a facet should go. Move it, or give another --output-dir.")
    match read_json(folder / FACET_FILE):
        case {"origin": {"training": dict(saved)}}:
            changed = differences(saved, recipe)
            if not changed:
                return all((folder / name).exists() for name in FACET_FILES)
            problem = f"holds a facet that differs in: {', '.join(changed)}"
        case _:
            problem = "is not empty"
    if any(visible_entries(folder)) and not overwrite:
        raise InputError(f"{folder} {problem}. Give another --output-dir, or pass --overwrite-output-dir.")
    return False
