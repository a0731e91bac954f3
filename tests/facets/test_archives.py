import gzip
import io
import os
import pickle
import tarfile
import threading

import numpy as np
import pytest
from facets.vector_files import FORMATS, PACKINGS, VECTORS, WORDS, assert_reads, text_bytes, write, zip_bytes

from modeling_prism import Facet, InputError, load_facet
from modeling_prism.files.streams import FREE_EXPANSION_BYTES, decoded, lines, open_stream

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
TWO_WIDTHS = zip_bytes({"glove.2d.txt": text_bytes(WORDS, VECTORS[:, :2]), "all/glove.4d.txt": text_bytes()})


@pytest.mark.parametrize("packing", PACKINGS)
@pytest.mark.parametrize("kind", FORMATS)
def test_every_format_is_recognised_by_content_in_every_packing(tmp_path, kind, packing):
    path = write(tmp_path, PACKINGS[packing](FORMATS[kind](WORDS, VECTORS)), "download")
    assert_reads(load_facet(path))
    assert_reads(load_facet(path, limit=2), WORDS[:2], VECTORS[:2])


@pytest.mark.parametrize("packing", ["gz", "bz2", "xz", "zip"])
def test_an_archive_that_is_cut_short_is_refused(tmp_path, packing):
    with pytest.raises(InputError, match=r"vectors\.txt is damaged or cut short"):
        load_facet(write(tmp_path, PACKINGS[packing](text_bytes())[:-3]))


def test_limit_reads_the_start_of_an_unfinished_download(tmp_path):
    words, vectors = [f"w{row}" for row in range(500)], np.tile(VECTORS, (100, 1))
    data = gzip.compress(text_bytes(words, vectors))
    assert_reads(load_facet(write(tmp_path, data[: len(data) // 2]), limit=50), words[:50], vectors[:50])


@pytest.mark.parametrize("packing", ["gz", "zip"])
def test_expansion_is_limited(tmp_path, packing):
    padded = text_bytes() + (b" " * 9999 + b"\n") * (FREE_EXPANSION_BYTES // 9000)
    with pytest.raises(InputError, match="unpacks to over 200 times its size"):
        load_facet(write(tmp_path, PACKINGS[packing](padded)))


def test_one_of_several_members_must_be_chosen(tmp_path):
    path = write(tmp_path, TWO_WIDTHS, "glove.zip")
    with pytest.raises(InputError, match=r"several files: all/glove.4d.txt, glove.2d.txt. Choose one with member="):
        load_facet(path)
    with pytest.raises(InputError, match=r"no file 'glove.9d.txt', only: all/"):
        load_facet(path, member="glove.9d.txt")
    for member in ("all/glove.4d.txt", "glove.4d.txt"):
        facet = load_facet(path, member=member)
        assert_reads(facet)
        assert (facet.name, facet.origin["source"], facet.origin["member"]) == ("glove.4d", "glove.zip", member)


def test_side_files_do_not_count_as_members(tmp_path):
    members = {"README": "Hi", "meta.json": "{}", "__MACOSX/._model.txt": "\0", "d/": "", "model.txt": text_bytes()}
    facet = load_facet(write(tmp_path, zip_bytes(members), "news.zip"))
    assert_reads(facet)
    assert facet.name == "news"


def test_member_reaches_into_a_folder_and_a_zip_there(tmp_path):
    write(tmp_path, TWO_WIDTHS, "glove.zip")
    Facet.from_vectors("w2", WORDS, VECTORS).save(tmp_path / "w2")
    with pytest.raises(InputError, match=r"glove\.zip, w2\. Choose one"):
        load_facet(tmp_path)
    assert_reads(load_facet(tmp_path, member="glove.zip/glove.4d.txt"))
    assert_reads(load_facet(tmp_path, member="w2"))


def test_a_fault_inside_a_zip_names_both_files(tmp_path):
    with pytest.raises(InputError, match=r"inner\.vec in .*outer\.zip, line 7"):
        load_facet(write(tmp_path, zip_bytes({"inner.vec": text_bytes() + b"x 1\n"}), "outer.zip"))


@pytest.mark.parametrize("prefix", ["", "mine/"])
def test_a_zipped_folder(tmp_path, prefix):
    Facet.from_vectors("mine", WORDS, VECTORS).save(tmp_path / "saved")
    members = {prefix + file.name: file.read_bytes() for file in (tmp_path / "saved").iterdir()}
    assert_reads(load_facet(write(tmp_path, zip_bytes(members), "mine.zip")))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    writer = threading.Thread(target=write, args=(tmp_path, gzip.compress(text_bytes()), "pipe"), daemon=True)
    writer.start()
    assert_reads(load_facet(tmp_path / "pipe"))


class _MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("pack", [bytes, gzip.compress, lambda data: zip_bytes({"m/data.pkl": data, "m/version": "3"})])
def test_a_pickle_is_never_loaded(tmp_path, pack):
    with pytest.raises(InputError, match=r"pickle.*save_word2vec_format"):
        load_facet(write(tmp_path, pack(pickle.dumps(_MakesAFolder(tmp_path / "ran")))))
    assert not (tmp_path / "ran").exists()


def _tar():
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("vectors.txt"))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"\n<!DOCTYPE html>\n<html>Not found</html>", "line 1: the file is XML or HTML"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 12\n", "git lfs pull"),
        (b"\x93NUMPY\x01\x00", "NumPy array"),
        (b'{"otter": [0.5, 0.25]}', "is JSON"),
        (_tar(), "Unpack it first"),
        (bytes(range(256)), "none of the known formats"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_kinds_of_file_are_named(tmp_path, data, message):
    with pytest.raises(InputError, match=rf"vectors\.txt.*{message}"):
        load_facet(write(tmp_path, data))


@pytest.mark.parametrize("packing", ["gz", "xz"])
def test_great_expansion_is_fine_in_a_small_archive(tmp_path, packing):
    padded = text_bytes().replace(b"\n", b" " * 1_000_000 + b"\n")
    assert_reads(load_facet(write(tmp_path, PACKINGS[packing](padded))))


def test_what_windows_and_excel_put_in_a_zip(tmp_path):
    assert_reads(load_facet(write(tmp_path, zip_bytes({"v/Thumbs.db": b"x", "v/a.txt": text_bytes()}), "v.zip")))
    with pytest.raises(InputError, match=r"Excel .* text with tabs"):
        load_facet(write(tmp_path, zip_bytes({"[Content_Types].xml": b"x", "xl/workbook.xml": b"x"}), "v.xlsx"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_word_lists_are_decoded_as_their_mark_says(tmp_path, encoding):
    with open_stream(write(tmp_path, "café\r\n水".encode(encoding)), "list", None) as stream:
        assert list(lines(decoded(stream))) == ["café", "水"]
