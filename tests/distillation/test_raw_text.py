"""Which texts of `--unlabeled-file` a teacher labels."""

import gzip
import os
import random
import threading
from pathlib import Path

import pytest
import tiny
from datasets import Dataset
from tiny_teachers import bert

from modeling_prism import InputError
from modeling_prism.data.patterns import TOKEN_PATTERN
from modeling_prism.distillation import distill
from modeling_prism.distillation.raw_text import RawFile, read_raw_text

WORDS = ["他们", "昨天", "在", "北京", "见到"]
CHARACTERS = list("".join(WORDS))


def read(path, lines=None, *, kind="text", budget=10**6, documents=False, pattern=TOKEN_PATTERN, **splits):
    """`splits` are lists of texts, which for a tagger are cut at their spaces."""
    if lines is not None:
        path = path / "raw.txt"
        path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    labelled = {}
    for split, texts in splits.items():
        columns = {"tokens": [text.split(" ") for text in texts]} if kind == "tagging" else {"text": texts}
        labelled[split] = Dataset.from_dict(columns)
    options = {"kind": kind, "token_pattern": pattern, "documents": documents, "budget": budget}
    return read_raw_text(RawFile(path, None), labelled, **options)


def test_a_large_file_is_sampled_evenly_and_a_larger_budget_keeps_the_sample(tmp_path):
    path = tmp_path / "raw.txt.gz"
    path.write_bytes(gzip.compress("".join(f"line {number}\n" for number in range(10_000)).encode()))
    small, large = read(path, budget=2000), read(path, budget=4000)
    numbers = [int(text.split()[1]) for (text,) in small.texts]
    assert small.words == 2000 and small.is_sample and set(small.texts) < set(large.texts)
    assert numbers == sorted(numbers) and 400 < sum(number < 5000 for number in numbers) < 600
    assert not read(path, budget=20_000).is_sample and RawFile(f"{path},limit=5_000", None).limit == 5000


@pytest.mark.parametrize(("kind", "documents"), [("text", False), ("tagging", False), ("tagging", True)])
@pytest.mark.parametrize("split", ["validation", "test"])
@pytest.mark.parametrize(
    ("held_out", "line"),
    [
        ("Ana flew to Oslo .", "It rained. Ana flew to Oslo. Li stayed."),
        ("play some jazz", "wake me at six play some jazz stop"),
        ("`` I do n't know , '' said O'Neil .", "Why? “I don’t know,” said O’Neil. Fine."),
        ("Ana flew to Oslo .", "1996-08-22\tANA  FLEW TO OSLO (Reuters)"),
        ("Thanks !", "Li came. Thanks! He left."),
        ("他们 昨天 在 北京 见到 。", "下雨了。他们昨天在北京见到。很好。"),
        ("Dear all , we hope that the new gate at Oslo opens in May .", "hope that the new gate at Oslo opens"),
        ("Hello . The new gate at Oslo will open in May .", "Li said so: the new gate at Oslo will open in May!"),
    ],
)
def test_a_held_out_text_is_found_within_a_line(tmp_path, held_out, line, split, kind, documents):
    raw = read(tmp_path, [line, "Something else"], kind=kind, documents=documents, **{split: [held_out]})
    assert list(map(" ".join, raw.texts)) == ["Something else"]


def test_a_line_that_only_resembles_labelled_text_stays(tmp_path):
    lines = ["West Indies won the toss", "Ana flew to Rome", "Li came. Omar met Ken in Lima."]
    raw = read(tmp_path, lines, test=["West Indies", "Ana flew to Oslo"], train=["Omar met Ken in Lima."])
    assert [text for (text,) in raw.texts] == lines


def test_a_long_line_loses_only_the_sentences_that_held_out_text_touches(tmp_path):
    sentences = [f"Mr. Li flew to gate {number} today." for number in range(100, 150)]
    drawn = random.Random(0).sample(range(0, 50, 3), 5)
    test = [" ".join(sentences[first : first + 2]).replace("today.", "today .") for first in drawn]
    raw = read(tmp_path, [" ".join(sentences)], kind="tagging", pattern=r"\S+", test=test)
    gone = {*drawn, *(first + 1 for first in drawn)}
    assert list(map(" ".join, raw.texts)) == [each for number, each in enumerate(sentences) if number not in gone]


