"""From a corpus to a folder of facets."""

import hashlib
import json
import os
import shutil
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

from ..core.errors import InputError, check_choice
from ..facets.facet import Facet, save_arrays
from ..files.folders import differences, read_json, resume, staged_result, work_folder
from ..files.messages import say
from ..files.saving import FACET_FILE, FACET_FILES, visible_entries
from ..files.streams import local_path
from ..files.tables import PieceTable
from .contexts import CONTEXTS, Relation, Window, find_context
from .corpus import Source, find_source, read_translations
from .counts import Counts, count
from .descent import dictionary_pairs
from .gensim_models import gensim_models
from .minibatches import check_lines
from .objectives import OBJECTIVES, CountObjective, ModelObjective, StreamObjective, check_contexts
from .settings import DEFAULT_MEMORY_GB, Budget, Job, Settings, Vectors
from .tokens import Tokens, store_tokens
from .window_models import GAUSSIANS_FILE
from .word_lists import StrPath, read_definitions, read_hierarchy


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
    wanted = list(dict.fromkeys(objective.contexts if contexts is None else contexts))
    check_contexts(settings.objective, wanted)
    if objective.needs_gensim:
        gensim_models()
    corpus = [corpus] if isinstance(corpus, str | os.PathLike) else corpus
    needs_corpus = not isinstance(objective, ModelObjective) or objective.needs_corpus
    if not wanted or (needs_corpus and not corpus):
        raise InputError("Give at least one corpus and one context.")

    with work_folder(output) as work:
        sources = [find_source(each, output) for each in corpus]
        own_input = _read_own_input(settings, corpus)
        recipe = make_recipe(sources, settings, own_input)
        finished = [name for name in wanted if is_finished(output / name, recipe, overwrite_output_dir)]
        if finished:
            say(f"Already finished: {', '.join(finished)}")
        due = [name for name in wanted if name not in finished]
        run = _Run(sources, due, settings, recipe, budget, work, output, own_input)
        if due and isinstance(objective, CountObjective):
            finished += run.fit_counts(objective, asked=contexts is not None, others=bool(finished))
        elif due and isinstance(objective, StreamObjective):
            finished += run.fit_streams(objective)
        elif due and isinstance(objective, ModelObjective):
            finished += run.fit_model(objective)
    return {name: output / name for name in wanted if name in finished}


def _read_own_input(settings: Settings, corpus: Sequence[StrPath]) -> dict[str, Any]:
    """The content of the file that the objective reads beside the corpus, if any, by the name of its flag."""
    if settings.definitions is not None:
        return {"definitions": read_definitions(settings.definitions)}
    if settings.translations is not None:
        return {"translations": read_translations(settings.translations, corpus, settings)}
    if settings.edges is not None:
        return {"edges": read_hierarchy(settings.edges)}
    return {}


