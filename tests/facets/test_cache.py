import os
import subprocess
import sys

import numpy as np
import pytest
from facets.vector_files import assert_reads, binary_bytes, text_bytes, write

from modeling_prism import InputError, load_facet
from modeling_prism.cli import main
from modeling_prism.facets.cache import MIN_CACHED_BYTES, cache_entries, cache_folder, clear_cache, parse_once

WORDS = [f"w{row}" for row in range(3000)]
VECTORS = np.random.default_rng(0).normal(size=(3000, 100)).astype(np.float32)

# Loads a file. If it has to parse, it says so after its first batch and waits for a line.
PAUSING_LOADER = """
import sys
from modeling_prism import load_facet
from modeling_prism.facets.rows import VectorRows

def add_and_pause(*arguments, add=VectorRows.add):
    VectorRows.add = add
    add(*arguments)
    print("parsing", flush=True)
    sys.stdin.readline()

VectorRows.add = add_and_pause
print("starting", flush=True)
print(load_facet(sys.argv[1]).embed(["w2999"])[0, 0])
"""


@pytest.fixture
def source(tmp_path):
    path = write(tmp_path, binary_bytes(WORDS, VECTORS), "large.bin")
    assert path.stat().st_size > MIN_CACHED_BYTES
    return path


def start_loading(source):
    command = [sys.executable, "-c", PAUSING_LOADER, str(source)]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    assert process.stdout.readline() == "starting\n"
    return process


def test_a_file_is_parsed_once_and_then_mapped(source):
    assert_reads(load_facet(source), WORDS, VECTORS)
    parsed, values = parse_once(source, {}, lambda sink: pytest.fail("parsed again"))
    assert parsed.words == WORDS
    assert isinstance(values.base, np.memmap)


def test_writing_to_a_table_does_not_reach_the_cache(source):
    load_facet(source).word_table.table.values[:] = 0
    assert_reads(load_facet(source), WORDS, VECTORS)


def test_small_files_are_not_cached(tmp_path):
    load_facet(write(tmp_path, text_bytes()))
    assert cache_entries() == []


def test_a_change_that_keeps_the_size_and_the_date_is_noticed(source):
    before, status = load_facet(source), source.stat()
    changed = VECTORS.copy()
    changed[1500] = 7
    source.write_bytes(binary_bytes(WORDS, changed))
    os.utime(source, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert_reads(load_facet(source), WORDS, changed)
    assert_reads(before, WORDS, VECTORS)
    assert len(cache_entries()) == 1


def test_each_set_of_options_has_its_entry(source):
    assert [len(load_facet(source, limit=limit).words) for limit in (10, None, 10)] == [10, 3000, 10]
    assert len(cache_entries()) == 2


def test_warnings_are_repeated_from_the_cache(tmp_path):
    path = write(tmp_path, binary_bytes(["w1", *WORDS[1:]], VECTORS))
    for _ in range(2):
        with pytest.warns(UserWarning, match="1 duplicate word"):
            load_facet(path)


@pytest.mark.parametrize(
    "spoil", [lambda data: b"", lambda data: data[:-9], lambda data: data[4:], lambda data: data.replace(b"w7", b"w8")]
)
def test_a_damaged_entry_is_made_again(source, spoil):
    load_facet(source)
    (entry,) = cache_entries()
    entry.path.write_bytes(spoil(entry.path.read_bytes()))
    assert_reads(load_facet(source), WORDS, VECTORS)


def test_a_refused_file_leaves_no_entry(source):
    source.write_bytes(source.read_bytes()[:-9])
    with pytest.raises(InputError, match="cut short"):
        load_facet(source)
    assert cache_entries() == []


def test_a_cache_that_cannot_be_written_only_warns(source, monkeypatch):
    monkeypatch.setenv("PRISM_CACHE", str(source / "below a file"))
    with pytest.warns(UserWarning, match="Set PRISM_CACHE"):
        assert_reads(load_facet(source), WORDS, VECTORS)


def test_a_kill_leaves_nothing_that_is_read_or_kept(source):
    with start_loading(source) as process:
        assert process.stdout.readline() == "parsing\n"
        process.kill()
    (left,) = cache_entries()
    assert left.source is None
    assert left.size > 0
    assert_reads(load_facet(source), WORDS, VECTORS)
    assert [entry.source for entry in cache_entries()] == [str(source.resolve())]


def test_of_two_processes_one_parses_and_clearing_spares_its_work(source):
    with start_loading(source) as first:
        assert first.stdout.readline() == "parsing\n"
        with start_loading(source) as second:
            freed = clear_cache()
            outputs = [process.communicate("\n")[0] for process in (first, second)]
    assert freed == 0
    assert outputs == [f"{VECTORS[-1, 0]!s}\n"] * 2
    assert len(cache_entries()) == 1


def test_the_command_lists_and_clears_only_what_we_made(source, capsys):
    facet = load_facet(source)
    others = [write(cache_folder(), "mine", name) for name in ("facet-notes.table", "thesis.txt")]
    assert main(["cache"]) == 0
    listing = capsys.readouterr().out
    assert f"{cache_folder()}: 1 file, 1.2 MB" in listing
    assert "large.bin" in listing
    assert main(["cache", "--clear"]) == 0
    assert "Freed 1.2 MB" in capsys.readouterr().out
    assert sorted(cache_folder().iterdir()) == others
    assert_reads(facet, WORDS, VECTORS)


def test_the_command_does_not_make_the_default_folder(tmp_path, monkeypatch, capsys):
    monkeypatch.delenv("PRISM_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert main(["cache", "--clear"]) == 0
    assert f"{tmp_path / 'word-prisms'}: 0 files" in capsys.readouterr().out
    assert list(tmp_path.iterdir()) == []
