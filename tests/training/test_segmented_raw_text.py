"""Raw Chinese for a teacher: its words stay whole where both it and the labelled data have spaces between them."""

import json
import os
from pathlib import Path

import pytest
import tiny
from datasets import Dataset
from tiny_teachers import bert

from modeling_prism import Predictor, train
from modeling_prism.core.words import TOKEN_PATTERN
from modeling_prism.data.splits import Splits
from modeling_prism.training.recipe import Recipe
from modeling_prism.training.teachers import teach
from modeling_prism.training.teachers.raw_text import RawFile, read_raw_text

WORDS = ["他们", "昨天", "在", "北京", "见到"]
CHARACTERS = list("".join(WORDS))


def labelled(words):
    rows = [{"tokens": [*words, name], "tags": ["O"] * len(words) + ["B-PER"]} for name in tiny.PEOPLE * 8]
    return [*rows, {"tokens": ["Oslo"], "tags": ["B-LOC"]}]


@pytest.fixture
def teacher(tmp_path):
    return bert(tmp_path / "teacher", ["O", "I-PER", "I-LOC"])


def raw_file(folder, line):
    (folder / "raw.txt").write_text("".join(f"{line} Ana, {number}\n" for number in range(100)), encoding="utf-8")
    return folder / "raw.txt"


def taught_words(folder, teacher, *, labelled_words, line):
    return taught_from(raw_file(folder, line), folder, teacher, labelled_words=labelled_words)


def taught_from(raw, folder, teacher, *, labelled_words):
    """Each raw line's words, without its number."""
    data = Dataset.from_list(labelled(labelled_words))
    splits = Splits(data, data, None, "tagging", "few.jsonl")
    recipe = Recipe(token_pattern=TOKEN_PATTERN, facets=[tiny.word_facet()])
    _, recipe, _ = teach(teacher, raw, splits, recipe, folder / "out", encoding=None)
    return [words[:-1] for words in recipe.taught.dataset["tokens"]]


@pytest.mark.parametrize("space", [" ", "\u3000"])
def test_most_spaced_lines_keep_their_words_and_the_rest_are_characters(tmp_path, teacher, space):
    lines = taught_words(tmp_path, teacher, labelled_words=WORDS, line=space.join(WORDS))
    in_words, in_characters = lines.count([*WORDS, "Ana", ","]), lines.count([*CHARACTERS, "Ana", ","])
    assert in_words + in_characters == 100
    assert in_words > in_characters > 20


def test_a_kept_word_holds_no_punctuation_and_nothing_invisible(tmp_path, teacher):
    lines = taught_words(tmp_path, teacher, labelled_words=WORDS, line="他们 \u200b昨天 在 （北京） 见到。")
    assert lines.count(["他们", "昨天", "在", "（", "北京", "）", "见到", "。", "Ana", ","]) > 50


def test_labelled_sentences_are_left_out_whatever_the_pattern_skips(tmp_path):
    data = Dataset.from_dict({"tokens": [[*WORDS, str(number)] for number in range(20)], "tags": [["O"] * 6] * 20})
    lines = [f"{' '.join(WORDS)}。 {number}\n" for number in range(21)]
    (tmp_path / "raw.txt").write_text("".join(lines), encoding="utf-8")
    options = {"kind": "tagging", "token_pattern": r"\w+", "documents": False, "budget": 1000, "keep_words": True}
    raw = read_raw_text(RawFile.from_spec(tmp_path / "raw.txt", None), labelled=[data], **options)
    assert raw.texts == [(*WORDS, "20")]


@pytest.mark.parametrize(
    ("labelled_words", "line"),
    [
        (WORDS, "".join(WORDS)),
        (WORDS, "他们昨天 在北京见到"),
        (WORDS, "他们昨天 在北京 见到"),
        (CHARACTERS, " ".join(WORDS)),
    ],
    ids=["no spaces", "a headline's spaces", "short phrases", "labels on characters"],
)
def test_other_raw_text_is_cut_into_characters(tmp_path, teacher, labelled_words, line):
    lines = taught_words(tmp_path, teacher, labelled_words=labelled_words, line=line)
    assert lines == [[*CHARACTERS, "Ana", ","]] * 100


@pytest.mark.skipif(not Path("/dev/fd").is_dir(), reason="needs a path for a pipe")
def test_a_pipe_loses_no_line_to_the_check_for_segmentation(tmp_path, teacher):
    reader, writer = os.pipe()
    with os.fdopen(reader, "rb"):
        with os.fdopen(writer, "wb") as stream:
            stream.write(raw_file(tmp_path, " ".join(WORDS)).read_bytes())
        piped = taught_from(f"/dev/fd/{reader}", tmp_path, teacher, labelled_words=WORDS)
    assert piped == taught_words(tmp_path, teacher, labelled_words=WORDS, line=" ".join(WORDS))


def test_a_tagger_taught_with_words_reads_words_and_raw_text(tagging, teacher, tmp_path):
    few = tmp_path / "few.jsonl"
    few.write_text("".join(json.dumps(row) + "\n" for row in labelled(WORDS)))
    raw = raw_file(tmp_path, " ".join(WORDS))
    with pytest.warns(UserWarning, match="cut into characters"):
        train(**tagging | {"train_file": few, "test_file": None}, teacher=teacher, unlabeled_file=raw)
    answers = Predictor(tagging["output_dir"])([[*WORDS, "Ana"], [*CHARACTERS, "Ana"]])
    assert [answer["tags"] for answer in answers] == [["O"] * len(words) + ["B-PER"] for words in (WORDS, CHARACTERS)]
