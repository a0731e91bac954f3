import gzip
import io
import os
import sys
import warnings
from types import SimpleNamespace

import pytest

from modeling_prism import InputError
from modeling_prism.cli.running import run_command
from modeling_prism.core.errors import printable
from modeling_prism.files.streams import decode, decode_blocks, read_line_batches, read_lines, read_text

TEXT = "a plain line\nel río\r\n“Peñalta” €\n"


def in_blocks(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_unicode_is_read_without_a_warning(encoding):
    with warnings.catch_warnings(action="error"):
        assert decode(TEXT.encode(encoding), "f") == TEXT
        assert "".join(decode_blocks(in_blocks(TEXT.encode(encoding), 24), "f")) == TEXT


@pytest.mark.parametrize("size", range(1, 24))
def test_a_stream_may_be_cut_anywhere(size):
    assert "".join(decode_blocks(in_blocks(TEXT.encode(), size), "f")) == TEXT


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("La compañía abrió una fábrica en el río, y la reunión será mañana por la tarde.", "cp1252"),
        ("Тёплый чай принесли быстро, но суп был совсем холодный, и мы ушли домой.", "cp1251"),
        ("这家店的茶很好喝，但是汤太冷了，我们下次不会再来这里吃饭。", "gb18030"),
        ("温かいお茶はすぐに来ましたが、スープは冷たかったので、私たちは家に帰りました。", "cp932"),
    ],
)
def test_windows_code_pages_are_found_and_named(tmp_path, text, encoding):
    written = ["plain"] * 300_000 + [text] * 3  # the first block is all ASCII
    (tmp_path / "f").write_bytes("\r\n".join(written).encode(encoding))
    with pytest.warns(UserWarning, match=f"line 300001: .*read as {encoding}.*--encoding"):
        assert list(read_lines(tmp_path / "f")) == written


def test_a_given_encoding_is_used_as_it_is():
    with warnings.catch_warnings(action="error"):
        assert decode("чай\n".encode("cp1251"), "f", "cp1251") == "чай\n"
        assert decode("お茶\n".encode("iso2022_jp"), "f", "iso2022_jp") == "お茶\n"
        assert decode("чай\n".encode("utf-8-sig"), "f", "utf-8") == "чай\n"
    with pytest.raises(InputError, match="Unknown encoding 'rot13'"):
        decode(b"a", "f", "rot13")


def test_the_text_before_a_fault_comes_first():
    blocks = decode_blocks(["río\n".encode(), b"ok\ncaf\xe9\n"], "f")
    assert next(blocks) + next(blocks) == "río\nok\ncaf"
    with pytest.raises(InputError, match="f, line 3: this is not utf-8"):
        next(blocks)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize("size", range(1, 8))
def test_line_ends_wherever_a_read_stops(monkeypatch, end, size):
    written = ["ab", "", "c\u2028d\x85", "", "", "e"]
    blocks = iter(in_blocks(end.join(written).encode(), size))
    pipe = SimpleNamespace(read1=lambda _: next(blocks, b""))
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=pipe))
    assert list(read_lines("-", "utf-8")) == written


def test_a_pipes_line_comes_before_the_next_is_written(monkeypatch):
    reading, writing = os.pipe()
    with os.fdopen(reading) as pipe, os.fdopen(writing, "wb", buffering=0) as sink:
        monkeypatch.setattr(sys, "stdin", pipe)
        batches = read_line_batches("-")
        for line in ("hi", "río"):
            sink.write(f"{line}\n".encode())
            assert next(batches) == [line]


def test_a_compressed_pipe_is_read_from_its_first_byte(monkeypatch):
    written = [f"line {number}" for number in range(200_000)]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress("\n".join(written).encode(), 1))))
    assert list(read_lines("-")) == written


@pytest.mark.parametrize("content", [b"PAR1\x15\x04", b"%PDF-1.7\n", b"\x7fELF\0\0\0\x01"])
def test_what_is_not_text_is_refused(tmp_path, content):
    (tmp_path / "f").write_bytes(content)
    for read in (read_text, lambda path: list(read_lines(path))):
        with pytest.raises(InputError, match=str(tmp_path / "f")):
            read(tmp_path / "f")


def test_a_label_can_neither_drive_the_terminal_nor_crash_it(monkeypatch):
    assert printable("\x1b[31mcafé\u202e\n茶") == "\\x1b[31mcafé\\u202e\\n茶"
    console = io.TextIOWrapper(io.BytesIO(), encoding="cp1252")
    monkeypatch.setattr(sys, "stdout", console)
    assert run_command(lambda _: print("é茶😀"), None) == 0
    assert console.buffer.getvalue().strip() == b"\xe9\\u8336\\ud83d\\ude00"


@pytest.mark.parametrize("start", ["río\n" * 9, "\ufeff" + "a\n" * 9])
def test_one_stray_byte_does_not_turn_utf_8_into_another_encoding(start):
    with pytest.raises(InputError, match="f, line 10: this is not utf-8"):
        decode(start.encode() + b"caf\xe9\n", "f")
