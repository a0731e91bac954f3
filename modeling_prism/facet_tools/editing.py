"""Refinements that move or merge a facet's vectors: retrofitting, debiasing, SVD and CCA."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain, compress, count, islice, zip_longest

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.linalg import block_diag, solve_continuous_lyapunov
from scipy.sparse import csr_array

from ..core.errors import InputError
from ..core.words import find_listed
from ..facets.coverage import knows
from ..facets.facet import Facet
from ..files.messages import listing, say, warn
from ..files.tables import PieceTable, Table, WordTable, chunks, lengths

MOST_FITTED_WORDS = 100_000  # a fit uses the first words only, which in most facets are the most frequent
_WORDS_PER_MARKER = 1000  # an uncased facet may list one marker with capitals, such as <UNK>, among so many
ROUNDS = 10  # of retrofitting. Each halves the distance to the fixed point
_LEAST_REST = 0.01  # of a vector's length. Less than this outside the bias's subspace is too little to stretch back
_LEAST_SPREAD, _LEAST_OFFSET = 1e-5, 1e-6  # among unit vectors in float32, anything smaller is rounding
_MERGED_WORDS, _USUAL_DIM = 30_000, 300
RIDGE = 0.1  # times the mean variance: keeps whitening from blowing up directions that hold only noise

Groups = Sequence[Sequence[str]]


def word_table(facet: Facet, method: str) -> WordTable:
    """The table of a word facet. Any other facet is refused, in the name of `method`."""
    if facet.word_table is None or facet.piece_tables:
        raise InputError(
            f"{method} needs a word facet, which has a row for each word. {facet.name} is a subword facet: it builds "
            "words from shared pieces, and no word is unknown to it. Give a vector file or spacy:NAME instead."
        )
    return facet.word_table


def is_uncased(table: WordTable) -> bool:
    """Whether capitals are read through the lower-case fallback."""
    words = table.words[:MOST_FITTED_WORDS]
    with_capitals = sum(word != word.lower() for word in words)
    return "lower" in table.fallbacks and with_capitals <= len(words) // _WORDS_PER_MARKER


def with_vectors(table: WordTable, words: Sequence[str], vectors: np.ndarray) -> WordTable:
    """A copy in which these distinct words, listed or new, have these vectors. All others keep theirs."""
    index, free_rows = dict(table.index), count(len(table.table))
    for word in words:
        if word not in index or table.rows is not None:  # a shared row must stay as it is for its other words
            index[word] = next(free_rows)
    values = np.empty((next(free_rows), table.table.dim), dtype=np.float32)
    for part in chunks(len(table.table)):
        values[part] = table.table.take(part)
    values[[index[word] for word in words]] = vectors
    rows = None if table.rows is None else np.array(list(index.values()))
    return WordTable(list(index), Table(values), rows, table.unknown, table.fallbacks)


def _as_listed(table: WordTable, word: str) -> str | None:
    """The spelling under which the table has a word."""
    found = find_listed(word, table.index.get, table.fallbacks)
    return None if found is None else found[0]


def retrofit(facet: Facet, *, lexicon: Mapping[str, Sequence[str]]) -> Facet:
    """Retrofitting (Faruqui et al. 2015), which brings synonyms together.

    Each round, a word's vector becomes the mean of its original and the centroid of its neighbours.
    """
    table = word_table(facet, "retrofit")
    listed = cache(partial(_as_listed, table))
    links = {(listed(word), listed(other)) for word in lexicon for other in lexicon[word]}
    edges = [(word, other) for word, other in links if word and other and word != other]
    if not edges:
        raise InputError(
            f"{facet.name} has no word of the lexicon together with a neighbour. "
            f"Check that they are of one language: the lexicon starts with {next(iter(lexicon))!r:.80}."
        )
    words, ends = np.unique(np.array(edges, dtype=object), return_inverse=True)
    heads, tails = ends.reshape(-1, 2).T
    degrees = np.bincount(heads, minlength=len(words))
    centroids = csr_array((1 / degrees[heads], (heads, tails)), (len(words), len(words)), np.float32)
    vectors = original = facet.embed(words)
    for _ in range(ROUNDS):
        vectors = np.where(degrees[:, None], (original + centroids @ vectors) / 2, original)
    say(f"{np.count_nonzero(degrees):,} words moved, of {len(table.words):,}. The lexicon lists {len(lexicon):,}.")
    return Facet(facet.name, word_table=with_vectors(table, list(words), vectors))


def debias(
    facet: Facet, *, pairs: Groups, keep: Sequence[str] = (), equalize: Groups = (), soft: float | None = None
) -> Facet:
    """Remove the subspace in which the words of each of `pairs` differ (Bolukbasi et al. 2016).

    It hides a direction; it does not make a model fair.

    Args:
        keep: words that rightly lie in it, in any case. So do those of `pairs` and `equalize`.
        equalize: pairs that are made to differ in the subspace alone.
        soft: instead, shrink the subspace with one linear map. This is the weight of the bias against the damage.
    """
    if soft is not None:
        if keep or equalize:
            raise InputError("--soft maps all words alike. Leave --keep and --equalize out, or leave --soft out.")
        return project([facet], [_softening(facet, bias_projection(facet, pairs), soft)])
    table = word_table(facet, "debias without --soft")
    if keep and not knows(facet, keep).any():
        raise InputError(f"{facet.name} has no word of --keep, such as {keep[0]!r:.80}. Write one word on each line.")
    bias = bias_projection(facet, pairs)

    def neutral(vectors: np.ndarray) -> np.ndarray:
        """Length carries frequency, so it is restored, unless only rounding is left."""
        rest = vectors - vectors @ bias
        return rest * lengths(vectors) / lengths(rest).clip(min=_LEAST_REST * lengths(vectors))

    # Groups that share a word become one, or the last would undo the others.
    joined = DisjointSet()
    for group in _known(facet, equalize, "--equalize"):
        for word in group:
            joined.add(_as_listed(table, word))
            joined.merge(_as_listed(table, word), _as_listed(table, group[0]))
    spared = set(map(str.lower, chain(keep, *pairs, *equalize)))
    words = [word for word in table.words if word.lower() in spared or word in joined]
    vectors = table.embed(words)
    for group in joined.subsets():
        places = sorted(map(words.index, group))
        vectors[places] = _equalized(vectors[places], bias)

    say(f"{len(table.words) - len(words):,} words are made neutral, and {len(words):,} are not.")
    result = replace(table, table=_mapped(table.table, neutral), default=neutral(table.unknown))
    return Facet(facet.name, word_table=with_vectors(result, words, vectors))


def bias_projection(facet: Facet, pairs: Groups) -> np.ndarray:
    """The projection onto the first principal axis of the centred pairs, or onto k - 1 axes for groups of k words."""
    units = [group / lengths(group) for group in map(facet.embed, _known(facet, pairs, "--pairs"))]
    _, spreads, axes = np.linalg.svd(np.vstack([group - group.mean(axis=0) for group in units]), full_matrices=False)
    longest = max(map(len, units))
    basis = axes[spreads > _LEAST_SPREAD][: longest - 1]
    if not len(basis):
        raise InputError(f"{facet.name} gives both words of each of --pairs one direction. Choose other pairs.")
    if len(basis) > 1:
        say(f"The bias has {len(basis)} directions, since a line of --pairs has {longest} words.")
    return basis.T @ basis


def _known(facet: Facet, groups: Groups, flag: str) -> Groups:
    """The groups of which the facet has every word."""
    known = [group for group in groups if knows(facet, group).all()]
    lacking = ["/".join(group) for group in groups if group not in known]
    if lacking and not known:
        raise InputError(f"{facet.name} lacks a word of every pair in {flag}. Give pairs of words that it has.")
    if lacking:
        warn(
            f"{facet.name} lacks a word of {len(lacking):,} of the {len(groups):,} pairs in {flag}, "
            f"which are left out: {listing(lacking)}"
        )
    return known


def _equalized(vectors: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """Vectors of one length that are equal outside the subspace, and so equally far from every neutral word."""
    units = vectors / lengths(vectors)
    mean = units.mean(axis=0)
    shared, apart = mean - mean @ bias, (units - mean) @ bias
    if lengths(apart).min() < _LEAST_OFFSET:  # there is no side to put a word on
        return vectors
    units = shared + np.sqrt(max(0, 1 - shared @ shared)) * apart / lengths(apart)
    return units * lengths(vectors).mean()


def _softening(facet: Facet, bias: np.ndarray, weight: float) -> np.ndarray:
    """The T that minimises `mean (Tu . Tv - u . v)^2 + weight * mean |Tu . TB|^2` over unit word vectors u and v.

    With C their second moment and X = T'T, the gradient is zero where `A X + X A' = 2 I` for
    `A = I + weight C^-1 B'B`. Its solution is positive definite, so no semidefinite program is needed.
    """
    vectors = facet.embed(facet.words[:MOST_FITTED_WORDS]).astype(np.float64)
    vectors /= lengths(vectors)
    identity = np.eye(facet.dim)
    moment = vectors.T @ vectors / max(1, len(vectors)) + 1e-9 * identity
    gram = solve_continuous_lyapunov(identity + weight * np.linalg.solve(moment, bias), 2 * identity)
    values, axes = np.linalg.eigh(gram)
    return axes * np.sqrt(values.clip(0)) @ axes.T


def svd(facets: Sequence[Facet], *, dim: int | None = None) -> Facet:
    """Keep the directions of most variance, after scaling each facet as a whole to a variance of 1.

    Like `cca`, it is a baseline that needs no labels (Melamud et al. 2016). It also narrows a single facet.
    """
    return _merge(facets, dim, lambda covariance: np.eye(len(covariance)) / np.sqrt(covariance.trace()))


def cca(facets: Sequence[Facet], *, dim: int | None = None) -> Facet:
    """Keep the directions on which the facets agree most: the principal components of the whitened facets.

    For two facets, each column is the sum of a pair of canonical variates.
    """

    def whitening(covariance: np.ndarray) -> np.ndarray:
        variances, axes = np.linalg.eigh(covariance)
        return axes / np.sqrt(variances + RIDGE * variances.mean())

    return _merge(facets, dim, whitening)


def _merge(facets: Sequence[Facet], dim: int | None, balance: Callable[[np.ndarray], np.ndarray]) -> Facet:
    """The first principal components of the centred facets side by side, over the first words that all know.

    `balance` gives, from one facet's covariance, the matrix that its vectors are first multiplied by.
    """
    widths = [facet.dim for facet in facets]
    dim = dim or min(_USUAL_DIM, max(widths))
    if dim > sum(widths):
        raise InputError(f"--dim {dim} is more than the {sum(widths)} columns that the facets have in all. Lower it.")
    words = _by_rank(facet.words[: 10 * _MERGED_WORDS] for facet in facets)
    words = list(islice(_shared(facets, words), _MERGED_WORDS))
    if len(words) <= dim:
        raise InputError(
            f"The facets share {len(words):,} words, and {dim} columns need more than {dim}. "
            "Lower --dim, or give facets of one language."
        )

    blocks = [facet.embed(words) for facet in facets]
    for facet, block in zip(facets, blocks, strict=True):
        if (block == block[0]).all():
            raise InputError(f"{facet.name} gives all the shared words one vector. Leave it out.")
    balancing = block_diag(*(balance(np.atleast_2d(np.cov(block.T, bias=True))) for block in blocks))
    stacked = np.hstack(blocks)
    variances, axes = np.linalg.eigh(balancing.T @ np.atleast_2d(np.cov(stacked.T, bias=True)) @ balancing)
    matrix = balancing @ np.fliplr(axes[:, -dim:])
    matrix *= np.sign(matrix.max(axis=0) + matrix.min(axis=0))  # the same signs on every machine
    share = sum(variances[-dim:]) / sum(variances)
    say(f"Fitted on {len(words):,} words: {dim} columns keep {share:.0%} of the variance.")
    maps = np.split(matrix, np.cumsum(widths)[:-1])
    return project(facets, maps, offset=-stacked.mean(axis=0, dtype=np.float64) @ matrix)


def _shared(facets: Sequence[Facet], words: list[str]) -> Iterator[str]:
    """Those of `words` that every facet knows. Spelling them is slow, so only as many are tried as are asked for."""
    for part in chunks(len(words)):
        yield from compress(words[part], np.all([knows(facet, words[part]) for facet in facets], axis=0))


def project(facets: Sequence[Facet], maps: Sequence[np.ndarray], offset: np.ndarray | float = 0.0) -> Facet:
    """The facet `offset + sum over f of facets[f](word) @ maps[f]`.

    Pieces stay pieces, so it holds for words that no facet lists.
    """
    words = _by_rank(facet.word_table.words for facet in facets if facet.word_table)
    unknown = np.full(maps[0].shape[1], offset, dtype=np.float32)
    values = np.tile(unknown, (len(words), 1))
    fallbacks: list[str] = []
    pieces = []
    for facet, exact in zip(facets, maps, strict=True):
        matrix = exact.astype(np.float32)
        for each in facet.piece_tables:
            pieces.append(PieceTable(each.splitter, _mapped(each.table, np.matmul, matrix)))
        if facet.word_table:
            unknown += facet.word_table.unknown @ matrix
            fallbacks += facet.word_table.fallbacks
            for part in chunks(len(words)):
                values[part] += facet.word_table.embed(words[part]) @ matrix
    merged = WordTable(words, Table(values), None, unknown, tuple(dict.fromkeys(fallbacks)))
    return Facet(facets[0].name, word_table=merged if words or unknown.any() else None, piece_tables=pieces)


def _mapped(table: Table, function: Callable[..., np.ndarray], *others: np.ndarray) -> Table:
    """The table with `function` applied to each block of its rows, and to the `others`."""
    return Table(np.concatenate([function(table.take(part), *others) for part in chunks(len(table))]))


def _by_rank(lists: Iterable[Sequence[str]]) -> list[str]:
    """The first word of each list, then the second of each, and so on, each once."""
    return [word for word in dict.fromkeys(chain.from_iterable(zip_longest(*lists))) if word is not None]
