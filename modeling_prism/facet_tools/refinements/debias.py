"""Debiasing (Bolukbasi et al. 2016). It hides a direction; it does not make a model fair."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import solve_continuous_lyapunov
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ...core.errors import InputError, for_caller
from ...core.tables import WordTable, lengths
from ...facets.facet import Facet
from ...facets.knowing import knows
from ..progress import say
from .editing import MOST_FITTED_WORDS, mapped, place_finder, with_vectors, word_table
from .merging import project

Groups = Sequence[Sequence[str]]

_LEAST_REST = 0.01  # of a vector's length. Less than this outside the subspace is too little to stretch back
_LEAST_SPREAD, _LEAST_OFFSET = 1e-5, 1e-6  # among unit vectors in float32, anything smaller is rounding
_SHOWN_PAIRS = 5  # in a warning


def debias(
    facet: Facet, *, pairs: Groups, keep: Sequence[str] = (), equalize: Groups = (), soft: float | None = None
) -> Facet:
    """Remove the subspace in which the words of each of `pairs` differ.

    Args:
        keep: words that rightly lie in it, in any case. So do those of `pairs` and `equalize`.
        equalize: pairs that are made to differ in the subspace alone.
        soft: instead, shrink the subspace with one linear map. This is the weight of the bias against the damage.
    """
    if soft is not None and (keep or equalize):
        raise InputError("--soft maps all words alike. Leave --keep and --equalize out, or leave --soft out.")
    if soft is not None:
        return project([facet], [_softening(facet, bias_subspace(facet, pairs), soft)])
    table, basis = word_table(facet, "debias without --soft"), bias_subspace(facet, pairs)
    if keep and not knows(facet, keep).any():
        raise InputError(f"{facet.name} has no word of --keep, such as {keep[0]!r:.80}. Write one word on each line.")

    def neutral(vectors: np.ndarray) -> np.ndarray:
        """Length carries frequency, so it is restored, unless only rounding is left."""
        rest = vectors - vectors @ basis.T @ basis
        return rest * lengths(vectors) / np.maximum(lengths(rest), _LEAST_REST * lengths(vectors))

    spared = {word.lower() for group in (keep, *pairs, *equalize) for word in group}
    words = [word for word in table.words if word.lower() in spared]
    vectors = dict(zip(words, table.embed(words), strict=True))
    for group in _joined(table, _known(facet, equalize, "--equalize")):
        vectors.update(zip(group, _equalized(table.embed(group), basis), strict=True))
    say(f"{len(table.words) - len(vectors):,} words are made neutral, and {len(vectors):,} are not.")
    result = replace(table, table=mapped(table.table, neutral), default=neutral(table.unknown))
    return Facet(facet.name, word_table=with_vectors(result, list(vectors), np.array(list(vectors.values()))))


def bias_subspace(facet: Facet, pairs: Groups) -> np.ndarray:
    """Orthonormal rows: the first principal axis of the centred pairs, or k - 1 axes for groups of k words."""
    groups = [facet.embed(group) for group in _known(facet, pairs, "--pairs")]
    units = [group / lengths(group) for group in groups]
    _, spreads, axes = np.linalg.svd(np.concatenate([unit - unit.mean(axis=0) for unit in units]), full_matrices=False)
    rank = np.count_nonzero(spreads > _LEAST_SPREAD)
    if not rank:
        raise InputError(f"{facet.name} gives both words of each of --pairs one direction. Choose other pairs.")
    longest = max(map(len, groups))
    basis = axes[: min(rank, longest - 1)]
    if len(basis) > 1:
        say(f"The bias has {len(basis)} directions, since a line of --pairs has {longest} words.")
    return basis


def _known(facet: Facet, groups: Groups, flag: str) -> Groups:
    lacking = [group for group in groups if not knows(facet, group).all()]
    if lacking and len(lacking) == len(groups):
        raise InputError(f"{facet.name} lacks a word of every pair in {flag}. Give pairs of words that it has.")
    if lacking:
        shown = ", ".join("/".join(group) for group in lacking[:_SHOWN_PAIRS])
        if len(lacking) > _SHOWN_PAIRS:
            shown += ", ..."
        warnings.warn(
            for_caller(
                f"{facet.name} lacks a word of {len(lacking):,} of the {len(groups):,} pairs in {flag}, "
                f"which are left out: {shown}"
            ),
            stacklevel=2,
        )
    return [group for group in groups if group not in lacking]


def _joined(table: WordTable, groups: Groups) -> list[list[str]]:
    """The groups as `table` spells them. Those that share a word become one, or the last would undo the others."""
    if not groups:
        return []
    place = place_finder(table)
    edges = [(place(group[0]), place(word)) for group in groups for word in group]
    places, nodes = np.unique(edges, return_inverse=True)  # the graph's nodes are numbered from 0
    starts, ends = nodes.reshape(-1, 2).T
    graph = coo_array((np.ones(len(edges)), (starts, ends)), shape=(len(places), len(places)))
    count, labels = connected_components(graph, directed=False)
    return [[table.words[each] for each in places[labels == label]] for label in range(count)]


def _equalized(vectors: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Vectors of one length that are equal outside the subspace, and so equally far from every neutral word."""
    units = vectors / lengths(vectors)
    mean = units.mean(axis=0)
    shared, apart = mean - mean @ basis.T @ basis, (units - mean) @ basis.T @ basis
    if np.linalg.norm(apart, axis=1).min() < _LEAST_OFFSET:  # there is no side to put a word on
        return vectors
    return (shared + np.sqrt(max(0, 1 - shared @ shared)) * apart / lengths(apart)) * lengths(vectors).mean()


def _softening(facet: Facet, basis: np.ndarray, weight: float) -> np.ndarray:
    """The T that minimises `mean (Tu . Tv - u . v)^2 + weight * mean |Tu . TB|^2` over unit word vectors u and v.

    With C their second moment and X = T'T, the gradient is zero where `A X + X A' = 2 I` for
    `A = I + weight C^-1 B'B`. Its solution is positive definite, so no semidefinite program is needed.
    """
    vectors = facet.embed(facet.words[:MOST_FITTED_WORDS]).astype(np.float64)
    vectors /= lengths(vectors)
    identity = np.eye(facet.dim)
    moment = vectors.T @ vectors / max(1, len(vectors)) + 1e-9 * identity
    gram = solve_continuous_lyapunov(identity + weight * np.linalg.solve(moment, basis.T) @ basis, 2 * identity)
    values, axes = np.linalg.eigh(gram)
    return axes * np.sqrt(values.clip(0)) @ axes.T
