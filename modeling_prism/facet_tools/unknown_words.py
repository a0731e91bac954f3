"""Refinements that give unknown words a vector: from another facet, their contexts or their spelling."""

import warnings
from array import array
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import expit

from ..core.errors import InputError
from ..core.words import NgramSplitter
from ..facets.coverage import knows
from ..facets.facet import Facet
from ..files.messages import say
from ..files.tables import PieceTable, Table, WordTable, chunks, lengths
from .corpus import find_source
from .editing import MOST_FITTED_WORDS, is_uncased, with_vectors, word_table
from .settings import Settings
from .tokens import Tokens, store_tokens
from .word_lists import StrPath

# The user's text, which gives the words to add to a facet.


@dataclass(frozen=True)
class Text:
    names: list[str]
    tokens: Tokens
    min_count: int

    def spellings(self, table: WordTable) -> list[str]:
        """How `table` would list each of `tokens.words`."""
        return [word.lower() for word in self.tokens.words] if is_uncased(table) else self.tokens.words

    def new_words(self, table: WordTable) -> list[str]:
        """The words that `table` lacks under every fallback, the most frequent first."""
        counts: Counter[str] = Counter()
        rows, frequencies = table.find(self.tokens.words), self.tokens.frequencies.tolist()
        for word, row, frequency in zip(self.spellings(table), rows, frequencies, strict=True):
            if row < 0:
                counts[word] += frequency
        words = [word for word, count in counts.most_common() if count >= self.min_count]
        if words:
            return words
        names = ", ".join(self.names)
        if counts:
            raise InputError(f"No unknown word occurs {self.min_count} times in {names}. Lower --min-count.")
        raise InputError(f"The facet already has every word of {names}, so there is nothing to add. Use it as it is.")


def store_text(corpus: Sequence[StrPath], folder: Path, settings: Settings) -> Text:
    """Any corpus that `prism facets train` reads. It is stored in `folder`, which must outlast the result."""
    sources = [find_source(each, folder) for each in corpus]
    store_tokens(chain.from_iterable(source.passages(settings) for source in sources), folder, settings, trees=False)
    text = Text([source.name for source in sources], Tokens(folder, 1), settings.min_count)
    if not text.tokens.total:
        raise InputError(f"{', '.join(text.names)} holds no words. Check it, and --token-pattern if you gave one.")
    return text


# Unknown words from a second facet. Use it when a larger facet has the words that a better one lacks.


def backoff(facets: Sequence[Facet], *, text: Text | None = None) -> Facet:
    """Add the second facet's words, or those of `text` that it knows, to the first.

    They pass through the shift, orthogonal map and scale that fit the shared words best (Schönemann 1966).
    """
    facet, second = facets
    table = word_table(facet, "backoff, as its first SPEC,")
    shared = list(compress(table.words, knows(second, table.words)))[:MOST_FITTED_WORDS]
    needed = min(facet.dim, second.dim)
    if len(shared) <= needed:
        raise InputError(
            f"{facet.name} and {second.name} share {len(shared):,} words, and a map between them needs more than "
            f"{needed}. Give facets of one language."
        )
    if text is None:
        wanted = list(compress(second.words, table.find(second.words) < 0))
        written = {word: word for word in compress(wanted, knows(second, wanted))}
    else:  # an uncased facet lists "BRCA1" as "brca1", which a cased second facet lacks
        wanted, written = text.new_words(table), {}
        forms = zip(text.spellings(table), text.tokens.words, strict=True)
        for word, form in compress(forms, knows(second, text.tokens.words)):
            written.setdefault(word, form)
        written |= {word: word for word in compress(wanted, knows(second, wanted)) if word not in written}
    words = [word for word in wanted if word in written]
    if not words:
        remedy = "Give --text, whose words it can spell." if second.piece_tables else "Give a larger second facet."
        raise InputError(f"{second.name} has no word to add to {facet.name}. {remedy}")

    source, target = second.embed(shared), facet.embed(shared)
    source_mean, target_mean = (each.mean(axis=0, dtype=np.float64).astype(np.float32) for each in (source, target))
    source -= source_mean
    target -= target_mean
    left, agreement, right = np.linalg.svd(source.T @ target, full_matrices=False)
    if not agreement.any():
        raise InputError(f"{facet.name} and {second.name} agree on nothing. Give another second facet.")
    scale = agreement.sum() / np.square(source @ left).sum(dtype=np.float64)
    matrix = (scale * left @ right).astype(np.float32)
    blocks = (second.embed(map(written.__getitem__, words[part])) for part in chunks(len(words)))
    vectors = np.concatenate([(block - source_mean) @ matrix for block in blocks])
    explained = scale * agreement.sum() / np.square(target).sum(dtype=np.float64)
    say(f"The map explains {explained:.0%} of the variance of {len(shared):,} shared words.")
    if len(words) < len(wanted):
        say(f"{len(wanted) - len(words):,} words are in neither facet, and stay unknown.")
    return Facet(facet.name, word_table=with_vectors(table, words, vectors + target_mean))


