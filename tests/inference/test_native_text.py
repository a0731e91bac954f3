"""The core's work on text, against the tokenizers library and against the Python that the other engines run."""

import gc
import json
import random
import string
import sys
from itertools import accumulate, pairwise

import numpy as np
import pytest
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers

from modeling_prism.core.spans import SplitText
from modeling_prism.core.task_kind import AnswerOptions, TaskSpec
from modeling_prism.core.task_tagging import BestTags, Tagging
from modeling_prism.core.words import (
    CHARACTER_PATTERN,
    DOCUMENT_PATTERN,
    DOCUMENT_SPACE_PATTERN,
    FIRST_PATTERNS,
    SPACE_PATTERN,
    TOKEN_PATTERN,
    ShapeSplitter,
    TokenizerSplitter,
    WordFinder,
    build_pattern,
    splitter_to_dict,
    word_splitter,
)
from modeling_prism.inference.rules import Rules

compiled = pytest.importorskip("modeling_prism.inference.native.compiled", reason="built without a C compiler")

from modeling_prism.inference.native import words as native_words  # noqa: E402
from modeling_prism.inference.native.answers import TaggerAnswers  # noqa: E402
from modeling_prism.inference.native.pieces import NativeSplitter  # noqa: E402

PARTS = [*string.printable, "'s", "'re", "'LL", "n't", "the", "Ana", "NATO", "1996", "aaa", "##", "é", "Ġ", "東", "\0"]


def random_strings(seed, parts=PARTS, longest=6):
    rng = random.Random(seed)
    return ["".join(rng.choices(parts, k=rng.randrange(longest))) for _ in range(3000)]


def trained_tokenizer(kind, corpus):
    if kind == "byte-level":
        backend, trainer = Tokenizer(models.BPE()), trainers.BpeTrainer
        backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    else:
        backend, trainer = Tokenizer(models.WordPiece(unk_token="[UNK]")), trainers.WordPieceTrainer
        backend.normalizer = normalizers.BertNormalizer(lowercase=kind == "uncased")
        backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    backend.train_from_iterator([corpus], trainer(vocab_size=900, special_tokens=["[UNK]"]))
    return json.loads(backend.to_str())


def assert_splits_as_the_library(tokenizer, *, in_core, title_caps=False, skip=()):
    prefix = " " if tokenizer["model"]["type"] == "BPE" else ""
    splitter = TokenizerSplitter(tokenizer=tokenizer, prefix=prefix, title_caps=title_caps, skip=skip)
    words = [*random_strings(1), *(letter * length for letter in "a!Z" for length in (63, 64, 65, 101))]
    library, expected = Tokenizer.from_str(json.dumps(tokenizer)), []
    for word in words:
        spelling = word.title() if title_caps and word.isupper() and len(word) > 3 else word
        rows = library.encode(prefix + spelling).ids if word else []
        expected.append([row for row in rows if row not in skip])

    for saved in ({"tokenizer": tokenizer}, splitter_to_dict(splitter)):  # merges as pairs, and as strings
        native = NativeSplitter(splitter, saved)
        assert (native._vocabulary is not None) == in_core
        rows, counts = native(words)
        assert [rows[start:stop].tolist() for start, stop in pairwise([0, *accumulate(counts)])] == expected


def test_shapes_are_the_splitters_own():
    splitter, words = ShapeSplitter(), ["", "Oslo", "", "U.S.", "3-1", "東京", "iPod"]
    rows, counts = NativeSplitter(splitter, {})(words)
    assert [rows[start:stop].tolist() for start, stop in pairwise([0, *accumulate(counts)])] == splitter.split(words)


@pytest.mark.parametrize("title_caps", [False, True])
@pytest.mark.parametrize("kind", ["cased", "uncased", "byte-level"])
def test_pieces_are_the_tokenizers_own(kind, title_caps):
    corpus = " ".join(random_strings(0))
    if kind != "byte-level":
        corpus = corpus.replace("q", "").replace("Q", "").replace("%", "")  # these are then unknown
    assert_splits_as_the_library(trained_tokenizer(kind, corpus), in_core=True, title_caps=title_caps)


@pytest.mark.parametrize(
    ("kind", "setting"),
    [
        ("cased", {"max_input_chars_per_word": 5}),
        ("cased", {"continuing_subword_prefix": ""}),
        ("byte-level", {"ignore_merges": True}),
        ("byte-level", {"end_of_word_suffix": "</w>"}),
    ],
)
def test_an_unusual_tokenizer_splits_for_itself(kind, setting):
    tokenizer = trained_tokenizer(kind, " ".join(random_strings(0)))
    tokenizer["model"] |= setting
    assert_splits_as_the_library(tokenizer, in_core=False)


def test_so_does_one_that_lacks_characters_or_skips_pieces():
    assert_splits_as_the_library(trained_tokenizer("byte-level", "the Ana"), in_core=False)
    assert_splits_as_the_library(trained_tokenizer("cased", "the Ana"), in_core=False, skip=[0])


