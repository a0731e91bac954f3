"""The default facets for the data's language, and a warning where given ones are for another."""

from collections.abc import Sequence

from ...data.examples import warn
from ...data.splits import Splits
from ...facets.clusters import WORD_CLUSTERS
from ...facets.facet import Facet
from ...facets.knowing import has_only_shapes
from ...facets.loading import load_facet
from ...facets.shapes import WORD_SHAPES
from ..progress import say
from .language import UNSPACED_LETTER, Language, is_telling, language_of, sampled_words

# It ignores letter case, and was trained so that a text's mean says what it means, which a classifier reads.
SENTENCE_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
ENGLISH_FACETS = ("google-bert/bert-base-cased", "FacebookAI/roberta-base", SENTENCE_ENCODER)
MULTILINGUAL_FACETS = ("google-bert/bert-base-multilingual-cased", "FacebookAI/xlm-roberta-base")
# Of the words. The English facets have about 0.2 of Spanish or Chinese, and the multilingual ones twice this.
_LEAST_COVERAGE = 0.3
_FEWEST_WORDS = 100  # a smaller sample says too little
# The commonest words of a language's clusters cover 0.68 to 0.91 of its text, and Spanish ones 0.36 of Portuguese.
_COMMONEST_WORDS, _OWN_LANGUAGE_COVERAGE = 20_000, 0.5
_MOST_CLUSTERED_WORDS = 200_000  # about as many as English has. Each adds to a model's size and its time to load


def choose_facets(splits: Splits) -> Sequence[str | Facet]:
    language = language_of(splits.present()["train"])
    chosen = list(ENGLISH_FACETS if language is Language.ENGLISH else MULTILINGUAL_FACETS)
    if splits.per_word:
        chosen += [WORD_SHAPES, *_clusters_for(language, splits)]
    say(f"The data is {language.value}, so the facets are {' '.join(chosen)}.")
    return chosen


def _clusters_for(language: Language, splits: Splits) -> list[str]:
    """The facet of word clusters for the data's language, if there is one."""
    if language is Language.ENGLISH:
        return [WORD_CLUSTERS]
    words = _telling_words(splits)
    if 2 * sum(map(str.isascii, words)) <= len(words):  # another script, so the lists need not be read
        return []
    for code in ("es", "de"):
        commonest = load_facet(WORD_CLUSTERS, language=code, limit=_COMMONEST_WORDS)
        if coverage([commonest], words) >= _OWN_LANGUAGE_COVERAGE:
            return [f"{WORD_CLUSTERS},language={code},limit={_MOST_CLUSTERED_WORDS}"]
    return []


def _telling_words(splits: Splits) -> list[str]:
    return [word for word in sampled_words(splits.present()["train"]) if is_telling(word)]


def coverage(facets: Sequence[Facet], words: Sequence[str]) -> float:
    """The share of the words that a facet has whole, in any letter case. In Chinese, its characters will do."""
    listed = {word.lower() for facet in facets for word in facet.words}
    pieces = {word for facet in facets if facet.piece_tables for word in facet.words if UNSPACED_LETTER.match(word)}
    return sum(word.lower() in listed or pieces.issuperset(word) for word in words) / len(words)


def warn_of_coverage(facets: Sequence[Facet], splits: Splits) -> None:
    words = _telling_words(splits)
    facets = [facet for facet in facets if not has_only_shapes(facet)]
    if len(words) < _FEWEST_WORDS or not facets or not all(facet.words for facet in facets):  # one may only spell
        return
    share = coverage(facets, words)
    if share < _LEAST_COVERAGE:
        warn(
            f"The facets cover {splits.name} badly: they have a vector for {share:.0%} of its words, and must spell or "
            "guess the rest. Are they for another language? With no facets named, some are chosen for the data."
        )