# Nonce2Vec (Herbelot and Baroni 2017). Use it for the terms of a field, when you have text that they occur in.


WINDOW = 15
SUBSAMPLE = 1e-4
NEGATIVES, STEPS, RATE, DECAY = 3, 3, 1.0, 0.5
SHARPNESS = 5.0  # the skip-gram score of two words with one direction
_SAMPLED = 512  # negatives, shared by all words
_EXAMPLES = 20_000  # known words on which the result is calibrated
_SHORTEST_LINES = 5  # mean words. A word list has 1, labelled columns 2 to 4, and sentences far more


def nonce(facet: Facet, *, text: Text, seed: int = 0) -> Facet:
    """Add the unknown words of `text`. Each starts from its subsampled contexts and takes a few skip-gram steps.

    A facet lacks the context vectors that it was trained with, so its word vectors stand in, and the result is in
    their units. The same is therefore done for the text's rarest known words, and the linear map from their results
    to their true vectors is applied to the new ones.
    """
    table, tokens = word_table(facet, "nonce"), text.tokens
    new, rows = text.new_words(table), table.find(tokens.words)
    known = np.flatnonzero(rows >= 0)
    examples = known[-_EXAMPLES:]
    numbers = {word: number for number, word in enumerate(new)}
    learners = np.array([numbers.get(word, -1) for word in text.spellings(table)])
    learners[known] = -1
    learners[examples] = len(new) + np.arange(len(examples))

    frequencies = tokens.frequencies[known]
    kept = np.minimum(1, np.sqrt(SUBSAMPLE * tokens.total / frequencies))
    weights = _count(tokens, learners, len(new) + len(examples))[:, known] @ diags_array(kept.astype(np.float32))
    seen = weights.sum(axis=1) > 0
    if not seen[: len(new)].any():
        raise InputError(
            f"No unknown word of {', '.join(text.names)} shares a line with a known one. "
            "Give running text, a sentence or a paragraph on each line. For a list of words, use mimick."
        )
    if tokens.total < _SHORTEST_LINES * sum(1 for _ in tokens.texts()):
        warnings.warn(
            f"{', '.join(text.names)} has under {_SHORTEST_LINES} words a line. nonce needs running text: "
            "a word list or labelled columns give it no real contexts.",
            stacklevel=2,
        )
    true = table.table.take(rows[known]) - table.unknown
    shares = frequencies * kept / (frequencies @ kept)
    contexts = true - (shares @ true).astype(np.float32)  # what all of the text's contexts share says nothing
    negatives = np.random.default_rng(seed).choice(len(known), _SAMPLED, p=shares)
    guesses = _learn(weights, contexts / lengths(contexts), negatives)

    usable = seen[len(new) :]
    matrix = _calibration(guesses[len(new) :][usable], true[-_EXAMPLES:][usable], float(lengths(true).mean()))
    added = seen[: len(new)]
    if not added.all():
        say(f"{np.count_nonzero(~added):,} words share no line with a known word, and stay unknown.")
    vectors = guesses[: len(new)][added] @ matrix[:-1] + matrix[-1] + table.unknown
    return Facet(facet.name, word_table=with_vectors(table, list(compress(new, added)), vectors))


