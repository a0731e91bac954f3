"""From a corpus to a folder of facets."""

import hashlib
import json
import os
import shutil
import sys
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import chain, compress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array

from ...core.errors import InputError, check_choice
from ...core.saving import visible_entries
from ...core.tables import PieceTable
from ...facets.facet import Facet
from ...files.hub import local_path
from ...files.names import FACET_FILE, FACET_FILES
from ..word_lists import read_definitions
from .budget import Budget
from .contexts import Context, Relation, Window, find_context
from .corpus import Source, find_source
from .counts import Counts, count
from .dict2vec import check_contexts, dictionary_pairs
from .gensim_models import gensim_models
from .job import Job
from .objectives import OBJECTIVES, CountObjective, StreamObjective
from .settings import DEFAULT_MEMORY_GB, Settings
from .tokens import Tokens, store_tokens
from .workspace import differences, stage, workspace

_READING = ("corpus_sha256", "lowercase", "token_pattern", "text_column", "encoding", "parser")
_COUNTING = (*_READING, "min_count", "max_vocab")

StrPath = str | os.PathLike[str]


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
    settings, budget, output = Settings(**options), Budget(memory_gb), local_path(output_dir)
    check_choice("objective", settings.objective, OBJECTIVES)
    objective = OBJECTIVES[settings.objective]
    settings = replace(settings, epochs=settings.epochs or objective.epochs)
    wanted = {name: find_context(name) for name in (objective.contexts if contexts is None else contexts)}
    if isinstance(objective, StreamObjective):
        for name, context in wanted.items():
            objective.width(settings.objective, name, context)
        gensim_models()
    if output.exists() and not output.is_dir():
        raise InputError(f"--output-dir {output_dir} is a file. Give a folder.")
    sources = [find_source(each, output) for each in ([corpus] if isinstance(corpus, str | os.PathLike) else corpus)]
    if not sources or not wanted:
        raise InputError("Give at least one corpus and one context.")
    digest = hashlib.sha256(" ".join(source.digest() for source in sources).encode()).hexdigest()
    # A pipeline may be given by its path, which has no place in a facet.
    recipe = {"corpus_sha256": digest, **asdict(settings), "parser": Path(settings.parser).name}
    definitions = None
    if settings.definitions is not None:
        check_contexts(wanted)
        definitions = read_definitions(settings.definitions)
        recipe["definitions"] = local_path(settings.definitions).resolve().name
        recipe["definitions_sha256"] = hashlib.sha256(json.dumps(definitions).encode()).hexdigest()

    finished = [name for name in wanted if _is_finished(output / name, recipe, overwrite_output_dir)]
    if finished:
        _say(f"Already finished: {', '.join(finished)}")
    with workspace(output) as work:
        if due := {name: context for name, context in wanted.items() if name not in finished}:
            run = _Run(sources, due, settings, recipe, budget, work, output, definitions)
            if isinstance(objective, CountObjective):
                finished += run.fit_counts(objective, asked=contexts is not None, others=bool(finished))
            else:
                finished += run.fit_streams(objective)
    return {name: output / name for name in wanted if name in finished}


