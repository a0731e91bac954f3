"""What each kind of embedding claims to do, measured for embeddings.py."""

import math
import random
import string
from dataclasses import replace
from itertools import islice, product
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, NamedTuple

import numpy as np
import torch
from safetensors.numpy import load_file
from torch import Tensor, nn

from modeling_prism import Facet, load_facet
from modeling_prism.core.tables import chunks
from modeling_prism.facet_tools.hierarchies import read_hierarchy
from modeling_prism.facet_tools.refinements.editing import lengths
from modeling_prism.facet_tools.training import char_lm, gaussians
from modeling_prism.facet_tools.training.context_selection import ContextSelection, Data, log_likelihood
from modeling_prism.facet_tools.training.corpus import find_source
from modeling_prism.facet_tools.training.job import Job
from modeling_prism.facet_tools.training.minibatches import WindowBatches, Windows, minimize, seeded
from modeling_prism.facet_tools.training.poincare import closure
from modeling_prism.facet_tools.training.run import train_facets
from modeling_prism.facet_tools.training.settings import Settings
from modeling_prism.facet_tools.training.tokens import Tokens, store_tokens

MIN_COUNT = 5
COMMON = 5000  # the most frequent words, whose vectors can be trusted at this corpus size
HELD_OUT_BATCHES = 60
MODULE_FILE = "module.pt"


class Trained(NamedTuple):
    """A system's first facet, and the texts and the folders that its check may use."""

    folder: Path
    corpus: Path
    held_out: Path
    wordnet: Path
    scratch: Path

    def tokens(self, text: Path, min_count: int) -> Tokens:
        folder, settings = Path(mkdtemp(dir=self.scratch)), Settings(lowercase=True)
        store_tokens(find_source(text, folder).passages(settings), folder, settings, trees=False)
        return Tokens(folder, min_count)

    def module_and_job(self) -> tuple[Any, Job]:
        """The module that was trained, and a job that trains another in the same way."""
        module, job = torch.load(self.folder.parent / MODULE_FILE, weights_only=False)
        return module, replace(job, folder=Path(mkdtemp(dir=self.scratch)))


class AllSelected(ContextSelection):
    """The plain model: every word of a context counts."""

    def forward(self, batch: Windows) -> Tensor:
        data = self.data(batch)
        return -log_likelihood(data, data.filled[None].float()).sum()


def _log_marginal(model: ContextSelection, data: Data) -> Tensor:
    """Exactly, over every selection of the slots."""
    selections = torch.tensor(list(product([0.0, 1.0], repeat=data.filled.shape[1]))[1:])
    bits = selections[:, None].expand(-1, len(data.counts), -1)
    impossible = (bits.bool() & ~data.filled).any(dim=2)
    return model.log_joint(data, bits).masked_fill(impossible, -math.inf).logsumexp(dim=0)


def context_selection(trained: Trained) -> dict[str, float]:
    """The mean log likelihood of a held-out datum: a word or a sampled zero, in a window of two words each way."""
    tokens = trained.tokens(trained.corpus, MIN_COUNT)
    model, job = trained.module_and_job()
    batches = WindowBatches(tokens, 2)
    with seeded(0):
        plain = AllSelected(len(tokens.words), job.dim, batches.noise)
    minimize(plain, plain.optimizer(), batches, job)

    held_out = trained.tokens(trained.held_out, MIN_COUNT)
    index = {word: rank for rank, word in enumerate(tokens.words)}
    ranks = torch.tensor([index.get(word, -1) for word in held_out.words])
    selected, everything = [], []
    with seeded(0), torch.no_grad():
        for number, batch in enumerate(islice(WindowBatches(held_out, 2)(), HELD_OUT_BATCHES)):
            words, contexts = ranks[batch.words], ranks[batch.contexts]
            known = words >= 0
            batch = Windows(words[known], contexts[known].clamp(min=0), (batch.filled & (contexts >= 0))[known])
            with seeded(number):
                selected.append(_log_marginal(model, model.data(batch)))
            with seeded(number):  # the same zeros
                data = plain.data(batch)
            everything.append(log_likelihood(data, data.filled[None].float())[0])
    return {
        "held_out_log_likelihood": round(torch.cat(selected).mean().item(), 4),
        "plain_log_likelihood": round(torch.cat(everything).mean().item(), 4),
        "prior_chance_of_selection": round(model.prior_logit.sigmoid().item(), 3),
    }


def gaussian(trained: Trained) -> dict[str, float]:
    """How often the more general of two common nouns, by WordNet, has the larger variance, or is the more frequent."""
    words = load_facet(trained.folder).words[:COMMON]
    variances = load_file(trained.folder / gaussians.FILE)["variances"][:, 0]
    hierarchy, ranks = read_hierarchy(trained.wordnet), {}
    for rank, word in enumerate(words):
        if word in hierarchy.nodes:
            ranks.setdefault(hierarchy.nodes[word], []).append(rank)
    edges = closure(hierarchy.parents, ranks)
    specific, general = np.array([pair for u, v in edges for pair in product(ranks.get(u, ()), ranks.get(v, ()))]).T
    wider, more_frequent = variances[general] > variances[specific], general < specific
    return {
        "pairs": len(wider),
        "general_is_wider": round(wider.mean(), 3),
        "general_is_more_frequent": round(more_frequent.mean(), 3),
        "wider_where_it_is_rarer": round(wider[~more_frequent].mean(), 3),
    }


