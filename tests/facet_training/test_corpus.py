import bz2
import csv
import gzip
import io
import json
import lzma
import os
import random
import sys
import tarfile
import zipfile

import pyarrow as pa
import pytest
from pyarrow import parquet

from modeling_prism.core.errors import InputError
from modeling_prism.core.words import plain_spelling, word_splitter
from modeling_prism.data.patterns import TOKEN_PATTERN
from modeling_prism.facet_tools.corpus import find_source, read_text
from modeling_prism.facets.facet import Facet

DOCUMENTS = ['Otters swim, "fast".\nThey don\'t fly.', "NA", "Café in the U.S. costs 3.50"]
LINES = [
    ["Otters", "swim", ",", '"', "fast", '"', "."],
    ["They", "do", "n't", "fly", "."],
    ["NA"],
    ["Café", "in", "the", "U.S.", "costs", "3.50"],
]
TEXT = "\n\n".join(DOCUMENTS)
JSON_LINES = "".join(json.dumps({"id": 1, "text": text}) + "\n" for text in DOCUMENTS)


def as_csv():
    stream = io.StringIO()
    csv.writer(stream).writerows([["id", "text"], *enumerate(DOCUMENTS)])
    return stream.getvalue().encode()


def as_zip():
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("b/2.jsonl", "".join(JSON_LINES.splitlines(keepends=True)[1:]))
        archive.writestr("a.txt", DOCUMENTS[0])
        archive.writestr("__MACOSX/junk", b"\0")
    return stream.getvalue()


def as_parquet():
    stream = io.BytesIO()
    parquet.write_table(pa.table({"id": [1, 2, 3], "text": DOCUMENTS}), stream)
    return stream.getvalue()


