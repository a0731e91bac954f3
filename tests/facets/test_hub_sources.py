"""Hub repositories as sources, through the real client and a read-only server on the loopback address."""

import json
import re

import hub_server
import numpy as np
import pytest
from facets.vector_files import VECTORS, WORDS, assert_reads, binary_bytes, text_bytes, write, write_transformer
from huggingface_hub import constants

from modeling_prism import Facet, InputError, load_facet

COMMIT = "c0" * 20


class Repositories(hub_server.Handler):
    """Serves the folders below `server.root` as the repositories of the user "me"."""

    def do_GET(self):
        route = r"/(?:api/models/)?me/([^/]+)(?:/(revision|tree|resolve)/([^/]+)/?(.*))?"
        name, action, revision, file = re.fullmatch(route, self.path.partition("?")[0]).groups()
        folder = self.server.root / name
        if name == "gated" or not folder.is_dir():
            return self.reply(b"", 401, {"X-Error-Code": "GatedRepo" if name == "gated" else "RepoNotFound"})
        if revision not in (None, "main", "v1", COMMIT):
            return self.reply(b"", 404, {"X-Error-Code": "RevisionNotFound"})
        if action == "resolve":
            data = (folder / file).read_bytes()
            self.server.sent.update([file] if self.command == "GET" else [])
            return self.reply(data, headers={"ETag": hub_server.digest(data), "X-Repo-Commit": COMMIT})
        files = {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
        tree = [
            {"type": "file", "path": path, "size": len(data), "oid": hub_server.digest(data)}
            for path, data in files.items()
        ]
        return self.reply(tree if action == "tree" else {"id": name, "sha": COMMIT})

    do_HEAD = do_GET


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with hub_server.serving(Repositories, tmp_path, monkeypatch) as server:
        server.root, server.sent = tmp_path / "hub", set()
        yield server


def test_our_own_facet_online_and_then_offline(hub, monkeypatch):
    Facet.from_vectors("mine", WORDS, VECTORS).save(hub.root / "my-prism")
    write(hub.root, "---\ntags: [a]\nlicense: cc-by-4.0\n---\nlicense: none\n", "my-prism/README.md")
    facet = load_facet("me/my-prism", revision="v1")
    assert_reads(facet)
    expected = {"source": "me/my-prism", "license": "cc-by-4.0", "revision": "v1", "commit": COMMIT}
    assert facet.origin == {**expected, "format": "saved facet"}
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert_reads(load_facet("me/my-prism", revision="v1"))
    with pytest.raises(InputError, match=r"me/other is not a local path, and the Hub did not serve it .*[Oo]ffline"):
        load_facet("me/other")


def test_only_the_shard_with_the_input_table_is_downloaded(hub, monkeypatch):
    folder = hub.root / "large"
    table = write_transformer(folder, key="model.embed_tokens.weight")
    (folder / "model.safetensors").rename(folder / "1.safetensors")
    shards = {"model.embed_tokens.weight": "1.safetensors", "lm_head.weight": "2.safetensors"}
    write(folder, json.dumps({"weight_map": shards}), "model.safetensors.index.json")
    for name in ("2.safetensors", "pytorch_model.bin", "onnx/config.json"):
        write(folder, name, name)
    for offline in (False, True):
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", offline)
        facet = load_facet("me/large")
        np.testing.assert_array_equal(facet.embed(["the"])[0], table[5])
    assert facet.name == "large"
    assert hub.sent == {"config.json", "tokenizer.json", "model.safetensors.index.json", "1.safetensors"}


def test_vector_files_in_a_repository(hub, monkeypatch):
    write(hub.root, binary_bytes(), "one/model.bin")
    facet = load_facet("me/one")
    assert_reads(facet)
    assert facet.name == "one"
    for name in ("a.txt", "more/b.txt"):
        write(hub.root / "two", text_bytes(), name)
    with pytest.raises(InputError, match=r"a\.txt, more/b\.txt\. Choose one with member="):
        load_facet("me/two")
    assert_reads(load_facet("me/two", member="more/b.txt"))
    assert hub.sent == {"model.bin", "more/b.txt"}
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert_reads(load_facet("me/one"))


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("me/missing", {}, "me/missing is neither a local path nor a repository"),
        ("me/gated", {}, "me/gated is gated"),
        ("me/one", {"revision": "v9"}, "no revision 'v9'"),
        ("me/one", {"member": "../other"}, "outside me/one"),
    ],
)
def test_failures_are_explained(hub, source, options, message):
    write(hub.root, text_bytes(), "one/vectors.txt")
    with pytest.raises(InputError, match=message):
        load_facet(source, **options)