def test_a_training_paragraph_is_left_out_whole(tmp_path):
    paragraph = " ".join(f"Patient {number} had a fever." for number in range(50))
    raw = read(tmp_path, [paragraph, "Something else"], kind="tagging", train=[paragraph])
    assert raw.texts == [("Something", "else")]


@pytest.mark.skipif(not Path("/dev/fd").is_dir(), reason="needs a path for a pipe")
@pytest.mark.parametrize("pairs", [False, True])
def test_a_pipe_loses_no_line(tmp_path, pairs):
    lines = [f"{number} {'x' * 1000}" + f"\tLi met {number}" * pairs for number in range(1200)]  # over a megabyte
    reader, writer = os.pipe()

    def write():
        with os.fdopen(writer, "w") as stream:
            stream.write("\n".join(lines))

    threading.Thread(target=write, daemon=True).start()
    teacher = bert(tmp_path / "teacher", ["no", "yes"], "Sequence")
    with os.fdopen(reader, "rb"):
        result = distill(teacher, f"/dev/fd/{reader}", None, tmp_path / "out", facets=None, token_pattern=r"\S+")
    assert len(result.splits.train) + len(result.splits.validation) == len(lines)
    assert result.splits.kind == ("pair" if pairs else "text")


@pytest.mark.parametrize(
    ("write", "name"),
    [
        (tiny.write_conll, "CoNLL"),
        (tiny.write_csv, "CSV"),
        (lambda path: path.write_text('id,text\n1,"Ana flew, at last"\n2,Li met Ken\n'), "CSV"),
        (lambda path: path.write_text('{"text": "Ana flew"}\n{"text": "Li met Ken"}\n'), "JSON"),
    ],
)
def test_a_file_in_another_format_is_not_taken_for_prose(tmp_path, write, name):
    write(tmp_path / "raw.txt")
    with pytest.raises(InputError, match=f"raw.txt is {name}.*one a line"):
        read(tmp_path / "raw.txt")


def test_a_csv_file_without_a_header_is_known_by_its_name(tmp_path):
    (tmp_path / "raw.CSV").write_text('17,"Ana flew, at last"\n18,Li met Ken\n')
    with pytest.raises(InputError, match="is CSV"):
        read(tmp_path / "raw.CSV")


def test_pairs_that_share_their_first_text_are_not_taken_for_a_table(tmp_path):
    lines = [f"Where is {place}?\tAt gate {number}." for place in tiny.PLACES for number in range(20)]
    assert len(read(tmp_path, lines, kind="pair", train=["Ana"]).texts) == len(lines)


def test_prose_with_a_comma_on_each_line_is_read(tmp_path):
    lines = [f"{person} flew to {place}, and then went home." for person in tiny.PEOPLE for place in tiny.PLACES]
    assert len(read(tmp_path, lines).texts) == len(lines)


def chinese(folder, line, train):
    lines = [f"{line} Ana, {number}" for number in range(100)]
    return [list(words[:-1]) for words in read(folder, lines, kind="tagging", train=[" ".join(train)]).texts]


@pytest.mark.parametrize("space", [" ", "\u3000"])
def test_most_segmented_lines_keep_their_words_and_the_rest_are_characters(tmp_path, space):
    lines = chinese(tmp_path, space.join(WORDS), train=WORDS)
    in_words, in_characters = lines.count([*WORDS, "Ana", ","]), lines.count([*CHARACTERS, "Ana", ","])
    assert in_words + in_characters == 100 and in_words > in_characters > 20


def test_a_kept_word_holds_no_punctuation_and_nothing_invisible(tmp_path):
    lines = chinese(tmp_path, "他们 \u200b昨天 在 （北京） 见到。", train=WORDS)
    assert lines.count(["他们", "昨天", "在", "（", "北京", "）", "见到", "。", "Ana", ","]) > 50


@pytest.mark.parametrize(
    ("line", "train"),
    [("".join(WORDS), WORDS), ("他们昨天 在北京 见到", WORDS), (" ".join(WORDS), CHARACTERS)],
    ids=["no spaces", "short phrases", "labels on characters"],
)
def test_other_chinese_is_cut_into_characters(tmp_path, line, train):
    assert chinese(tmp_path, line, train) == [[*CHARACTERS, "Ana", ","]] * 100