def _is_finished(folder: Path, recipe: Mapping[str, Any], overwrite: bool) -> bool:
    """Whether `folder` has the facet that this run would make. Anything else in its way is an error, unless allowed."""
    if folder.exists() and not folder.is_dir():
        raise InputError(
            f"{folder} is a file, where a facet's folder should go. Move it, or give another --output-dir."
        )
    if not (entries := {entry.name for entry in visible_entries(folder)}):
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


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@dataclass(frozen=True)
class _Run:
    sources: list[Source]
    contexts: dict[str, Context]
    settings: Settings
    recipe: dict[str, Any]
    budget: Budget
    work: Path
    output: Path
    definitions: list[tuple[str, str]] | None

    @cached_property
    def tokens(self) -> Tokens:
        settings = self.settings
        trees = any(isinstance(context, Relation) and context.trees for context in self.contexts.values())
        passages = chain.from_iterable(source.passages(settings) for source in self.sources)
        folder = stage(self.work / "tokens", {name: self.recipe[name] for name in _READING})
        parsers = min(torch.get_num_threads(), self.budget.parsers)
        store_tokens(passages, folder, settings, trees=trees, parsers=parsers)
        tokens = Tokens(folder, settings.min_count, settings.max_vocab)
        if not tokens.total:
            raise InputError(f"The corpus {self._names} holds no words. Check it, and --token-pattern if you gave one.")
        if len(tokens.words) < settings.dim:
            capped = len(tokens.words) == settings.max_vocab
            raise InputError(
                f"The corpus is too small for --dim {settings.dim}, which needs as many words: its {tokens.total:,} "
                f"tokens give {len(tokens.words):,} words that occur at least {settings.min_count} times. "
                f"Lower --dim, or {'raise --max-vocab' if capped else 'lower --min-count, or add text'}."
            )
        share = tokens.frequencies.sum() / tokens.total
        _say(f"{tokens.total:,} tokens; {len(tokens.words):,} words are kept, which make up {share:.1%} of them")
        return tokens

    @cached_property
    def pairs(self) -> csr_array | None:
        if self.definitions is None:
            return None
        pairs = dictionary_pairs(self.definitions, self.tokens.words, self.settings)
        _say(f"The definitions give {pairs.nnz // 2:,} pairs of those words")
        return pairs

    @property
    def _names(self) -> str:
        return ", ".join(source.name for source in self.sources)

    def fit_counts(self, objective: CountObjective, *, asked: bool, others: bool) -> list[str]:
        """Returns the contexts that were fitted. One too rare to fit is an error if `asked` for, or if all are."""
        tokens, dim = self.tokens, self.settings.dim
        folder = stage(self.work / "counts", {name: self.recipe[name] for name in _COUNTING})
        room, threads = self.budget.room(len(tokens.words)), torch.get_num_threads()
        counted = count(tokens, self.contexts, folder, min_count=self.settings.min_count, room=room, threads=threads)
        problems = {name: problem for name, counts in counted.items() if (problem := _too_few(name, counts, dim))}
        for name, problem in problems.items():
            if asked or (len(problems) == len(counted) and not others):
                raise InputError(problem)
            earlier = (self.output / name / FACET_FILE).exists()
            note = f" {self.output / name} still holds the facet of an earlier run." if earlier else ""
            warnings.warn(f"{problem} It is left out.{note}", stacklevel=2)
        names = [name for name in counted if name not in problems]
        for name in names:
            job = self._job(name, objective.floats(counted[name], dim))
            self._save(job, objective.fit(counted[name], job), counted[name].row_sums > 0)
        return names

    def fit_streams(self, objective: StreamObjective) -> list[str]:
        tokens, dim = self.tokens, self.settings.dim
        for name, context in self.contexts.items():
            job = self._job(name, objective.rows(len(tokens.words)) * dim)
            self._save(job, objective.fit(tokens, objective.width(self.settings.objective, name, context), job))
        return list(self.contexts)

    def _job(self, name: str, floats: int) -> Job:
        assert self.settings.epochs is not None
        return Job(
            name=name,
            dim=self.settings.dim,
            epochs=self.settings.epochs,
            seed=self.settings.seed,
            folder=stage(self.work / f"fit of {name}", self.recipe),
            room=self.budget.room(len(self.tokens.words), floats),
            threads=torch.get_num_threads(),
            device=torch.device("cuda" if torch.cuda.is_available() else "cpu"),
            symmetric=isinstance(context := self.contexts[name], Window) and context.symmetric,
            pairs=self.pairs,
        )

    def _save(self, job: Job, fitted: np.ndarray | PieceTable, seen: np.ndarray | bool = True) -> None:
        """A word never `seen` in the context has learned nothing. It is left out, and so gets the centroid."""
        words = self.tokens.words
        origin = {"source": self._names, "context": job.name, "tokens": self.tokens.total, "training": self.recipe}
        if isinstance(fitted, PieceTable):
            facet = Facet(job.name, piece_tables=[fitted], origin=origin)
        else:
            kept = np.logical_and(fitted.any(axis=1), seen)
            if not kept.any():
                raise InputError(f"No word of the corpus favours any {job.name} context over another. Add text.")
            facet = Facet.from_vectors(job.name, compress(words, kept), fitted[kept])
            facet.origin = origin
        facet.save(self.output / job.name)
        (self.output / job.name / "README.md").unlink(missing_ok=True)  # the card of the facet that this replaces
        shutil.rmtree(job.folder)
        left_out = len(words) - len(facet.words)
        note = f" ({left_out:,} left out for having no such context)" if left_out else ""
        _say(f"{job.name}: {len(facet.words):,} words, {facet.dim} wide{note}")


def _too_few(name: str, counts: Counts, dim: int) -> str | None:
    words, contexts = np.count_nonzero(counts.row_sums), np.count_nonzero(counts.column_sums)
    if min(words, contexts) >= dim:
        return None
    hints = {
        "document": "An empty line, a new file or a new record starts a document.",
        "deps": "In CoNLL-U, the seventh column must give each word's governor.",
    }
    hint = hints.get(name.partition("-")[0], "A window ends with its line, so put a whole paragraph on each line.")
    return (
        f"The corpus is too small for the context {name} at --dim {dim}: it has {words:,} words in {contexts:,} "
        f"distinct contexts, and needs {dim} of each. Lower --dim or add text. {hint}"
    )
