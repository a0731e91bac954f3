"""Cutting text into words, and finding them whatever their Unicode spelling."""

import itertools
import json
import pickle
import sys
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tiny
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Regex, pre_tokenizers
from transformers import pipeline

from modeling_prism import InputError, Predictor, PrismTokenizer
from modeling_prism.core import words
from modeling_prism.data import patterns
from modeling_prism.data.patterns import TOKEN_PATTERN, WordFinder, build_pattern, check_pattern_finds_words

STORED = Path(__file__).parents[1] / "stored"
FORMAT_1_PATTERN = json.loads(min(STORED.glob("v1/*/tokenizer_config.json")).read_bytes())["token_pattern"]
OURS = [
    TOKEN_PATTERN,
    patterns.DOCUMENT_PATTERN,
    words.SPACE_PATTERN,
    patterns.DOCUMENT_SPACE_PATTERN,
    patterns.CHARACTER_PATTERN,
    build_pattern(initials=True, elisions=True, handles=True, documents=True),
    build_pattern(hyphens=False, numbers=False, clitics=False, apostrophes=False, abbreviations=False),
]
PARTS = [*"  aAn1'’t.,)-@#:/_\t\n\xa0\xad\u0301\u0600\u200b\u200d\ufe0f東🙂🇫🇷", "Mr", "www", ".org"]
LISTED = ["Hélène", "l’été", unicodedata.normalize("NFD", "Dupré"), "'s", "’s", "O'Neil", "می\u200cخواهم", *tiny.PLACES]


def nfd(text):
    return unicodedata.normalize("NFD", text)


@pytest.fixture(scope="module")
def finders():
    every = [*OURS, FORMAT_1_PATTERN, r"\w+ \w+|\d"]
    return [(WordFinder(each), pre_tokenizers.Split(Regex(each), "removed", invert=True)) for each in every]


def words_with_offsets(finder, text):
    words = finder.words(text)
    return [(word, (start, start + len(word))) for word, start in zip(words, finder.starts(text, words), strict=True)]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.sampled_from(PARTS), max_size=16).map("".join) | st.text(max_size=12))
def test_the_fast_word_finder_agrees_with_the_pattern(finders, text):
    for finder, plain in finders:
        assert words_with_offsets(finder, text) == plain.pre_tokenize_str(text)


def test_a_word_between_marks_is_cut_as_the_pattern_cuts_it(finders):
    parts = ["", "(", '"('], ["www", "Mr", "A", "3"], *[["", *'.,:?)"']] * 3
    text = " ".join(map("".join, itertools.product(*parts)))
    for finder, plain in finders:
        assert words_with_offsets(finder, text) == plain.pre_tokenize_str(text)


def test_every_variant_keeps_the_fast_path():
    assert all(map(patterns.is_spaceless, OURS))
    assert not patterns.is_spaceless(f"New York|{TOKEN_PATTERN}")


@pytest.mark.parametrize("pattern", [words.SPACE_PATTERN, r"[^ \t]+"], ids=["today's", "as saved in format 2"])
def test_cutting_at_spaces_also_cuts_at_line_breaks(pattern):
    assert WordFinder(pattern).words("Ana,\r\nOmar\n\nLi") == ["Ana,", "Omar", "Li"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("من می\u200cخواهم", "من می\u200cخواهم"),
        ("ශ්\u200dරී Mon\xadtré\xadal well-\xadknown", "ශ්\u200dරී Mon\xadtré\xadal well-\xadknown"),
        ("\ufeffa\u200bb \u200f(\u202aשלום\u202c) \ufe0f \ufe0fc\u200e.", "a b ( שלום ) c ."),
        ("❤\ufe0f👩\u200d💻🇫🇷🇩🇪🇮🇹!", "❤\ufe0f 👩\u200d💻 🇫🇷 🇩🇪 🇮🇹 !"),
        ("Ana’s Li‘s Kenʼs didn’t co\u2011op", "Ana ’s Li ‘s Ken ʼs did n’t co\u2011op"),
        ("(see example.org/a/b), bbc.co.uk/news.", "( see example.org/a/b ) , bbc.co.uk/news ."),
        ("(https://a.org/x_(y)). [a](http://b.io/?c=)", "( https://a.org/x_(y) ) . [ a ] ( http://b.io/?c= )"),
        ("a\u2063b \u2063 \ufe00 \u206a ᠠ\u180eᠡ don´t Li′s", "a\u2063b ᠠ\u180eᠡ do n´t Li ′s"),
        ("A.ORG/b, a.museum/b. a.org?b=1 ASP.NET/C", "A.ORG/b , a.museum/b . a.org?b=1 ASP . NET / C"),
        ("[a.org/b[0]](a.org/c_(d_(e)))", "[ a.org/b[0] ] ( a.org/c_(d_(e)) )"),
        ("Amazon.com's end.It Node.js/React", "Amazon.com 's end . It Node . js / React"),
        ("would\xadn't 葛\U000e0100城 \U000e0100 \u180b", "would n't 葛\U000e0100 城"),
        ("josé@café.fr, 见https://a.cn/b。好", "josé@café.fr , 见 https://a.cn/b 。 好"),
    ],
)
def test_the_default_pattern(text, expected):
    assert WordFinder().words(text) == expected.split(" ")
    assert WordFinder().words(nfd(text)) == nfd(expected).split(" ")


