"""retrofit and debias."""

import numpy as np
import pytest
import tiny
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize

from modeling_prism import Facet, InputError, load_facet
from modeling_prism.facet_tools.editing import bias_projection, debias, retrofit
from modeling_prism.facet_tools.evaluation import evaluate_facet, read_questions
from modeling_prism.facet_tools.refine import refine
from modeling_prism.files.tables import Table, WordTable

PAIRS = [["she", "he"], ["woman", "man"]]


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def test_retrofitting_reaches_the_solution_of_its_equations():
    facet = tiny.word_facet(words=list("abcde"))
    result = retrofit(facet, lexicon={"a": ["b", "C", "c", "A", "unknown"], "b": ["a"], "d": ["unknown"]})
    equations = np.eye(5)  # 2 q_i - mean of the neighbours = original, for the words that have any
    equations[0, :3], equations[1, :2] = [2, -0.5, -0.5], [-1, 2]
    assert_allclose(result.embed(facet.words), np.linalg.solve(equations, facet.embed(facet.words)), atol=2e-3)
    assert_array_equal(result.embed(["c", "d", "e", "unknown"]), facet.embed(["c", "d", "e", "unknown"]))


def test_a_word_moves_without_those_that_share_its_row():
    table = WordTable(["a", "twin", "b"], Table(np.float32([[4, 0], [0, 4]])).astype("int8"), np.array([0, 0, 1]))
    result = retrofit(Facet("shared", word_table=table), lexicon={"a": ["b"]})
    assert_allclose(result.embed(["a", "twin", "b"]), [[2, 2], [4, 0], [0, 4]], atol=1e-5)


def test_a_lexicon_of_other_words_is_refused():
    with pytest.raises(InputError, match=r"one language.*'froh'"):
        retrofit(tiny.word_facet(), lexicon={"froh": ["heiter"]})


@pytest.mark.shared_data
def test_ppdb_raises_simlex(shared):
    glove = load_facet(shared / "data/vectors/glove.6B.50d.top100k.txt.gz")
    result = refine("retrofit", [glove], lexicon=shared / "data/lexicons/retrofitting/ppdb-xl.txt.gz")
    simlex = read_questions(shared / "data/intrinsic/EN-SIMLEX-999.txt.gz")
    assert evaluate_facet(result, simlex).score - evaluate_facet(glove, simlex).score >= 0.10


@pytest.fixture
def gendered():
    """The pairs differ in the first column alone."""
    words = ["she", "he", "woman", "man", "Aunt", "queen", "king", "monarchess", *(f"job{n}" for n in range(30))]
    vectors = tiny.vectors(len(words), 4, seed=0)
    vectors[[1, 3]] = vectors[[0, 2]] * [-1, 1, 1, 1]
    return Facet.from_vectors("gendered", words, vectors)


def test_hard_debiasing_zeroes_the_direction_and_keeps_lengths(gendered):
    result = debias(gendered, pairs=PAIRS, keep=["aunt"])
    neutral, spared = ["job0", "job1", "queen", "unknown"], ["she", "man", "Aunt"]
    before = gendered.embed(neutral)
    assert_allclose(
        result.embed(neutral), unit(before * [0, 1, 1, 1]) * np.linalg.norm(before, axis=1)[:, None], atol=1e-5
    )
    assert_array_equal(result.embed(spared), gendered.embed(spared))


def test_equalized_words_are_equally_far_from_neutral_ones(gendered):
    with pytest.warns(UserWarning, match="1 of the 4 pairs in --equalize.*nun/monk"):
        groups = [["queen", "king"], ["Queen", "King"], ["monarchess", "king"], ["nun", "monk"]]
        result = debias(gendered, pairs=PAIRS, equalize=groups)
    royals, jobs = result.embed(["queen", "king", "monarchess"]), result.embed(gendered.words[8:])
    distances = np.linalg.norm(royals[:, None] - jobs, axis=2)
    assert_allclose(distances, distances[[0, 0, 0]], rtol=1e-5)
    before = unit(gendered.embed(["queen", "king", "monarchess"]))[:, 0]
    assert_array_equal(np.sign(royals[:, 0]), np.sign(before - before.mean()))


def test_groups_of_three_span_two_directions(gendered, capsys):
    bias, units = bias_projection(gendered, [["job0", "job1", "job2"]]), unit(gendered.embed(["job0", "job1", "job2"]))
    assert np.linalg.matrix_rank(bias, tol=1e-4) == 2
    assert "2 directions, since a line of --pairs has 3 words" in capsys.readouterr().err
    assert_allclose((units - units[0]) @ bias, units - units[0], atol=1e-5)


def test_soft_debiasing_matches_a_general_optimiser(gendered):
    vectors = gendered.embed(gendered.words).astype(np.float64)
    units = unit(vectors)

    def loss(flat):
        matrix = flat.reshape(4, 4)
        moved = units @ matrix
        return np.mean((moved @ moved.T - units @ units.T) ** 2) + 0.7 * np.mean((moved @ matrix[0]) ** 2)

    expected = vectors @ minimize(loss, np.eye(4).ravel(), tol=1e-10).x.reshape(4, 4)
    found = debias(gendered, pairs=PAIRS, soft=0.7).embed(gendered.words)
    assert_allclose(found @ found.T, expected @ expected.T, atol=1e-3)


def test_soft_debiasing_reaches_every_word_of_a_subword_facet():
    facet, words = tiny.ngram_facet(), ["Zzyzx", "otter", "Oslo"]
    axis = np.linalg.eigh(bias_projection(facet, PAIRS))[1][:, -1]
    softened = debias(facet, pairs=PAIRS, soft=1000).embed(words)
    assert np.abs(softened @ axis).max() < 0.1 * np.abs(facet.embed(words) @ axis).max()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pairs": [["sie", "er"]]}, "lacks a word of every pair in --pairs"),
        ({"pairs": PAIRS, "keep": ["aunt,queen"]}, "no word of --keep, such as 'aunt,queen'"),
        ({"pairs": [["she", "She"]]}, "one direction"),
        ({"pairs": PAIRS, "soft": 1, "keep": ["aunt"]}, "--soft maps all words alike"),
    ],
)
def test_debias_mistakes(gendered, options, message):
    with pytest.raises(InputError, match=message):
        debias(gendered, **options)
