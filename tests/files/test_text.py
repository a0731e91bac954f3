import io
import sys
import warnings

import pytest

from modeling_prism import InputError
from modeling_prism.cli.running import run_command
from modeling_prism.core.errors import printable
from modeling_prism.files.text import decode, decode_blocks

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
    with pytest.warns(UserWarning, match="f, line 2: .*Windows-1252.*--encoding"):
        assert "".join(decode_blocks(in_blocks(TEXT.encode("cp1252"), size), "f")) == TEXT


def test_only_a_byte_order_mark_overrules_the_given_encoding():
    with warnings.catch_warnings(action="error"):
        assert decode("чай\n".encode("cp1251"), "f", "cp1251") == "чай\n"
        assert decode("お茶\n".encode("iso2022_jp"), "f", "iso2022_jp") == "お茶\n"
        assert decode("чай\n".encode("utf-8-sig"), "f", "cp1251") == "чай\n"
        assert decode("чай\n".encode("utf-16"), "f", "cp1251") == "чай\n"
    with pytest.raises(InputError, match="Unknown encoding 'rot13'"):
        decode(b"a", "f", "rot13")


@pytest.mark.parametrize("start", ["río\n" * 9, "\ufeff" + "a\n" * 9])
def test_one_stray_byte_does_not_turn_utf_8_into_another_encoding(start):
    with pytest.raises(InputError, match="f, line 10: this is not utf-8"):
        decode(start.encode() + b"caf\xe9\n", "f")


def test_the_text_before_a_fault_comes_first():
    blocks = decode_blocks(["río\n".encode(), b"ok\ncaf\xe9\n"], "f")
    assert next(blocks) + next(blocks) == "río\nok\ncaf"
    with pytest.raises(InputError, match="f, line 3: this is not utf-8"):
        next(blocks)


def test_without_detection_the_standard_library_is_enough(monkeypatch):
    monkeypatch.setitem(sys.modules, "chardet", None)
    assert "".join(decode_blocks([TEXT.encode("utf-8-sig")], "f", detect=False)) == TEXT


def test_an_error_names_the_keyword_in_python_and_the_flag_in_a_command(capsys):
    message = "a/run: It's '--odd' a/--b. Cut --max-vocab (or --dim). `prism train --task`. Run: prism x --format y"

    def fail(_):
        try:
            raise InputError(message)
        except InputError as error:
            raise InputError(f"line 1: {error}") from None

    assert run_command(fail, None) == 2
    assert capsys.readouterr().err == f"prism: error: line 1: {message}\n"
    assert str(InputError(message)) == message.replace("--max-vocab", "`max_vocab`").replace("--dim", "`dim`")


def test_a_label_can_neither_drive_the_terminal_nor_crash_it(monkeypatch):
    assert printable("\x1b[31mcafé\u202e\n茶") == "\\x1b[31mcafé\\u202e\\n茶"
    console = io.TextIOWrapper(io.BytesIO(), encoding="cp1252")
    monkeypatch.setattr(sys, "stdout", console)
    assert run_command(lambda _: print("é茶😀"), None) == 0
    assert console.buffer.getvalue().strip() == b"\xe9\\u8336\\ud83d\\ude00"


@pytest.mark.parametrize(
    "first", ["…\tO", "½\tO", "’\tO", "\xa0", "\x1b[0mé", "é\x1a", "JOSÉ’s", "„groß“", "cafÃ©", "GIF89a é", "é\x01\x02"]
)
def test_windows_1252_is_read_whatever_its_first_line_beyond_ascii_is(first):
    text = f"a\n{first}\nel río\nmás\n"
    with pytest.warns(UserWarning, match="Windows-1252"):
        assert decode(text.encode("cp1252"), "f") == text


@pytest.mark.parametrize("form", ["{}\tO\n", "a\n{}"])
def test_any_one_character_of_windows_1252_is_read(form):
    for text in map(form.format, bytes(range(128, 256)).decode("cp1252", "ignore")):
        with pytest.warns(UserWarning, match="Windows-1252"):
            assert decode(text.encode("cp1252"), "f") == text


def test_a_stray_byte_at_the_start_of_utf_8_is_named_by_its_line():
    with pytest.warns(UserWarning, match="f, line 1: this is not UTF-8.*fix that line"):
        decode(b"caf\xe9\n" + "el río\nmás\n".encode(), "f")