@pytest.mark.parametrize(
    ("options", "text", "expected"),
    [
        ({"hyphens": False}, "well-known 2.5-fold", "well - known 2.5 - fold"),
        ({"numbers": False}, "3.5", "3 . 5"),
        ({"clitics": False}, "don't Li's", "don't Li's"),
        ({"apostrophes": False}, "O'Neil Li's", "O ' Neil Li 's"),
        ({"apostrophes": False, "clitics": False}, "Crohn's", "Crohn ' s"),
        ({"abbreviations": False}, "Mr. U.S.", "Mr . U . S ."),
        (
            {"initials": True},
            "(F. Li v. É. Zola) J.K. it's. A.b B... 3.",
            "( F. Li v. É. Zola ) J.K. it 's . A . b B ... 3 .",
        ),
        ({"elisions": True}, "l’homme dell'arte aujourd'hui", "l’ homme dell' arte aujourd'hui"),
        ({"handles": True}, "@ana #oslo a#b", "@ana #oslo a # b"),
    ],
)
def test_variants_of_the_pattern(options, text, expected):
    finder = WordFinder(build_pattern(**options))
    assert finder.words(text) == expected.split(" ")
    assert finder.words(nfd(text)) == nfd(expected).split(" ")


@pytest.mark.parametrize(
    "unit", ["a", "1", "a.", "a-", "a@", "1,", "www.", "www.(", "www.[", "a.io?", "a.io/", "n'", "+"]
)
def test_a_very_long_stretch_without_spaces_is_kept_whole(unit):
    assert "".join(WordFinder().words(unit * 10_000)) == unit * 10_000


@pytest.mark.parametrize("pattern", [TOKEN_PATTERN, FORMAT_1_PATTERN], ids=["default", "released"])
def test_a_long_run_of_flags(pattern):
    """In quadratic time, this would outlast the suite's timeout."""
    assert WordFinder(pattern).words("🇫🇷" * 200_000) == ["🇫🇷"] * 200_000


def test_a_long_run_of_combining_marks():
    assert tiny.word_facet().embed(["a" + "\u0301\u0323" * 300_000]).shape == (1, 12)


def test_the_caches_are_bounded_in_bytes_and_safe_under_threads(monkeypatch):
    monkeypatch.setattr(patterns, "_CHUNK_CACHE_BYTES", 20_000)
    monkeypatch.setattr(words, "_WORD_CACHE_BYTES", 20_000)
    finder, tokenizer = pickle.loads(pickle.dumps(WordFinder())), PrismTokenizer.from_facets([tiny.ngram_facet()])
    texts = [f"{'東' * (number % 60)}{number} {'x' * number}" for number in range(100)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(finder.words, texts)) == list(map(WordFinder().words, texts))
    tokenizer(texts)
    held = [[key, *value] for key, value in finder._chunks.items()]
    looked_up = [[key, *bag] for key, (_, bag) in tokenizer._word_cache.items()]
    for cache in (held, looked_up):
        assert 0 < sum(sys.getsizeof(each) for entry in cache for each in entry) < 30_000