FILES = {
    "c.txt": TEXT.encode,
    "windows.txt": lambda: TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "spaced.txt": lambda: ("\n \n" + TEXT.replace("\n\n", "\n\n\t\n\n") + "\n\n\n").encode(),
    "c.txt.gz": lambda: gzip.compress(TEXT.encode()),
    "c.bz2": lambda: bz2.compress(TEXT.encode()),
    "c.jsonl": JSON_LINES.encode,
    "c.jsonl.xz": lambda: lzma.compress(JSON_LINES.encode()),
    "c.csv": as_csv,
    "c.zip": as_zip,
    "c.parquet": as_parquet,
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_lines_and_documents(name, tmp_path, texts):
    (tmp_path / name).write_bytes(FILES[name]())
    assert texts(tmp_path / name) == LINES
    assert texts(tmp_path / name, documents=True) == [LINES[0] + LINES[1], *LINES[2:]]


def test_a_folder_is_read_in_order_without_hidden_files_loops_or_the_output(tmp_path, texts):
    for name, text in {"b/1.txt": "two", "a.txt": "one", ".git/x": "\0", "out/w5/notes.txt": "three"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "b" / "loop").symlink_to(tmp_path)
    assert texts(tmp_path, documents=True) == [["one"], ["two"], ["three"]]
    assert [path.name for path in find_source(tmp_path, tmp_path / "out").paths] == ["a.txt", "1.txt"]


def test_a_saved_facet_is_no_part_of_a_folder(tmp_path, texts):
    (tmp_path / "a.txt").write_text("one")
    Facet.from_vectors("earlier", ["two"], [[1.0]]).save(tmp_path / "earlier" / "w5")
    assert texts(tmp_path) == [["one"]]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_file_name_need_not_be_utf8(tmp_path):
    (tmp_path / os.fsdecode(b"Dr. M\xfcller")).write_text("one")
    assert find_source(tmp_path, tmp_path / "out").digest()


@pytest.mark.parametrize("name", ["c.tsv", "c.txt", "c"])
def test_a_text_column_without_records_is_a_warning(tmp_path, texts, name):
    (tmp_path / name).write_text("body\tlabel\n")
    with pytest.warns(UserWarning, match=f"{name}: .* is read whole, as plain text"):
        assert texts(tmp_path / name, text_column="body") == [["body", "label"]]


def test_a_labelled_file_is_a_warning(tmp_path, texts):
    (tmp_path / "train.conll").write_text("Oslo B-LOC\n")
    with pytest.warns(UserWarning, match="train.conll: .* its tags count as words"):
        assert texts(tmp_path / "train.conll")[0][0] == "Oslo"


def test_words_are_the_models(tmp_path, texts):
    draw = random.Random(1)
    parts = ["Mr.", "can't", "it's", "a@b.org", "http://a.b/c", "1,000", "e\u0301", "\u0301", "東京", "U.S.", "--", "x"]
    gaps = [" ", " ", "  ", "", "\t", "\u00a0", "\u2028", "\x1c", "-", "'"]
    lines = ["".join(draw.choice(parts) + draw.choice(gaps) for _ in range(12)) for _ in range(200)]
    (tmp_path / "c.txt").write_text("\n".join(lines), encoding="utf-8")
    expected = [
        [plain_spelling(word) for word, _ in word_splitter(TOKEN_PATTERN).pre_tokenize_str(line)] for line in lines
    ]
    assert texts(tmp_path / "c.txt") == expected


def test_a_pattern_may_span_spaces_and_words_are_lowered_after_splitting(tmp_path, texts):
    (tmp_path / "c.txt").write_text("New York is new york")
    found = texts(tmp_path / "c.txt", token_pattern=r"New York|\S+", lowercase=True)
    assert found == [["new york", "is", "new", "york"]]


def test_a_corpus_on_one_line_is_read_whole_but_never_held_whole(tmp_path, texts):
    words = [f"word{number % 997}" for number in range(150_000)]  # over one block of bytes
    (tmp_path / "c.txt").write_text(" ".join(words))
    assert texts(tmp_path / "c.txt") == [words]
    endless = read_text(iter(lambda: "東" * 5000, None))
    assert all(len(next(endless)) <= 8192 for _ in range(5))


def test_a_single_document_is_taken_as_one_on_each_line(tmp_path, texts):
    (tmp_path / "c.txt").write_text("a b\nc d\n\n")
    assert texts(tmp_path / "c.txt", documents=True) == [["a", "b"], ["c", "d"]]


def test_other_encodings_and_fields(tmp_path, texts):
    (tmp_path / "c.jsonl").write_bytes('{"body": "café"}\n{"body": null}\n'.encode("utf-16"))
    with pytest.warns(UserWarning, match="null in 1 of the records"):
        assert texts(tmp_path / "c.jsonl", encoding="utf-16", text_column="body") == [["café"]]


def test_windows_1252_is_read_with_a_warning(tmp_path, texts):
    (tmp_path / "c.txt").write_bytes(TEXT.encode("cp1252"))
    with pytest.warns(UserWarning, match=r"c.txt, line 6: .*read as cp125"):
        assert texts(tmp_path / "c.txt") == LINES
    with pytest.raises(InputError, match=r"c.txt, line 6: this is not utf-8"):
        texts(tmp_path / "c.txt", encoding="utf-8")


def test_forms_that_a_model_takes_for_one_word_are_counted_as_one(tmp_path, stored):
    (tmp_path / "c.txt").write_text("Cafe\u0301 café l\u2019eau l'eau", encoding="utf-8")
    tokens = stored(tmp_path / "c.txt", lowercase=True)
    assert (tokens.words, tokens.frequencies.tolist()) == (["café", "l'eau"], [2, 2])


def test_a_single_column_keeps_its_commas_and_stray_quotes(tmp_path, texts):
    (tmp_path / "c.csv").write_text('text\na, b\n"open\nc\n')
    assert texts(tmp_path / "c.csv") == [["a", ",", "b"], ['"', "open"], ["c"]]


def test_half_a_surrogate_pair_is_replaced_as_the_model_does(tmp_path, texts):
    (tmp_path / "c.jsonl").write_text(json.dumps({"text": "a \ud800"}))
    assert texts(tmp_path / "c.jsonl") == [["a", "\ufffd"]]


def as_tar():
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("a.txt"))
    return stream.getvalue()


WORD = b"%d\ta\t_\t_\t_\t_\t%d\tx\t_\t_\n"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.txt", b"a\nb\n\0", r"c.txt, line 3: a zero byte"),
        ("c.txt.gz", gzip.compress(b"a b c " * 99)[:-9], "c.txt.gz is damaged or cut short"),
        ("c.tar.gz", as_tar(), "tar archive"),
        ("c.zst", b"\x28\xb5\x2f\xfd\x04", "Zstandard archive"),
        ("c.jsonl", b'{"text": "a"}\n{"text": \n', "c.jsonl, line 2: not valid JSON"),
        ("c.jsonl", b'\n{"body": "a"}', "no column 'text'.*--text-column.*body"),
        ("c.jsonl", b'{"text": 3}', "line 1: 'text' holds a int"),
        ("c.csv", b"id,text\n1,a\n2,a,b\n3,c\n", "c.csv, line 3"),
        ("c.parquet", as_parquet()[:-20], "c.parquet is a damaged"),
        ("c.conllu", b"1\ta\n", "line 1 has 2 fields"),
        ("c.conllu", WORD % (1, 0) + WORD % (2, 3), "line 2: the head '3' is not in a sentence of 2 words"),
        ("c.conllu", WORD % (1, 0) + WORD % (1, 0), "line 2: word '1' stands where word 2 should"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_named_with_their_line(name, content, message, tmp_path, stored):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        stored(tmp_path / name)


@pytest.mark.parametrize("name", ["nothing", "data/corpus.txt", "data/corpus.jsonl.gz", "a/b/c", ""])
def test_a_missing_file_is_not_looked_for_on_the_hub(name, tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        find_source(name, tmp_path)