def _count(tokens: Tokens, learners: np.ndarray, height: int) -> csr_array:
    """How often each learner has each other word within `WINDOW` on its line, the nearer ones weighing more."""
    total = csr_array((height, len(tokens.words)), dtype=np.float32)
    distances = np.array([distance for distance in range(-WINDOW, WINDOW + 1) if distance])
    tapered = ((WINDOW + 1 - np.abs(distances)) / WINDOW).astype(np.float32)
    for segment in tokens.segments(1 << 19, reach=WINDOW):
        own = segment.words[segment.own]
        places = segment.own.start + np.flatnonzero((own >= 0) & (learners[own] >= 0))[:, None]
        learner, others = learners[segment.words[places]], segment.words[places + distances]
        near = (segment.lines[places + distances] == segment.lines[places]) & (others >= 0)
        at, step = np.nonzero(near & (learners[others] != learner))
        total += csr_array((tapered[step], (learner[at, 0], others[at, step])), shape=total.shape)
    return total


def _learn(weights: csr_array, contexts: np.ndarray, negatives: np.ndarray) -> np.ndarray:
    """The mean of each row's contexts, then steps on its skip-gram loss at a rate that falls fast."""
    weights = diags_array(1 / np.maximum(weights.sum(axis=1), 1e-12)) @ weights
    vectors, noise = weights @ contexts, contexts[negatives]
    for part in chunks(len(vectors), 4096):
        block, own = weights[part].tocoo(), vectors[part]
        for step in range(STEPS):
            pulls = block.copy()
            for cells in chunks(block.nnz):
                scores = np.einsum("ij,ij->i", own[block.row[cells]], contexts[block.col[cells]])
                pulls.data[cells] *= expit(np.log(NEGATIVES) - SHARPNESS * scores)
            pushes = NEGATIVES * expit(SHARPNESS * own @ noise.T - np.float32(np.log(NEGATIVES))) / len(noise)
            own += RATE * DECAY**step * (pulls @ contexts - pushes @ noise)
    return vectors


def _calibration(guesses: np.ndarray, true: np.ndarray, length: float) -> np.ndarray:
    """The affine map from guesses to true vectors, its shift last. With few examples it stays near a plain scaling."""
    dim = true.shape[1]
    inputs = np.column_stack([guesses, np.ones(len(guesses))])
    prior = np.eye(dim + 1, dim) * length / 2
    pull = np.diag([*np.full(dim, 1.0), dim])
    return prior + np.linalg.solve(inputs.T @ inputs + pull, inputs.T @ (true - inputs @ prior))


# Mimick (Pinter et al. 2017). Use it for unknown words that you can list, when only their spelling is at hand.


def mimick(facet: Facet, *, text: Text, epochs: int = 8, seed: int = 0) -> Facet:
    """Fit a `Speller` to the facet by squared error, and add its vectors for the unknown words of `text`."""
    from .spelling_models import spell

    table = word_table(facet, "mimick")
    new, known = text.new_words(table), table.words[:MOST_FITTED_WORDS]
    targets = table.embed(known) - table.unknown
    spread = float(np.sqrt(np.square(targets).mean())) or 1.0
    vectors = spell(new, known, targets / spread, epochs, seed) * spread + table.unknown
    return Facet(facet.name, word_table=with_vectors(table, new, vectors))


# Charagram (Wieting et al. 2016) as a linear mean. Use it for unknown words that you cannot list beforehand.


MIN_N, MAX_N = 2, 6
MOST_NGRAMS = 100_000
RIDGE = 0.03
_TOLERANCE = 0.01  # a closer fit takes longer, and spells unseen words no better
_ALL = NgramSplitter(words=[], min_n=MIN_N, max_n=MAX_N, buckets=2**32)  # so many buckets that n-grams keep apart