def test_a_pattern_that_finds_no_words_is_refused():
    check_pattern_finds_words(r"\w+", tiny.TEXTS)
    with pytest.raises(InputError, match=r"finds no words.*each backslash once"):
        check_pattern_finds_words(r"\\S+", tiny.TEXTS)
    with pytest.warns(UserWarning, match="skips"):
        check_pattern_finds_words(r"[A-Z]\w+", tiny.TEXTS)


SPELLINGS = [
    "Hélène Dupré 's l'été O'Neil HÉLÈNE \" Zoë fin",
    nfd("Hélène Dupré ’s l’été O’Neil HÉLÈNE “ Zoë ﬁn"),
    "Hé\xadlène Du\u200dpré ‘s l´été Oʼ\u200eNeil HÉLÈNE ” Zo\u2060ë fi\u034fn",
]


def test_a_facet_embeds_every_spelling_alike():
    facet = tiny.word_facet(words=LISTED)
    rows = [LISTED.index(word) for word in ("Hélène", nfd("Dupré"), "'s", "l’été", "O'Neil", "Hélène")]
    for text in SPELLINGS:
        np.testing.assert_array_equal(facet.embed(text.split()[:6]), facet.word_table.table.values[rows])
        for pieces in (tiny.piece_facet(), tiny.ngram_facet()):
            np.testing.assert_array_equal(pieces.embed(text.split()), pieces.embed(SPELLINGS[0].split()))
    np.testing.assert_array_equal(facet.embed(["می\u200cخواهم"])[0], facet.word_table.table.values[6])


def test_every_spelling_gets_one_answer_in_the_users_own_letters(tmp_path):
    facets = [tiny.word_facet(words=LISTED), tiny.word_facet("other", ["l'été", "Dupré"], seed=4), tiny.ngram_facet()]
    model, tokenizer = tiny.build(given=facets, documents=True)
    logits = tiny.logits(model, tokenizer, SPELLINGS)
    np.testing.assert_allclose(logits[1:], logits[[0, 0]], atol=1e-5)
    folder = tiny.save(tmp_path / "model", given=facets)
    assert tiny.prism("export", folder, "--format", "onnx", "--output-dir", tmp_path / "onnx") == 0
    tagged = pipeline("token-classification", model=str(folder))(SPELLINGS, ignore_labels=[])
    for predictor in (Predictor(folder), Predictor(folder, engine="torch"), Predictor(tmp_path / "onnx")):
        for text, answer, tokens in zip(SPELLINGS, predictor(SPELLINGS), tagged, strict=True):
            assert answer["tokens"] == [token["word"] for token in tokens] == text.split()
            assert answer["tags"] == [token["entity"] for token in tagged[0]]


@pytest.mark.parametrize("strategy", ["simple", "first"])
@pytest.mark.parametrize("batch_size", [1, 3])
def test_a_pipelines_word_is_the_users_text(strategy, batch_size):
    model, tokenizer = tiny.build(given=[tiny.word_facet(words=LISTED)], id2label={0: "O", 1: "I-ORG"}, crf=False)
    model.classifier.bias.data[1] = 100
    tagger = pipeline("token-classification", model=model, tokenizer=tokenizer, batch_size=batch_size)
    texts = ["Miller's Bank", "Miller 's  Bank", nfd("Hélène’s (Oslo)"), "東京 Rome,\nLima", "Miller's Bank"]
    tagger(texts[1])  # its words are never joined, and must not be taken for the next text's
    found = tagger(texts, aggregation_strategy=strategy)
    assert [[entity["word"] for entity in entities] for entities in found] == [[text] for text in texts]


@pytest.mark.parametrize("line_break", "\n\r\v\f\x85\u2028\u2029")
def test_no_kind_of_line_break_joins_pretokenized_words(line_break):
    assert WordFinder(words.SPACE_PATTERN).words(f"Ana{line_break}Li 10\xa0000") == ["Ana", "Li", "10\xa0000"]
