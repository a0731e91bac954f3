"""Refinements that move or merge a facet's vectors: retrofitting, debiasing, SVD and CCA."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import accumulate, chain, compress, islice, zip_longest

import numpy as np
from scipy.linalg import solve_continuous_lyapunov
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components

from ..core.errors import InputError
from ..core.words import find_row
from ..facets.coverage import knows
from ..facets.facet import Facet
from ..files.messages import say
from ..files.tables import PieceTable, Table, WordTable, chunks, lengths

# What the methods share: telling which words a facet knows, and making a changed copy of it.


MOST_FITTED_WORDS = 100_000  # a fit uses the first words only, which in most facets are the most frequent
_WORDS_PER_MARKER = 1000  # an uncased facet may list one marker with capitals, such as <UNK>, among so many


def word_table(facet: Facet, method: str) -> WordTable:
    if facet.word_table is None or facet.piece_tables:
        raise InputError(
            f"{method} needs a word facet, which has a row for each word. {facet.name} is a subword facet: it builds "
            "words from shared pieces, and no word is unknown to it. Give a vector file or spacy:NAME instead."
        )
    return facet.word_table


def place_finder(table: WordTable) -> Callable[[str], int]:
    """A function that gives a word's place in `table.words`, or -1. Unlike rows, places are never shared."""
    index = table.index if table.rows is None else {word: place for place, word in enumerate(table.words)}
    return lambda word: find_row(word, index, table.fallbacks)


def is_uncased(table: WordTable) -> bool:
    """Whether capitals are read through the lower-case fallback."""
    words = table.words[:MOST_FITTED_WORDS]
    with_capitals = sum(word != word.lower() for word in words)
    return "lower" in table.fallbacks and with_capitals <= len(words) // _WORDS_PER_MARKER


def with_vectors(table: WordTable, words: Sequence[str], vectors: np.ndarray) -> WordTable:
    """A copy in which these distinct words, listed or new, have these vectors. All others keep theirs."""
    places = np.fromiter(map(place_finder(replace(table, fallbacks=())), words), dtype=np.int64, count=len(words))
    new = places < 0
    listed = [*table.words, *(word for word, is_new in zip(words, new, strict=True) if is_new)]
    places[new] = np.arange(len(table.words), len(listed))
    rows, targets = None, places
    if table.rows is not None:  # a shared row must stay as it is for its other words
        targets = len(table.table) + np.arange(len(words))
        rows = np.pad(table.rows.astype(np.int64), (0, int(new.sum())))
        rows[places] = targets
    values = np.empty((max(len(table.table), targets.max(initial=0) + 1), table.table.dim), dtype=np.float32)
    for part in chunks(len(table.table)):
        values[part] = table.table.take(part)
    values[targets] = vectors
    return WordTable(listed, Table(values), rows, table.unknown, table.fallbacks)


def mapped(table: Table, function: Callable[[np.ndarray], np.ndarray]) -> Table:
    """The table with `function` applied to each block of its rows."""
    values = np.empty((len(table), function(table.take(slice(0))).shape[1]), dtype=np.float32)
    for part in chunks(len(table)):
        values[part] = function(table.take(part))
    return Table(values)


# Retrofitting (Faruqui et al. 2015). Use it to bring synonyms together.


ROUNDS = 10  # each halves the distance to the fixed point


def retrofit(facet: Facet, *, lexicon: Mapping[str, Sequence[str]]) -> Facet:
    """Each round, a word's vector becomes the mean of its original and the centroid of its neighbours."""
    table = word_table(facet, "retrofit")
    place = cache(place_finder(table))
    links = {(place(word), place(other)) for word, others in lexicon.items() for other in others}
    edges = np.array([link for link in links if min(link) >= 0 and link[0] != link[1]])
    if not len(edges):
        raise InputError(
            f"{facet.name} has no word of the lexicon together with a neighbour. "
            f"Check that they are of one language: the lexicon starts with {next(iter(lexicon))!r:.80}."
        )
    places, ends = np.unique(edges, return_inverse=True)
    heads, tails = ends.reshape(-1, 2).T
    degrees = np.bincount(heads, minlength=len(places))
    centroids = csr_array((1 / degrees[heads], (heads, tails)), shape=(len(places),) * 2, dtype=np.float32)
    words = [table.words[each] for each in places]
    vectors = original = table.embed(words)
    for _ in range(ROUNDS):
        vectors = np.where(degrees[:, None] > 0, (original + centroids @ vectors) / 2, original)
    say(f"{np.count_nonzero(degrees):,} words moved, of {len(table.words):,}. The lexicon lists {len(lexicon):,}.")
    return Facet(facet.name, word_table=with_vectors(table, words, vectors))


