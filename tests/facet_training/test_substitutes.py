import random
from collections import Counter

import numpy as np
import pytest
from scipy.special import softmax

from modeling_prism.facet_tools import substitutes

SYMBOLS = 9


class Textbook:
    """Interpolated Kneser-Ney trigrams, by the recursion of Chen and Goodman, over a text read as a ring."""

    def __init__(self, text):
        trigrams = Counter(zip(text, text[1:] + text[:1], text[2:] + text[:2], strict=True))
        bigrams = Counter(gram[1:] for gram in trigrams)
        self.counts = {2: trigrams, 1: bigrams}
        self.unigrams = Counter(word for _, word in bigrams) + Counter(range(SYMBOLS))

    def probability(self, history, word):
        if not history:
            return self.unigrams[word] / self.unigrams.total()
        after = {gram[-1]: count for gram, count in self.counts[len(history)].items() if gram[:-1] == history}
        lower = self.probability(history[1:], word)
        return (max(after.get(word, 0) - 0.75, 0) + 0.75 * len(after) * lower) / sum(after.values()) if after else lower

    def sentence(self, words):
        return np.prod([self.probability(tuple(words[n - 2 : n]), words[n]) for n in range(2, len(words))])


def test_scores_equal_rescoring_the_whole_sentence_with_each_word():
    draw = random.Random(0)
    text = draw.choices(range(SYMBOLS - 1), [9, 5, 4, 3, 2, 1, 1, 1], k=120)  # the last symbol never occurs
    textbook = Textbook(text)
    assert sum(textbook.probability((0, 1), word) for word in range(SYMBOLS)) == pytest.approx(1)
    scorer = substitutes.SubstituteScorer(substitutes.kneser_ney(np.array(text), SYMBOLS), SYMBOLS, SYMBOLS)
    sentence = text[:8] + draw.choices(range(SYMBOLS), k=10)
    gaps = range(2, len(sentence) - 2)
    found = softmax(scorer(np.array([sentence[gap - 2 : gap + 3] for gap in gaps])), axis=1)
    brute = np.array(
        [[textbook.sentence([*sentence[:n], v, *sentence[n + 1 :]]) for v in range(SYMBOLS)] for n in gaps]
    )
    np.testing.assert_allclose(found, brute / brute.sum(axis=1, keepdims=True), rtol=1e-4)


def test_words_substitute_for_their_own_kind_and_each_position_weighs_one(tmp_path, stored):
    draw = random.Random(0)
    kinds = [["the", "a"], ["cat", "dog", "hen"], ["runs", "sits"]]
    (tmp_path / "c.txt").write_text("\n".join(" ".join(map(draw.choice, kinds)) for _ in range(200)) + " rare")
    tokens = stored(tmp_path / "c.txt", min_count=2)
    counts = substitutes.count_substitutes(tokens, room=10**8).toarray()
    np.testing.assert_allclose(counts.sum(axis=1), tokens.frequencies, rtol=1e-5)
    for kind in kinds:
        rows = [tokens.words.index(word) for word in kind]
        assert counts[np.ix_(rows, rows)].sum() > 0.99 * counts[rows].sum()
    with pytest.warns(UserWarning, match="first 50% of the corpus"):
        assert substitutes.count_substitutes(tokens, room=40_000).sum() == pytest.approx(300)