def charagram(
    facet: Facet, *, lexicon: Mapping[str, Sequence[str]] | None = None, epochs: int | None = None, seed: int = 0
) -> Facet:
    """A subword facet: the centroid plus the mean of a word's n-gram vectors, which are fitted to the facet.

    A listed word also has a row, for what its n-grams miss, so it keeps its vector. With a `lexicon` of paraphrases,
    the n-grams are then trained on those, and all words move.
    """
    table = word_table(facet, "charagram")
    if lexicon is None and epochs is not None:
        raise InputError("charagram has epochs only with --lexicon. Leave --epochs out.")
    words = table.words[:MOST_FITTED_WORDS]
    hashed = _hash(words)
    buckets, counts = np.unique(hashed.buckets, return_counts=True)
    by_frequency = np.argsort(-counts, kind="stable")
    repeated = by_frequency[counts[by_frequency] > 1]
    kept = np.sort(buckets[repeated[:MOST_NGRAMS]])
    if not len(kept):
        raise InputError(f"No two words of {facet.name} share a character n-gram. Give a facet with more words.")
    ngrams = _NgramRows(kept, np.arange(len(kept)))
    if is_uncased(table):
        ngrams = ngrams.with_capitals(words, hashed)
    vectors = _ridge(ngrams.means(hashed), table.embed(words) - table.unknown)
    say(f"{len(kept):,} n-grams are fitted on {len(words):,} words.")

    rest = np.empty((len(table.words), facet.dim), dtype=np.float32)
    for part in chunks(len(rest), MOST_FITTED_WORDS):
        means = ngrams.means(_hash(table.words[part]) if part.start else hashed)
        rest[part] = table.embed(table.words[part]) - means @ vectors
    rows = WordTable(table.words, Table(rest), None, table.unknown, table.fallbacks)
    if lexicon is not None:
        from .spelling_models import train_on_paraphrases

        vectors = train_on_paraphrases(
            vectors, lexicon, lambda some: (rows.embed(some), ngrams.means(_hash(some))), epochs or 1, seed
        )
    pieces = PieceTable(replace(_ALL, kept=ngrams.buckets.tolist()), Table(vectors[ngrams.rows]))
    return Facet(facet.name, word_table=rows, piece_tables=[pieces])


class _Hashed(NamedTuple):
    """The buckets of some words' n-grams, end to end, and how many each word has."""

    buckets: np.ndarray
    sizes: np.ndarray


def _hash(words: Sequence[str]) -> _Hashed:
    buckets, sizes = array("q"), array("q")
    for bag in chain.from_iterable(_ALL.split(words[part]) for part in chunks(len(words), 1024)):
        buckets.extend(bag)
        sizes.append(len(bag))
    return _Hashed(np.asarray(buckets), np.asarray(sizes))


class _NgramRows(NamedTuple):
    """The buckets that have a vector, in rising order, and the row of each one's vector."""

    buckets: np.ndarray
    rows: np.ndarray

    def find(self, buckets: np.ndarray) -> np.ndarray:
        """The row of each, or -1."""
        places = np.searchsorted(self.buckets, buckets).clip(max=len(self.buckets) - 1)
        return np.where(self.buckets[places] == buckets, self.rows[places], -1)

    def means(self, hashed: _Hashed) -> csr_array:
        """The matrix that takes the mean of each word's rows."""
        rows = self.find(hashed.buckets)
        owners = np.repeat(np.arange(len(hashed.sizes)), hashed.sizes)[rows >= 0]
        weights = (1 / np.bincount(owners)[owners]).astype(np.float32)
        return csr_array((weights, (owners, rows[rows >= 0])), shape=(len(hashed.sizes), self.rows.max() + 1))

    def with_capitals(self, words: Sequence[str], hashed: _Hashed) -> "_NgramRows":
        """Let "Oslo" and "OSLO" share the rows of "oslo", so that the lower-case fallback still gives its vector."""
        own = self.find(hashed.buckets)
        buckets, rows = [self.buckets], [self.rows]
        for spell in (str.title, str.upper):
            # The n-grams must line up with the word's own, and a marker such as </s> has none.
            spelled = [
                spell(w) if n and len(spell(w)) == len(w) else w for w, n in zip(words, hashed.sizes, strict=True)
            ]
            buckets.append(_hash(spelled).buckets[own >= 0])
            rows.append(own[own >= 0])
        distinct, first = np.unique(np.concatenate(buckets), return_index=True)
        return _NgramRows(distinct, np.concatenate(rows)[first])


def _ridge(matrix: csr_array, targets: np.ndarray) -> np.ndarray:
    """The X that minimises `|matrix X - targets|^2 + RIDGE |X|^2`, by conjugate gradients on all columns at once."""
    shape, transposed = (matrix.shape[1], targets.shape[1]), matrix.T.tocsr()
    diagonal = transposed.power(2).sum(axis=1)[:, None] + np.float32(RIDGE)
    size = (shape[0] * shape[1],) * 2
    normal = LinearOperator(
        size, lambda x: (transposed @ (matrix @ x.reshape(shape))).ravel() + RIDGE * x, dtype=np.float32
    )
    scaling = LinearOperator(size, lambda x: x.reshape(shape) / diagonal, dtype=np.float32)
    return cg(normal, (transposed @ targets).ravel(), rtol=_TOLERANCE, maxiter=200, M=scaling)[0].reshape(shape)