@pytest.mark.parametrize(
    "pattern",
    [
        build_pattern(),
        build_pattern(documents=True, initials=True, handles=True),
        build_pattern(hyphens=False, numbers=False, clitics=False, elisions=True),
        *FIRST_PATTERNS,
    ],
    ids=range(5),
)
def test_words_are_the_patterns_matches(pattern, monkeypatch):
    monkeypatch.setattr(native_words, "_RECENT_WORDS", 7)  # so that words push one another out
    finder, match = native_words.TreebankFinder(pattern), word_splitter(pattern).pre_tokenize_str
    for text in random_strings(2, [*PARTS, *" ,," * 20, "Mr", "x" * 24, "😀", "\xa0"], longest=20):
        assert finder.words(text) == [word for word, _ in match(text)]


def tagged_batch(labels, pattern=TOKEN_PATTERN, seed=0):
    rng, finder = random.Random(seed), WordFinder(pattern)
    texts = [SplitText(text, finder.words(text), [], finder) for text in random_strings(3, [*PARTS, *" " * 40], 30)]
    given = [rng.choices(["", "New York", " a", "é", "Ana"], k=rng.randrange(6)) for _ in range(300)]
    texts += [SplitText(" ".join(words), words, [], None) for words in given]
    count, draw = sum(len(text.words) for text in texts), np.random.default_rng(seed)
    best = BestTags(draw.integers(len(labels), size=count), draw.random(count, dtype=np.float32))
    return Tagging(TaskSpec("tagging", labels, finder.pattern)), best, texts


def some_rules():
    rules = Rules()
    rules.add(["Ana"], ("B-NEW", "I-NEW"))
    rules.add(["é", "Ana"], ("B-PER", "I-PER"))
    rules.add([" a"], ("O", "O"))
    return rules.apply


@pytest.mark.parametrize("options", [{}, {"min_score": 0.5}, {"min_score": 0.3, "correct": some_rules()}])
@pytest.mark.parametrize("labels", [["O", "B-PER", "I-PER", "B-LOC", "I-LOC"], ["B", "I", "O"], ["I-X"], ["NOUN", "B"]])
def test_answers_are_those_of_the_other_engines(labels, options):
    kind, best, texts = tagged_batch(labels)
    answers = TaggerAnswers(kind)(best, texts, AnswerOptions(**options))
    assert json.dumps(answers) == json.dumps(kind.answers(best, texts, AnswerOptions(**options)))


@pytest.mark.parametrize(
    "pattern",
    [DOCUMENT_PATTERN, SPACE_PATTERN, DOCUMENT_SPACE_PATTERN, CHARACTER_PATTERN, *FIRST_PATTERNS],
    ids=range(6),
)
def test_offsets_are_right_with_all_our_patterns(pattern):
    kind, best, texts = tagged_batch(["O", "B-PER", "I-PER"], pattern)
    assert TaggerAnswers(kind)(best, texts, AnswerOptions()) == kind.answers(best, texts, AnswerOptions())


@pytest.mark.parametrize(
    ("confidences", "min_score", "score"),
    [
        ([1, 1, 1, 1, 1 - 1 / 128], None, 0.998437),  # a million times their mean rounds to a tie
        ([0.1], np.float32(0.1), 0.1),  # as a double, that limit is above the score
    ],
)
def test_a_score_is_rounded_and_compared_as_in_python(confidences, min_score, score):
    kind, words = Tagging(TaskSpec("tagging", ["I-X"], TOKEN_PATTERN)), ["a"] * len(confidences)
    best = BestTags(np.zeros(len(words), dtype=np.int64), np.array(confidences, dtype=np.float32))
    for answers in (kind.answers, TaggerAnswers(kind)):
        [answer] = answers(best, [SplitText(" ".join(words), words, [], None)], AnswerOptions(min_score=min_score))
        assert [entity["score"] for entity in answer["entities"]] == [score]


@pytest.mark.parametrize("collecting", [True, False])
def test_the_garbage_collector_is_left_as_it_was_after_an_error_too(collecting):
    kind, best, texts = tagged_batch(["B", "I", "O"])
    answers = TaggerAnswers(kind)
    (gc.enable if collecting else gc.disable)()
    try:
        answers(best, texts, AnswerOptions())
        assert gc.isenabled() == collecting
        with pytest.raises(ValueError, match="more words than tags"):
            answers(best, texts * 2, AnswerOptions())
        with pytest.raises(IndexError):
            answers(best, [text._replace(text="") for text in texts], AnswerOptions())
        assert gc.isenabled() == collecting
    finally:
        gc.enable()


def test_no_object_is_left_behind():
    kind, best, texts = tagged_batch(["O", "B-PER", "I-PER"])
    answers, finder = TaggerAnswers(kind), native_words.TreebankFinder(build_pattern())
    tokenizer = trained_tokenizer("cased", " ".join(random_strings(0)))
    splitter = NativeSplitter(TokenizerSplitter(tokenizer=tokenizer), {"tokenizer": tokenizer})

    def blocks_after_a_round():
        words = [word for text in texts for word in finder.words(text.text)]
        splitter(compiled.look_up({}, words, np.empty(len(words), dtype=np.int64)))
        answers(best, texts, AnswerOptions(min_score=0.3))
        del words
        gc.collect()
        return sys.getallocatedblocks()

    *_, earlier, later = (blocks_after_a_round() for _ in range(3))
    assert later - earlier < 100  # a leak would leave thousands