@dataclass(frozen=True)
class _Run:
    sources: list[Source]
    contexts: list[str]
    settings: Settings
    recipe: dict[str, Any]
    budget: Budget
    work: Path
    output: Path
    own_input: dict[str, Any]

    def fit_counts(self, objective: CountObjective, *, asked: bool, others: bool) -> list[str]:
        """Returns the contexts that were fitted. One too rare to fit is an error if `asked` for, or if all are."""
        tokens, dim = self.tokens, self.settings.dim
        contexts = {name: find_context(name) for name in self.contexts}
        folder = self._step_folder("counts", COUNTING)
        room, threads = self.budget.room(len(tokens.words)), torch.get_num_threads()
        counted = count(tokens, contexts, folder, min_count=self.settings.min_count, room=room, threads=threads)
        too_rare = [name for name, counts in counted.items() if min(counts.used_shape) < dim]
        for name in too_rare:
            problem = _too_rare_message(name, counted[name], dim)
            if asked or (len(too_rare) == len(counted) and not others):
                raise InputError(problem)
            problem += " It is left out."
            if (self.output / name / FACET_FILE).exists():
                problem += f" {self.output / name} still holds the facet of an earlier run."
            warnings.warn((problem), stacklevel=2)
        names = [name for name in counted if name not in too_rare]
        for name in names:
            context, counts = contexts[name], counted[name]
            job = self._job(name, len(tokens.words), objective.floats(counts, dim))
            job = replace(job, symmetric=isinstance(context, Window) and context.symmetric, pairs=self._pairs)
            self._save(name, self._word_facet(name, objective.fit(counts, job), seen=counts.row_sums > 0))
            shutil.rmtree(job.folder)
        return names

    def fit_streams(self, objective: StreamObjective) -> list[str]:
        tokens = self.tokens
        for name in self.contexts:
            context = find_context(name)
            width = context.reach if isinstance(context, Window) else 0
            if width:
                check_lines(tokens, name)
            job = self._job(name, len(tokens.words), objective.rows(len(tokens.words)) * self.settings.dim)
            fitted = objective.fit(tokens, width, job)
            if isinstance(fitted, PieceTable):
                self._save(name, Facet(name, piece_tables=[fitted]))
            elif isinstance(fitted, Vectors):
                self._save(name, Facet.from_vectors(name, tokens.words, fitted.values), fitted.files)
            else:
                self._save(name, self._word_facet(name, fitted))
            shutil.rmtree(job.folder)
        return self.contexts

    def fit_model(self, objective: ModelObjective) -> list[str]:
        tokens = self.tokens if self.sources else None
        words = len(tokens.words) if tokens else 0
        job = self._job(self.settings.objective, words, words * self.settings.dim)
        facets = objective.fit(tokens, self.settings, job, **self.own_input)
        for name in self.contexts:
            self._save(name, facets[name])
        return self.contexts

    @cached_property
    def tokens(self) -> Tokens:
        settings = self.settings
        contexts = [CONTEXTS.get(name) for name in self.contexts]
        trees = any(isinstance(context, Relation) and context.trees for context in contexts)
        passages = chain.from_iterable(source.passages(settings) for source in self.sources)
        folder = self._step_folder("tokens", READING)
        parsers = min(torch.get_num_threads(), self.budget.parsers)
        store_tokens(passages, folder, settings, trees=trees, parsers=parsers)
        tokens = Tokens(folder, settings.min_count, settings.max_vocab)
        if not tokens.total:
            raise InputError(f"The corpus {self._names} holds no words. Check it, and --token-pattern if you gave one.")
        if len(tokens.words) < settings.dim and settings.edges is None:
            remedy = (
                "raise --max-vocab" if len(tokens.words) == settings.max_vocab else "lower --min-count, or add text"
            )
            raise InputError(
                f"The corpus is too small for --dim {settings.dim}, which needs as many words: its {tokens.total:,} "
                f"tokens give {len(tokens.words):,} words that occur at least {settings.min_count} times. "
                f"Lower --dim, or {remedy}."
            )
        share = tokens.frequencies.sum() / tokens.total
        say(f"{tokens.total:,} tokens; {len(tokens.words):,} words are kept, which make up {share:.1%} of them")
        return tokens

    @cached_property
    def _pairs(self) -> csr_array | None:
        if "definitions" not in self.own_input:
            return None
        pairs = dictionary_pairs(self.own_input["definitions"], self.tokens.words, self.settings)
        say(f"The definitions give {pairs.nnz // 2:,} pairs of those words")
        return pairs

    @property
    def _names(self) -> str:
        return ", ".join(source.name for source in self.sources)

    def _step_folder(self, step: str, depends_on: Sequence[str]) -> Path:
        """What an unfinished run left in it stays, unless one of these parts of the recipe has changed."""
        resume(self.work / step, {name: self.recipe[name] for name in depends_on}, if_changed="warn")
        return self.work / step

    def _job(self, name: str, words: int, floats: int) -> Job:
        assert self.settings.epochs is not None
        return Job(
            name=name,
            dim=self.settings.dim,
            epochs=self.settings.epochs,
            seed=self.settings.seed,
            folder=self._step_folder(f"fit of {name}", list(self.recipe)),
            room=self.budget.room(words, floats),
            threads=torch.get_num_threads(),
            device=torch.device("cuda" if torch.cuda.is_available() else "cpu"),
        )

    def _word_facet(self, name: str, vectors: np.ndarray, seen: np.ndarray | bool = True) -> Facet:
        """A word never `seen` in the context has learned nothing. It is left out, and so gets the centroid."""
        kept = np.logical_and(vectors.any(axis=1), seen)
        if not kept.any():
            raise InputError(f"No word of the corpus favours any {name} context over another. Add text.")
        if not kept.all():
            say(f"{name}: {np.count_nonzero(~kept):,} words are left out for having no such context")
        return Facet.from_vectors(name, compress(self.tokens.words, kept), vectors[kept])

    def _save(self, name: str, facet: Facet, files: Mapping[str, dict[str, np.ndarray]] = {}) -> None:
        facet.origin = {"source": self._names or self.recipe["edges"], "context": name}
        if self.sources:
            facet.origin["tokens"] = self.tokens.total
        facet.origin["training"] = self.recipe
        with staged_result(self.output / name, stale=[GAUSSIANS_FILE]) as staging:
            facet.save(staging)
            for file, arrays in files.items():
                save_arrays(arrays, staging / file)
        say(f"{name}: {len(facet.words):,} words, {facet.dim} wide")


def _too_rare_message(name: str, counts: Counts, dim: int) -> str:
    words, contexts = counts.used_shape
    hints = {
        "document": "An empty line, a new file or a new record starts a document.",
        "deps": "In CoNLL-U, the seventh column must give each word's governor.",
        "substitutes": "Only the most frequent words are substitutes.",
    }
    hint = hints.get(name.partition("-")[0], "A window ends with its line, so put a whole paragraph on each line.")
    return (
        f"The corpus is too small for the context {name} at --dim {dim}: it has {words:,} words in {contexts:,} "
        f"distinct contexts, and needs {dim} of each. Lower --dim or add text. {hint}"
    )


# A facet's recipe: all that decides its vectors. It is saved in the facet, and tells a finished one from another.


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