def gaussian_mixture(trained: Trained) -> dict[str, list[str]]:
    """The words that have a component nearest to each of a word's two."""
    words = load_facet(trained.folder).words[:COMMON]
    means = load_file(trained.folder / gaussians.FILE)["means"][:COMMON]
    units, found = means / lengths(means), {}
    for word in ("rock", "bank", "star", "plant"):
        for component, unit in enumerate(units[words.index(word)], 1):
            nearest = np.argsort(-(units @ unit).max(axis=1))[1:9]
            found[f"{word} {component}"] = [words[row] for row in nearest]
    return found


class WordInputs(nn.Embedding):
    """A row for each word of the vocabulary, and the last one for all others."""

    def forward(self, words: Tensor) -> Tensor:
        return super().forward(words.clamp(max=self.num_embeddings - 1))


def language_model(trained: Trained) -> dict[str, Any]:
    """Held-out perplexity, over both directions, beside the same model on word inputs."""
    tokens = trained.tokens(trained.corpus, MIN_COUNT)
    model, job = trained.module_and_job()
    with seeded(0):
        on_words = char_lm.LanguageModel(WordInputs(len(tokens.words) + 1, job.dim), job.dim, len(tokens.words))
    char_lm.train_language_model(on_words, tokens.with_rare_words(), job)

    held_out = trained.tokens(trained.held_out, 1)
    index = {word: rank for rank, word in enumerate(tokens.words)}
    ranks = torch.tensor([index.get(word, len(index)) for word in held_out.words])
    spellings, losses = model.inputs.spell(held_out.words), []
    with seeded(0), torch.no_grad():
        for runs in islice(char_lm.shuffled_runs(held_out), HELD_OUT_BATCHES):
            vectors = model.inputs.read(spellings[runs.flatten()]).unflatten(0, runs.shape)
            losses.append([model.cross_entropy(ranks[runs], vectors).item(), on_words(ranks[runs]).item()])
    characters, words = np.exp(np.mean(losses, axis=0)).round(1).tolist()
    return {"perplexity": characters, "perplexity_on_words": words, **misspellings(load_facet(trained.folder))}


def misspellings(facet: Facet) -> dict[str, float]:
    """Where a common word of six letters or more ranks, among all common words, for a copy with one letter changed."""
    draw, words, listed = random.Random(0), facet.words[:COMMON], set(facet.words)
    typos = {}
    for rank, word in enumerate(words):
        if len(word) >= 6 and word.isalpha():
            at, letter = draw.randrange(1, len(word)), draw.choice(string.ascii_lowercase)
            typo = word[:at] + draw.choice(["", letter, letter + word[at]]) + word[at + 1 :]
            if typo not in listed:
                typos[typo] = rank
    vectors = facet.embed(words)
    centred = vectors - vectors.mean(axis=0)
    cosines = (facet.embed(typos) - vectors.mean(axis=0)) @ (centred / lengths(centred)).T
    ranks = (cosines >= cosines[np.arange(len(typos)), list(typos.values())][:, None]).sum(axis=1)
    return {"typos": len(typos), "word_is_nearest": round(np.mean(ranks == 1), 3), "median_rank": np.median(ranks)}


def mammals(trained: Trained) -> dict[str, float]:
    """Reconstruction, 5 wide: each ancestor's rank by distance among a node's non-ancestors."""
    hierarchy = read_hierarchy(trained.wordnet)
    root = hierarchy.nodes["mammal"]
    inside = {root} | {node for node, ancestor in closure(hierarchy.parents, hierarchy.parents) if ancestor == root}
    parents = {node: [each for each in hierarchy.parents[node] if each in inside] for node in sorted(inside - {root})}
    scratch = Path(mkdtemp(dir=trained.scratch))
    (scratch / "edges.txt").write_text("".join(f"{node} {' '.join(above)}\n" for node, above in parents.items()))
    folders = train_facets([], scratch / "out", objective="poincare", edges=scratch / "edges.txt", dim=5, epochs=50)
    facet = load_facet(folders["hierarchy"])

    tangents = facet.embed(facet.words).astype(np.float64)
    points = np.tanh(lengths(tangents)) * tangents / lengths(tangents)
    room = 1 - np.square(points).sum(axis=1)
    # The distance is arcosh(1 + 2 times this), so it ranks alike.
    apart = np.vstack([np.square(points[part, None] - points).sum(axis=2) for part in chunks(len(points), 256)])
    apart /= np.outer(room, room)
    row = {node: number for number, node in enumerate(facet.words)}
    is_ancestor = np.zeros(apart.shape, dtype=bool)
    for node, ancestor in closure(parents, parents):
        is_ancestor[row[node], row[ancestor]] = True
    ranks, precisions = [], []
    for node in map(row.get, parents):
        others = np.sort(np.delete(apart[node], [node, *np.flatnonzero(is_ancestor[node])]))
        before = np.searchsorted(others, np.sort(apart[node, is_ancestor[node]]))
        found = 1 + np.arange(len(before))
        ranks += (1 + before).tolist()
        precisions.append(np.mean(found / (found + before)))
    return {
        "nodes": len(row),
        "edges": len(ranks),
        "mean_rank": round(np.mean(ranks), 2),
        "mean_average_precision": round(np.mean(precisions), 3),
    }
