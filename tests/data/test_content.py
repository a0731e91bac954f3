import bz2
import gc
import gzip
import io
import lzma
import pickle
import zipfile

import pytest

from modeling_prism import InputError, read_dataset
from modeling_prism.data.delimited import MAX_LINE_LENGTH

SAMPLES = {
    "río O\nPeñalta B-LOC\n\nya O\n": [("río|Peñalta", "O|B-LOC"), ("ya", "O")],
    'text,label\n"el río,\nya",sí\n': [("el río,\nya", "sí")],
    '{"text": "el río", "label": "sí"}\n': [("el río", "sí")],
    "__label__sí el río\n": [("el río", "sí")],
}


def zipped(**members):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return stream.getvalue()


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_encodings_and_line_ends(read, encoding, line_end):
    for text, rows in SAMPLES.items():
        assert read(text.replace("\n", line_end).encode(encoding)) == rows


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress, lambda d: zipped(README="x", data=d)])
def test_compressed_files(read, pack):
    for text, rows in SAMPLES.items():
        assert read(pack(text.encode())) == rows


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("la compañía abrió una fábrica en el río el año pasado", "cp1252"),
        ("тёплый чай принесли быстро но суп был совсем холодный", "cp1251"),
        ("这家店的茶很好喝但是汤太冷了我们下次不会再来", "gb18030"),
        ("温かいお茶はすぐに来ましたがスープは冷たかったです", "cp932"),
    ],
)
def test_windows_code_pages(read, text, encoding):
    content = f"text,label\n{text},1\n".encode(encoding)
    assert read(content, f"read as {encoding}") == read(content, encoding=encoding) == [(text, "1")]


def test_one_bad_byte_does_not_turn_utf_8_into_windows_1252(refusal):
    content = "text,label\nrío,1\ncafé,0\n".encode() + b"caf\xe9,1\n"
    assert "line 4" in refusal(content)
    assert "line 4" in refusal(content, encoding="utf-8")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b" \n\n", "is empty"),
        (b"text,label\na\0,1\n", "line 2: a zero byte"),
        (pickle.dumps([("a", 1)]), "a pickle"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "Save it as .xlsx"),
        (b"<!DOCTYPE html>\n<p>Not found", "a web page"),
        (b"version https://git-lfs.example\n", "git lfs pull"),
        (zipped(train="a O", test="b O"), "holds 'train', 'test'"),
        (gzip.compress(b"a O\n" * 1000)[:-20], "cut short"),
    ],
    ids=range(8),
)
def test_files_that_are_not_data(refusal, content, message):
    assert message in refusal(content)


def test_limits(refusal):
    assert "line 2: longer than the limit" in refusal("text,label\n" + "a" * MAX_LINE_LENGTH + ",1\n")
    assert "times its size" in refusal(gzip.compress(b"a O\n" * 10_000_000))
    assert "times its size" in refusal(zipped(**{"[Content_Types].xml": b" " * 40_000_000}))


def test_the_collector_runs_again_after_a_refusal(refusal):
    assert "is empty" in refusal("")
    assert gc.isenabled()


def test_bad_arguments(tmp_path, write):
    with pytest.raises(InputError, match="'utf-9'"):
        read_dataset(write("a O\n"), encoding="utf-9")
    for path, message in [(tmp_path, "is a folder"), (tmp_path / "none", "does not exist"), ([], "not a list")]:
        with pytest.raises(InputError, match=message):
            read_dataset(path)