# Debiasing (Bolukbasi et al. 2016). It hides a direction; it does not make a model fair.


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
            (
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


# A linear map of several facets, as one facet. Pieces stay pieces, so it holds for words that no facet lists.


_SAMPLE_WORDS = 30_000
_USUAL_DIM = 300


def project(facets: Sequence[Facet], maps: Sequence[np.ndarray], offset: np.ndarray | float = 0.0) -> Facet:
    """The facet `offset + sum over f of facets[f](word) @ maps[f]`."""
    parts = [(facet, matrix.astype(np.float32)) for facet, matrix in zip(facets, maps, strict=True)]
    listed = [(facet.word_table, matrix) for facet, matrix in parts if facet.word_table is not None]
    words = _by_rank([table.words for table, _ in listed])
    constant = np.full(maps[0].shape[1], offset, dtype=np.float32)
    values = np.tile(constant, (len(words), 1))
    for table, matrix in listed:
        for part in chunks(len(words)):
            values[part] += table.embed(words[part]) @ matrix
    unknown = sum((table.unknown @ matrix for table, matrix in listed), constant)
    fallbacks = tuple(dict.fromkeys(name for table, _ in listed for name in table.fallbacks))
    pieces = [
        PieceTable(each.splitter, _multiplied(each.table, matrix))
        for facet, matrix in parts
        for each in facet.piece_tables
    ]
    merged = WordTable(words, Table(values), None, unknown, fallbacks) if listed or constant.any() else None
    return Facet(facets[0].name, word_table=merged, piece_tables=pieces)


def merge(facets: Sequence[Facet], dim: int | None, balance: Callable[[np.ndarray], np.ndarray]) -> Facet:
    """The first principal components of the centred facets side by side, over the first words that all know.

    `balance` gives, from one facet's covariance, the matrix that its vectors are first multiplied by.
    """
    widths = [facet.dim for facet in facets]
    dim = dim or min(_USUAL_DIM, max(widths))
    if dim > sum(widths):
        raise InputError(f"--dim {dim} is more than the {sum(widths)} columns that the facets have in all. Lower it.")
    candidates = _by_rank([facet.words[: 10 * _SAMPLE_WORDS] for facet in facets])
    blocks = (candidates[part] for part in chunks(len(candidates)))
    shared = (compress(block, np.all([knows(facet, block) for facet in facets], axis=0)) for block in blocks)
    words = list(islice(chain.from_iterable(shared), _SAMPLE_WORDS))
    if len(words) <= dim:
        raise InputError(
            f"The facets share {len(words):,} words, and {dim} columns need more than {dim}. "
            "Lower --dim, or give facets of one language."
        )
    stacked = np.hstack([facet.embed(words) for facet in facets])
    mean = stacked.mean(axis=0, dtype=np.float64)
    stacked -= mean
    covariance = (stacked.T @ stacked).astype(np.float64) / len(words)
    spans = [slice(end - width, end) for width, end in zip(widths, accumulate(widths), strict=True)]
    balancing = np.zeros_like(covariance)
    for facet, span in zip(facets, spans, strict=True):
        if not np.ptp(stacked[:, span], axis=0).any():
            raise InputError(f"{facet.name} gives all the shared words one vector. Leave it out.")
        balancing[span, span] = balance(covariance[span, span])
    variances, axes = np.linalg.eigh(balancing.T @ covariance @ balancing)
    matrix = balancing @ axes[:, ::-1][:, :dim]
    matrix *= np.sign(matrix[np.abs(matrix).argmax(axis=0), np.arange(dim)])  # the same signs on every machine
    share = variances[-dim:].sum() / variances.sum()
    say(f"Fitted on {len(words):,} words: {dim} columns keep {share:.0%} of the variance.")
    return project(facets, [matrix[span] for span in spans], -mean @ matrix)


def _multiplied(table: Table, matrix: np.ndarray) -> Table:
    return mapped(table, lambda rows: rows @ matrix)


def _by_rank(lists: Sequence[Sequence[str]]) -> list[str]:
    return list(dict.fromkeys(word for word in chain.from_iterable(zip_longest(*lists)) if word is not None))


# Merging facets by SVD (Melamud et al. 2016): a baseline that needs no labels. It also narrows a single facet.


def svd(facets: Sequence[Facet], *, dim: int | None = None) -> Facet:
    """Keep the directions of most variance, after scaling each facet as a whole to a variance of 1."""
    return merge(facets, dim, lambda covariance: np.eye(len(covariance)) / np.sqrt(np.trace(covariance)))


# Merging facets by canonical correlation (Melamud et al. 2016): a baseline that needs no labels.


RIDGE = 0.1  # times the mean variance: keeps whitening from blowing up directions that hold only noise


def cca(facets: Sequence[Facet], *, dim: int | None = None) -> Facet:
    """Keep the directions on which the facets agree most: the principal components of the whitened facets.

    For two facets, each column is the sum of a pair of canonical variates.
    """
    return merge(facets, dim, _whitening)


def _whitening(covariance: np.ndarray) -> np.ndarray:
    variances, axes = np.linalg.eigh(covariance)
    return axes / np.sqrt(variances + RIDGE * variances.mean())
